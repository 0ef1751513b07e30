"""The server's end of an HTTP/1.1 connection.

Hazards:
- The parser cannot stop in the middle of a read, so pipelined requests wait in a queue.
- A handler may answer before it returns, which would start the next request inside this one.
- Bytes after an upgrade request are not yet the new protocol's. They are held until the 101:
  passed on earlier, a member that refuses the upgrade would read them as a request.
- Reading is how we learn that a caller has left, so it pauses only when something is full.
"""

from collections import deque
from http import HTTPStatus

import httptools

from gateway.http.connection import BODILESS_STATUSES, Limits, Link, Service, bad_request
from gateway.http.failures import Cause, Failure, caller_left
from gateway.http.http1 import wire
from gateway.http.messages import Headers, Request, Response, header
from gateway.http.stream import CLOSED, Stream
from gateway.net.timing import Deadlines

MAX_WAITING_BYTES = 64 * 1024
FIRST_REQUEST_SECONDS = 2  # while draining, for a request that is on its way

_STATUS_LINES = {s.value: f"HTTP/1.1 {s.value} {s.phrase}\r\n".encode() for s in HTTPStatus}


class Http1Server(wire.Collector):
    def __init__(self, link: Link, service: Service, limits: Limits, deadlines: Deadlines) -> None:
        super().__init__()
        self.link = link
        self.draining = False
        self._service = service
        self._limits = limits
        self._deadlines = deadlines
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)
        self._target = b""
        self._cycles: deque[_Cycle] = deque()
        self._incoming: _Cycle | None = None  # whose body, or whose new protocol, is being read
        self._unparsed = 0  # bytes since the last head or piece of body
        self._may_be_large = False
        self._waiting = 0  # bytes that nobody has asked for yet
        self._head_timer = True
        self._advancing = False
        self.writable = True
        deadlines.set(self, limits.header_timeout)

    # From the link.

    def data_received(self, data: bytes) -> None:
        if self._cycles:
            self._waiting += len(data)
        if self._parser:
            self._parse(self._parser, data)
        elif self._incoming:
            self._incoming.chunks.append(data)
        self._advance()

    def eof_received(self) -> None:
        self.link.close()
        self._shut()

    def connection_lost(self, error: Exception | None) -> None:
        self._shut()

    def pause_writing(self) -> None:
        self.writable = False
        if self._cycles:
            self._cycles[0].handler.pause()

    def resume_writing(self) -> None:
        self.writable = True
        if self._cycles:
            self._cycles[0].handler.resume()
        self._advance()

    def drain(self) -> None:
        """Close once the current request is answered."""
        self.draining = True
        if self._cycles:
            return
        if self._head_timer:
            self._deadlines.set(self, FIRST_REQUEST_SECONDS)
        else:
            self.close()

    def expire(self) -> None:
        if self._cycles and self._cycles[0].begun:
            return  # set before this request, whose time is its handler's to watch
        if self._unparsed and not self._cycles:
            seconds = self._limits.header_timeout
            message = f"the request's head took over {seconds:g}s (limits.headerTimeout)"
            self._reject(Failure(message, 408, cause=Cause.SLOW_CALLER))
            self._advance()
        else:
            self.close()

    # From the parser.

    def _parse(self, parser: httptools.HttpRequestParser, data: bytes) -> None:
        self._unparsed += len(data)
        self._may_be_large = self._unparsed > self._limits.surely_small
        try:
            parser.feed_data(data)
            if self._chunks and self._incoming:
                self._incoming.chunks.append(self._take_body())
                self._unparsed = 0
            elif self._unparsed:
                self._check_unfinished_head()
        except httptools.HttpParserUpgrade as upgrade:
            self._parser, self._incoming = None, self._cycles[-1]
            self._incoming.chunks.append(data[upgrade.args[0] :])
        except httptools.HttpParserError as error:
            raised = error.__context__
            self._reject(raised if isinstance(raised, Failure) else bad_request(str(error)))
        except Failure as failure:
            self._reject(failure)

    def _check_unfinished_head(self) -> None:
        limits = self._limits
        if len(self._target) > limits.url_bytes or len(self._fields) > limits.header_count:
            limits.check_head(self._target, self._fields)
        # Four bytes a header are punctuation.
        if self._unparsed > limits.header_bytes + limits.url_bytes + 4 * limits.header_count:
            raise limits.headers_too_large()

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_headers_complete(self) -> None:
        parser = self._parser
        assert parser
        target, self._target, self._unparsed = self._target, b"", 0
        hosts = self._hosts
        headers, hop = self._take_head()
        if self._may_be_large:
            self._limits.check_head(target, headers)
        version = parser.get_http_version()
        if version not in ("1.1", "1.0"):
            raise bad_request(f"HTTP/{version} is not spoken here")
        if hosts != 1 and (hosts or version == "1.1"):
            raise bad_request("it needs exactly one Host header")
        if hop.codings is not None and (hop.codings != b"chunked" or version != "1.1"):
            raise bad_request("the only Transfer-Encoding is chunked, on HTTP/1.1")

        request = Request(parser.get_method(), target, headers)
        cycle = _Cycle(self, request, version == "1.1", parser.should_keep_alive())
        if parser.should_upgrade():
            # The parser skips such a body, and two readers would then disagree on where it ends.
            if hop.codings or int(header(headers, b"content-length") or 0):
                raise bad_request("an upgrade cannot have a body")
            # A 2xx would make a tunnel of a connection that we take for reusable.
            if request.method == b"CONNECT":
                raise bad_request("a proxy needs a listener in mode connect")
            cycle.switching, cycle.keep_alive = True, False
            request.upgrade = hop.upgrade if version == "1.1" else b""
        self._cycles.append(cycle)
        self._incoming = cycle

    def on_message_complete(self) -> None:
        cycle, self._incoming, self._unparsed = self._incoming, None, 0
        assert cycle
        cycle.received = True
        if self._chunks:
            cycle.chunks.append(self._take_body())
        if self._fields or self._hop_fields or self._hosts:
            cycle.trailers = self._take_head()[0]

    def _reject(self, failure: Failure) -> None:
        """Nothing after bad framing can be trusted: answer it in its turn, then close."""
        cycle, self._parser, self._incoming = self._incoming, None, None
        if cycle is None:
            cycle = _Cycle(self, Request(b"GET", b"", []), True, False)
            self._cycles.append(cycle)
        cycle.failure, cycle.keep_alive, cycle.received = failure, False, False

    # Between requests.

    def _advance(self) -> None:
        if self._advancing:
            return
        self._advancing = True
        try:
            while self._cycles:
                cycle = self._cycles[0]
                if not (cycle.begun or self.writable):
                    self._deadlines.set(self, self._limits.idle_timeout)
                    break
                self._head_timer = False
                cycle.deliver(self._service)
                if not self._cycles or self._cycles[0] is cycle:
                    break
        finally:
            self._advancing = False
        if self._waiting:
            self.regulate()
        if not self._cycles and self._parser and not self._head_timer:
            self._head_timer = self._unparsed > 0
            limits = self._limits
            wait = limits.header_timeout if self._head_timer else limits.idle_timeout
            self._deadlines.set(self, wait)

    def regulate(self) -> None:
        """Read unless the handler asked for a pause, or too much is waiting for its turn."""
        cycle = self._cycles[0] if self._cycles else None
        if cycle is None or (len(self._cycles) == 1 and cycle.begun and not cycle.chunks):
            self._waiting = 0
        if self._waiting > MAX_WAITING_BYTES or (
            cycle and cycle.paused and cycle is self._incoming
        ):
            self.link.pause_reading()
        else:
            self.link.resume_reading()

    def end_cycle(self, cycle: "_Cycle", last: bytes) -> None:
        self._cycles.popleft()
        if cycle.keep_alive and cycle.received and not self.draining:
            self.link.write(last)
            if cycle.paused:
                self.regulate()
            self._advance()
        else:
            self.close(last, linger=not cycle.received or cycle.switching or bool(self._cycles))

    def close(self, last: bytes = b"", *, linger: bool = False) -> None:
        self.link.close(last, linger=linger)
        self._shut()

    def cut(self) -> None:
        self.link.cut()
        self._shut()

    def _shut(self) -> None:
        self._deadlines.clear(self)
        self._parser = self._incoming = None
        self._waiting = 0
        while self._cycles:
            self._cycles.popleft().abandon()


