"""A command's own requests to one member, with no listener in front."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial

from gateway.errors import CommandError
from gateway.http.messages import Request, Response
from gateway.http.stream import Handler
from gateway.kube.api.paging import listed
from gateway.kube.api.subrequests import Refusal, ask, subrequest, succeeded, with_body
from gateway.kube.api.versions import Release, read_release
from gateway.kube.codec.documents import MAX_OBJECT_BYTES, Malformed, Object, as_object, load
from gateway.kube.codec.media_types import JSON
from gateway.members.dial import DialContext
from gateway.members.member import Member
from gateway.plan.model import ClusterPlan

ATTEMPTS = 5  # while the member answers 429
RETRY_SECONDS = 1
MAX_REASON_LENGTH = 1000


class MemberClient:
    """Methods raise Failure, Malformed and CommandError."""

    def __init__(self, plan: ClusterPlan, dial_context: DialContext, command: str) -> None:
        self.settings = plan.settings
        self._member = Member(plan, dial_context)
        headers = plan.credential.headers if plan.credential else []
        headers.append((b"User-Agent", f"skewgate-{command}".encode()))
        self.caller = Request(b"GET", b"/", headers, privileged=True)
        self.direct: Handler = self._member.handle

    def close(self) -> None:
        self._member.close()

    async def release(self) -> Release:
        """The member's own, whatever `reportVersion` says."""
        response = await self.send(b"GET", "/version")
        if not succeeded(response):
            raise unreadable("/version", response)
        release = read_release(response.body)
        if release is None:
            raise CommandError("its /version is not that of Kubernetes; check `server`")
        return release

    async def send(
        self, method: bytes, target: str, sent_as: str = "", body: object = None
    ) -> Response:
        request = subrequest(self.caller, method, target.encode())
        return await self.ask(
            self.direct, with_body(request, sent_as, body) if sent_as else request
        )

    async def items(self, path: str, accept: str = JSON) -> AsyncIterator[Object]:
        """The objects of a collection, with one page in memory at a time."""
        try:
            async for item in listed(partial(self.ask, self.direct), self.caller, path, accept):
                yield item
        except Refusal as refusal:
            raise unreadable(path, refusal.response) from None

    async def ask(
        self, handler: Handler, request: Request, limit: int = MAX_OBJECT_BYTES
    ) -> Response:
        seconds = self.settings.timeouts.request
        for attempt in range(ATTEMPTS):
            await asyncio.sleep(attempt * RETRY_SECONDS)
            try:
                async with asyncio.timeout(seconds):
                    response = await ask(handler, replace(request), limit)
            except TimeoutError:
                raise CommandError(f"it did not answer in {seconds:g}s") from None
            if response.status != 429:
                break
        return response


def status_in(response: Response) -> Object:
    with contextlib.suppress(Malformed):
        return as_object(load(response.body))
    return {}


def error_message(response: Response) -> str:
    message = status_in(response).get("message") or f"the member answered {response.status}"
    return str(message)[:MAX_REASON_LENGTH]


def unreadable(path: str, response: Response) -> CommandError:
    message = f"it answered {response.status} for {path}: {error_message(response)}"
    if response.status in (401, 403):
        message += "; give a credential for it with --kubeconfig or --token-file"
    return CommandError(message)
