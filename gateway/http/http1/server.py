"""The server's end of an HTTP/1.1 connection. Its states are in `states`.

Hazards:
- The parser cannot stop in the middle of a read, so pipelined requests wait in a queue.
- A handler may answer before it returns, which would start the next request inside this one.
- Bytes after an upgrade request are not yet the new protocol's. They are held until the 101:
  passed on earlier, a member that refuses the upgrade would read them as a request.
- Reading is how we learn that a caller has left, so it pauses only when something is full.
"""

import httptools

from gateway.http.connection import Limits, Link, Service, bad_request
from gateway.http.failures import Cause, Failure, caller_left, out_of_memory
from gateway.http.http1 import unusual_heads, wire
from gateway.http.http1.cycle import Cycle
from gateway.http.http1.states import (
    BODY,
    HEAD,
    IGNORED,
    MALFORMED,
    NEXT_REQUEST,
    OTHER_PROTOCOL,
    QUEUED,
    TUNNEL,
    UNUSUAL_HEAD,
    UPGRADE,
    WHOLE,
)
from gateway.http.messages import Request, header
from gateway.net.budget import UNLIMITED, Account
from gateway.net.timing import Deadlines

MAX_WAITING_BYTES = 64 * 1024
FIRST_REQUEST_SECONDS = 2  # while draining, for a request that is on its way


