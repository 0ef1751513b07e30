"""One request, from its route to the end of its response. The request path starts in `begin`."""

from time import monotonic

from gateway.config.schema import Auth
from gateway.http.connection import SMALL_HEAD_BYTES, head_memory
from gateway.http.failures import Cause, Failure, Side, internal_error
from gateway.http.messages import Headers, Request, Response, header
from gateway.http.stream import CLOSED, Reply, Stream
from gateway.kube.api.request_info import RequestInfo
from gateway.kube.api.status import status_response
from gateway.kube.codec.watches import Boundaries
from gateway.members.admission import REQUEST_BYTES, Admission, lost_place
from gateway.members.call import CallStream
from gateway.plan.advice import advise
from gateway.proxy.cluster import ServedCluster
from gateway.proxy.identity import is_authenticated
from gateway.proxy.observed import CallerInfo
from gateway.proxy.rewrite import add_forwarded_for, relocate
from gateway.proxy.state import WorkerState

# So that a layer's own request to the member times out first, and it can answer from its cache.
LAYER_GRACE_SECONDS = 0.5

_UNROUTED = RequestInfo("other", "")
_ANY_VERIFIED_CALLER = Auth()
_WITH_LOCATION = frozenset({201, 202, 300, 301, 302, 303, 307, 308})
_MEMBER_LOST = frozenset({Cause.CLOSED, Cause.TIMEOUT})


