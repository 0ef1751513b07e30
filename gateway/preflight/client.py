"""Requests to one member through the gateway's own handlers, with no listener in front."""

from typing import NamedTuple

from gateway.config.schema import Cluster
from gateway.config.translate import Translate
from gateway.errors import CommandError
from gateway.http.messages import Response
from gateway.http.stream import Handler
from gateway.kube.api.paths import version_path
from gateway.kube.api.subrequests import as_dry_run, subrequest, succeeded, with_body
from gateway.kube.api.versions import Release
from gateway.kube.codec.documents import Object, as_object, elements, load
from gateway.kube.codec.media_types import APPLY_PATCH
from gateway.kube.translate.handler import Translator
from gateway.members.client import MemberClient, unreadable
from gateway.members.dial import DialContext
from gateway.plan.model import ClusterPlan

FIRST_WITH_DRY_RUN = (1, 13)  # an older server may ignore the parameter, and store the object


class Resource(NamedTuple):
    plural: str
    namespaced: bool


class DryRun(NamedTuple):
    method: bytes
    path: str
    media_type: str
    body: Object


class DryRunClient(MemberClient):
    """Its only writes are dry runs."""

    def __init__(self, plan: ClusterPlan, dial_context: DialContext) -> None:
        super().__init__(plan, dial_context, "preflight")
        self._gateway = self._chain(plan.settings)
        self._checkers: dict[tuple[str, ...], Handler] = {}
        self._can_dry_run = False

    @property
    def checks_fields(self) -> bool:
        """Whether the cluster's settings make the gateway notice every lost field."""
        return self.settings.translate.emulates_current

    async def connect(self) -> Release:
        release = await self.release()
        if release < FIRST_WITH_DRY_RUN:
            raise CommandError(f"{release.git_version} has no dry runs; they need 1.13 or later")
        self._can_dry_run = True
        return release

    async def resources(self, api_version: str, *, added: bool = True) -> dict[str, Resource]:
        """By kind, with what the gateway adds or without. Empty if the version is not served."""
        path = f"/{version_path(api_version)}"
        handler = self._gateway if added else self.direct
        response = await self.ask(handler, subrequest(self.caller, b"GET", path.encode()))
        if response.status == 404:
            return {}
        if not succeeded(response):
            raise unreadable(path, response)
        return {
            str(each.get("kind")): Resource(str(each.get("name")), bool(each.get("namespaced")))
            for each in elements(as_object(load(response.body)), "resources")
            if "/" not in str(each.get("name"))
        }

    async def get(self, path: str) -> Response:
        return await self.ask(self._gateway, subrequest(self.caller, b"GET", path.encode()))

    async def dry_run(self, write: DryRun) -> Response:
        return await self._send(self._gateway, write)

    async def with_checks(self, write: DryRun, allow: tuple[str, ...]) -> Response:
        """A dry run as if the cluster had `emulate: both`, and warned of lost fields."""
        if allow not in self._checkers:
            checking = Translate(emulate="both", lossy="warn").model_copy(update={"allow": allow})
            settings = self.settings.model_copy(update={"translate": checking})
            self._checkers[allow] = self._chain(settings)
        return await self._send(self._checkers[allow], write)

    async def _send(self, handler: Handler, write: DryRun) -> Response:
        assert self._can_dry_run
        manager = "kubectl" if write.media_type == APPLY_PATCH else "kubectl-client-side-apply"
        target = as_dry_run(f"{write.path}?fieldManager={manager}&fieldValidation=Strict".encode())
        request = subrequest(self.caller, write.method, target)
        return await self.ask(handler, with_body(request, write.media_type, write.body))

    def _chain(self, settings: Cluster) -> Handler:
        return (
            Translator(settings, self.direct).handle if settings.translate.active else self.direct
        )
