"""A member cluster as a handler: admission, the choice of endpoint, and health checks."""

import asyncio
import contextlib

from gateway.http.coroutines import fetch_whole
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request
from gateway.http.stream import CLOSED, Reply, Stream
from gateway.members.call import Call, Upload
from gateway.members.dial import DialContext
from gateway.members.endpoint import Endpoint, Health
from gateway.net.timing import TokenBucket
from gateway.plan.model import ClusterPlan

RECHECK_SECONDS = 1
MAX_CHECK_BYTES = 2**20


class Member:
    def __init__(self, plan: ClusterPlan, dial_context: DialContext) -> None:
        self.settings = settings = plan.settings
        self.endpoints = [Endpoint(server, plan, dial_context) for server in settings.server]
        self.deadlines = dial_context.deadlines
        self.timeout = settings.timeouts.request
        self._counters = dial_context.counters
        # Both are indexed by Request.long_lived.
        self._running = [0, 0]
        self._most = (settings.limits.max_requests, settings.limits.max_streams)
        rate = settings.limits.requests_per_second
        self._rate = TokenBucket(rate, burst=rate)
        self._turn = 0
        self._monitors: list[_Monitor] | None = None

    def handle(self, request: Request, reply: Reply) -> Stream:
        if self._monitors is None:  # from first use, so that an unused cluster costs nothing
            self._monitors = [_Monitor(self, endpoint) for endpoint in self.endpoints]
        endpoint = self.choose([])
        if endpoint is None:
            faults = "; ".join(endpoint.fault for endpoint in self.endpoints)
            refusal = Failure(f"no endpoint answers: {faults}", 503, cause=Cause.NO_ENDPOINT)
        elif self._running[request.long_lived] >= self._most[request.long_lived]:
            what, key = (
                ("streams", "maxStreams") if request.long_lived else ("requests", "maxRequests")
            )
            refusal = _overload(f"{self._most[request.long_lived]} {what} are in flight", key)
        elif not self._rate.take():
            rate = self.settings.limits.requests_per_second
            refusal = _overload(f"there are over {rate} requests a second", "requestsPerSecond")
        else:
            self._running[request.long_lived] += 1
            return Upload(Call(self, request, reply, endpoint))
        refusal.unprocessed = True
        reply.abort(refusal)
        return CLOSED

    def choose(self, tried: list[Endpoint]) -> Endpoint | None:
        """The healthiest endpoint that is left, then the least loaded, then each in turn."""
        endpoints = self.endpoints
        if len(endpoints) == 1:
            return None if tried or endpoints[0].health is Health.SILENT else endpoints[0]
        self._turn = turn = (self._turn + 1) % len(endpoints)
        left = [e for e in endpoints[turn:] + endpoints[:turn] if e not in tried]
        best = min(left, key=lambda endpoint: (endpoint.health, endpoint.load), default=None)
        return best if best and best.health is not Health.SILENT else None

    def suspect(self, endpoint: Endpoint) -> None:
        for monitor in self._monitors or ():
            if monitor.endpoint is endpoint:
                monitor.suspicion.set()

    def retried(self) -> None:
        self._counters.retries[(self.settings.name,)] += 1

    def ended(self, request: Request) -> None:
        self._running[request.long_lived] -= 1

    def close(self) -> None:
        """Stop checking and pooling. Running requests go on."""
        for monitor in self._monitors or ():
            monitor.task.cancel()
        self._monitors = []
        for endpoint in self.endpoints:
            for pool in endpoint.pools:
                pool.close()


def _overload(what: str, key: str) -> Failure:
    return Failure(f"{what}; try again, or raise limits.{key}", 429, cause=Cause.OVERLOAD)


class _Monitor:
    """Keeps one endpoint's addresses and health up to date. Its checks carry no credential.

    An only endpoint is checked just when it is in doubt: there is no other one to prefer.
    """

    def __init__(self, member: Member, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.suspicion = asyncio.Event()
        self.deadlines = member.deadlines
        self.timeout = member.settings.health.timeout
        self._interval = member.settings.health.interval
        self._has_rivals = len(member.endpoints) > 1
        self.task = asyncio.create_task(self._run())

    async def _run(self) -> None:
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._interval):
                    await self.suspicion.wait()
            with contextlib.suppress(OSError):
                async with asyncio.timeout(self.timeout):
                    await self.endpoint.follow_name()
            if self._has_rivals or self.suspicion.is_set() or self.endpoint.health:
                await asyncio.sleep(min(RECHECK_SECONDS, self._interval))
                self.suspicion.clear()
                await self._check()
                if self.endpoint.health is Health.SILENT:  # no request will find out for us
                    self.suspicion.set()

    async def _check(self) -> None:
        def send(request: Request, reply: Reply) -> Stream:
            return Upload(Call(self, request, reply, self.endpoint))

        request = Request(b"GET", b"/readyz", [(b"User-Agent", b"skewgate-health")])
        try:
            answer = await fetch_whole(send, request, MAX_CHECK_BYTES)
        except Failure as failure:
            if failure.cause is Cause.TIMEOUT and not failure.unprocessed:
                server = self.endpoint.dialer.server
                failure.message = f"{server} did not answer a health check in {self.timeout:g}s"
            self.endpoint.mark_failed(failure)
        else:
            # 401, 403 and 404 say that it runs: anonymous access may be off, and /readyz is new.
            if answer.status >= 500:
                self.endpoint.mark(Health.UNREADY, f"its /readyz answers {answer.status}")
            else:
                self.endpoint.mark(Health.UP)

    # As the Dispatcher of its own calls.

    def choose(self, tried: list[Endpoint]) -> None: ...
    def suspect(self, endpoint: Endpoint) -> None: ...
    def retried(self) -> None: ...
    def ended(self, request: Request) -> None: ...
