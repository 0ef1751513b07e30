"""What both ends of HTTP/2 share: many streams on one connection, each with its own flow.

A stream's window is opened only while its reader takes data, and the connection's always. So one
slow reader holds back its own sender, and no other stream.

Hazards:
- All frames of a read are taken in before any is delivered, as a later one may reset its stream.
- A body may end short of its Content-Length. An HTTP/1.1 peer on the other hop would wait for the
  missing bytes, and take them from the next request.
- A peer that sends and never reads makes us queue acknowledgements.
- Hundreds of streams may be stalled, so a window update must not visit them all.
"""

from collections import deque
from typing import Any, Protocol

from jh2 import events
from jh2.errors import ErrorCodes
from jh2.exceptions import H2Error

from gateway.http.failures import Failure, out_of_memory
from gateway.http.http2 import fields
from gateway.http.http2.session import Session
from gateway.http.messages import Headers
from gateway.http.stream import CLOSED, Stream
from gateway.net.budget import Account
from gateway.net.timing import Deadlines

FLUSH_BYTES = 128 * 1024
MAX_UNREAD_BYTES = 4 * 2**20

# Why a connection is closed. The values appear in metrics.
PROTOCOL, RESETS, UNREAD = "protocol", "resets", "unread"


class FrameSink(Protocol):
    def write(self, data: bytes) -> None: ...
    def get_write_buffer_size(self) -> int: ...


class Multiplex:
    def __init__(
        self, output: FrameSink, session: Session, deadlines: Deadlines, account: Account
    ) -> None:
        self.session = session
        self.deadlines = deadlines
        self.account = account
        self.writable = True
        self.closed = False
        self.streams: dict[int, Http2Stream] = {}
        # Streams that wait for the connection and not for their own window, next turn first.
        self.blocked: dict[Http2Stream, None] = {}
        self.deliverable: dict[Http2Stream, None] = {}  # those that this read has news for
        self._output = output
        self._reading = self._widened = False
        self._gathering = False  # writes wait for the end of this turn of the loop
        self._unflushed = 0
        self._unfinished = 0  # bytes of a header block whose end has not come

    def data_received(self, data: bytes) -> None:
        if self.closed:
            return
        self._reading = True
        try:
            self.session.receive(data, self)
        except H2Error as error:
            # Only the kind of error: its text may quote a header.
            self.broken(PROTOCOL, type(error).__name__)
            return
        else:
            if self._widened:
                self._widened = False
                self._unblock()
            for stream in self.deliverable:
                stream.deliver()
        finally:
            self._reading = False
            self.deliverable.clear()
        if self.session.has_output:
            self.flush()
        if not self.writable and self._output.get_write_buffer_size() > MAX_UNREAD_BYTES:
            self.broken(UNREAD, "it sends frames and does not read our replies")
        if (unfinished := self.session.unfinished_block_bytes()) != self._unfinished:
            self._unfinished = unfinished
            self._charge_backlog()

    # From the session.

    def body_received(self, stream_id: int, data: bytes, *, ended: bool) -> None:
        self.session.reopen_connection_window()
        if stream := self.streams.get(stream_id):
            self.deliverable[stream] = None
            stream.take_body(data)
            if ended and stream_id in self.streams:  # a body that is too long has closed it
                stream.take_end()

    def event_received(self, event: Any) -> None:
        kind = type(event)
        if self.closed:
            return
        if kind is events.DataReceived:
            self.body_received(event.stream_id, event.data, ended=False)
        elif kind is events.RequestReceived:
            self.request_received(event.stream_id, event.headers, ended=False)
        elif kind is events.WindowUpdated:
            self._widened = True
            stream = self.streams.get(event.stream_id)
            if stream and stream.queued_bytes:
                self.blocked[stream] = None
        elif kind is events.RemoteSettingsChanged:
            self._widened = True
            self.blocked.update((each, None) for each in self.streams.values() if each.queued_bytes)
            self.count_reset()  # it costs a visit to every stream, so it is limited like one
        elif kind is events.ConnectionTerminated:
            self.go_away_received(event.last_stream_id)
        elif stream := self.streams.get(getattr(event, "stream_id", 0)):
            self.deliverable[stream] = None
            try:
                stream.take(kind, event)
            except fields.MalformedFields as error:
                stream.malformed(str(error))

    # Sending.

    def pause_writing(self) -> None:
        self.writable = False

    def resume_writing(self) -> None:
        self.writable = True
        self._charge_backlog()
        self._unblock()

    def _unblock(self) -> None:
        blocked = self.blocked
        while blocked and self.writable:
            stream = next(iter(blocked))
            del blocked[stream]
            stream.pump()
            if stream in blocked:  # the connection's window is used up again
                break

    def queued(self, size: int) -> None:
        self._unflushed += size
        if self._unflushed > FLUSH_BYTES:
            self.flush()

    def flush(self) -> None:
        """Write what the session has queued. During a read, gather it into few writes."""
        if not self.closed and (
            not (self._reading or self._gathering) or self._unflushed > FLUSH_BYTES
        ):
            self._unflushed = 0
            if data := self.session.data_to_send():
                self.write_frames(data)

    def write_frames(self, frames: bytes) -> None:
        if not self.closed:
            self._output.write(frames)
            if not self.writable:
                self._charge_backlog()

    def gather_writes(self) -> None:
        """Let what other streams send in this turn of the loop share one write."""
        if not (self._reading or self._gathering):
            self._gathering = True
            self.deadlines.call_soon(self._end_gathering)

    def _end_gathering(self) -> None:
        self._gathering = False
        self.flush()

    def _charge_backlog(self) -> None:
        unread = 0 if self.writable else self._output.get_write_buffer_size()
        self.account.stalled(self, unread + self._unfinished)

    def shut(self, failure: Failure) -> None:
        self.closed, self._unfinished = True, 0
        self.session.release()
        for stream in list(self.streams.values()):
            stream.fail(failure)

    def request_received(self, stream_id: int, block: Headers, *, ended: bool) -> None:
        raise NotImplementedError

    def count_reset(self) -> None: ...

    def go_away_received(self, last_stream_id: int) -> None: ...

    def stream_closed(self) -> None:
        raise NotImplementedError

    def broken(self, limit: str, why: str) -> None:
        raise NotImplementedError

    def shed(self) -> None:
        raise NotImplementedError


