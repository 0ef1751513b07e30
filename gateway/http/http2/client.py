"""The client's end of an HTTP/2 connection."""

import asyncio
from time import monotonic
from typing import Any

from jh2 import events
from jh2.errors import ErrorCodes

from gateway.http.connection import (
    BODILESS_STATUSES,
    MAX_RESPONSE_FIELDS,
    MAX_RESPONSE_HEAD_BYTES,
    ClientOwner,
)
from gateway.http.failures import Cause, Failure, out_of_memory
from gateway.http.http2 import fields
from gateway.http.http2.multiplex import PROTOCOL, Http2Stream, Multiplex
from gateway.http.http2.session import Session
from gateway.http.messages import Headers, Negotiated, Request, Response
from gateway.http.stream import Reply, Stream
from gateway.net.pacing import BULK_BYTES
from gateway.net.timing import Deadlines
from gateway.net.transports import INCOMING_BYTES, SharedBufferProtocol, abort, set_reading

MAX_STREAMS = 1000  # so that one lost connection ends only so many
LAST_STREAM_ID = 2**31 - 2**16


class Http2Client(Multiplex, SharedBufferProtocol):
    """Pings after `ping_interval` seconds of silence, and gives up after as many again."""

    def __init__(
        self,
        transport: asyncio.Transport,
        negotiated: Negotiated,
        owner: ClientOwner,
        deadlines: Deadlines,
        ping_interval: float,
    ) -> None:
        # Not 0 streams: jh2 counts an answer that crosses our reset as one that the server opens.
        session = Session(
            client=True,
            max_streams=1,
            max_head_bytes=MAX_RESPONSE_HEAD_BYTES,
            max_fields=MAX_RESPONSE_FIELDS,
        )
        super().__init__(transport, session, deadlines, owner.account)
        self.transport = transport
        self.read_buffer = owner.read_buffer
        self.negotiated = negotiated
        self.used = False
        self.has_settings = asyncio.Event()  # also set if they never will come
        self.loss: Failure | None = None
        self._owner = owner
        self._ping_interval = ping_interval
        self._retired = False
        self._heard = self._pinged = False
        self._idle_since = monotonic()
        owner.account.charge(INCOMING_BYTES)
        deadlines.set(self, ping_interval)
        self.flush()

    @property
    def has_room(self) -> bool:
        limit: int = min(self.session.remote_settings.max_concurrent_streams, MAX_STREAMS)
        return len(self.streams) < limit and not self._retired

    @property
    def idle_seconds(self) -> float:
        return 0 if self.streams else monotonic() - self._idle_since

    def send(self, request: Request, reply: Reply) -> Stream:
        stream_id = self.session.open_stream()
        self._retired = stream_id > LAST_STREAM_ID
        if request.is_one_of_many:
            self.gather_writes()
        stream = _ClientStream(self, stream_id)
        stream.begin(request, reply, self._owner)
        return stream

    def retire(self) -> None:
        self._retired = True
        self.stream_closed()

    def buffer_updated(self, nbytes: int) -> None:
        """Nearly every event of a watch is a read of its own, and takes the short way."""
        if not self.closed and (piece := self.session.take_lone_piece(self.read_buffer, nbytes)):
            self._heard, (stream_id, body) = True, piece
            self.streams[stream_id].pass_on(body)
        else:
            self.data_received(self.read_buffer[:nbytes])

    def data_received(self, data: bytes | memoryview) -> None:
        self._heard = True
        super().data_received(bytes(data))
        if not (self.used or self.session.unframed):
            self.has_settings.set()
        if len(data) >= BULK_BYTES:
            self._owner.pacer.count(self)

    def set_throttled(self, throttled: bool) -> None:
        set_reading(self.transport, on=not throttled)

    def request_received(self, stream_id: int, block: Headers, *, ended: bool) -> None:
        self.broken(PROTOCOL, "it opened a stream")

    def go_away_received(self, last_stream_id: int) -> None:
        self._owner.member_hung_up()
        self._retired = True
        for stream_id, stream in list(self.streams.items()):
            if stream_id > last_stream_id:
                stream.fail(_refused())
        self.stream_closed()

    def stream_closed(self) -> None:
        self._owner.stream_freed()
        if not self.streams and not self.closed:
            self._idle_since = monotonic()
            if self._retired:
                self.session.go_away()
                self.transport.write(self.session.data_to_send())
                self.transport.close()
                self.connection_lost(None)

    def expire(self) -> None:
        if self._pinged and not self._heard:
            self._end(Failure("the member stopped answering pings", 504, cause=Cause.TIMEOUT))
            return
        self._pinged, self._heard = not self._heard, False
        if self._pinged:
            self.session.ping(bytes(8))
            self.flush()
        self.deadlines.set(self, self._ping_interval)
        if self.idle_seconds >= self._owner.idle_timeout:
            self.retire()

    def shed(self) -> None:
        self._end(out_of_memory())

    def broken(self, limit: str, why: str) -> None:
        for stream in self.deliverable:  # what came before the bad frame still counts
            stream.deliver()
        fix = "set pool.http2 to never"
        self._end(Failure(f"the member's answer is not valid HTTP/2: {why}; {fix}"))

    def eof_received(self) -> None:
        self.connection_lost(None)

    def connection_lost(self, exc: Exception | None) -> None:
        if not self.closed:
            if not self._retired:
                self._owner.member_hung_up()
            self._shut(self._owner.explain_loss(self, exc))

    def _end(self, failure: Failure) -> None:
        abort(self.transport)
        self._shut(failure)

    def _shut(self, failure: Failure) -> None:
        if self.loss:
            return
        self._retired, self.loss = True, failure
        self.account.stalled(self, 0)
        self.account.release(INCOMING_BYTES)
        self.has_settings.set()
        self.deadlines.clear(self)
        self._owner.lost(self)
        self.shut(failure)