class _Cycle:
    """One request, and the Reply that its answer goes to."""

    def __init__(self, server: Http1Server, request: Request, modern: bool, keep: bool) -> None:
        self._server = server
        self._request = request
        self._modern = modern  # HTTP/1.1, not 1.0
        self.keep_alive = keep and modern
        self.handler: Stream = CLOSED
        self.chunks: list[bytes] = []
        self.trailers: Headers | None = None
        self.failure: Failure | None = None
        self.begun = self.delivered = self.paused = False
        self.received = False  # all of the request has been read
        self.switching = False  # what follows the head is not HTTP
        self.tunnel = False  # and the handler has agreed to that
        self._answering = self._over = self._chunked = self._bodiless = False

    def deliver(self, service: Service) -> None:
        """Pass on whatever has been read."""
        if self.failure:
            handler, self.handler = self.handler, CLOSED
            handler.abort(self.failure)
            if self._answering:
                self.abort(self.failure)
            else:
                self.start(service.refuse(self.failure))
        elif not self.begun:
            self.begun = True
            request = self._request
            request.complete = self.delivered = self.received and not self.trailers
            if self.chunks and not self.switching:
                request.body = self._take()
            handler = service.handle(request, self)
            if not self._over:
                self.handler = handler
                if not self._server.writable:
                    handler.pause()
                if self.trailers:
                    self.deliver(service)
        elif self.tunnel or not (self.delivered or self.received):
            self.handler.write(self._take())
        elif not self.delivered:
            self.delivered = True
            self.handler.finish(self._take(), self.trailers)

    def _take(self) -> bytes:
        data = b"".join(self.chunks)
        self.chunks.clear()
        return data

    def abandon(self) -> None:
        handler, self.handler, self._over = self.handler, CLOSED, True
        if self.tunnel:
            handler.finish()
        else:
            handler.abort(caller_left())

    def start(self, response: Response) -> None:
        if self._over:
            return
        status, link = response.status, self._server.link
        fields = wire.encode_fields(response.headers)
        line = _STATUS_LINES.get(status) or b"HTTP/1.1 %d \r\n" % status
        if status < 200 and status != 101:
            if self._modern:  # RFC 9110, section 15.2
                link.write(b"".join((line, fields, b"\r\n")))
            return

        self._answering = True
        body = response.body
        if status == 101:
            self.tunnel = True
            link.write(
                b"".join((line, fields, wire.upgrade_fields(response.upgrade), b"\r\n", body))
            )
            self.handler.write(self._take())
            self._server.regulate()
            return
        if status in BODILESS_STATUSES or self._request.method == b"HEAD":
            self._bodiless, body = True, b""
        elif self._modern and not wire.declares_length(fields):
            self._chunked = True
            fields += wire.CHUNKED
            body = wire.last_chunk(body) if response.complete else wire.chunk(body)
        if (
            not self.keep_alive
            or self._server.draining
            or (response.complete and not self.received)
        ):
            self.keep_alive = False
            fields += b"Connection: close\r\n"
        message = b"".join((line, fields, b"\r\n", body))
        if response.complete:
            self._end(message)
        else:
            link.write(message)

    def write(self, data: bytes) -> None:
        if not (self._over or self._bodiless):
            self._server.link.write(wire.chunk(data) if self._chunked else data)

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        if not self._over:
            last = wire.last_chunk(data, trailers) if self._chunked else data
            self._end(b"" if self._bodiless else last)

    def _end(self, last: bytes) -> None:
        self._over, self.handler = True, CLOSED
        self._server.end_cycle(self, last)

    def abort(self, failure: Failure) -> None:
        if not self._over:
            self._over, self.handler = True, CLOSED
            self._server.cut()

    def pause(self) -> None:
        if not self._over:
            self.paused = True
            self._server.regulate()

    def resume(self) -> None:
        if self.paused and not self._over:
            self.paused = False
            self._server.regulate()
