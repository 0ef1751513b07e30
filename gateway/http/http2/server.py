"""The server's end of an HTTP/2 connection."""

from time import monotonic

from jh2.errors import ErrorCodes

from gateway.http.connection import (
    BODILESS_STATUSES,
    TARGET,
    TOKEN,
    Limits,
    Link,
    Service,
    bad_request,
)
from gateway.http.failures import Failure, caller_left, out_of_memory
from gateway.http.http2 import fields
from gateway.http.http2.multiplex import RESETS, Http2Stream, Multiplex
from gateway.http.http2.session import Session
from gateway.http.messages import Headers, Request, Response
from gateway.http.stream import CLOSED
from gateway.net.budget import UNLIMITED
from gateway.net.timing import Deadlines, TokenBucket

RESETS_PER_SECOND = 200
SLICE_BYTES = 1024  # may hold some 70 requests
TURN_SECONDS = 0.005
_REQUEST_PSEUDO_HEADERS = {b":method", b":scheme", b":authority", b":path"}


class Http2Server(Multiplex):
    def __init__(self, link: Link, service: Service, limits: Limits, deadlines: Deadlines) -> None:
        # The decoder's bounds end the connection, so they lie well beyond those that answer 431.
        head_bytes = 2 * (limits.header_bytes + limits.url_bytes + 32 * limits.header_count)
        session = Session(
            client=False,
            max_streams=limits.streams,
            max_head_bytes=head_bytes,
            max_fields=2 * limits.header_count + 8,
        )
        super().__init__(link, session, deadlines, limits.account)
        self.service = service
        self.limits = limits
        self.unanswered: set[_ServerStream] = set()
        self._link = link
        self._draining = False
        self._unread = memoryview(b"")  # the rest of a read, for the next turn of the loop
        # A client may cancel all of its streams at once, but not over and over (CVE-2023-44487).
        self._resets = TokenBucket(RESETS_PER_SECOND, burst=2 * limits.streams)
        self._idle_since = monotonic()
        deadlines.set(self, limits.header_timeout)
        self.flush()

    def data_received(self, data: bytes) -> None:
        if self._unread:
            self._unread = memoryview(bytes(self._unread) + data)
        elif len(data) <= SLICE_BYTES:
            super().data_received(data)
        else:
            self._unread = memoryview(data)
            self._read_slices()

    def _read_slices(self) -> None:
        """One read may hold thousands of requests, and other callers must not wait for them all."""
        until = monotonic() + TURN_SECONDS
        while self._unread and not self.closed:
            size = self.session.missing_bytes + SLICE_BYTES
            piece, self._unread = self._unread[:size], self._unread[size:]
            super().data_received(bytes(piece))
            if self._unread and monotonic() >= until:
                self._link.pause_reading()
                self.deadlines.call_soon(self._read_slices)
                return
        self._unread = memoryview(b"")
        self._link.resume_reading()

    def request_received(self, stream_id: int, block: Headers, *, ended: bool) -> None:
        stream = _ServerStream(self, stream_id)
        if self._draining or len(self.streams) > self.limits.streams:
            stream.close(ErrorCodes.REFUSED_STREAM)
            self.count_reset()
            return
        self.deadlines.clear(self)
        self.deliverable[stream] = None
        self.unanswered.add(stream)
        stream.read_head(block)
        if ended:
            stream.take_end()

    def count_reset(self) -> None:
        if not (self._resets.take() or self.closed):
            self.session.go_away(ErrorCodes.ENHANCE_YOUR_CALM)
            self.broken(
                RESETS, f"it sends over {RESETS_PER_SECOND} early resets or SETTINGS a second"
            )

    def stream_closed(self) -> None:
        if self.streams or self.closed:
            return
        if self._draining:
            self._close()
        else:
            self._idle_since = monotonic()
            self.deadlines.set(self, self.limits.idle_timeout)

    def drain(self) -> None:
        """Finish the running requests. The client sends later ones on a new connection."""
        if not (self._draining or self.closed):
            self._draining = True
            self.session.go_away()
            self.flush()
            self.stream_closed()

    def expire(self) -> None:
        self.drain()

    @property
    def idle_seconds(self) -> float:
        return 0 if self.streams or self.closed else monotonic() - self._idle_since

    def shed(self) -> None:
        self._link.abort()
        self._shut(out_of_memory())

    def broken(self, limit: str, why: str) -> None:
        self.service.note_violation(limit, why)
        self._close()

    def eof_received(self) -> None:
        self._link.close(self.session.data_to_send())
        self._shut(caller_left())

    def connection_lost(self, error: Exception | None) -> None:
        self.account.stalled(self, 0)
        self._shut(caller_left())

    def _close(self) -> None:
        self._link.close(self.session.data_to_send(), linger=True)
        self._shut(caller_left())

    def _shut(self, failure: Failure) -> None:
        self.deadlines.clear(self)
        self.shut(failure)


