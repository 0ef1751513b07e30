"""All the manifests against one cluster.

Nothing is stored, so what the manifests would create first is missing when the rest is tried:

- An object in a new namespace is tried in `default`.
- A Pod is tried without its references to other objects of the manifests.
- An object of a new CRD cannot be tried. It is judged by what is known of its CRD.
"""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from urllib.parse import quote

from gateway.http.failures import Failure, Side
from gateway.http.messages import Response
from gateway.kube.api.versions import Release
from gateway.kube.codec.documents import Object, child, elements
from gateway.kube.codec.media_types import JSON, MERGE_PATCH, STRATEGIC_PATCH
from gateway.kube.schema import current
from gateway.kube.translate.kinds import KINDS
from gateway.kube.translate.member.catalog import version_path
from gateway.kube.translate.objects.findings import UNKNOWN_FIELD
from gateway.preflight.client import DryRunClient, Resource
from gateway.preflight.manifests import Manifest
from gateway.preflight.results import Result, Verdict, read_result, refused, warnings_in
from gateway.tasks import map_concurrently

REQUESTS_AT_ONCE = 4
SPARE_NAMESPACE = "default"

_POD_REFERENCES = {
    "priorityClassName": "PriorityClass",
    "runtimeClassName": "RuntimeClass",
    "serviceAccount": "ServiceAccount",
    "serviceAccountName": "ServiceAccount",
}
_SET_BY_A_SERVER = ("managedFields", "resourceVersion", "uid")  # as `kubectl get` prints them


@dataclass(frozen=True)
class Installation:
    """The manifests, and how they would be installed."""

    manifests: Sequence[Manifest]
    namespace: str  # for objects that name none
    create_namespaces: bool

    def creates(self, kind: str, name: object) -> bool:
        return any(each.kind == kind and each.name == name for each in self.manifests)

    def crd_of(self, manifest: Manifest) -> Manifest | None:
        group, _, version = manifest.api_version.rpartition("/")
        for crd in self.manifests:
            spec = child(crd.body, "spec") if crd.kind == "CustomResourceDefinition" else {}
            if (spec.get("group"), child(spec, "names").get("kind")) == (group, manifest.kind):
                served = [v.get("name") for v in elements(spec, "versions") if v.get("served")]
                if version in (served or [spec.get("version")]):
                    return crd
        return None