class Exchange:
    """The Reply that the cluster answers to."""

    def __init__(
        self, state: WorkerState, caller_info: CallerInfo, request: Request, reply: Reply
    ) -> None:
        self.caller_info = caller_info
        self.request = request
        self.began = monotonic()
        self.caller_has_sent_all = request.complete
        self._state = state
        self._reply = reply
        self._winding_down = state.draining
        self.cluster: ServedCluster | None = None
        self.info = _UNROUTED
        self.response: Response | None = None
        self.handler: Stream = CLOSED  # what the cluster's Handler returned
        self.caller_is_reading = True
        self._body_is_wanted = True  # no layer has paused the upload
        self._got_continue = False
        self._prefix = b""
        self._events: Boundaries | None = None
        self._charged = 0  # bytes of the budget that admission will release; 0 if not admitted
        self._timeout = 0.0  # 0: it is long-lived, or the member's Call times it

    def begin(self) -> Stream:
        request, caller_info, state = self.request, self.caller_info, self._state
        try:
            route = state.routes.route(request, caller_info.server_name, caller_info.site)
            cluster, self._prefix, info = route
            request.target = info.target
            self.cluster, request.account, request.caller = cluster, cluster.account, caller_info
            self.info = request.info = info
            # Inside h2c, a caller could write its own requests on a connection with our identity.
            if request.upgrade and b"h2" in request.upgrade.lower():
                request.upgrade = b""
            request.long_lived = info.long_lived or bool(request.upgrade)
            size = REQUEST_BYTES + request.head_bytes + len(request.body)
            cluster.member.admission.enter(self, size)
            self._charged = size
        except Failure as failure:
            self.abort(failure)
            return CLOSED

        add_forwarded_for(request.headers, caller_info.address.encode())
        state.work.add(self)
        try:
            if cluster.holds_credential:
                handler = cluster.authenticator.handle(caller_info.identity, request, self)
            else:
                handler = cluster.handle(request, self)
        except Exception:  # nobody else knows this exchange yet, so nobody else could end it
            self.abort(internal_error())
            return CLOSED
        if self._reply is CLOSED:
            return CLOSED
        self.handler = handler
        # A Call times itself. A stream that a layer serves is timed here.
        if type(handler) is not CallStream and not request.long_lived:
            self._timeout = cluster.member.timeout + LAYER_GRACE_SECONDS
            self.note_progress()
        return _FromCaller(self)

    # From the cluster.

    def start(self, response: Response) -> None:
        if self._reply is CLOSED:
            return
        status = response.status
        if status >= 200 or status == 101:
            self.response = response
            if self.info.resource and self.cluster:
                admission = self.cluster.member.admission
                if self.caller_info.noted_by is not admission or admission.is_contended:
                    self._note_answer(admission, status)
        elif status == 100:
            self._got_continue = True
        if status in _WITH_LOCATION and self.cluster:
            servers = self.cluster.plan.settings.server
            response.headers = relocate(response.headers, servers, self._prefix)
        if response.complete:
            self._end().start(response)
            return
        self.note_progress()
        if response is self.response and (size := head_memory(response.headers)) > SMALL_HEAD_BYTES:
            self.request.account.charge(size)
            self._charged += size
        # With a Content-Length, a body that ends early is never whole.
        is_watch = status == 200 and self.info.verb == "watch"
        if is_watch and header(response.headers, b"content-length") is None:
            self._events = Boundaries(response)
        self._reply.start(response)
        response.body = b""  # it is kept for the access log, perhaps for hours
        self._end_watch_if_asked()

    def write(self, data: bytes) -> None:
        self._reply.write(data)
        if self._events:
            self._events.advance(data)
            if self._winding_down:
                self._end_watch_if_asked()
        elif self._timeout:
            self.note_progress()

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        self._end().finish(data, trailers)

    def abort(self, failure: Failure) -> None:
        if self._reply is CLOSED:
            return
        cluster = self.cluster
        if cluster:
            if failure.cause is Cause.TIMEOUT and not failure.unprocessed:
                failure = self._callers_timeout(cluster) or failure
            failure = advise(cluster.plan.settings, failure)
            self._state.observer.failed(cluster, failure)
        if self._events and self._events.between_events and failure.cause in _MEMBER_LOST:
            # After a clean end an informer resumes without a new list. An HTTP/1.1 caller's
            # connection is closed too, as the member's was.
            self.request.closes_connection = True
            self._end(failure).finish()
        elif self.response:
            self._end(failure).abort(failure)
        else:
            self.response = status_response(failure.status, self._message_for_caller(failure))
            self._end(failure).start(self.response)

    def _message_for_caller(self, failure: Failure) -> str:
        """Only the member can judge a token, so a caller with one is still a stranger here."""
        cluster, message = self.cluster, failure.message
        auth = cluster.plan.settings.auth if cluster else _ANY_VERIFIED_CALLER
        if failure.public != message and not is_authenticated(self.caller_info.identity, auth):
            message = f"{failure.public}. The gateway's log and status page have the details"
        where = f'cluster "{cluster.name}": ' if cluster else ""
        return f"skewgate: {where}{message}"

    def pause(self) -> None:
        self._body_is_wanted = False
        self._reply.pause()

    def resume(self) -> None:
        self._body_is_wanted = True
        self._reply.resume()

    # Fairness.

    def _note_answer(self, admission: Admission, status: int) -> None:
        """A connection seldom changes its token, so without contention one success will do."""
        caller_info = self.caller_info
        caller_info.has_proven_token |= admission.note_answer(self, status)
        if status < 300:
            caller_info.noted_by = admission

    def displace(self) -> None:
        # A request that is pipelined behind this one would claim a place before we return.
        self.request.closes_connection = True
        if self._events and self._events.between_events:
            self.wind_down()
        else:
            self._fail(lost_place(self.request))

    # The request's timeout.

    def note_progress(self) -> None:
        if self._timeout:
            self._state.deadlines.set(self, self._timeout)

    def expire(self) -> None:
        assert self.cluster
        member = self.cluster.member
        self._fail(member.timed_out(*member.endpoints))

    def _callers_timeout(self, cluster: ServedCluster) -> Failure | None:
        """The failure to report if it was the caller that made no progress."""
        if self.request.long_lived:
            return None
        how_long = f"for {cluster.member.timeout:g}s (timeouts.request)"
        if not self.caller_is_reading:
            return Failure(f"the caller read nothing {how_long}", 408, cause=Cause.TIMEOUT)
        may_send = self._got_continue or header(self.request.headers, b"expect") is None
        if may_send and self._body_is_wanted and not self.caller_has_sent_all:
            message = f"no more of the request's body came {how_long}; send all of it"
            return Failure(message, 408, cause=Cause.SLOW_CALLER)
        return None

    # From the worker.

    @property
    def kind(self) -> str:
        if not self.request.long_lived:
            return "request"
        return "watch" if self.info.verb == "watch" else "stream"

    def wind_down(self) -> None:
        self._winding_down = True
        if self.request.upgrade and self.info.verb == "watch":
            self.terminate()
        self._end_watch_if_asked()

    def terminate(self) -> None:
        self._fail(Failure("the gateway ended this request; try again", 503, cause=Cause.SHUTDOWN))

    def _end_watch_if_asked(self) -> None:
        """A watch that ends between two events is whole, and its client resumes from the last."""
        if not (self._winding_down and self._events):
            return
        if self._events.between_events:
            handler = self.handler
            self._end().finish()
            handler.abort(Failure("the watch was ended", cause=Cause.SHUTDOWN))
        elif not self._events.known:
            self.terminate()

    # The end.

    @property
    def is_tunnel(self) -> bool:
        return self.response is not None and self.response.status == 101

    def closed_by_caller(self, failure: Failure | None) -> Stream:
        """The caller's connection has ended the exchange. Returns the handler, to be told."""
        handler = self.handler
        if failure and failure.side is Side.GATEWAY:
            if self.cluster and self._reply is not CLOSED:
                self._state.observer.failed(self.cluster, failure)
        elif self.request.long_lived and self.response:
            failure = None  # that is how most watches end
        self._end(failure)
        return handler

    def _fail(self, failure: Failure) -> None:
        handler = self.handler
        self.abort(failure)
        handler.abort(failure)

    def _end(self, failure: Failure | None = None) -> Reply:
        reply, self._reply, self.handler, self._events = self._reply, CLOSED, CLOSED, None
        if reply is not CLOSED:
            state = self._state
            state.work.discard(self)
            if self._charged and self.cluster:
                self.cluster.member.admission.leave(self, self._charged)
            if self._timeout:
                self._timeout = 0
                state.deadlines.clear(self)
            state.observer.ended(self, failure)
        return reply


class _FromCaller:
    """An exchange as its caller's connection sees it."""

    __slots__ = ("_exchange",)

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    def write(self, data: bytes) -> None:
        self._exchange.note_progress()
        self._exchange.handler.write(data)

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        exchange = self._exchange
        exchange.caller_has_sent_all = True
        exchange.note_progress()
        handler = exchange.closed_by_caller(None) if exchange.is_tunnel else exchange.handler
        handler.finish(data, trailers)

    def abort(self, failure: Failure) -> None:
        self._exchange.closed_by_caller(failure).abort(failure)

    def pause(self) -> None:
        self._exchange.caller_is_reading = False
        self._exchange.handler.pause()

    def resume(self) -> None:
        self._exchange.caller_is_reading = True
        self._exchange.handler.resume()
