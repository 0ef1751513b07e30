"""The client's end of an HTTP/1.1 connection.

Hazards:
- The next request may be another caller's. A connection goes back to its pool only if both
  messages were whole and not one byte followed, and never after an upgrade, even a refused one.
- The connection is itself the Stream of its current request, so its user must let go of it when
  the exchange is over.
- A body that ends at the close is whole only if TLS said goodbye (RFC 9112, section 9.8).
"""

import asyncio

import httptools

from gateway.http.connection import MAX_RESPONSE_HEAD_BYTES, ClientOwner, set_reading, sever
from gateway.http.failures import Failure
from gateway.http.http1 import wire
from gateway.http.messages import Headers, Negotiated, Request, Response, header
from gateway.http.stream import CLOSED, Reply, Stream
from gateway.net.timing import Deadlines


class _Surplus(Exception):
    """The server sent more than its answer."""


class Http1Client(wire.Collector, asyncio.Protocol):
    def __init__(
        self,
        transport: asyncio.Transport,
        negotiated: Negotiated,
        owner: ClientOwner,
        deadlines: Deadlines,
    ) -> None:
        super().__init__()
        self.transport = transport
        self.used = False
        self._negotiated = negotiated
        self._owner = owner
        self._deadlines = deadlines
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._reply: Reply = CLOSED
        self._heads: list[Response] = []  # parsed, and not yet passed on
        self._final: Response | None = None
        self._unparsed = 0
        self._reusable = True
        self._is_head = self._may_switch = self._tunnel = self._full = False
        self._chunked = self._sent = self._received = self._paused = self._framed = False

    def send(self, request: Request, reply: Reply) -> Stream:
        self._reply, self._final, self._received = reply, None, False
        self._sent, self._is_head = request.complete, request.method == b"HEAD"
        fields, body = wire.encode_fields(request.headers), request.body
        self._chunked = bool(body or not request.complete) and not wire.declares_length(fields)
        if self._chunked:
            fields += wire.CHUNKED
            body = wire.last_chunk(body) if request.complete else wire.chunk(body)
        if request.upgrade:
            self._may_switch, self._reusable = True, False
            fields += wire.upgrade_fields(request.upgrade)
        owner = self._owner
        parts = (request.method, owner.base_path, request.target, owner.authority, fields, body)
        self.transport.write(b"%s %s%s HTTP/1.1\r\nHost: %s\r\n%s\r\n%s" % parts)
        return self

    def retire(self) -> None:
        self._reusable = False
        if self._reply is CLOSED:
            self._close()

    def expire(self) -> None:
        if self._reply is CLOSED:  # else the deadline is from its last rest
            self.retire()

    def rest(self) -> None:
        self._deadlines.set(self, self._owner.idle_timeout)
        self._owner.idle(self)

    # The Stream of the current request.

    def write(self, data: bytes) -> None:
        self.transport.write(wire.chunk(data) if self._chunked else data)
        if self._full:  # perhaps since an earlier request, and the transport says so only once
            self._reply.pause()

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        self._sent = True
        self.transport.write(wire.last_chunk(data, trailers) if self._chunked else data)
        if self._tunnel:
            self._reply = CLOSED
            self._close()

    def abort(self, failure: Failure) -> None:
        self._reply = CLOSED
        sever(self.transport)
        self._forget()

    def pause(self) -> None:
        self._paused = True
        if self._tunnel or self._ends_at_close():
            # Paused within a read, aiofastnet forgets a close_notify that came with the data.
            asyncio.get_running_loop().call_soon(self._regulate)
        else:
            self._regulate()

    def resume(self) -> None:
        self._paused = False
        self._regulate()

    def _regulate(self) -> None:
        set_reading(self.transport, on=not self._paused)

    # From the transport.

    def data_received(self, data: bytes) -> None:
        if self._tunnel:
            self._reply.write(data)
            return
        if self._reply is CLOSED or self._parser is None:
            self._fail(_malformed("it sent bytes that nobody had asked for"))
            return
        self._unparsed += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._tunnel, self._received = True, False
            self._chunks.append(data[upgrade.args[0] :])
        except httptools.HttpParserError as error:
            self._reusable = False
            if not self._received:
                raised = error.__context__
                self._fail(raised if isinstance(raised, Failure) else _malformed(str(error)))
                return
        if self._chunks:
            self._unparsed = 0
        elif self._unparsed > MAX_RESPONSE_HEAD_BYTES:
            self._fail(_malformed("its headers are over 1 MiB"))
            return
        self._deliver()

    def eof_received(self) -> None:
        if self._tunnel or self._ends_at_close():
            reply, self._reply = self._reply, CLOSED
            self._forget()
            reply.finish()
        else:
            self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        reply, self._reply = self._reply, CLOSED
        self._forget()
        if reply is not CLOSED:
            reply.abort(self._owner.explain_loss(self, exc))

    def pause_writing(self) -> None:
        self._full = True
        self._reply.pause()

    def resume_writing(self) -> None:
        self._full = False
        self._reply.resume()

    # From the parser.

    def on_message_begin(self) -> None:
        if self._received:
            raise _Surplus

    def on_headers_complete(self) -> None:
        assert self._parser
        self._unparsed = 0
        status = self._parser.get_status_code()
        headers, hop = self._take_head()
        if hop.codings not in (None, b"chunked") or status < 100:
            raise _malformed("its status or Transfer-Encoding is unknown")
        if status == 101 and not (self._may_switch and self._parser.should_upgrade()):
            raise _malformed("it switched protocols without an agreed upgrade")
        response = Response(status, headers, b"", False, hop.upgrade, self._negotiated)
        self._heads.append(response)
        if status >= 200 or status == 101:
            self._final, self._framed = response, hop.codings is not None
            self._received = self._is_head and status != 101
            if not self._parser.should_keep_alive():
                self._reusable = False
        elif hop.codings or int(header(headers, b"content-length") or 0):
            # The parser may read such a body, which would pass for the final answer's.
            raise _malformed("an interim answer has a body")

    def on_message_complete(self) -> None:
        self._received = self._final is not None

    def _ends_at_close(self) -> bool:
        final = self._final
        return bool(final and not self._framed and header(final.headers, b"content-length") is None)

    def _deliver(self) -> None:
        heads, final, reply = self._heads, self._final, self._reply
        while heads and heads[0] is not final:
            reply.start(heads.pop(0))
        if final is None or self._reply is CLOSED:
            return
        self.used = True
        body, received = self._take_body(), self._received
        trailers = self._take_head()[0] if received and (self._fields or self._hop_fields) else None
        is_new = bool(heads)
        heads.clear()
        if received:
            if self._is_head:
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

    def _release(self) -> None:
        self._reply, self._final = CLOSED, None
        if self._reusable and self._sent:
            if self._paused:
                self.resume()
            self.rest()
        else:
            self._close()

    def _fail(self, failure: Failure) -> None:
        reply = self._reply
        self.abort(failure)
        reply.abort(failure)

    def _close(self) -> None:
        self.transport.close()
        self._forget()

    def _forget(self) -> None:
        self._parser = None
        self._deadlines.clear(self)
        self._owner.lost(self)


def _malformed(why: str) -> Failure:
    return Failure(f"the member's answer is not valid HTTP: {why}; check the cluster's server")