class Http2Stream:
    """One stream. Its `peer` is the handler or the reply on the gateway's side."""

    def __init__(self, connection: Multiplex, stream_id: int) -> None:
        self._connection = connection
        self._id = stream_id
        self.peer: Stream = CLOSED
        self.account = connection.account
        self._over = False
        # Inbound.
        self._chunks: list[bytes] = []
        self._expected: int | None = None  # what is left of a declared length
        self._received = False  # the other end has sent END_STREAM
        self._trailers: Headers | None = None
        self._paused = False
        # Outbound.
        self._queue: deque[memoryview] | None = None
        self._unsent = 0
        self.queued_bytes = 0  # as last charged: 0 unless the stream is stalled
        self._last: Headers | None = None  # our own trailers
        self._bodiless = False  # what is written is dropped, as after a HEAD
        self._finishing = False
        self._sent = False  # we have sent END_STREAM
        connection.streams[stream_id] = self

    # Inbound.

    def take_body(self, data: bytes) -> None:
        self._chunks.append(data)
        if self._expected is not None:
            self._expected -= len(data)
            if self._expected < 0:
                self.malformed("the body is longer than its Content-Length")

    def pass_on(self, data: bytes) -> None:
        """For a piece of the body that was all of its read."""
        if self._expected is None:
            self.peer.write(data)
        else:
            self.take_body(data)
            self.deliver()

    def take_end(self) -> None:
        if self._expected:
            self.malformed("the body is shorter than its Content-Length")
        else:
            self._received = True

    def take(self, kind: type, event: Any) -> None:
        if kind is events.StreamEnded:
            self.take_end()
        elif kind is events.TrailersReceived:
            self._trailers = fields.read_trailers(event.headers)
        elif kind is events.StreamReset:
            self.was_reset(event.error_code)

    def _body_so_far(self) -> bytes:
        body = b"".join(self._chunks)
        self._chunks.clear()
        return body

    def _open_window(self) -> None:
        if not self._paused and self._connection.session.reopen_stream_window(self._id):
            self._connection.flush()

    def pause(self) -> None:
        self._paused = True

    def resume(self) -> None:
        self._paused = False
        self._open_window()

    def deliver(self) -> None:
        raise NotImplementedError

    def malformed(self, why: str) -> None:
        raise NotImplementedError

    def was_reset(self, code: int) -> None:
        raise NotImplementedError

    # Outbound.

    def _send_head(self, block: Headers, body: bytes, complete: bool) -> None:
        connection, session = self._connection, self._connection.session
        session.send_head(self._id, block, last=complete and not body)
        if complete and (not body or (connection.writable and len(body) <= session.room(self._id))):
            if body:
                session.send_body(self._id, body, last=True)
                connection.queued(len(body))
            self._sent = self._finishing = True
            self.all_sent()
        elif complete:
            Http2Stream.finish(self, body)
        else:
            self.write(body)
        if not self._over:
            connection.flush()

    def write(self, data: bytes) -> None:
        if not data or self._over or self._finishing or self._bodiless:
            return
        connection = self._connection
        is_flowing = connection.writable and not self._queue
        if is_flowing and (frame := connection.session.lone_frame(self._id, data)):
            connection.write_frames(frame)
        else:
            self._enqueue(data)
            self.pump()

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        if not (self._over or self._finishing):
            self._finishing, self._last = True, trailers
            if data:
                self._enqueue(data)
            self.pump()

    def _enqueue(self, data: bytes) -> None:
        if self._queue is None:
            self._queue = deque()
        self._queue.append(memoryview(data))
        self._unsent += len(data)

    def pump(self) -> None:
        """Send as much as the windows allow, and pause or resume the peer to match."""
        connection, session, queue = self._connection, self._connection.session, self._queue
        if not session.is_open(self._id):
            return
        while queue and connection.writable:
            if (room := session.room(self._id)) <= 0:
                break
            data = queue.popleft()
            if len(data) > room:
                queue.appendleft(data[room:])
            self._sent = self._finishing and not queue and not self._last
            session.send_body(self._id, data[:room], last=self._sent)
            self._unsent -= (size := min(room, len(data)))
            connection.queued(size)

        was_stalled = self.queued_bytes
        if queue or was_stalled:
            self._charge(self._unsent)
        if queue:
            if session.stream_window(self._id) > 0:
                connection.blocked[self] = None
            self.peer.pause()
        elif self._finishing:
            if self._last:
                session.send_head(self._id, self._last, last=True)
            elif not self._sent:
                session.end_stream(self._id)
            self._sent = True
            self.all_sent()
        else:
            self._queue = None
            if was_stalled:
                self.peer.resume()
        connection.flush()

    def _charge(self, size: int) -> None:
        if size < self.queued_bytes:  # it has moved, so its stall begins anew
            self.account.stalled(self, 0)
        self.queued_bytes = size
        self.account.stalled(self, size)

    def shed(self) -> None:
        self.fail(out_of_memory(), ErrorCodes.ENHANCE_YOUR_CALM)

    def all_sent(self) -> None: ...

    # The end.

    def close(self, code: int = ErrorCodes.CANCEL) -> None:
        """Let go of the stream, with a reset if the other end still takes it for open."""
        if self._over:
            return
        self._over, self.peer, self._queue = True, CLOSED, None
        if self.queued_bytes:
            self._charge(0)
        connection = self._connection
        connection.session.forget(self._id, None if connection.closed else code)
        del connection.streams[self._id]
        connection.blocked.pop(self, None)
        connection.flush()
        connection.stream_closed()

    def fail(self, failure: Failure, code: int = ErrorCodes.CANCEL) -> None:
        peer = self.peer
        self.close(code)
        peer.abort(failure)
