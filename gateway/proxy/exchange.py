"""One request, from its route to its line in the access log. The request path starts in `begin`."""

import time

from gateway.http.failures import Cause, Failure
from gateway.http.messages import Headers, Request, Response
from gateway.http.stream import CLOSED, Reply, Stream
from gateway.kube.api.request_info import RequestInfo, request_info
from gateway.kube.api.status import status_response
from gateway.kube.codec.watches import Boundaries
from gateway.proxy.cluster import ServedCluster
from gateway.proxy.identity import act_for
from gateway.proxy.observer import CallerInfo
from gateway.proxy.rewrite import add_forwarded_for, relocate
from gateway.proxy.state import WorkerState

_UNROUTED = RequestInfo("other", "")
_WITH_LOCATION = frozenset({201, 202, 300, 301, 302, 303, 307, 308})


class Exchange:
    """The Reply that the cluster answers to."""

    def __init__(
        self, state: WorkerState, caller_info: CallerInfo, request: Request, reply: Reply
    ) -> None:
        self.cluster: ServedCluster | None = None
        self.handler: Stream = CLOSED
        self._state = state
        self.caller_info = caller_info
        self.request = request
        self._reply = reply
        self.began = time.monotonic()
        self.info = _UNROUTED
        self._prefix = b""
        self.response: Response | None = None
        self._events: Boundaries | None = None
        self._winding_down = state.draining

    def begin(self) -> Stream:
        request, caller_info, state = self.request, self.caller_info, self._state
        try:
            route = state.routes.find(request.target, caller_info.server_name, caller_info.site)
            cluster, self._prefix, request.target = route
            self.cluster, request.account = cluster, cluster.account
            self.info = info = request_info(request)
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
            self.response = response
        if status in _WITH_LOCATION and self.cluster:
            servers = self.cluster.plan.settings.server
            response.headers = relocate(response.headers, servers, self._prefix)
        if response.complete:
            self._end().start(response)
            return
        self._reply.start(response)
        if status == 200 and self.info.verb == "watch":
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
        if cluster:
            self._state.observer.failed(cluster, failure)
        if self.response:
            self._end(failure).abort(failure)
        else:
            where = f'cluster "{cluster.name}": ' if cluster else ""
            self.response = status_response(failure.status, f"skewgate: {where}{failure.message}")
            self._end(failure).start(self.response)

    def pause(self) -> None:
        self._reply.pause()

    def resume(self) -> None:
        self._reply.resume()

    # From the worker.

    @property
    def kind(self) -> str:
        if not self.request.long_lived:
            return "request"
        return "watch" if self.info.verb == "watch" else "stream"

    def wind_down(self) -> None:
        self._winding_down = True
        if self.request.upgrade and self.info.verb == "watch":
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
        return self.response is not None and self.response.status == 101

    def left(self, failure: Failure | None) -> Stream:
        """The caller has ended the exchange."""
        handler = self.handler
        is_usual = self.request.long_lived and self.response  # that is how most watches end
        self._end(None if is_usual else failure)
        return handler

    def _end(self, failure: Failure | None = None) -> Reply:
        reply, self._reply, self.handler, self._events = self._reply, CLOSED, CLOSED, None
        if reply is not CLOSED:
            self._state.work.discard(self)
            self._state.observer.ended(self, failure)
        return reply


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
