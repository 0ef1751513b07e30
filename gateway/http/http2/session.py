"""jh2's state machine, with the changes that a long-lived proxy connection needs.

jh2 makes a dozen objects for every frame. So the frames that carry nearly all traffic take a short
way, which changes jh2's state just as jh2 would: HEADERS, DATA and RST_STREAM that we send, and
of those that we receive, a piece of a body, a request without one, the head of a response with one,
the reset that ends a watch, and more room for the connection. Any other frame goes through jh2.

These reach into jh2, which is why its version is pinned. A test checks each private name.
"""

import struct
from typing import Any, Protocol

from jh2.config import H2Configuration
from jh2.connection import ConnectionState, H2Connection
from jh2.errors import ErrorCodes
from jh2.events import (
    ConnectionTerminated,
    InformationalResponseReceived,
    ResponseReceived,
    StreamReset,
    WindowUpdated,
)
from jh2.exceptions import FrameTooLargeError, ProtocolError
from jh2.hyperframe.frame import GoAwayFrame
from jh2.settings import SettingCodes, Settings
from jh2.stream import STREAM_OPEN, H2Stream, StreamClosedBy, StreamInputs, StreamState
from jh2.utilities import is_informational_response

from gateway.http.http2 import hpack
from gateway.http.messages import Headers

FRAME_BYTES = 16 * 1024
STREAM_WINDOW = 256 * 1024
CONNECTION_WINDOW = 2**24
# A window that has shrunk below its mark is given back, so that updates are few.
_STREAM_MARK, _CONNECTION_MARK = _MARKS = STREAM_WINDOW // 2, CONNECTION_WINDOW * 3 // 4
_DEFAULT_WINDOW = 65535
_DEFAULT_TABLE = 4096
_KEPT_SETTINGS = frozenset(SettingCodes) - {SettingCodes.HEADER_TABLE_SIZE}
_PREFACE_BYTES = 24
_STREAM_IDS = 2**31
_MAX_WINDOW = 2**31 - 1
_CANCEL = ErrorCodes.CANCEL.to_bytes(4)

# A frame's header (RFC 9113, section 4.1): its length with its type, its flags, and its stream.
_FRAME_HEADER = struct.Struct("!IBI")
_HEADER_BYTES = _FRAME_HEADER.size
_DATA, _HEADERS, _RST_STREAM, _WINDOW_UPDATE, _CONTINUATION = 0, 1, 3, 8, 9
_END_STREAM, _END_HEADERS = 1, 4

_HALF_CLOSED_REMOTE, _CLOSED = StreamState.HALF_CLOSED_REMOTE, StreamState.CLOSED
_RECEIVING = (StreamState.HALF_CLOSED_LOCAL, StreamState.OPEN)
_ENDED_BY_US, _ENDED_BY_PEER = StreamClosedBy.SEND_END_STREAM, StreamClosedBy.RECV_END_STREAM


class Receiver(Protocol):
    closed: bool

    def body_received(self, stream_id: int, data: bytes, *, ended: bool) -> None: ...
    def request_received(self, stream_id: int, block: Headers, *, ended: bool) -> None: ...
    def event_received(self, event: Any) -> None: ...


