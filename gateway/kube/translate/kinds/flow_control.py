"""FlowSchema, which never changed, and PriorityLevelConfiguration, whose shares did.

Before v1beta3 the nominal concurrency shares are called assured. In every beta version 0 shares
stand for the default, unless the object has the annotation that Kubernetes made for v1beta3.
"""

from collections.abc import Iterator

from gateway.kube.codec.documents import Object, child, drop_if_empty, ensure, rename
from gateway.kube.translate.kinds.model import Conversion, Inexpressible, Kind, Representation
from gateway.kube.translate.rules.model import Outcome

GROUP = "flowcontrol.apiserver.k8s.io"
NOMINAL, ASSURED = "nominalConcurrencyShares", "assuredConcurrencyShares"
ZERO_IS_MEANT = "flowcontrol.k8s.io/v1beta3-preserve-zero-concurrency-shares"
DEFAULT_SHARES = 30
FEWEST_SHARES = 1  # on a member that lacks v1


def _beta(shares: str, *versions: str) -> Representation:
    """`shares` is what these versions call the field."""

    def has_none(level: Object) -> bool:
        return child(level, "spec", "limited").get(shares) == 0

    def default_or_unmark(level: Object) -> None:
        annotations = child(level, "metadata", "annotations")
        if ZERO_IS_MEANT in annotations:
            del annotations[ZERO_IS_MEANT]
            drop_if_empty(level["metadata"], "annotations")
            if limited := child(level, "spec", "limited"):
                limited[shares] = limited.get(shares) or 0
        elif has_none(level):
            level["spec"]["limited"][shares] = DEFAULT_SHARES

    def mark(level: Object) -> None:
        if has_none(level):
            ensure(level, "metadata", "annotations")[ZERO_IS_MEANT] = ""

    def no_shares(level: Object) -> Iterator[Inexpressible]:
        if has_none(level):
            location = ("spec", "limited", shares)
            yield Inexpressible(location, Outcome.LOSSY, "the level gets one share instead of none")

    return Representation(
        tuple(f"{GROUP}/{version}" for version in versions),
        to_newest=_renaming(shares, NOMINAL),
        from_newest=_renaming(NOMINAL, shares),
        fill_on_write=default_or_unmark,
        fill_on_read=mark,
        inexpressible=no_shares,
        substitutes={shares: FEWEST_SHARES},
    )


def _renaming(old: str, new: str) -> Conversion:
    return Conversion(
        lambda level: rename(child(level, "spec", "limited"), old, new),
        lambda fields: rename(child(fields, "f:spec", "f:limited"), f"f:{old}", f"f:{new}"),
        paths=((rf"\blimited\.{old}\b", f"limited.{new}"),),
    )


PRIORITY_LEVEL = Kind(
    "PriorityLevelConfiguration",
    "prioritylevelconfigurations",
    (
        Representation((f"{GROUP}/v1",)),
        _beta(NOMINAL, "v1beta3"),
        _beta(ASSURED, "v1beta2", "v1beta1"),
    ),
)
FLOW_SCHEMA = Kind(
    "FlowSchema", "flowschemas", (Representation(tuple(PRIORITY_LEVEL.api_versions)),)
)
