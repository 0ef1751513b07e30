"""The client's end of an HTTP/1.1 connection. Its states are in `states`.

Hazards:
- The next request may be another caller's. A connection goes back to its pool only if both
  messages were whole and not one byte followed, and never after an upgrade, even a refused one.
- For the same reason each request has a Stream of its own, which is cut off when its exchange ends.
- A body that ends at the close is whole only after TLS's close_notify (RFC 9112, section 9.8).
- Closing the transport calls `eof_received` at once if the member's close_notify has come. So the
  reply is let go first, or it would hear of a loss ahead of its whole answer.
"""

import asyncio

import httptools

from gateway.http.connection import (
    MAX_RESPONSE_FIELDS,
    MAX_RESPONSE_HEAD_BYTES,
    SMALL_HEAD_BYTES,
    ClientOwner,
)
from gateway.http.failures import Failure, out_of_memory
from gateway.http.http1 import wire
from gateway.http.http1.states import (
    AWAITING_HEAD,
    CHUNKED,
    CHUNKED_BODY,
    DISCONNECTED,
    ENDED,
    IDLE,
    PLAIN_BODY,
    RECEIVED,
    SWITCHED,
    TUNNEL,
    UNFRAMED,
)
from gateway.http.messages import Headers, Negotiated, Request, Response, header
from gateway.http.stream import CLOSED, Relay, Reply, Stream
from gateway.net.pacing import BULK_BYTES
from gateway.net.timing import Deadlines
from gateway.net.transports import SharedBufferProtocol, abort, set_reading, set_reading_soon

_NO_REQUEST = Request(b"", b"", [])


class _Surplus(Exception):
    """The server sent more than its answer."""


