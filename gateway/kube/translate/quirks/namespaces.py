"""The label with its own name, which a current server keeps on every namespace."""

import secrets

from gateway.kube.codec.documents import Object, child, ensure
from gateway.kube.translate.quirks.model import Quirk, Sent
from gateway.kube.translate.rules.selectors import NAME_LABEL, NAME_LABEL_FROM

_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"  # of the names that an API server generates


def _label(namespace: Object, stored: Object | None, sent: Sent) -> None:
    """An update keeps the label right, and does not add it unasked."""
    metadata = ensure(namespace, "metadata")
    if not metadata.get("name") and isinstance(prefix := metadata.get("generateName"), str):
        metadata["name"] = prefix[:58] + "".join(secrets.choice(_ALPHABET) for _ in range(5))
    has_it = any(
        NAME_LABEL in child(each or {}, "metadata", "labels") for each in (namespace, stored)
    )
    is_new = stored is None and sent.verb != "update"
    if metadata.get("name") and (is_new or has_it):
        ensure(metadata, "labels")[NAME_LABEL] = metadata["name"]


def _is_whole(sent: Sent) -> bool:
    return sent.verb != "patch" or sent.is_apply


QUIRK = Quirk(
    affects=lambda view: view.facts.emulates_current and view.facts.minor < NAME_LABEL_FROM,
    mend=_label,
    needs_stored=lambda sent, view: _is_whole(sent) or b"labels" in sent.text,
    has_work=_is_whole,
    bars_apply=True,
)
