"""The handler that answers one cluster's discovery requests, and passes the others on."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from gateway.http.coroutines import IncomingRequest, fetch, serve
from gateway.http.failures import Failure
from gateway.http.messages import Request, Response
from gateway.http.stream import CLOSED, Handler, LateRelay, Reply, Stream
from gateway.kube.discovery.aggregated import wanted_version
from gateway.kube.discovery.assembly import assemble, assembled_key
from gateway.kube.discovery.bodies import DocumentBody
from gateway.kube.discovery.cache import Bypass, Cache
from gateway.kube.discovery.changes import SchemaChanges, SchemaWrite, changes_schema
from gateway.kube.discovery.continuity import Continuity
from gateway.kube.discovery.documents import DiscoveryAnswer
from gateway.kube.discovery.fetch import Outcome
from gateway.kube.discovery.memo import Memo
from gateway.kube.discovery.request import DiscoveryRequest, match_target, read_discovery_request
from gateway.kube.discovery.store import Store


class Discovery:
    """With a `ttl` of 0 it does nothing at all, and so builds no aggregated discovery either."""

    def __init__(
        self,
        cluster: str,
        member: Handler,
        store: Store,
        changes: SchemaChanges,
        *,
        ttl: float,
        stale_if_error: float,
        interrupted_at: Callable[[], float] = lambda: math.inf,
    ) -> None:
        """`interrupted_at` gives the last time at which the member may have restarted."""
        self._member = member
        self._enabled = ttl > 0
        self._cache = Cache(
            cluster,
            member,
            store,
            changes,
            Continuity(interrupted_at),
            ttl=ttl,
            stale_if_error=stale_if_error,
        )
        self.memo = Memo(store)
        self._schema_changed = partial(changes.record, cluster)

    def handle(self, request: Request, reply: Reply) -> Stream:
        if request.method != b"GET":
            if changes_schema(request):
                reply = SchemaWrite(reply, self._schema_changed)
        elif match_target(request.target) and self._enabled:
            parsed = read_discovery_request(request)
            if parsed:
                return self._answer(parsed, reply)
        return self._member(request, reply)

    def fresh(self, request: DiscoveryRequest) -> DiscoveryAnswer | None:
        if request.no_cache:
            return None
        is_assembled = _aggregated_version(request)
        return self._cache.fresh(assembled_key(request) if is_assembled else request.key)

    async def get(self, request: DiscoveryRequest) -> DiscoveryAnswer:
        """For a request that has no `fresh` answer. Raises Failure or Bypass."""
        if not self._enabled:
            raise Bypass
        if version := _aggregated_version(request):
            return await assemble(self._cache, self.memo, request, version)
        return await self._cache.get(request)

    def close(self) -> None:
        """Drop every entry and fetch. Callers that were waiting ask the member themselves."""
        self._enabled = False
        self._cache.close()
        self.memo.close()

    def _answer(self, request: DiscoveryRequest, reply: Reply) -> Stream:
        if hit := self.fresh(request):
            return self._give(request, reply, hit)
        if _aggregated_version(request):
            return serve(request.http, reply, partial(self._assemble, request))
        return _Waiting(self._cache, request, partial(self._give, request, reply))

    def _give(self, request: DiscoveryRequest, reply: Reply, outcome: Outcome) -> Stream:
        if outcome is None:
            return serve(request.http, reply, partial(self._bypass, request))
        if isinstance(outcome, Failure):
            reply.abort(outcome)
        elif (response := outcome.response(request.if_none_match)).complete:
            reply.start(response)
        else:
            return serve(request.http, reply, partial(_send, response, outcome.document.body))
        return CLOSED

    async def _assemble(self, request: DiscoveryRequest, caller: IncomingRequest) -> None:
        try:
            answer = await self.get(request)
        except Bypass:
            await self._bypass(request, caller)
        else:
            await _send(answer.response(request.if_none_match), answer.document.body, caller)

    async def _bypass(self, request: DiscoveryRequest, caller: IncomingRequest) -> None:
        async with fetch(self._member, request.http) as (head, body):
            self._cache.note_status(request.key, head.status)
            await caller.relay(replace(head, cache="miss"), body)


class _Waiting(LateRelay):
    """The Stream of a request that waits for one document, which takes no task."""

    __slots__ = ("_lookup",)

    def __init__(
        self, cache: Cache, request: DiscoveryRequest, give: Callable[[Outcome], Stream]
    ) -> None:
        super().__init__()
        self._lookup = cache.look_up(request, lambda outcome: self.attach(give(outcome)))

    def abort(self, failure: Failure) -> None:
        if self._lookup:
            self._lookup.withdraw()
        self.target.abort(failure)


def _aggregated_version(request: DiscoveryRequest) -> str | None:
    return wanted_version(request.accept) if request.key.path in (b"/api", b"/apis") else None


async def _send(response: Response, body: DocumentBody, caller: IncomingRequest) -> None:
    """Send a large body at the caller's pace, so that slow callers do not each hold a copy."""
    caller.reply.start(response)
    if not response.complete:
        for piece in body.pieces[:-1]:
            await caller.send(piece)
        caller.reply.finish(body.pieces[-1])
