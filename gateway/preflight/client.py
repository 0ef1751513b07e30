"""Requests to one member through the gateway's own handlers, with no listener in front."""

import asyncio
from typing import NamedTuple

from gateway.config.schema import Cluster
from gateway.config.translate import Translate
from gateway.errors import CommandError
from gateway.http.messages import Request, Response
from gateway.http.stream import Handler
from gateway.kube.api.subrequests import as_dry_run, ask, subrequest, succeeded, with_body
from gateway.kube.api.versions import Release, read_release
from gateway.kube.codec.documents import Object, as_object, elements, load
from gateway.kube.codec.media_types import APPLY_PATCH
from gateway.kube.translate.handler import Translator
from gateway.kube.translate.member.catalog import version_path
from gateway.members.dial import DialContext
from gateway.members.member import Member
from gateway.plan.model import ClusterPlan
from gateway.preflight.results import error_message

FIRST_WITH_DRY_RUN = (1, 13)  # an older server may ignore the parameter, and store the object
ATTEMPTS = 5  # while the member answers 429
RETRY_SECONDS = 1


class Resource(NamedTuple):
    plural: str
    namespaced: bool


class DryRun(NamedTuple):
    method: bytes
    path: str
    media_type: str
    body: Object


class DryRunClient:
    """Its only writes are dry runs. Methods raise Failure, Malformed and CommandError."""

    def __init__(self, plan: ClusterPlan, dial_context: DialContext) -> None:
        self.settings = settings = plan.settings
        self._member = Member(plan, dial_context)
        headers = plan.credential.headers if plan.credential else []
        headers.append((b"User-Agent", b"skewgate-preflight"))
        self._caller = Request(b"GET", b"/", headers, privileged=True)
        self._gateway = self._chain(settings)
        self._checkers: dict[tuple[str, ...], Handler] = {}
        self._can_dry_run = False

    def close(self) -> None:
        self._member.close()

    @property
    def checks_fields(self) -> bool:
        """Whether the cluster's settings make the gateway notice every lost field."""
        return self.settings.translate.emulates_current

    async def connect(self) -> Release:
        """The member's own release, whatever `reportVersion` says."""
        response = await self._ask(self._member.handle, self._request(b"GET", "/version"))
        if not succeeded(response):
            raise CommandError(_unreadable("/version", response))
        release = read_release(response.body)
        if release is None:
            raise CommandError("its /version is not that of Kubernetes; check `server`")
        if release < FIRST_WITH_DRY_RUN:
            raise CommandError(f"{release.git_version} has no dry runs; they need 1.13 or later")
        self._can_dry_run = True
        return release

    async def resources(self, api_version: str, *, added: bool = True) -> dict[str, Resource]:
        """By kind, with what the gateway adds or without. Empty if the version is not served."""
        path = f"/{version_path(api_version)}"
        handler = self._gateway if added else self._member.handle
        response = await self._ask(handler, self._request(b"GET", path))
        if response.status == 404:
            return {}
        if not succeeded(response):
            raise CommandError(_unreadable(path, response))
        return {
            str(each.get("kind")): Resource(str(each.get("name")), bool(each.get("namespaced")))
            for each in elements(as_object(load(response.body)), "resources")
            if "/" not in str(each.get("name"))
        }

    async def get(self, path: str) -> Response:
        return await self._ask(self._gateway, self._request(b"GET", path))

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
        request = subrequest(self._caller, write.method, target)
        return await self._ask(handler, with_body(request, write.media_type, write.body))

    def _chain(self, settings: Cluster) -> Handler:
        member = self._member.handle
        return Translator(settings, member).handle if settings.translate.active else member

    def _request(self, method: bytes, path: str) -> Request:
        return subrequest(self._caller, method, path.encode())

    async def _ask(self, handler: Handler, request: Request) -> Response:
        seconds = self.settings.timeouts.request
        for attempt in range(ATTEMPTS):
            await asyncio.sleep(attempt * RETRY_SECONDS)
            try:
                async with asyncio.timeout(seconds):
                    response = await ask(handler, request)
            except TimeoutError:
                raise CommandError(f"it did not answer in {seconds:g}s") from None
            if response.status != 429:
                break
        return response


def _unreadable(path: str, response: Response) -> str:
    message = f"it answered {response.status} for {path}: {error_message(response)}"
    if response.status in (401, 403):
        message += "; give a credential for it with --kubeconfig or --token-file"
    return message