class Session(H2Connection):  # type: ignore[misc]
    MAX_CLOSED_STREAMS = 4096

    def __init__(
        self, *, client: bool, max_streams: int, max_head_bytes: int, max_fields: int
    ) -> None:
        # We check fields ourselves, by the stricter rules that HTTP/1.1 on the other hop needs.
        super().__init__(
            H2Configuration(
                client_side=client,
                validate_inbound_headers=False,
                validate_outbound_headers=False,
                normalize_inbound_headers=False,
                normalize_outbound_headers=False,
            )
        )
        # Until a peer says otherwise, jh2 assumes a browser's settings, not the RFC's.
        self.remote_settings = Settings(
            not client, {SettingCodes.INITIAL_WINDOW_SIZE: _DEFAULT_WINDOW}
        )
        self.local_settings = Settings(
            client,
            {
                SettingCodes.ENABLE_PUSH: 0,
                SettingCodes.HEADER_TABLE_SIZE: _DEFAULT_TABLE,
                SettingCodes.INITIAL_WINDOW_SIZE: STREAM_WINDOW,
                SettingCodes.MAX_CONCURRENT_STREAMS: max_streams,
                SettingCodes.MAX_HEADER_LIST_SIZE: max_head_bytes,
            },
        )
        self.decoder.max_header_list_size = max_head_bytes
        self.decoder.max_allowed_table_size = _DEFAULT_TABLE
        self.decoder: Any = hpack.GuardedDecoder(self.decoder, max_fields)
        self.initiate_connection()
        self.increment_flow_control_window(CONNECTION_WINDOW - _DEFAULT_WINDOW)
        self.unframed = b""  # the start of a frame whose rest has not come
        self._preface_left = 0 if client else _PREFACE_BYTES
        self._initial_outbound_window = _DEFAULT_WINDOW
        self._table_update = hpack.NO_TABLE  # until the first header block has carried it

    # Receiving.

    def receive(self, data: bytes, receiver: Receiver) -> None:
        """Tell the receiver of each whole frame. Raises H2Error, which ends the connection."""
        data, start = self.unframed + data, 0
        end = len(data)
        if self._preface_left:
            start = min(self._preface_left, end)
            self._preface_left -= start
            self.receive_data(data[:start])
        while end - start >= _HEADER_BYTES and not receiver.closed:
            length_and_type, flags, stream_id = _FRAME_HEADER.unpack_from(data, start)
            size, kind = length_and_type >> 8, length_and_type & 0xFF
            if size > FRAME_BYTES:  # jh2 would say so only once all of it, up to 16 MiB, is here
                self.go_away(FrameTooLargeError.error_code)
                raise FrameTooLargeError
            stop = start + _HEADER_BYTES + size
            if stop > end:
                break
            payload = data[stop - size : stop]
            if kind == _DATA and flags <= _END_STREAM and self._try_debit_windows(stream_id, size):
                if flags:
                    _note_end_received(self.streams[stream_id])
                receiver.body_received(stream_id, payload, ended=bool(flags))
            elif (
                kind == _HEADERS
                and flags == _END_HEADERS | _END_STREAM
                and self._may_open(stream_id)
            ):
                block = self._begin_bodiless_request(stream_id, payload)
                receiver.request_received(stream_id, block, ended=True)
            elif kind == _HEADERS and flags == _END_HEADERS and self._awaits_response(stream_id):
                receiver.event_received(self._begin_response(stream_id, payload))
            elif size == 4 and (event := self._try_control(kind, stream_id, payload)):
                receiver.event_received(event)
            else:
                for event in self.receive_data(data[start:stop]):
                    receiver.event_received(event)
            start = stop
        self.unframed = data[start:]

    def take_lone_piece(self, buffer: memoryview, end: int) -> tuple[int, bytes] | None:
        """A stream's id and a piece of its body, if a read holds that alone and needs no reply."""
        size = end - _HEADER_BYTES
        if not 0 < size <= FRAME_BYTES or self.unframed:
            return None
        length_and_type, flags, stream_id = _FRAME_HEADER.unpack_from(buffer)
        is_lone = length_and_type == size << 8 | _DATA and not flags
        if is_lone and self._try_debit_windows(stream_id, size, _MARKS):
            return stream_id, buffer[_HEADER_BYTES:end].tobytes()
        return None

    def _try_debit_windows(
        self, stream_id: int, size: int, down_to: tuple[int, int] = (0, 0)
    ) -> bool:
        """For a DATA frame. False if it is out of place, or takes more than the windows have."""
        stream = self.streams.get(stream_id)
        if stream is None or self.incoming_buffer._headers_buffer:
            return False
        machine, own = stream.state_machine, stream._inbound_window_manager
        shared = self._inbound_flow_control_window_manager
        if machine.state not in _RECEIVING or not machine.headers_received:
            return False
        own_left, shared_left = own.current_window_size - size, shared.current_window_size - size
        if own_left < down_to[0] or shared_left < down_to[1]:
            return False
        own.current_window_size, shared.current_window_size = own_left, shared_left
        return True

    def reopen_connection_window(self) -> None:
        left = self._inbound_flow_control_window_manager.current_window_size
        if left < _CONNECTION_MARK:
            self.increment_flow_control_window(CONNECTION_WINDOW - left)

    def reopen_stream_window(self, stream_id: int) -> bool:
        """True if that was due."""
        if not self.is_open(stream_id):
            return False
        left: int = self.streams[stream_id]._inbound_window_manager.current_window_size
        if left < _STREAM_MARK:
            self.increment_flow_control_window(STREAM_WINDOW - left, stream_id)
        return left < _STREAM_MARK

    def _try_control(self, kind: int, stream_id: int, payload: bytes) -> Any:
        """The event of a cancelled stream, or of a wider connection window. Otherwise None."""
        if self.incoming_buffer._headers_buffer:
            return None
        if kind == _RST_STREAM and payload == _CANCEL and self.is_open(stream_id):
            machine = self.streams[stream_id].state_machine
            machine.state, machine.stream_closed_by = _CLOSED, StreamClosedBy.RECV_RST_STREAM
            event = StreamReset()
            event.stream_id, event.error_code = stream_id, ErrorCodes.CANCEL
            return event
        if kind == _WINDOW_UPDATE and not stream_id:
            delta = int.from_bytes(payload)
            if 0 < delta <= _MAX_WINDOW - self.outbound_flow_control_window:
                self.outbound_flow_control_window += delta
                event = WindowUpdated()
                event.stream_id, event.delta = 0, delta
                return event
        return None

    def _may_open(self, stream_id: int) -> bool:
        """Never for the first request, which changes the connection's state too."""
        is_new = 0 < self.highest_inbound_stream_id < stream_id < _STREAM_IDS
        return is_new and stream_id % 2 == 1 and not self.incoming_buffer._headers_buffer

    def _begin_bodiless_request(self, stream_id: int, encoded: bytes) -> Headers:
        block = self._decode(encoded)
        stream = H2Stream(stream_id, self.config, STREAM_WINDOW, self._initial_outbound_window)
        machine = stream.state_machine
        machine.state, machine.client, machine.headers_received = _HALF_CLOSED_REMOTE, False, True
        self.streams[stream_id], self.highest_inbound_stream_id = stream, stream_id
        return block

    def _awaits_response(self, stream_id: int) -> bool:
        stream = self.streams.get(stream_id)
        if stream is None or self.incoming_buffer._headers_buffer:
            return False
        machine = stream.state_machine
        return machine.state in _RECEIVING and not machine.headers_received

    def _begin_response(self, stream_id: int, encoded: bytes) -> Any:
        block = self._decode(encoded)
        if is_informational_response(block):
            event = InformationalResponseReceived()
        else:
            event = ResponseReceived()
            self.streams[stream_id].state_machine.headers_received = True
        event.stream_id, event.headers = stream_id, block
        return event

    def _decode(self, encoded: bytes) -> Headers:
        try:
            block: Headers = self.decoder.fields(encoded)
        except ProtocolError as error:
            self.go_away(error.error_code)
            raise
        return block

    @property
    def missing_bytes(self) -> int:
        """Of the frame whose start has come."""
        if len(self.unframed) < _HEADER_BYTES:
            return 0
        return _HEADER_BYTES + int.from_bytes(self.unframed[:3]) - len(self.unframed)

    # Sending.

    def is_open(self, stream_id: int) -> bool:
        stream = self.streams.get(stream_id)
        return stream is not None and bool(STREAM_OPEN[stream.state_machine.state])

    def stream_window(self, stream_id: int) -> int:
        window: int = self.streams[stream_id].outbound_flow_control_window
        return window

    def room(self, stream_id: int) -> int:
        """How much of a body the stream's next frame may hold."""
        own: int = self.streams[stream_id].outbound_flow_control_window
        shared: int = self.outbound_flow_control_window
        return min(own, shared, FRAME_BYTES)

    def open_stream(self) -> int:
        """Begin a client's next stream, and return its id. `send_head` must follow."""
        stream_id: int = self.get_next_available_stream_id()
        self.state_machine.state = ConnectionState.CLIENT_OPEN
        stream = H2Stream(stream_id, self.config, STREAM_WINDOW, self._initial_outbound_window)
        stream._initialize_content_length = _ignore
        machine = stream.state_machine
        machine.state, machine.client, machine.headers_sent = StreamState.OPEN, True, True
        self.streams[stream_id], self.highest_outbound_stream_id = stream, stream_id
        return stream_id

    def send_head(self, stream_id: int, block: Headers, *, last: bool) -> None:
        rest, self._table_update = self._table_update + hpack.encode(block), b""
        kind, flags = _HEADERS, _END_STREAM if last else 0
        while len(rest) > FRAME_BYTES:
            self._data_to_send += _FRAME_HEADER.pack(FRAME_BYTES << 8 | kind, flags, stream_id)
            self._data_to_send += rest[:FRAME_BYTES]
            rest, kind, flags = rest[FRAME_BYTES:], _CONTINUATION, 0
        header = _FRAME_HEADER.pack(len(rest) << 8 | kind, flags | _END_HEADERS, stream_id)
        self._data_to_send += header + rest
        if last:
            _note_end_sent(self.streams[stream_id])

    def send_body(self, stream_id: int, data: bytes | memoryview, *, last: bool) -> None:
        """One frame, for which there is `room`."""
        stream, size = self.streams[stream_id], len(data)
        if last:
            _note_end_sent(stream)
        stream.outbound_flow_control_window -= size
        self.outbound_flow_control_window -= size
        self._data_to_send += _FRAME_HEADER.pack(size << 8, _END_STREAM if last else 0, stream_id)
        self._data_to_send += data

    def lone_frame(self, stream_id: int, data: bytes) -> bytes | None:
        """A piece of a body as a frame to write now, if it fits and no other frame is queued."""
        stream, size = self.streams.get(stream_id), len(data)
        if stream is None or size > FRAME_BYTES or not STREAM_OPEN[stream.state_machine.state]:
            return None
        own_left = stream.outbound_flow_control_window - size
        if own_left < 0 or size > self.outbound_flow_control_window or self._data_to_send:
            return None
        stream.outbound_flow_control_window = own_left
        self.outbound_flow_control_window -= size
        return _FRAME_HEADER.pack(size << 8 | _DATA, 0, stream_id) + data

    @property
    def has_output(self) -> bool:
        return bool(self._data_to_send)

    # The end of a stream, and of the connection.

    def forget(self, stream_id: int, reset_with: int | None) -> None:
        """Sends a reset if there is a code for it, and the peer still takes the stream for open."""
        if stream := self.streams.pop(stream_id, None):
            machine = stream.state_machine
            if STREAM_OPEN[machine.state] and reset_with is not None:
                self._data_to_send += _FRAME_HEADER.pack(4 << 8 | _RST_STREAM, 0, stream_id)
                self._data_to_send += reset_with.to_bytes(4)
                machine.stream_closed_by = StreamClosedBy.SEND_RST_STREAM
            self._closed_streams[stream_id] = machine.stream_closed_by

    def go_away(self, error_code: int = 0) -> None:
        """Send GOAWAY and carry on. jh2's own would end the streams that are still running."""
        self._prepare_for_sending([GoAwayFrame(0, self.highest_inbound_stream_id, error_code)])

    def unfinished_block_bytes(self) -> int:
        frames = self.incoming_buffer._headers_buffer
        return sum(len(frame.data) for frame in frames) if frames else 0

    def release(self) -> None:
        self.incoming_buffer._headers_buffer.clear()
        self._frame_dispatch_table.clear()  # its bound methods are a reference cycle

    # In place of jh2's own.

    def _begin_new_stream(self, stream_id: int, allowed_ids: Any) -> Any:
        # jh2 ends the connection over a wrong Content-Length. We check it, and end the stream.
        stream = super()._begin_new_stream(stream_id, allowed_ids)
        stream._initialize_content_length = _ignore
        return stream

    def _receive_settings_frame(self, frame: Any) -> Any:
        # jh2 would keep all 65,536 unknown settings, and size a table that we do not use.
        frame.settings = {k: v for k, v in frame.settings.items() if k in _KEPT_SETTINGS}
        frames_and_events = super()._receive_settings_frame(frame)
        self._initial_outbound_window = self.remote_settings.initial_window_size
        return frames_and_events

    def _receive_goaway_frame(self, frame: Any) -> tuple[list[Any], list[Any]]:
        event = ConnectionTerminated()
        event.error_code, event.last_stream_id = frame.error_code, frame.last_stream_id
        return [], [event]

    def _open_streams(self, remainder: int) -> int:
        # jh2 walks all streams for each new one, and ends the connection over one too many.
        # We count them ourselves, and refuse only that stream.
        return 0


def _note_end_sent(stream: H2Stream) -> None:
    machine = stream.state_machine
    if machine.state is _HALF_CLOSED_REMOTE:
        machine.state, machine.stream_closed_by = _CLOSED, _ENDED_BY_US
    elif machine.state is StreamState.OPEN:
        machine.state = StreamState.HALF_CLOSED_LOCAL
    else:
        machine.process_input(StreamInputs.SEND_END_STREAM)


def _note_end_received(stream: H2Stream) -> None:
    machine = stream.state_machine
    if machine.state is StreamState.OPEN:
        machine.state = _HALF_CLOSED_REMOTE
    else:
        machine.state, machine.stream_closed_by = _CLOSED, _ENDED_BY_PEER


def _ignore(_: object) -> None: ...