class Http1Client(wire.ParserEvents, SharedBufferProtocol):
    def __init__(
        self,
        transport: asyncio.Transport,
        negotiated: Negotiated,
        owner: ClientOwner,
        deadlines: Deadlines,
    ) -> None:
        super().__init__()
        self.transport = transport
        self.read_buffer = owner.read_buffer
        self.used = False
        self._negotiated = negotiated
        self._owner = owner
        self._deadlines = deadlines
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._state = IDLE
        self._output = ENDED
        self._request = _NO_REQUEST
        self._reply: Reply = CLOSED
        self._stream = Relay(CLOSED)
        self._heads: list[Response] = []  # parsed, and not yet passed on
        self._final: Response | None = None
        self._unparsed = 0
        self._unfinished = 0  # bytes charged for a large head, or trailers, whose end has not come
        self._largest_read = 0  # the TLS buffer's pages are resident up to here
        self._reusable = True
        self._paused = False  # by the reply
        self._throttled = False  # by the pacer
        self._writable = True

    def send(self, request: Request, reply: Reply) -> Stream:
        self._state, self._request, self._reply = AWAITING_HEAD, request, reply
        fields, body = wire.encode_fields(request.headers), request.body
        if (body or not request.complete) and not wire.declares_length(fields):
            fields += wire.CHUNKED
            body = wire.last_chunk(body) if request.complete else wire.chunk(body)
            self._output = ENDED if request.complete else CHUNKED
        elif not request.complete:
            self._output = UNFRAMED
        if request.upgrade:
            self._reusable = False
            fields += wire.upgrade_fields(request.upgrade)
        owner = self._owner
        parts = (request.method, owner.base_path, request.target, owner.authority, fields, body)
        self._stream = Relay(self)
        self.transport.write(b"%s %s%s HTTP/1.1\r\nHost: %s\r\n%s\r\n%s" % parts)
        return self._stream

    def retire(self) -> None:
        self._reusable = False
        if self._state is IDLE:
            self._close()

    def expire(self) -> None:
        if self._state is IDLE:  # else the deadline is from the last time that it was idle
            self.retire()

    def become_idle(self) -> None:
        self._state = IDLE
        self._deadlines.set(self, self._owner.idle_timeout)
        self._owner.idle(self)

    @property
    def idle_seconds(self) -> float:
        if self._state is not IDLE:
            return 0
        return self._owner.idle_timeout - self._deadlines.remaining(self)

    def shed(self) -> None:
        self._fail(out_of_memory())

    # From the Stream of the current request.

    def write(self, data: bytes) -> None:
        if self._output is not ENDED:
            self.transport.write(wire.chunk(data) if self._output is CHUNKED else data)
            if not self._writable:  # perhaps since an earlier request: the transport says so once
                self.pause_writing()

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        output, self._output = self._output, ENDED
        if output is not ENDED:
            self.transport.write(wire.last_chunk(data, trailers) if output is CHUNKED else data)
        if output is TUNNEL:
            self._close()
        elif not self._writable:
            self.pause_writing()

    def abort(self, failure: Failure) -> None:
        abort(self.transport)
        self._disconnect()

    def pause(self) -> None:
        self._paused = True
        if self._state is SWITCHED or self._ends_at_close():
            set_reading_soon(self.transport, lambda: not (self._paused or self._throttled))
        else:
            set_reading(self.transport, on=False)

    def resume(self) -> None:
        self._paused = False
        set_reading(self.transport, on=not self._throttled)

    def set_throttled(self, throttled: bool) -> None:
        self._throttled = throttled
        set_reading(self.transport, on=not (throttled or self._paused))

    # From the transport.

    def data_received(self, data: bytes | memoryview) -> None:
        size = len(data)
        if size > self._largest_read and self._state is not DISCONNECTED:
            self._owner.account.charge(size - self._largest_read)
            self._largest_read = size
        if self._state is SWITCHED:
            self._reply.write(bytes(data))
            return
        if self._state is IDLE or self._parser is None:
            self._fail(_malformed("it sent bytes that nobody had asked for"))
            return
        self._unparsed += size
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._state, self._output = SWITCHED, TUNNEL
            self._chunks.append(bytes(data[upgrade.args[0] :]))
        except httptools.HttpParserError as error:
            self._reusable = False
            if self._state is not RECEIVED:
                raised = error.__context__
                self._fail(raised if isinstance(raised, Failure) else _malformed(str(error)))
                return
        if self._chunks:
            self._unparsed = 0
        if self._unparsed or self._unfinished or self._fields or self._hop_fields:
            self._check_unfinished_head()
        self._deliver()
        if size >= BULK_BYTES and self._has_framed_body():
            self._owner.pacer.count(self)

    def eof_received(self) -> None:
        if self._state is SWITCHED or self._ends_at_close():
            self._disconnect().finish()
        else:
            self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        if self._state is not DISCONNECTED:
            self._owner.member_hung_up()
        if (reply := self._disconnect()) is not CLOSED:
            reply.abort(self._owner.explain_loss(self, exc))

    def pause_writing(self) -> None:
        self._writable = False
        if self._state is not DISCONNECTED:
            self._charge_backlog()
        self._reply.pause()

    def resume_writing(self) -> None:
        self._writable = True
        self._charge_backlog()
        self._reply.resume()

    # The memory budget.

    def _check_unfinished_head(self) -> None:
        if self._unparsed > MAX_RESPONSE_HEAD_BYTES:
            self._fail(_malformed("its headers are over 1 MiB"))
        elif len(self._fields) + len(self._hop_fields) > MAX_RESPONSE_FIELDS:
            self._fail(_too_many_fields())
        else:
            size = 0 if self._state is RECEIVED else self._unparsed + self._field_overhead()
            self._unfinished = size if size > SMALL_HEAD_BYTES else 0
            self._charge_backlog()

    def _charge_backlog(self) -> None:
        unread = 0 if self._writable else self.transport.get_write_buffer_size()
        self._owner.account.stalled(self, unread + self._unfinished)

    # From the parser.

    def on_message_begin(self) -> None:
        if self._state is RECEIVED:
            raise _Surplus

    def on_headers_complete(self) -> None:
        parser, request = self._parser, self._request
        assert parser
        self._unparsed = 0
        status = parser.get_status_code()
        headers, hop = self._take_head()
        if len(headers) > MAX_RESPONSE_FIELDS:
            raise _too_many_fields()
        if hop.codings not in (None, b"chunked") or status < 100:
            raise _malformed("its status or Transfer-Encoding is unknown")
        if status == 101 and not (request.upgrade and parser.should_upgrade()):
            raise _malformed("it switched protocols without an agreed upgrade")
        response = Response(status, headers, b"", False, hop.upgrade, self._negotiated)
        self._heads.append(response)
        if status >= 200 or status == 101:
            self._final = response
            if request.method == b"HEAD":
                self._state = RECEIVED
            else:
                self._state = CHUNKED_BODY if hop.codings else PLAIN_BODY
            if not parser.should_keep_alive():
                self._reusable = False
                if not request.upgrade:
                    self._owner.member_hung_up()
        elif hop.codings or int(header(headers, b"content-length") or 0):
            # The parser may read such a body, which would pass for the final answer's.
            raise _malformed("an interim answer has a body")

    def on_message_complete(self) -> None:
        if self._final:
            self._state = RECEIVED

    def _ends_at_close(self) -> bool:
        if self._state is not PLAIN_BODY or not self._final:
            return False
        return header(self._final.headers, b"content-length") is None

    def _has_framed_body(self) -> bool:
        return self._state in (CHUNKED_BODY, PLAIN_BODY) and not self._ends_at_close()

    def _deliver(self) -> None:
        heads, final, reply = self._heads, self._final, self._reply
        while heads and heads[0] is not final:
            self._reply.start(heads.pop(0))
        if final is None or self._state is DISCONNECTED:
            return
        self.used = True
        body, received = self._take_body(), self._state is RECEIVED
        trailers = self._take_head()[0] if received and (self._fields or self._hop_fields) else None
        is_new = bool(heads)
        heads.clear()
        if received:
            if self._request.method == b"HEAD":
                self._forget_body(body)
                body = b""
            if trailers and is_new:
                # Until its exchange is over the reply may pause us, so we must not be idle yet.
                reply.start(final)
                if self._reply is CLOSED:
                    return
                is_new = False
            # Before the reply hears of the end, so that the caller's next request finds us idle.
            self._release()
        if is_new:
            final.body, final.complete = body, received
            reply.start(final)
        elif received:
            reply.finish(body, trailers)
        elif body:
            reply.write(body)

    def _forget_body(self, body: bytes) -> None:
        """The parser does not know that a HEAD's answer has no body, and still waits for one."""
        self._parser = httptools.HttpResponseParser(self)
        if body:
            self._reusable = False

    # The end of an exchange, and of the connection.

    def _release(self) -> None:
        if self._reusable and self._output is ENDED:
            self._request, self._final = _NO_REQUEST, None
            self._reply = self._stream.target = CLOSED
            if self._paused:
                self.resume()
            self.become_idle()
        else:
            self._close()

    def _fail(self, failure: Failure) -> None:
        abort(self.transport)
        self._disconnect().abort(failure)

    def _close(self) -> None:
        self._disconnect()
        self.transport.close()

    def _disconnect(self) -> Reply:
        """Returns the reply that was still waiting, if any."""
        reply, account = self._reply, self._owner.account
        if self._state is not DISCONNECTED:
            self._state, self._output, self._parser = DISCONNECTED, ENDED, None
            self._reply = self._stream.target = CLOSED
            self._unfinished = 0
            self._drop_fields()
            account.stalled(self, 0)
            account.release(self._largest_read)
            self._deadlines.clear(self)
            self._owner.lost(self)
        return reply


def _too_many_fields() -> Failure:
    return _malformed(f"it has over {MAX_RESPONSE_FIELDS} headers")


def _malformed(why: str) -> Failure:
    return Failure(f"the member's answer is not valid HTTP: {why}; check the cluster's server")
