"""Labels and taints of nodes that Kubernetes has renamed.

The nodes decide which name is used. Where the caller may not list them, the release does. A label
is replaced only if the other name selects the very same nodes.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from gateway.kube.codec.documents import Object, elements
from gateway.kube.translate.rules.model import (
    Adaptation,
    Rule,
    StandIn,
    When,
    before,
    is_,
    lossy,
    with_renamed_keys,
)
from gateway.kube.translate.rules.place import LATER, MemberFacts, Place
from gateway.kube.translate.rules.questions import NodeKeys, Nodes


class _Renamed(NamedTuple):
    new: str
    old: str
    new_from: int  # the minor release whose nodes first have the new label
    old_until: int = LATER  # the first whose nodes lack the old one


_ROLE = _Renamed("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master", 20, 24)
_RENAMED = (
    _ROLE,
    _Renamed("kubernetes.io/arch", "beta.kubernetes.io/arch", 14),
    _Renamed("kubernetes.io/os", "beta.kubernetes.io/os", 14),
    _Renamed("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type", 17),
    _Renamed("topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region", 17),
    _Renamed("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone", 17),
)
_BY_KEY = {key: each for each in _RENAMED for key in (each.new, each.old)}
_KEYS = tuple(_BY_KEY)
_NODES = Nodes(frozenset(_BY_KEY))
_SKEW = 5  # in releases: for how long nodes that were set up earlier may lack a new label
_BOTH_TAINTS_IN = 24  # kubeadm's nodes have the old taint up to this release, and the new from it
_MIXED = ""  # in place of a key, where some nodes have one name and some the other


def _other_name(key: str) -> str:
    renamed = _BY_KEY[key]
    return renamed.old if key == renamed.new else renamed.new


def _is_in_doubt(key: object, facts: MemberFacts) -> bool:
    """Whether nodes of this release could have the key under its other name alone."""
    renamed = _BY_KEY.get(str(key))
    if renamed and key == renamed.new:
        return facts.emulates_current and facts.minor < renamed.new_from + _SKEW
    return renamed is not None and facts.emulates_legacy


def _label_for(key: str, facts: MemberFacts) -> str:
    """The key that selects here what this one was meant to, or _MIXED if neither does."""
    if not _is_in_doubt(key, facts):
        return key
    renamed, other = _BY_KEY[key], _other_name(key)
    nodes: list[dict[str, str]] = [dict(node.labels) for node in facts.answer(_NODES)]
    if not nodes:
        is_new = key == renamed.new
        is_absent = facts.minor < renamed.new_from if is_new else facts.minor >= renamed.old_until
        return other if is_absent else key
    if all(key in labels for labels in nodes if other in labels):
        return key
    is_alike = all(labels.get(other) == labels[key] for labels in nodes if key in labels)
    return other if is_alike else _MIXED


def _keys(place: Place) -> list[str]:
    return list(place.value) if isinstance(place.value, dict) else [place.value]


def _misnamed(place: Place) -> list[str]:
    return [key for key in _keys(place) if _label_for(key, place.facts) != key]


def _under_other_names(place: Place) -> StandIn | None:
    names = {key: _label_for(key, place.facts) for key in _keys(place)}
    if _MIXED in names.values():
        return None
    if isinstance(place.value, dict):
        return with_renamed_keys(place.value, names)
    return StandIn(value=names[place.value])


def _tolerated(spec: Object) -> set[tuple[str, str]]:
    """Each toleration's key, and its effect's repr, as that may be of any type."""
    return {(str(t.get("key")), repr(t.get("effect"))) for t in elements(spec, "tolerations")}


def _missing_toleration(place: Place) -> str | None:
    """The other key if the toleration needs it too, _MIXED if nodes differ, or else None."""
    key, facts, effect = place.value, place.facts, place.parent.get("effect")
    if _BY_KEY.get(key) is not _ROLE or not _is_in_doubt(key, facts):
        return None
    other, tolerated = _other_name(key), place.summary_above(2, _tolerated)
    if (other, repr(effect)) in tolerated or (other, repr(None)) in tolerated:
        return None
    nodes: frozenset[NodeKeys] = facts.answer(_NODES)
    if not nodes:
        is_new = key == _ROLE.new
        has_other = facts.minor <= _BOTH_TAINTS_IN if is_new else facts.minor >= _BOTH_TAINTS_IN
        return other if has_other else None
    if not any(other in node.taints for node in nodes):
        return None
    return _MIXED if any(node.taints == {key} for node in nodes) else other


def _tolerating_both(place: Place) -> StandIn | None:
    if place.value not in (_ROLE.new, _ROLE.old) or not isinstance(place.steps[-1], int):
        return None
    return StandIn(elements=[place.parent | {"key": _other_name(place.value)}])


def _rules(releases: range, *, for_legacy: bool) -> Iterator[Rule]:
    rule = partial(lossy, releases=releases, for_legacy=for_legacy)
    for field in (
        "NodeSelectorRequirement.key",
        "PodAffinityTerm.topologyKey",
        "PodSpec.nodeSelector",
        "Scheduling.nodeSelector",
        "TopologySelectorLabelRequirement.key",
        "TopologySpreadConstraint.topologyKey",
    ):
        yield rule(
            field,
            "the nodes that have {} only under its other name are taken to lack it",
            when=When(
                "a renamed label that the nodes lack", lambda place: bool(_misnamed(place)), _KEYS
            ),
            names=lambda place: ", ".join(_misnamed(place)),
            adaptation=Adaptation(
                "{} is written under the name that the nodes have",
                _under_other_names,
                into=(field.partition(".")[2],),
            ),
        )
    yield rule(
        "Toleration.key",
        "the nodes that have {} under its other name are not tolerated",
        when=When("the control-plane role", lambda place: bool(_missing_toleration(place)), _KEYS),
        names=lambda place: place.value,
        adaptation=Adaptation(
            "{} is tolerated under its other name too", _tolerating_both, keeps_field=True
        ),
    )
    yield rule(
        "Toleration.key",
        "only the nodes whose taint is named {} are tolerated",
        when=When(
            "that role, where nodes differ",
            lambda place: _missing_toleration(place) == _MIXED,
            _KEYS,
        ),
        names=lambda place: place.value,
    )


RULES = [
    *_rules(before(_ROLE.new_from + _SKEW), for_legacy=False),
    *_rules(range(14, LATER), for_legacy=True),
    lossy(
        "Taint.key",
        "the node's pods and volumes are not released",
        when=is_("node.kubernetes.io/out-of-service"),
        releases=before(26),
    ),
]
