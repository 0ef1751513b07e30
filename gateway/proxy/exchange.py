"""One request, from its route to its line in the access log. The request path starts in `begin`."""

import time
from bisect import bisect_left
from dataclasses import dataclass

import structlog

from gateway.counters import DURATION_BUCKETS
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Headers, Negotiated, Request, Response, header
from gateway.http.stream import CLOSED, Reply, Stream
from gateway.kube.api.request_info import RequestInfo, request_info
from gateway.kube.api.status import status_response
from gateway.kube.codec.watches import Boundaries
from gateway.proxy.cluster import ServedCluster
from gateway.proxy.identity import Identity, act_for
from gateway.proxy.rewrite import add_forwarded_for, relocate
from gateway.proxy.routes import Site
from gateway.proxy.state import WorkerState

log = structlog.get_logger()

_UNROUTED = RequestInfo("other", "")
_NOT_NEGOTIATED = Negotiated("", "", "")
_WITH_LOCATION = frozenset({201, 202, 300, 301, 302, 303, 307, 308})


@dataclass(slots=True)
class CallerInfo:
    """What we know of the connection that a request came on."""

    address: bytes
    negotiated: Negotiated
    server_name: str = ""
    site: Site | None = None
    identity: Identity | None = None


class Exchange:
    """The Reply that the cluster answers to."""

    def __init__(
        self, state: WorkerState, caller_info: CallerInfo, request: Request, reply: Reply
    ) -> None:
        self.cluster: ServedCluster | None = None
        self.handler: Stream = CLOSED
        self._state = state
        self._caller_info = caller_info
        self._request = request
        self._reply = reply
        self._began = time.monotonic()
        self._info = _UNROUTED
        self._prefix = b""
        self._response: Response | None = None
        self._events: Boundaries | None = None
        self._winding_down = state.draining

    def begin(self) -> Stream:
        request, caller_info, state = self._request, self._caller_info, self._state
        try:
            route = state.routes.find(request.target, caller_info.server_name, caller_info.site)
            cluster, self._prefix, request.target = route
            self.cluster = cluster
            self._info = info = request_info(request)
            if cluster.holds_credential:
                act_for(caller_info.identity, request, cluster.plan)
        except Failure as failure:
            self.abort(failure)
            return CLOSED

        # Inside h2c, a caller could write requests of its own on a connection with our identity.
        if request.upgrade and b"h2" in request.upgrade.lower():
            request.upgrade = b""
        request.long_lived = info.long_lived or bool(request.upgrade)
        add_forwarded_for(request.headers, caller_info.address)

        state.work.add(self)
        handler = cluster.handle(request, self)
        if self._reply is CLOSED:
            return CLOSED
        self.handler = handler
        return _FromCaller(self)

    # From the cluster.

    def start(self, response: Response) -> None:
        status = response.status
        if status >= 200 or status == 101:
            self._response = response
        if status in _WITH_LOCATION and self.cluster:
            servers = self.cluster.plan.settings.server
            response.headers = relocate(response.headers, servers, self._prefix)
        if response.complete:
            self._end().start(response)
            return
        self._reply.start(response)
        if status == 200 and self._info.verb == "watch":
            self._events = Boundaries(response)
            self._end_watch_if_asked()

    def write(self, data: bytes) -> None:
        self._reply.write(data)
        if self._events:
            self._events.advance(data)
            if self._winding_down:
                self._end_watch_if_asked()

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        self._end().finish(data, trailers)

    def abort(self, failure: Failure) -> None:
        if self._reply is CLOSED:
            return
        cluster = self.cluster
        if cluster and failure.status >= 500:
            cluster.last_error = time.time(), failure.message
        if cluster and (failure.status >= 500 or failure.status == 429):
            log.warning(
                "request failed",
                cluster=cluster.name,
                side=failure.side,
                cause=failure.cause,
                reason=failure.message,
            )
        if self._response:
            self._end(failure).abort(failure)
        else:
            where = f'cluster "{cluster.name}": ' if cluster else ""
            self._response = status_response(failure.status, f"skewgate: {where}{failure.message}")
            self._end(failure).start(self._response)

    def pause(self) -> None:
        self._reply.pause()

    def resume(self) -> None:
        self._reply.resume()

    # From the worker.

    @property
    def kind(self) -> str:
        if not self._request.long_lived:
            return "request"
        return "watch" if self._info.verb == "watch" else "stream"

    def wind_down(self) -> None:
        self._winding_down = True
        if self._request.upgrade and self._info.verb == "watch":
            self.break_off()
        self._end_watch_if_asked()

    def break_off(self) -> None:
        failure = Failure("the gateway ended this request; try again", 503, cause=Cause.SHUTDOWN)
        handler = self.handler
        self.abort(failure)
        handler.abort(failure)

    def _end_watch_if_asked(self) -> None:
        """A watch that ends between two events is whole, and its client resumes from the last."""
        if not (self._winding_down and self._events):
            return
        if self._events.between_events:
            handler = self.handler
            self._end().finish()
            handler.abort(Failure("the watch was ended", cause=Cause.SHUTDOWN))
        elif not self._events.known:
            self.break_off()

    # The end.

    @property
    def is_tunnel(self) -> bool:
        return self._response is not None and self._response.status == 101

    def left(self, failure: Failure | None) -> Stream:
        """The caller has ended the exchange."""
        handler = self.handler
        is_usual = self._request.long_lived and self._response  # that is how most watches end
        self._end(None if is_usual else failure)
        return handler

    def _end(self, failure: Failure | None = None) -> Reply:
        reply, self._reply, self.handler, self._events = self._reply, CLOSED, CLOSED, None
        if reply is CLOSED:
            return reply
        state, response = self._state, self._response
        state.work.discard(self)
        counters = state.counters
        name = self.cluster.name if self.cluster else ""
        status = response.status if response else failure.status if failure else 0
        seconds = time.monotonic() - self._began
        counters.requests[name, self._info.verb, status] += 1
        if not self._request.long_lived:
            counters.durations[name, bisect_left(DURATION_BUCKETS, seconds)] += 1
            counters.duration_microseconds[(name,)] += int(seconds * 1e6)
        if failure:
            counters.failures[name, failure.cause] += 1
        if response and response.cache:
            counters.cache[name, response.cache] += 1
        if state.access_log:
            state.access_log.info("request", **self._describe(name, status, seconds, failure))
        return reply

    def _describe(
        self, cluster: str, status: int, seconds: float, failure: Failure | None
    ) -> dict[str, object]:
        # The query is left out: an exec has its command there, and so perhaps a secret.
        info, caller_info, response = self._info, self._caller_info, self._response
        member = (response and response.negotiated) or _NOT_NEGOTIATED
        user = header(self._request.headers, b"impersonate-user") or b""
        audit_id = (response and header(response.headers, b"audit-id")) or b""
        return {
            "cluster": cluster,
            "verb": info.verb,
            "resource": f"{info.resource}/{info.subresource}"
            if info.subresource
            else info.resource,
            "path": info.path[:1024],
            "user": user[:256].decode(errors="replace"),
            "status": status,
            "duration": round(seconds, 6),
            "audit_id": audit_id[:64].decode(errors="replace"),
            "cache": response.cache if response else "",
            "error": failure.cause if failure else "",
            "caller": caller_info.address.decode(),
            "caller_certificate": caller_info.identity.user if caller_info.identity else "",
            "caller_tls": caller_info.negotiated.tls,
            "caller_cipher": caller_info.negotiated.cipher,
            "caller_protocol": caller_info.negotiated.protocol,
            "member_tls": member.tls,
            "member_cipher": member.cipher,
            "member_protocol": member.protocol,
        }


class _FromCaller:
    """An exchange as its caller's connection sees it."""

    __slots__ = ("_exchange",)

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def write(self, data: bytes) -> None:
        self._exchange.handler.write(data)

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        exchange = self._exchange
        (exchange.left(None) if exchange.is_tunnel else exchange.handler).finish(data, trailers)

    def abort(self, failure: Failure) -> None:
        self._exchange.left(failure).abort(failure)

    def pause(self) -> None:
        self._exchange.handler.pause()

    def resume(self) -> None:
        self._exchange.handler.resume()
