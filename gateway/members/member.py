"""A member cluster as a handler: its limits, its endpoints, and the choice among them."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from typing import TypeVar

from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request
from gateway.http.stream import CLOSED, Reply, Stream
from gateway.members.admission import Admission
from gateway.members.call import Call, CallStream
from gateway.members.descriptors import out_of_descriptors
from gateway.members.dial import DialContext, Dialer, explained
from gateway.members.endpoint import Endpoint, Health
from gateway.members.monitor import Monitor
from gateway.members.shares import Holder
from gateway.plan.model import ClusterPlan
from gateway.tls.certificates import KeyPair

T = TypeVar("T")

_SILENT = Health.SILENT  # quicker to look up, on the request path


class Member:
    def __init__(self, plan: ClusterPlan, dial_context: DialContext) -> None:
        self.settings = settings = plan.settings
        self.account = dial_context.budget.account(settings.name)
        self.admission = Admission(settings.limits, self.account, dial_context.counters.held_back)
        self.flow_of, self.make_room = self.admission.flows.of, self.admission.make_room
        self.endpoints = [Endpoint(server, plan, dial_context) for server in settings.server]
        self._only = self.endpoints[0] if len(self.endpoints) == 1 else None
        self.deadlines = dial_context.deadlines
        self.timeout = settings.timeouts.request
        self._dial_context = dial_context
        self._turn = 0
        self._monitors: list[asyncio.Task[None]] | None = None

    def handle(self, request: Request, reply: Reply) -> Stream:
        """The request, or the one that it is made for, has passed `admission`."""
        if self._monitors is None:  # from first use, so that an unused cluster costs nothing
            health, is_only = self.settings.health, self._only is not None
            self._monitors = [
                Monitor(each, health, self.deadlines, is_only=is_only).start()
                for each in self.endpoints
            ]
        endpoint = self._only
        if (endpoint and endpoint.health is not _SILENT) or (endpoint := self.choose(())):
            return CallStream(Call(self, request, reply, endpoint))
        reply.abort(self._no_endpoint())
        return CLOSED

    def _no_endpoint(self) -> Failure:
        faults = "; ".join(endpoint.fault for endpoint in self.endpoints)
        public = "; ".join(dict.fromkeys(endpoint.public_fault for endpoint in self.endpoints))
        message, public = (f"no endpoint answers: {why}" for why in (faults, public))
        return Failure(message, 503, cause=Cause.NO_ENDPOINT, unprocessed=True, public=public)

    @contextlib.asynccontextmanager
    async def own_connection(
        self, holder: Holder, dial: Callable[[Dialer], Awaitable[T]]
    ) -> AsyncIterator[T]:
        """For mode stream: what `dial` makes of the best endpoint that works. Raises Failure."""
        descriptors = self._dial_context.descriptors
        with contextlib.ExitStack() as held:
            self.admission.enter(holder)
            held.callback(self.admission.leave, holder)
            if not descriptors.take(self.account):
                raise out_of_descriptors()
            held.callback(descriptors.give_back, self.account)
            endpoint, connection = await self._dial_any(dial)
            endpoint.streams += 1
            try:
                yield connection
            finally:
                endpoint.streams -= 1

    async def _dial_any(self, dial: Callable[[Dialer], Awaitable[T]]) -> tuple[Endpoint, T]:
        # Silent endpoints are tried too, last: no health check speaks a stream's protocol.
        left = self._by_preference([])
        while True:
            endpoint = left.pop(0)
            activity = endpoint.activity
            try:
                async with endpoint.stream_dials:
                    connection = await dial(endpoint.dialer)
            except Failure as failure:
                endpoint.dial_failed(failure, activity)
                if not left:
                    raise await explained(failure) from None
                self.retried()
            else:
                endpoint.dial_succeeded()
                return endpoint, connection

    def choose(self, tried: Collection[Endpoint]) -> Endpoint | None:
        if self._only:
            best = None if tried else self._only
        else:
            best = next(iter(self._by_preference(tried)), None)
        return best if best and best.health is not _SILENT else None

    def _by_preference(self, tried: Collection[Endpoint]) -> list[Endpoint]:
        """The healthiest first, then the least loaded, then each in turn."""
        endpoints = self.endpoints
        self._turn = turn = (self._turn + 1) % len(endpoints)
        left = [each for each in endpoints[turn:] + endpoints[:turn] if each not in tried]
        return sorted(left, key=lambda each: (each.health, each.in_doubt, each.load + each.streams))

    def interrupted_at(self) -> float:
        """The last time at which an API server may have restarted, as the connections tell."""
        pools = (pool for endpoint in self.endpoints for pool in endpoint.pools.values())
        return max((pool.interrupted_at for pool in pools), default=math.inf)

    def retried(self) -> None:
        self._dial_context.counters.retries[(self.settings.name,)] += 1

    def timed_out(self, *endpoints: Endpoint) -> Failure:
        what = (
            f"made no progress for {self.timeout:g}s; check the member, or raise timeouts.request"
        )
        servers = " or ".join(str(each.dialer.server) for each in endpoints)
        message = f"the request to {servers} {what}"
        return Failure(message, 504, cause=Cause.TIMEOUT, public=f"the request {what}")

    def use_client_certificate(self, pair: KeyPair | None) -> None:
        """From now on. Connections that carry another one take no more requests."""
        for endpoint in self.endpoints:
            if endpoint.dialer.key_pair != pair:
                endpoint.dialer.key_pair = pair
                endpoint.pool(privileged=True).retire()

    def close(self) -> None:
        """Stop checking and pooling. Running requests go on."""
        for monitor in self._monitors or ():
            monitor.cancel()
        self._monitors = []
        for endpoint in self.endpoints:
            endpoint.close()