class _ServerStream(Http2Stream):
    """One request, and the Reply that its answer goes to."""

    _connection: Http2Server

    def __init__(self, connection: Http2Server, stream_id: int) -> None:
        super().__init__(connection, stream_id)
        self._request: Request | None = None  # until it is handed to the service
        self._handled: Request | None = None  # from then until its account is known
        self._refusal: Failure | None = None
        self._delivered = False

    def read_head(self, raw: Headers) -> None:
        try:
            block = fields.read_block(raw)
            method, target = block.pseudo.get(b":method", b""), block.pseudo.get(b":path", b"")
            if not (TOKEN.fullmatch(method) and TARGET.fullmatch(target)):
                raise fields.MalformedFields("its method or path is not valid")
            if method == b"CONNECT":  # RFC 9113, section 8.5
                raise fields.MalformedFields("CONNECT has no path")
            if not block.pseudo.keys() <= _REQUEST_PSEUDO_HEADERS:
                raise fields.MalformedFields("it has an unknown pseudo-header")
            limits, head_bytes = self._connection.limits, block.memory + len(target)
            if head_bytes > limits.always_allowed:
                head_bytes = limits.check_head(target, block.headers)
        except fields.MalformedFields as error:
            self._refusal = bad_request(str(error))
        except Failure as failure:
            self._refusal = failure
        else:
            self._expected, self._bodiless = block.length, method == b"HEAD"
            self._request = Request(method, target, block.headers, head_bytes=head_bytes)

    def deliver(self) -> None:
        if self._over:
            return
        body, request = self._body_so_far(), self._request
        if self._refusal:
            refusal, self._refusal, self._delivered = self._refusal, None, True
            self.start(self._connection.service.refuse(refusal))
        elif request:
            self._request, self._handled = None, request
            request.body = body
            request.complete = self._delivered = self._received and not self._trailers
            handler = self._connection.service.handle(request, self)
            if not (self._over or self._finishing):
                self.peer = handler
                if self._queue:
                    handler.pause()
                if self._trailers:
                    self.deliver()
        elif self._received and not self._delivered:
            self._delivered = True
            self.peer.finish(body, self._trailers)
        elif body:
            self.peer.write(body)
        if not self._received:
            self._open_window()

    def malformed(self, why: str) -> None:
        self.fail(bad_request(why), ErrorCodes.PROTOCOL_ERROR)
        self._connection.count_reset()

    def was_reset(self, code: int) -> None:
        is_early = self in self._connection.unanswered
        self.fail(caller_left())
        if is_early:  # cancelling a running watch is how watches end
            self._connection.count_reset()

    def start(self, response: Response) -> None:
        connection, session = self._connection, self._connection.session
        if not session.is_open(self._id) or connection.closed:
            return
        block = [(b":status", b"%d" % response.status), *response.headers]
        if response.status < 200:
            session.send_head(self._id, block, last=False)
            connection.flush()
            return
        connection.unanswered.discard(self)
        if response.complete and connection.unanswered:
            connection.gather_writes()
        if self._handled and self._handled.account is not UNLIMITED:
            self.account, self._handled = self._handled.account, None
        self._bodiless = self._bodiless or response.status in BODILESS_STATUSES
        self._send_head(block, b"" if self._bodiless else response.body, response.complete)
        if response.complete and not self._over:
            self._await_reader()

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        super().finish(b"" if self._bodiless else data, trailers)
        self._await_reader()

    def _await_reader(self) -> None:
        """The handler is done, so nobody else would time out a caller that never reads."""
        self.peer = CLOSED
        if not self._over:
            self._connection.deadlines.set(self, self._connection.limits.idle_timeout)

    def abort(self, failure: Failure) -> None:
        if not self._finishing:
            self.close(ErrorCodes.INTERNAL_ERROR)

    def expire(self) -> None:
        self.close()

    def all_sent(self) -> None:
        # If the request is still coming, NO_ERROR stops it (RFC 9113, section 8.1).
        self.close(ErrorCodes.NO_ERROR)

    def close(self, code: int = ErrorCodes.CANCEL) -> None:
        self._connection.deadlines.clear(self)
        self._connection.unanswered.discard(self)
        super().close(code)
