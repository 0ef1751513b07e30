"""The handler that stands before one member and takes the requests that are about discovery."""

from dataclasses import replace
from functools import partial

from gateway.http.coroutines import BUFFER_BYTES, IncomingRequest, fetch, serve
from gateway.http.messages import Request, Response
from gateway.http.stream import CLOSED, Handler, Reply, Stream
from gateway.kube.discovery.aggregated import wanted_version
from gateway.kube.discovery.assembly import assemble, assembled_key
from gateway.kube.discovery.cache import Bypass, Cache
from gateway.kube.discovery.changes import SchemaChanges, SchemaWrite, changes_schema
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
    ) -> None:
        self._member = member
        self._enabled = ttl > 0
        self._cache = Cache(cluster, member, store, changes, ttl=ttl, stale_if_error=stale_if_error)
        self._schema_changed = partial(changes.record, cluster)

    def handle(self, request: Request, reply: Reply) -> Stream:
        if request.method != b"GET":
            if changes_schema(request):
                reply = SchemaWrite(reply, self._schema_changed)
        elif match_target(request.target) and self._enabled:
            question = read_discovery_request(request)
            if question:
                return self._answer(question, reply)
        return self._member(request, reply)

    def close(self) -> None:
        """Drop every entry and fetch. Callers that were waiting ask the member themselves."""
        self._enabled = False
        self._cache.close()

    def _answer(self, question: DiscoveryRequest, reply: Reply) -> Stream:
        is_index = question.key.path in (b"/api", b"/apis")
        version = wanted_version(question.accept) if is_index else None
        key = assembled_key(question) if version else question.key

        hit = None if question.no_cache else self._cache.fresh(key)
        if hit is None:
            return serve(question.request, reply, partial(self._miss, question, version))
        response = hit.response(question.if_none_match)
        if len(response.body) > BUFFER_BYTES:
            return serve(question.request, reply, partial(_send, response))
        reply.start(response)
        return CLOSED

    async def _miss(
        self, question: DiscoveryRequest, version: str | None, caller: IncomingRequest
    ) -> None:
        try:
            if version:
                answer = await assemble(self._cache, question, version)
            else:
                answer = await self._cache.get(question)
        except Bypass:
            async with fetch(self._member, question.request) as (head, body):
                self._cache.heed(question.key, head.status)
                await caller.relay(replace(head, cache="miss"), body)
        else:
            await _send(answer.response(question.if_none_match), caller)


async def _send(response: Response, caller: IncomingRequest) -> None:
    """Send a large body at the caller's pace, so that slow callers do not each hold a copy."""
    body = response.body
    if len(body) <= BUFFER_BYTES:
        caller.reply.start(response)
        return
    caller.reply.start(replace(response, body=b"", complete=False))
    *offsets, last = range(0, len(body), BUFFER_BYTES)
    for offset in offsets:
        await caller.send(body[offset : offset + BUFFER_BYTES])
    caller.reply.finish(body[last:])
