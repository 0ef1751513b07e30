"""What an audit keeps of Karmada's Works: the manifests that some member could mistranslate."""

import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Protocol

from gateway.audit import kinds
from gateway.audit.results import ObjectName
from gateway.kube.codec.documents import Malformed, Object, child, dump, elements, load
from gateway.kube.translate.objects.review import review
from gateway.kube.translate.policy import ALLOW_ANNOTATION
from gateway.kube.translate.rules.place import MemberFacts

NAMESPACE_PREFIX = "karmada-es-"  # and the member's name

_TEMPLATE_UID = "resourcetemplate.karmada.io/uid"
_DATA = ("binaryData", "data", "stringData")
_ANY_MEMBER = MemberFacts(emulates_current=True, emulates_legacy=True)


@dataclass(frozen=True, slots=True)
class Propagated:
    """One manifest of a Work."""

    work: str
    api_version: str
    name: ObjectName
    template_uid: str  # of the resource template; empty if Karmada made the Work by itself
    is_applied: bool | None  # None: Karmada has not tried this generation, or is suspended
    unready_replicas: int
    packed: bytes = field(repr=False)

    @property
    def key(self) -> ObjectName:
        """Its name, made unique: a custom kind may be called as one of another group is."""
        is_built_in = kinds.built_in(self.api_version, self.name.kind)
        kind = self.name.kind if is_built_in else f"{self.api_version} {self.name.kind}"
        return self.name._replace(kind=kind)

    @property
    def manifest(self) -> Object:
        """Without a Secret's or a ConfigMap's data."""
        unpacked: Object = load(zlib.decompress(self.packed))
        return unpacked


class ReadWorks(Protocol):
    async def __call__(self, work: str = "") -> Mapping[ObjectName, Propagated]:
        """What this Work of a member holds, or all of them, by `key`. Raises CommandError."""


def propagated_by(work: Object) -> tuple[Propagated, ...]:
    return () if child(work, "metadata").get("deletionTimestamp") else tuple(_noteworthy(work))


def _noteworthy(work: Object) -> Iterator[Propagated]:
    statuses = elements(child(work, "status"), "manifestStatuses")
    ready = {str(child(s, "identifier").get("ordinal", 0)): child(s, "status") for s in statuses}
    is_applied = _is_applied(work)
    for ordinal, whole in enumerate(elements(child(work, "spec", "workload"), "manifests")):
        manifest = {key: value for key, value in whole.items() if key not in (*_DATA, "status")}
        if is_applied is not False and not _depends_on_the_release(manifest):
            continue
        metadata = manifest["metadata"] = dict(child(manifest, "metadata"))
        uid = child(metadata, "annotations").get(_TEMPLATE_UID, "")
        if manifest.get("kind") == "Secret":  # an annotation may repeat its data
            allowed = child(metadata, "annotations").get(ALLOW_ANNOTATION)
            metadata["annotations"] = {ALLOW_ANNOTATION: allowed} if allowed else {}
        name = (manifest.get("kind"), metadata.get("namespace"), metadata.get("name"))
        yield Propagated(
            str(child(work, "metadata").get("name")),
            str(manifest.get("apiVersion")),
            ObjectName(*(str(each or "") for each in name)),
            str(uid),
            is_applied,
            0 if is_applied else _unready(child(manifest, "spec"), ready.get(str(ordinal), {})),
            zlib.compress(dump(manifest), 1),
        )


def _is_applied(work: Object) -> bool | None:
    conditions = elements(child(work, "status"), "conditions")
    applied = next((each for each in conditions if each.get("type") == "Applied"), {})
    generation = child(work, "metadata").get("generation")
    is_outdated = (applied.get("observedGeneration") or generation) != generation
    if is_outdated or child(work, "spec").get("suspendDispatching"):
        return None
    return {"True": True, "False": False}.get(str(applied.get("status")))


def _unready(spec: Object, status: Object) -> int:
    wanted, ready = spec.get("replicas", spec.get("parallelism")), status.get("readyReplicas", 0)
    return max(0, wanted - ready) if type(wanted) is int and type(ready) is int else 0


def _depends_on_the_release(manifest: Object) -> bool:
    kind = kinds.built_in(str(manifest.get("apiVersion")), str(manifest.get("kind")))
    if kind is None:
        return False
    oldest = kinds.presumed_view(kind, manifest["apiVersion"], _ANY_MEMBER)
    try:
        found = review(manifest, oldest)
    except Malformed:
        return True
    return found.may_lose or not kinds.is_always_served(manifest["apiVersion"], kind)
