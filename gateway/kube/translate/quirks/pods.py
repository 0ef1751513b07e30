"""The profile annotations that some releases copy from a new Pod's fields, for older kubelets."""

from gateway.kube.codec.documents import Object, child, ensure
from gateway.kube.translate.quirks.model import Quirk, Sent
from gateway.kube.translate.rules.profiles import (
    CONTAINER_APPARMOR,
    CONTAINER_SECCOMP,
    POD_SECCOMP,
    SECCOMP_IGNORED_FROM,
)

_COPYING_RELEASES = (*range(19, SECCOMP_IGNORED_FROM), *range(30, 34))  # seccomp, then AppArmor
_PREFIXES = (POD_SECCOMP, CONTAINER_SECCOMP, CONTAINER_APPARMOR)


def _lacks_the_copies(sent: Sent) -> bool:
    """An update from a manifest does. One from a read has them, unless it means to remove them."""
    is_whole = sent.verb == "update" and isinstance(sent.document, dict)
    return is_whole and b'Profile"' in sent.text and "uid" not in child(sent.document, "metadata")


def _keep_copies(pod: Object, stored: Object | None, sent: Sent) -> None:
    if stored and _lacks_the_copies(sent):
        for key, profile in child(stored, "metadata", "annotations").items():
            if key.startswith(_PREFIXES):
                ensure(pod, "metadata", "annotations").setdefault(key, profile)


QUIRK = Quirk(
    affects=lambda view: view.facts.minor in _COPYING_RELEASES,
    mend=_keep_copies,
    needs_stored=lambda sent, view: _lacks_the_copies(sent),
)