def _refused() -> Failure:
    message = "the member refused the request unread; try again"
    return Failure(message, 503, cause=Cause.REFUSED, unprocessed=True)


class _ClientStream(Http2Stream):
    _connection: Http2Client
    peer: Reply
    _response: Response | None = None  # until it is passed on
    _is_head = False

    def begin(self, request: Request, reply: Reply, owner: ClientOwner) -> None:
        self.peer, self._is_head = reply, request.method == b"HEAD"
        block = [
            (b":method", request.method),
            (b":scheme", b"https"),
            (b":authority", owner.authority),
            (b":path", owner.base_path + request.target),
            *request.headers,
        ]
        self._send_head(block, request.body, request.complete)

    def take(self, kind: type, event: Any) -> None:
        if kind is not events.ResponseReceived and kind is not events.InformationalResponseReceived:
            super().take(kind, event)
            return
        block = fields.read_block(event.headers)
        status = block.pseudo.get(b":status", b"")
        if len(status) != 3 or not status.isdigit() or status < b"100" or status == b"101":
            raise fields.MalformedFields("its status is not valid")
        response = Response(
            int(status), block.headers, b"", False, negotiated=self._connection.negotiated
        )
        if response.status < 200:
            self.peer.start(response)
        else:
            self._response, self._connection.used = response, True
            bodiless = self._is_head or response.status in BODILESS_STATUSES
            self._expected = 0 if bodiless else block.length

    def deliver(self) -> None:
        if self._over:
            return
        reply, body, trailers = self.peer, self._body_so_far(), self._trailers
        response, self._response = self._response, None
        if self._received:
            self.close()
        if response:
            response.body, response.complete = body, self._received and not trailers
            reply.start(response)
            if trailers:
                reply.finish(b"", trailers)
        elif self._received:
            reply.finish(body, trailers)
        elif body:
            reply.write(body)
        self._open_window()

    def malformed(self, why: str) -> None:
        failure = Failure(f"the member's answer is not valid HTTP/2: {why}")
        self.fail(failure, ErrorCodes.PROTOCOL_ERROR)

    def was_reset(self, code: int) -> None:
        self.deliver()  # a whole answer may have come just before (RFC 9113, section 8.1)
        if code == ErrorCodes.REFUSED_STREAM:
            self.fail(_refused())
        else:
            self.fail(Failure(f"the member reset the request ({getattr(code, 'name', code)})"))

    def abort(self, failure: Failure) -> None:
        self.close()
