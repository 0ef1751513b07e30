"""A command's own requests to one member, with no listener in front."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from urllib.parse import urlencode

from gateway.errors import CommandError
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request, Response
from gateway.http.stream import Handler
from gateway.kube.api.subrequests import ask, subrequest, succeeded, with_body
from gateway.kube.api.versions import Release, read_release
from gateway.kube.codec.documents import (
    MAX_OBJECT_BYTES,
    Malformed,
    Object,
    as_object,
    child,
    elements,
    load,
)
from gateway.kube.codec.media_types import JSON
from gateway.members.dial import DialContext
from gateway.members.member import Member
from gateway.plan.model import ClusterPlan

ATTEMPTS = 5  # while the member answers 429
RETRY_SECONDS = 1
MAX_REASON_LENGTH = 1000
FIRST_PAGE_SIZE, MAX_PAGE_SIZE = 64, 512  # in objects
PAGE_BYTES = 2 * 1024 * 1024  # the size that pages are kept near, as parsing takes ten times that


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
        token, size = "", FIRST_PAGE_SIZE
        while True:
            target = f"{path}?{urlencode({'limit': size, 'continue': token})}".encode()
            request = subrequest(self.caller, b"GET", target, accept=accept.encode())
            try:
                limit = MAX_OBJECT_BYTES if size == 1 else 2 * PAGE_BYTES
                response = await self.ask(self.direct, request, limit)
            except Failure as failure:
                if failure.cause is not Cause.TOO_LARGE or size == 1:
                    raise
                size = max(1, size // 8)
                continue
            # A list that has outlasted its snapshot gets a 410, with a token for the rest.
            if not succeeded(response) and response.status != 410:
                raise unreadable(path, response)
            page = as_object(load(response.body))
            token, items = child(page, "metadata").get("continue", ""), elements(page, "items")
            if response.status == 410 and not token:
                raise unreadable(path, response)
            size = min(max(1, len(items) * PAGE_BYTES // len(response.body)), MAX_PAGE_SIZE)
            del page, response
            items.reverse()
            while items:
                yield items.pop()
            if not token:
                return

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