class ClusterCheck:
    def __init__(self, client: DryRunClient, release: Release, installation: Installation) -> None:
        self._release = release
        self._client = client
        self._installation = installation
        self._resources: dict[str, dict[str, Resource]] = {}
        self._new_namespaces: set[str] = set()

    async def run(self, advance: Callable[[], None]) -> dict[Manifest, Result]:
        """`advance` is called once for each manifest."""
        manifests = self._installation.manifests
        for version in dict.fromkeys(each.api_version for each in manifests):
            self._resources[version] = await self._client.resources(version)
        await self._find_new_namespaces()

        results: dict[Manifest, Result] = {}

        async def check(manifest: Manifest) -> None:
            if resource := self._resources[manifest.api_version].get(manifest.kind):
                results[manifest] = await self._try(manifest, resource)
            advance()

        await map_concurrently(check, manifests, REQUESTS_AT_ONCE)
        return {each: results.get(each) or self._not_served(each, results) for each in manifests}

    async def _find_new_namespaces(self) -> None:
        installation = self._installation
        for name in {each.namespace or installation.namespace for each in installation.manifests}:
            if installation.create_namespaces or installation.creates("Namespace", name):
                response = await self._client.get(f"/api/v1/namespaces/{_segment(name)}")
                if response.status == 404:
                    self._new_namespaces.add(name)

    async def _try(self, manifest: Manifest, resource: Resource) -> Result:
        try:
            response = await self._send(manifest, resource)
            result = read_result(response, manifest)
            if result.verdict is Verdict.WORKS and not self._client.checks_fields:
                return (
                    _silent_loss(await self._send(manifest, resource, with_checks=True)) or result
                )
        except Failure as failure:
            if failure.side is not Side.CALLER:
                raise
            return refused(failure.message)
        if response.status == 404 and resource.namespaced:
            fix = "add it to the manifests, or give --create-namespace"
            return refused(f"{result.reasons[0]}; {fix}")
        return result

    async def _send(
        self, manifest: Manifest, resource: Resource, *, with_checks: bool = False
    ) -> Response:
        """A create, or if the object exists a patch, as `kubectl apply` would send."""
        namespace = manifest.namespace or self._installation.namespace
        is_moved = resource.namespaced and namespace in self._new_namespaces
        namespace = SPARE_NAMESPACE if is_moved else namespace
        scope = f"/namespaces/{_segment(namespace)}" if resource.namespaced else ""
        path = f"/{version_path(manifest.api_version)}{scope}/{_segment(resource.plural)}"
        body, send = self._body(manifest), self._client.dry_run

        response = await send(b"POST", path, JSON, body, with_checks=with_checks)
        if response.status != 409:
            return response
        if is_moved:  # the object that has this name there is another one
            body["metadata"] |= {"name": None, "generateName": f"{manifest.name[:40]}-"}
            return await send(b"POST", path, JSON, body, with_checks=with_checks)
        is_built_in = current.resource(manifest.api_version, resource.plural) is not None
        patch_type = STRATEGIC_PATCH if is_built_in else MERGE_PATCH
        path += f"/{_segment(manifest.name)}"
        return await send(b"PATCH", path, patch_type, body, with_checks=with_checks)

    def _body(self, manifest: Manifest) -> Object:
        body = deepcopy(manifest.body)
        for name in ("namespace", *_SET_BY_A_SERVER):
            body["metadata"].pop(name, None)
        if manifest.kind == "Pod":
            spec = child(body, "spec")
            for name, kind in _POD_REFERENCES.items():
                if self._installation.creates(kind, spec.get(name)):
                    del spec[name]
        return body

    def _not_served(self, manifest: Manifest, results: dict[Manifest, Result]) -> Result:
        crd = self._installation.crd_of(manifest)
        if crd is None:
            missing = f"the cluster serves no {manifest.api_version} {manifest.kind}"
            return refused(missing + self._fix_for(manifest))
        if crd not in results or results[crd].verdict is Verdict.REFUSED:
            return refused(f"its CRD {crd.name} is refused")
        if self._release[:2] == (1, 16) and (path := _defaulted_replicas(manifest, crd)):
            reason = f"{path}: 1.16 cannot read its CRD's default for the replicas; set the field"
            return Result(Verdict.REFUSED, (path,), (reason,))
        reason = "its CRD comes with the manifests, so it was not tried against that schema"
        return Result(Verdict.WORKS, (), (reason,))

    def _fix_for(self, manifest: Manifest) -> str:
        """The setting that adds a missing version, if there is one and it is not set."""
        settings = self._client.settings.translate
        for kind in KINDS:
            if kind.name == manifest.kind and manifest.api_version in kind.api_versions:
                if manifest.api_version == kind.api_versions[0]:
                    return "" if settings.emulates_current else "; try translate.emulate: current"
                return "" if settings.emulates_legacy else "; try translate.emulate: legacy"
        return ""


def _silent_loss(checked: Response) -> Result | None:
    """What the field checks find in a write that the cluster's own settings let through."""
    if not checked.verdict:
        return None
    known = ", ".join(each for each in checked.fields if each != UNKNOWN_FIELD)
    reasons = [f"dropped with no Warning: {known}; set translate.emulate: current"] if known else []
    reasons += [each for each in warnings_in(checked) if each.startswith("unknown field ")]
    return Result(Verdict.LOSSY, checked.fields, tuple(reasons) or warnings_in(checked))


def _defaulted_replicas(manifest: Manifest, crd: Manifest) -> str:
    """The field that /scale takes the replicas from, if the object leaves it to a default."""
    for version in elements(child(crd.body, "spec"), "versions"):
        if manifest.api_version.endswith(f"/{version.get('name')}"):
            path = str(child(version, "subresources", "scale").get("specReplicasPath", ""))
            *parents, last = steps = path.lstrip(".").split(".")
            keys = [key for step in steps for key in ("properties", step)]
            has_default = "default" in child(version, "schema", "openAPIV3Schema", *keys)
            if has_default and (parent := child(manifest.body, *parents)) and last not in parent:
                return ".".join(steps)
    return ""


def _segment(text: str) -> str:
    return quote(text, safe=":@")
