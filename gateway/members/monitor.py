"""Health checks of one endpoint. They carry no credential."""

import asyncio
import contextlib
from collections.abc import Collection

from gateway.config import schema
from gateway.http.coroutines import fetch_whole
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request
from gateway.http.stream import Reply, Stream
from gateway.members.call import Call, CallStream
from gateway.members.endpoint import Endpoint, Health
from gateway.members.flows import Flow
from gateway.net.timing import Deadlines
from gateway.tasks import supervise, wait_until_set

RECHECK_SECONDS = 1
MAX_CHECK_BYTES = 2**20

_HEALTH_CHECKS = Flow(b"health checks", "", b"")


class Monitor:
    """Keeps one endpoint's addresses and health up to date.

    A cluster's only endpoint is checked only after a failure, as there is no other to prefer.
    """

    def __init__(
        self,
        endpoint: Endpoint,
        settings: schema.HealthSettings,
        deadlines: Deadlines,
        *,
        is_only: bool,
    ) -> None:
        self.deadlines = deadlines
        self.timeout = settings.timeout
        self._endpoint = endpoint
        self._interval = settings.interval
        self._is_only = is_only

    def start(self) -> asyncio.Task[None]:
        return supervise("health checks", self._run)

    async def _run(self) -> None:
        endpoint = self._endpoint
        while True:
            has_nothing_to_follow = self._is_only and endpoint.dialer.connector.resolver.is_fixed
            is_quiet = has_nothing_to_follow and endpoint.health is Health.UP
            await wait_until_set(endpoint.needs_check, None if is_quiet else self._interval)
            with contextlib.suppress(OSError):
                async with asyncio.timeout(self.timeout):
                    await endpoint.follow_name()
            if not self._is_only or endpoint.needs_check.is_set() or endpoint.health:
                await asyncio.sleep(min(RECHECK_SECONDS, self._interval))
                await self._check()
                if (
                    endpoint.health is Health.SILENT
                ):  # it gets no requests, so only a check can tell
                    endpoint.needs_check.set()
                else:
                    endpoint.needs_check.clear()

    async def _check(self) -> None:
        endpoint, responses = self._endpoint, self._endpoint.responses

        def send(request: Request, reply: Reply) -> Stream:
            return CallStream(Call(self, request, reply, endpoint))

        request = Request(b"GET", b"/readyz", [(b"User-Agent", b"skewgate-health")])
        try:
            answer = await fetch_whole(send, request, MAX_CHECK_BYTES)
        except Failure as failure:
            failure.__traceback__ = None  # it forms a cycle, which would hold the cluster
            if endpoint.responses == responses:
                endpoint.mark_failed(failure)
            elif endpoint.health > Health.UNREADY:  # it answers others
                endpoint.mark(Health.UP)
        else:
            endpoint.in_doubt = False
            # 401, 403 and 404 say that it runs: anonymous access may be off, and /readyz is new.
            if answer.status >= 500:
                endpoint.mark(Health.UNREADY, f"its /readyz answers {answer.status}")
            else:
                endpoint.mark(Health.UP)

    # As the Dispatcher of its own calls.

    def choose(self, tried: Collection[Endpoint]) -> None: ...
    def retried(self) -> None: ...

    def flow_of(self, request: Request) -> Flow:
        return _HEALTH_CHECKS

    def make_room(self, request: Request) -> bool:
        return False

    def timed_out(self, endpoint: Endpoint) -> Failure:
        what = f"did not answer a health check in {self.timeout:g}s"
        message, public = f"{endpoint.dialer.server} {what}", f"the member {what}"
        return Failure(message, 504, cause=Cause.TIMEOUT, public=public)
