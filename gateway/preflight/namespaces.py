"""Choosing where to try the objects of a namespace that does not exist yet.

A server admits nothing into a missing namespace, not even in a dry run. So another takes its place:
the one that is most like it, among those with no quota, no limit range and no other Pod Security.
"""

from collections.abc import Sequence
from typing import NamedTuple

from gateway.errors import CommandError
from gateway.kube.codec.documents import Object, child
from gateway.members.client import MemberClient

DEFAULT = "default"

_ENFORCE = "pod-security.kubernetes.io/enforce"
_ADMITS_ALL = (None, "privileged")
_OWN_NAME = "kubernetes.io/metadata.name"


class Substitute(NamedTuple):
    name: str
    is_unconstrained: bool  # it is known to have no rules of its own
    has_same_pod_security: bool

    def doubt(self, *, has_pods: bool) -> str:
        """What a verdict from here does not show, if anything."""
        if not self.is_unconstrained:
            return f"it was tried in {self.name}, under any quotas and policies there"
        if has_pods and not self.has_same_pod_security:
            return "its pods were not tried at its Pod Security level, which no namespace has yet"
        return ""


async def unconstrained_namespaces(client: MemberClient) -> list[Object]:
    """The metadata of each. Empty if the credential may not find out."""
    excluded = {"kube-system"}  # admission has exceptions for it
    try:
        for resource in ("resourcequotas", "limitranges"):
            async for each in client.items(f"/api/v1/{resource}"):
                excluded.add(child(each, "metadata").get("namespace", ""))
        found = [child(each, "metadata") async for each in client.items("/api/v1/namespaces")]
    except CommandError:
        return []
    return [m for m in found if m.get("name") not in excluded and not m.get("deletionTimestamp")]


def substitute_for(labels: Object, candidates: Sequence[Object]) -> Substitute:
    """`labels` are those that the new namespace will have."""

    def is_as_strict(candidate: Object) -> bool:
        return _pod_security(child(candidate, "labels")) == _pod_security(labels)

    def distance(candidate: Object) -> tuple[bool, int, bool, bool, str]:
        own, name = child(candidate, "labels"), str(candidate.get("name"))
        differing = sum(own.get(key) != labels.get(key) for key in {*own, *labels} - {_OWN_NAME})
        # Policy engines often leave the system's namespaces alone.
        return (
            not is_as_strict(candidate),
            differing,
            name.startswith("kube-"),
            name != DEFAULT,
            name,
        )

    usable = [c for c in candidates if is_as_strict(c) or not _pod_security(child(c, "labels"))]
    if not usable:
        return Substitute(DEFAULT, is_unconstrained=False, has_same_pod_security=False)
    nearest = min(usable, key=distance)
    return Substitute(str(nearest.get("name")), True, is_as_strict(nearest))


def _pod_security(labels: Object) -> tuple[str, str] | None:
    """The level that is enforced, and its version."""
    if labels.get(_ENFORCE) in _ADMITS_ALL:
        return None
    return labels[_ENFORCE], labels.get(f"{_ENFORCE}-version", "latest")
