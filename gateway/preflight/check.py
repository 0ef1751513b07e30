"""All the manifests against one cluster.

Nothing is stored, so what the manifests would create first is missing when the rest is tried:

- An object in a new namespace is tried in another one that is like it.
- A new Pod, or a workload's, is tried without its references to other objects of the manifests.
- An object of a new CRD cannot be tried. It is compared with that CRD's schema.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from urllib.parse import quote

from gateway.http.failures import Failure, Side
from gateway.kube.api.paths import version_path
from gateway.kube.api.subrequests import object_in, succeeded
from gateway.kube.api.versions import Release
from gateway.kube.codec.documents import Malformed, Object, child
from gateway.kube.codec.media_types import APPLY_PATCH, JSON, MERGE_PATCH, STRATEGIC_PATCH
from gateway.kube.schema import current
from gateway.kube.schema.client_side_apply import LAST_APPLIED, apply_patch, as_applied
from gateway.kube.schema.model import ANYTHING
from gateway.kube.translate.kinds import CURRENT_KINDS, KINDS
from gateway.kube.translate.kinds.model import Kind
from gateway.kube.translate.rules.in_cluster import SERVES_ALL_FROM
from gateway.members.client import error_message
from gateway.preflight import in_cluster, new_crds
from gateway.preflight.client import DryRun, DryRunClient, Resource
from gateway.preflight.losses import silent_loss, unknown_fields
from gateway.preflight.manifests import Manifest, ManifestSet
from gateway.preflight.namespaces import Substitute, substitute_for, unconstrained_namespaces
from gateway.preflight.pods import adjust_references, is_refusal_of_pod, pod_of
from gateway.preflight.results import STRICT_ERROR, Result, Verdict, read_result, refused
from gateway.tasks import map_concurrently

REQUESTS_AT_ONCE = 4
FIRST_WITH_FIELD_VALIDATION = (1, 25)

_PODS = Resource("pods", namespaced=True)


class ClusterCheck:
    def __init__(self, client: DryRunClient, release: Release, manifest_set: ManifestSet) -> None:
        self._release = release
        self._client = client
        self._manifest_set = manifest_set
        self._resources: dict[str, dict[str, Resource]] = {}
        self._substitutes: dict[str, Substitute] = {}  # for the namespaces that are new

    async def run(self, advance: Callable[[], None]) -> dict[Manifest, Result]:
        """`advance` is called once for each manifest."""
        manifests = self._manifest_set.manifests
        for version in dict.fromkeys(each.api_version for each in manifests):
            self._resources[version] = await self._client.resources(version)
        await self._find_substitutes()

        results: dict[Manifest, Result] = {}

        async def check(manifest: Manifest) -> None:
            if resource := self._resources[manifest.api_version].get(manifest.kind):
                results[manifest] = await self._try(manifest, resource)
            advance()

        await map_concurrently(check, manifests, REQUESTS_AT_ONCE)
        results = {each: results.get(each) or self._not_served(each, results) for each in manifests}
        namespace, added = self._manifest_set.namespace, await self._watched_and_added()
        for manifest, suggestion in in_cluster.suggestions(manifests, namespace, added).items():
            result = results[manifest]
            results[manifest] = replace(result, suggestions=(*result.suggestions, suggestion))
        return results

    async def _watched_and_added(self) -> list[Kind]:
        """The kinds that a role may watch, and that the member has only in an older version."""

        async def serves(kind: Kind, versions: Sequence[str]) -> bool:
            listings = [await self._client.resources(each, added=False) for each in versions]
            return any(kind.name in each for each in listings)

        roles = self._manifest_set.manifests if self._release.minor < SERVES_ALL_FROM else ()
        watched = {k.name: k for role in roles for k in in_cluster.watched_by(role, CURRENT_KINDS)}
        return [
            kind
            for kind in watched.values()
            if not await serves(kind, kind.api_versions[:1])
            and await serves(kind, kind.api_versions[1:])
        ]

    async def _find_substitutes(self) -> None:
        manifest_set, candidates = self._manifest_set, None
        for name in set(map(manifest_set.namespace_of, manifest_set.manifests)):
            created = manifest_set.find("Namespace", name)
            if not (created or manifest_set.create_namespaces):
                continue
            if (await self._client.get(f"/api/v1/namespaces/{_segment(name)}")).status == 404:
                if candidates is None:
                    candidates = await unconstrained_namespaces(self._client)
                labels = child(created.body, "metadata", "labels") if created else {}
                self._substitutes[name] = substitute_for(labels, candidates)

    def _substitute(self, manifest: Manifest, resource: Resource) -> Substitute | None:
        namespace = self._manifest_set.namespace_of(manifest)
        return self._substitutes.get(namespace) if resource.namespaced else None

    async def _try(self, manifest: Manifest, resource: Resource) -> Result:
        if not child(manifest.body, "metadata").get("name"):
            return refused("kubectl apply takes no generateName; give it a metadata.name")
        namespace = self._manifest_set.namespace_of(manifest)
        wanted = as_applied(manifest.body, namespace if resource.namespaced else "")
        if self._manifest_set.server_side:
            child(wanted, "metadata", "annotations").pop(LAST_APPLIED, None)
        try:
            if substitute := self._substitute(manifest, resource):
                return await self._try_elsewhere(manifest, resource, wanted, substitute)
            return await self._try_in(namespace, manifest, resource, wanted)
        except Failure as failure:
            if failure.side is not Side.CALLER:
                raise
            return refused(failure.message)

    async def _try_elsewhere(
        self, manifest: Manifest, resource: Resource, wanted: Object, substitute: Substitute
    ) -> Result:
        if denial := await self._denial(manifest, resource):
            return denial
        wanted["metadata"]["namespace"] = substitute.name
        result = await self._try_in(substitute.name, manifest, resource, wanted)
        if doubt := substitute.doubt(has_pods=manifest.kind == "Pod" or bool(pod_of(wanted))):
            return replace(result, suggestions=(f"create its namespace and check again: {doubt}",))
        return result

    async def _denial(self, manifest: Manifest, resource: Resource) -> Result | None:
        """In the object's own namespace. A server checks rights before it finds that missing."""
        namespace = self._manifest_set.namespace_of(manifest)
        if self._manifest_set.has("RoleBinding", namespace):  # which may give the right
            return None
        collection = _collection(manifest.api_version, resource, namespace)
        path = f"{collection}/{_segment(manifest.name)}"
        bare = {"apiVersion": manifest.api_version, "kind": manifest.kind}
        body = {**bare, "metadata": {"name": manifest.name}}
        answers = [
            await self._client.get(path),
            await self._client.dry_run(DryRun(b"POST", collection, JSON, body)),
        ]
        if self._manifest_set.server_side:
            answers.append(await self._client.dry_run(DryRun(b"PATCH", path, APPLY_PATCH, body)))
        return next((refused(error_message(each)) for each in answers if each.status == 403), None)

    async def _try_in(
        self, namespace: str, manifest: Manifest, resource: Resource, wanted: Object
    ) -> Result:
        collection = _collection(manifest.api_version, resource, namespace)
        is_moved = bool(self._substitute(manifest, resource))
        result = await self._apply(manifest, collection, wanted, is_moved=is_moved)
        if result.verdict is Verdict.REFUSED or not (pod := pod_of(wanted)):
            return result
        write = DryRun(b"POST", _collection("v1", _PODS, namespace), JSON, self._new(manifest, pod))
        if not is_refusal_of_pod(response := await self._client.dry_run(write)):
            return result
        reasons = read_result(response, manifest).reasons
        return refused(f"it is stored, but its pods are refused: {reasons[0]}")

    async def _apply(
        self, manifest: Manifest, collection: str, wanted: Object, *, is_moved: bool
    ) -> Result:
        path = f"{collection}/{_segment(manifest.name)}"
        found = await self._client.get(path)
        if found.status != 404 and not succeeded(found):
            return refused(error_message(found))
        if succeeded(found) and is_moved:  # the object that has this name there is another one
            wanted["metadata"] |= {"name": None, "generateName": manifest.name[:40].rstrip(".")}
        elif self._manifest_set.server_side:
            applied = wanted if succeeded(found) else self._new(manifest, wanted)
            return await self._judge(manifest, DryRun(b"PATCH", path, APPLY_PATCH, applied))
        elif succeeded(found):
            return await self._update(manifest, path, wanted, object_in(found))
        created = self._new(manifest, wanted)
        return await self._judge(manifest, DryRun(b"POST", collection, JSON, created))

    def _new(self, manifest: Manifest, wanted: Object) -> Object:
        """`wanted` is the manifest's object, or its pod."""
        wanted["metadata"].pop("resourceVersion", None)
        if wanted["kind"] == "Pod":
            namespace = self._manifest_set.namespace_of(manifest)
            is_new = namespace in self._substitutes
            adjust_references(wanted, self._manifest_set, namespace, is_namespace_new=is_new)
        return wanted

    async def _update(self, manifest: Manifest, path: str, wanted: Object, live: Object) -> Result:
        schema = current.schema(manifest.api_version, manifest.kind)
        patch = partial(apply_patch, wanted, live, schema or ANYTHING)
        try:
            is_unchanged, whole = not patch(restates=False), patch(restates=True)
        except Malformed as error:
            return refused(str(error))
        patch_type = STRATEGIC_PATCH if schema else MERGE_PATCH
        result = await self._judge(manifest, DryRun(b"PATCH", path, patch_type, whole))
        is_never_sent = is_unchanged and result.verdict is Verdict.REFUSED
        return Result(Verdict.WORKS) if is_never_sent else result

    async def _judge(self, manifest: Manifest, write: DryRun) -> Result:
        response = await self._client.dry_run(write)
        result = read_result(response, manifest)
        if response.status == 404 and "namespace" in child(write.body, "metadata"):
            fix = "add it to the manifests, or give --create-namespace"
            return refused(f"{result.reasons[0]}; {fix}")
        if result.verdict is not Verdict.WORKS:
            return result
        if not current.schema(manifest.api_version, manifest.kind):
            is_validated = self._release >= FIRST_WITH_FIELD_VALIDATION
            return (not is_validated and unknown_fields(manifest.body, response)) or result
        return (not self._client.checks_fields and await self._checked(manifest, write)) or result

    async def _checked(self, manifest: Manifest, write: DryRun) -> Result | None:
        """What the field checks would find, for a cluster whose own settings leave them out."""
        response = await self._client.with_checks(write, allow=())
        if not succeeded(response) and response.fields:  # unsafe ones, which hide the others
            names = tuple(each.rpartition(".")[2] for each in response.fields)
            whole = await self._client.with_checks(write, allow=names)
            response = whole if succeeded(whole) else response
        if STRICT_ERROR.encode() in response.body and not succeeded(response):
            return read_result(response, manifest)
        return silent_loss(response, self._setting("current"))

    def _not_served(self, manifest: Manifest, results: dict[Manifest, Result]) -> Result:
        crd = self._manifest_set.crd_of(manifest)
        if crd is None:
            missing = f"the cluster serves no {manifest.api_version} {manifest.kind}"
            return refused(missing + self._fix_for(manifest))
        if crd not in results or results[crd].verdict is Verdict.REFUSED:
            return refused(f"its CRD {crd.name} is refused")
        may_be_mutated = self._manifest_set.has("MutatingWebhookConfiguration")
        return new_crds.judge(manifest, crd, self._release, may_be_mutated=may_be_mutated)

    def _fix_for(self, manifest: Manifest) -> str:
        """The setting that adds a missing version, if there is one and it is not set."""
        settings = self._client.settings.translate
        for kind in KINDS:
            if kind.name == manifest.kind and manifest.api_version in kind.api_versions:
                mode = "current" if manifest.api_version == kind.api_versions[0] else "legacy"
                return "" if settings.mode in (mode, "both") else f"; {self._setting(mode)}"
        return ""

    def _setting(self, mode: str) -> str:
        """How to get this value of `emulate`, and keep what the cluster has."""
        if self._client.settings.translate.active:
            return "set translate.emulate: both"
        return f"turn translation on, with translate.emulate: {mode}"


def _collection(api_version: str, resource: Resource, namespace: str) -> str:
    scope = f"/namespaces/{_segment(namespace)}" if resource.namespaced else ""
    return f"/{version_path(api_version)}{scope}/{_segment(resource.plural)}"


def _segment(text: str) -> str:
    return quote(text, safe=":@")
