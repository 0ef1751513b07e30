"""Making one install's objects in one cluster, keeping them up to date, and removing them."""

import itertools
from collections.abc import Callable, Iterable, Sequence

from gateway.errors import CommandError
from gateway.install import rights
from gateway.install.manifests import (
    collection_path,
    helm_release_of,
    object_path,
    owner_of,
    title,
    with_owner,
)
from gateway.install.settings import keep_settings
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api
from gateway.karmada.model.objects import API_VERSION, Json
from gateway.kube.api.versions import Release, read_release
from gateway.kube.codec.documents import Malformed, as_object, child, dump, load
from gateway.kube.codec.patches import merge_patch, merge_patch_between
from gateway.kube.schema import current
from gateway.kube.schema.client_side_apply import LAST_APPLIED, apply_patch, as_applied
from gateway.kube.schema.model import ANYTHING
from gateway.kube.schema.strategic import strategic_patch
from gateway.text import printable

MAX_CONFLICTS = 5


def refuse(obstacles: Sequence[str]) -> None:
    """Raises one CommandError that names them all, if there are any."""
    if obstacles:
        lines = "".join(f"\n  {printable(each)}" for each in obstacles)
        raise CommandError(f"nothing is changed. Put this right, and run the command again:{lines}")


class Installation:
    """Only an object with this owner's label is ever changed or deleted.

    Somebody else's Namespace or RBAC object is used as it is, if it says all that ours would.
    """

    def __init__(self, api: Api, owner: str, say: Callable[[str], None]) -> None:
        self.api = api
        self._owner = owner
        self._say = say

    async def release(self) -> Release:
        if release := read_release(dump(await self.api.request("GET", "/version"))):
            return release
        raise CommandError(f"{self.api.peer} reports no Kubernetes version; check its kubeconfig")

    async def is_karmada(self) -> bool:
        return await self.api.find(f"/apis/{API_VERSION}") is not None

    async def read(self, manifest: Json) -> Json | None:
        """The object of that kind and name, whoever owns it."""
        return await self.api.find(object_path(manifest))

    def owns(self, live: Json) -> bool:
        return owner_of(live) == self._owner and not helm_release_of(live)

    async def obstacles(
        self, manifests: Sequence[Json], more_rights: Iterable[rights.Right] = ()
    ) -> list[str]:
        """All that would stop `apply`, a sentence for each."""
        needed, found = list(more_rights), []
        for manifest in manifests:
            try:
                live = await self.read(manifest)
            except ApiError as error:
                if error.status != 403:
                    raise
                needed += rights.rights_to(("get", "create", "patch"), [manifest])
                continue
            if live is None or self.owns(live):
                needed += rights.rights_to(("create", "patch"), [manifest])
            elif conflict := self._conflict(manifest, live):
                found.append(conflict)
        needed += await rights.rights_to_grant(self.api, manifests)
        return [*await self.missing_rights(needed), *found]

    async def obstacles_to_removal(self, manifests: Sequence[Json]) -> list[str]:
        return await self.missing_rights(rights.rights_to(("get", "delete"), manifests))

    async def missing_rights(self, needed: Iterable[rights.Right]) -> list[str]:
        phrases = rights.describe(await rights.denied(self.api, needed))
        return [f"in {self.api.peer}, you need the right to {each}" for each in phrases]

    async def apply(self, manifests: Iterable[Json]) -> bool:
        """Whether anything changed. Of a Secret, keys that the manifest lacks are left alone."""
        return any([await self._apply(each) for each in manifests])

    async def create_once(self, manifest: Json) -> Json:
        """The object that is there, whoever made it, or else this one: a CA is never replaced."""
        if live := await self.read(manifest):
            return live
        wanted = with_owner(manifest, self._owner)
        created = await self.api.request("POST", collection_path(wanted), wanted)
        self._say(f"Created {title(wanted)}.")
        return created

    async def remove(self, manifests: Sequence[Json]) -> bool:
        """Whether anything was there. A Namespace goes with all that anybody has put in it."""
        removed = False
        for manifest in reversed(manifests):
            live = await self.read(manifest)
            if live and self.owns(live):
                options = {
                    "preconditions": {"uid": live["metadata"]["uid"]},
                    "propagationPolicy": "Background",
                }
                try:
                    await self.api.request("DELETE", object_path(manifest), options)
                except ApiError as error:
                    if error.status != 404:
                        raise
                self._say(f"Deleted {title(manifest)}.")
                removed = True
        return removed

    async def _apply(self, manifest: Json) -> bool:
        conflicts = itertools.count(1)
        while True:
            try:
                return await self._write(manifest, await self.read(manifest))
            except ApiError as error:
                if error.status != 409 or next(conflicts) == MAX_CONFLICTS:
                    message = f"cannot write {title(manifest)}: {error}"
                    raise ApiError(message, error.status, error.reason) from None

    async def _write(self, manifest: Json, live: Json | None) -> bool:
        wanted = with_owner(manifest, self._owner)
        if wanted["kind"] != "Secret":  # the record would copy a Secret's data to an annotation
            wanted = as_applied(wanted, wanted["metadata"].get("namespace", ""))
        if live is None:
            await self.api.request("POST", collection_path(wanted), wanted)
            self._say(f"Created {title(wanted)}.")
            return True
        if not self.owns(live):
            if conflict := self._conflict(manifest, live):
                raise CommandError(printable(conflict))
            return False
        if not (patch := merge_patch_between(live, updated(live, wanted))):
            return False
        version = live["metadata"]["resourceVersion"]
        patch.setdefault("metadata", {})["resourceVersion"] = version
        stored = await self.api.request("PATCH", object_path(wanted), patch)
        if stored["metadata"]["resourceVersion"] == version:  # it differed only in defaults
            return False
        self._say(f"Updated {title(wanted)}.")
        return True

    def _conflict(self, manifest: Json, live: Json) -> str | None:
        """Why somebody else's object cannot stand in for ours."""
        subject = f"in {self.api.peer}, {title(manifest)}"
        if manifest["kind"] == "Namespace":
            return None
        if release := helm_release_of(live):
            return f"{subject} belongs to the Helm release {release}; upgrade that, or uninstall it"
        is_rbac = manifest["kind"] == "ServiceAccount" or manifest["apiVersion"].startswith("rbac.")
        lists = ("rules", "subjects")
        if (
            is_rbac
            and manifest.get("roleRef") == live.get("roleRef")
            and all(each in (live.get(k) or ()) for k in lists for each in manifest.get(k, ()))
        ):
            return None
        return f"{subject} exists, and this command did not make it; delete it if it is not in use"


def updated(live: Json, wanted: Json) -> Json:
    """The object after a `kubectl apply` that keeps the user's settings. It may change `wanted`."""
    if wanted["kind"] == "Secret":
        return as_object(merge_patch(live, wanted))
    schema = current.schema(wanted["apiVersion"], wanted["kind"]) or ANYTHING
    try:
        record = child(live, "metadata", "annotations").get(LAST_APPLIED) or "{}"
        keep_settings(wanted, as_object(load(record)), live)
        return strategic_patch(live, apply_patch(wanted, live, schema, restates=False), schema)
    except Malformed:
        raise CommandError(
            f"the annotation {LAST_APPLIED} of {title(wanted)} is damaged; remove it"
        ) from None