class Http1Server(wire.ParserEvents):
    def __init__(self, link: Link, service: Service, limits: Limits, deadlines: Deadlines) -> None:
        super().__init__()
        self.link = link
        self.writable = True
        self.draining = False
        self._service = service
        self._limits = limits
        self._deadlines = deadlines
        self._input = NEXT_REQUEST
        self._parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self)
        self._target = b""
        self._raw_head = b""  # the head so far, unless it began in the middle of a read
        self._rewritten: unusual_heads.Rewritten | None = None
        self._cycles: list[Cycle] = []  # seldom more than one, and a deque takes 700 bytes
        self._incoming: Cycle | None = None  # whose body, or whose new protocol, is being read
        self._unparsed = 0  # bytes since the last head or piece of body
        self._read_size = 0  # no head or trailers of this read can be larger
        self._waiting = 0  # bytes that nobody has asked for yet
        self._head_is_timed = True  # limits.headerTimeout is running
        self._advancing = False
        self._account = UNLIMITED  # of the latest request
        self._charged: Account | None = None
        deadlines.set(self, limits.header_timeout)

    # From the link.

    def data_received(self, data: bytes) -> None:
        if self._cycles:
            self._waiting += len(data)
        if self._input is NEXT_REQUEST:
            self._raw_head = data
        elif self._raw_head:
            self._raw_head += data
        if self._parser:
            self._parse(self._parser, data)
        elif self._incoming:
            self._incoming.chunks.append(data)
        if self._input is UNUSUAL_HEAD:
            self._parse_unusual_head()
        self._advance()
        if self._unparsed or self._waiting or self._charged or self._fields or self._hop_fields:
            self.charge_backlog()

    def eof_received(self) -> None:
        self.close()

    def connection_lost(self, error: Exception | None) -> None:
        self.writable = True  # the link's buffer is gone
        if self._input is not IGNORED or self._cycles or self._charged:
            self._shut()

    def pause_writing(self) -> None:
        self.writable = False
        if self._cycles:
            self._cycles[0].handler.pause()

    def resume_writing(self) -> None:
        self.writable = True
        self.charge_backlog()
        if self._cycles:
            self._cycles[0].handler.resume()
        self._advance()

    # From the worker.

    def drain(self) -> None:
        """Close once the current request is answered."""
        self.draining = True
        if self._cycles:
            return
        if self._head_is_timed:
            self._deadlines.set(self, FIRST_REQUEST_SECONDS)
        else:
            self.close()

    def expire(self) -> None:
        if self._cycles and self._cycles[0].delivery is not QUEUED:
            return  # the deadline is from before this request, which its handler times
        if self._unparsed and not self._cycles:
            seconds = self._limits.header_timeout
            message = f"the request's head took over {seconds:g}s (limits.headerTimeout)"
            self._reject(Failure(message, 408, cause=Cause.SLOW_CALLER))
            self._advance()
        else:
            self.close()

    @property
    def idle_seconds(self) -> float:
        if self._cycles or self._input is not NEXT_REQUEST or not self.writable:
            return 0
        limits = self._limits
        timeout = limits.header_timeout if self._head_is_timed else limits.idle_timeout
        return timeout - self._deadlines.remaining(self)

    # The memory budget.

    def charge_backlog(self) -> None:
        """Charge for what waits: output that the caller has not read, and unfinished input."""
        size = self._waiting + self._unparsed + len(self._raw_head) + self._field_overhead()
        if not self.writable:
            size += self.link.get_write_buffer_size()
        account = self._charged or (
            self._cycles[0].request.account if self._cycles else self._account
        )
        if account is UNLIMITED:
            account = self._limits.account
        account.stalled(self, size)
        self._charged = account if size else None

    def shed(self) -> None:
        self.link.abort()
        self._shut(out_of_memory())

    # From the parser.

    def _parse(self, parser: httptools.HttpRequestParser, data: bytes) -> None:
        self._read_size = self._unparsed = self._unparsed + len(data)
        try:
            parser.feed_data(data)
            if self._chunks and self._incoming:
                self._incoming.chunks.append(self._take_body())
                self._unparsed = 0
            if self._unparsed or self._fields or self._hop_fields:
                self._check_unfinished_head(self._unparsed)
        except httptools.HttpParserUpgrade as upgrade:
            self._input, self._parser, self._incoming = OTHER_PROTOCOL, None, self._cycles[-1]
            self._incoming.arrival = UPGRADE
            self._incoming.chunks.append(data[upgrade.args[0] :])
        except httptools.HttpParserError as error:
            if isinstance(raised := error.__context__, Failure):
                self._reject(raised)
            elif self._input is HEAD and self._raw_head and unusual_heads.is_about_one(error):
                self._input, self._parser = UNUSUAL_HEAD, None
            else:
                self._reject(bad_request(str(error)))
        except Failure as failure:
            self._reject(failure)

    def _parse_unusual_head(self) -> None:
        raw = self._raw_head
        try:
            if unusual_heads.is_unfinished(raw):
                self._check_unfinished_head(len(raw))
                return
            self._rewritten = unusual_heads.rewrite(raw)
            if self._rewritten is None:
                raise bad_request("its head is not valid HTTP/1.1")
        except Failure as failure:
            self._reject(failure)
            return
        self._take_head()
        self._input, self._raw_head, self._target, self._unparsed = NEXT_REQUEST, b"", b"", len(raw)
        self._parser = httptools.HttpRequestParser(self)
        self._parse(self._parser, self._rewritten.data)

    def _check_unfinished_head(self, size: int) -> None:
        limits = self._limits
        if len(self._target) > limits.url_bytes or len(self._fields) > limits.header_count:
            limits.check_head(self._target, self._fields)
        if len(self._hop_fields) > limits.header_count:
            limits.check_head(self._target, self._hop_fields)
        # Four bytes a header are punctuation.
        if size > limits.header_bytes + limits.url_bytes + 4 * limits.header_count:
            raise limits.headers_too_large()

    def on_message_begin(self) -> None:
        self._input = HEAD

    def on_url(self, part: bytes) -> None:
        self._target += part

    def on_headers_complete(self) -> None:
        parser = self._parser
        assert parser
        hosts = self._hosts
        headers, hop = self._take_head()
        request = Request(parser.get_method(), self._target, headers)
        self._target = self._raw_head = b""
        self._unparsed = 0
        if self._rewritten:
            (request.method, request.target, _), self._rewritten = self._rewritten, None
        if self._read_size > self._limits.always_allowed:
            request.head_bytes = self._limits.check_head(request.target, headers)
        version = parser.get_http_version()
        http11 = version == "1.1"
        if not http11 and version != "1.0":
            raise bad_request(f"HTTP/{version} is not supported")
        if hosts != 1 and (hosts or http11):
            raise bad_request("it needs exactly one Host header")
        if hop.codings is not None and (hop.codings != b"chunked" or not http11):
            raise bad_request("the only Transfer-Encoding is chunked, on HTTP/1.1")

        cycle = Cycle(self, request, http11, parser.should_keep_alive())
        if parser.should_upgrade():
            # The parser skips such a body, and two readers would then disagree on where it ends.
            if hop.codings or int(header(headers, b"content-length") or 0):
                raise bad_request("an upgrade cannot have a body")
            # A 2xx would make a tunnel of a connection that we take for reusable.
            if request.method == b"CONNECT":
                raise bad_request("a proxy needs a listener in mode connect")
            cycle.keep_alive = False
            request.upgrade = hop.upgrade if http11 else b""
        self._cycles.append(cycle)
        self._input, self._incoming = BODY, cycle

    def on_message_complete(self) -> None:
        cycle = self._incoming
        assert cycle
        if self._fields or self._hop_fields or self._hosts:
            trailers = self._take_head()[0]
            self._limits.check_head(b"", trailers)
            cycle.trailers = trailers
        self._incoming, self._unparsed = None, 0
        self._input, cycle.arrival = NEXT_REQUEST, WHOLE
        if self._chunks:
            cycle.chunks.append(self._take_body())

    def _reject(self, failure: Failure) -> None:
        """Nothing after bad framing can be trusted: answer it in its turn, then close."""
        cycle, self._input, self._parser, self._incoming = self._incoming, IGNORED, None, None
        # One read of tiny fields takes megabytes once parsed, and the traceback holds them too.
        self._drop_head()
        failure.__traceback__ = None
        if cycle is None:
            cycle = Cycle(self, Request(b"GET", b"", []), True, False)
            self._cycles.append(cycle)
        cycle.arrival, cycle.failure, cycle.keep_alive = MALFORMED, failure, False

    def _drop_head(self) -> None:
        self._raw_head = self._target = b""
        self._drop_fields()

    # Between requests.

    def _advance(self) -> None:
        if self._advancing:
            return
        self._advancing, cycles = True, self._cycles
        try:
            while cycles:
                cycle = cycles[0]
                if not self.writable and cycle.delivery is QUEUED:
                    self._deadlines.set(self, self._limits.idle_timeout)
                    break
                self._head_is_timed = False
                cycle.deliver(self._service)
                if not cycles or cycles[0] is cycle:
                    break
        finally:
            self._advancing = False
        if self._waiting:
            self.regulate()
        if not cycles:
            self._await_request()

    def _await_request(self) -> None:
        if self._input is not IGNORED and not self._head_is_timed:
            self._head_is_timed = self._unparsed > 0
            limits = self._limits
            wait = limits.header_timeout if self._head_is_timed else limits.idle_timeout
            self._deadlines.set(self, wait)

    def regulate(self) -> None:
        """Read unless the handler asked for a pause, or too much is waiting for its turn."""
        cycle = self._cycles[0] if self._cycles else None
        if cycle is None or (
            len(self._cycles) == 1 and cycle.delivery is not QUEUED and not cycle.chunks
        ):
            self._waiting = 0
        if self._charged:
            self.charge_backlog()
        if self._waiting > MAX_WAITING_BYTES or (
            cycle and cycle.paused and cycle is self._incoming
        ):
            self.link.pause_reading()
        else:
            self.link.resume_reading()

    def end_cycle(self, cycle: Cycle, last: bytes) -> None:
        del self._cycles[0]
        self._account = cycle.request.account
        is_whole = cycle.arrival is WHOLE
        if cycle.keep_alive and is_whole and not (self.draining or cycle.request.closes_connection):
            self.link.write(last)
            if not self.writable:
                self.charge_backlog()
            if cycle.paused:
                self.regulate()
            if self._cycles or self._waiting:
                self._advance()
            else:
                self._await_request()
        else:
            self.close(last, linger=not is_whole or bool(self._cycles or self._unparsed))

    def close(self, last: bytes = b"", *, linger: bool = False) -> None:
        self.link.close(last, linger=linger)
        self._shut()

    def cut(self) -> None:
        self.link.cut()
        self._shut()

    def _shut(self, failure: Failure | None = None) -> None:
        self._deadlines.clear(self)
        self._input, self._parser, self._incoming = IGNORED, None, None
        self._waiting = self._unparsed = 0
        self._drop_head()
        if self._charged or not self.writable:
            self.charge_backlog()
        while self._cycles:
            cycle = self._cycles.pop(0)
            cycle.abandon(failure or (None if cycle.output is TUNNEL else caller_left()))
