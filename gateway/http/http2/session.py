"""jh2's state machine, with the changes that a long-lived proxy connection needs.

These reach into jh2, which is why its version is pinned. A test checks each private name.
"""

import struct
from typing import Any

from jh2.config import H2Configuration
from jh2.connection import H2Connection
from jh2.events import ConnectionTerminated
from jh2.hyperframe.frame import GoAwayFrame
from jh2.settings import SettingCodes, Settings
from jh2.stream import StreamInputs

from gateway.http.http2.hpack import GuardedDecoder

FRAME_BYTES = 16 * 1024
STREAM_WINDOW = 256 * 1024
CONNECTION_WINDOW = 2**24
_DEFAULT_WINDOW = 65535
_DEFAULT_TABLE = 4096
_KEPT_SETTINGS = frozenset(SettingCodes) - {SettingCodes.HEADER_TABLE_SIZE}

# A frame's header (RFC 9113, section 4.1): its length with its type, its flags, and its stream.
_FRAME_HEADER = struct.Struct("!IBI")
_END_STREAM = 1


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
        self.decoder: Any = GuardedDecoder(self.decoder, max_fields)
        self.initiate_connection()
        self.increment_flow_control_window(CONNECTION_WINDOW - _DEFAULT_WINDOW)

    def is_open(self, stream_id: int) -> bool:
        """Events come in batches, so a stream may have been reset by one that is still to come."""
        stream = self.streams.get(stream_id)
        return stream is not None and bool(stream.open)

    def stream_window(self, stream_id: int) -> int:
        window: int = self.streams[stream_id].outbound_flow_control_window
        return window

    def send_body(self, stream_id: int, data: memoryview, *, last: bool) -> None:
        """`send_data` for a frame that fits the windows, at a fraction of its cost."""
        stream, size = self.streams[stream_id], len(data)
        if last:
            stream.state_machine.process_input(StreamInputs.SEND_END_STREAM)
        stream.outbound_flow_control_window -= size
        self.outbound_flow_control_window -= size
        self._data_to_send += _FRAME_HEADER.pack(size << 8, _END_STREAM if last else 0, stream_id)
        self._data_to_send += data

    def peek_body(self, data: bytes) -> tuple[int, bytes] | None:
        """The stream and payload, if `data` is just one DATA frame with no flags.

        That is how a watch's event comes. It changes no state but the windows: see `skip_body`.
        """
        size, buffer = len(data) - _FRAME_HEADER.size, self.incoming_buffer
        if not 0 < size <= FRAME_BYTES or buffer._data or buffer._headers_buffer:
            return None
        length_and_type, flags, stream_id = _FRAME_HEADER.unpack_from(data)
        return (stream_id, data[-size:]) if length_and_type == size << 8 and not flags else None

    def skip_body(self, stream_id: int, size: int) -> None:
        """Count a frame from `peek_body` against the windows. Raises H2Error."""
        self._inbound_flow_control_window_manager.window_consumed(size)
        self.streams[stream_id]._inbound_window_manager.window_consumed(size)

    def forget(self, stream_id: int) -> None:
        if stream := self.streams.pop(stream_id, None):
            self._closed_streams[stream_id] = stream.closed_by

    def go_away(self, error_code: int = 0) -> None:
        """Send GOAWAY and carry on. jh2's own would end the streams that are still running."""
        self._prepare_for_sending([GoAwayFrame(0, self.highest_inbound_stream_id, error_code)])

    @property
    def unframed_bytes(self) -> int:
        """jh2 checks a frame's length only once all of it, up to 16 MiB, has arrived."""
        return len(self.incoming_buffer._data)

    @property
    def missing_bytes(self) -> int:
        """Of the frame whose start has come."""
        start = self.incoming_buffer._data
        if len(start) < _FRAME_HEADER.size:
            return 0
        return _FRAME_HEADER.size + int.from_bytes(start[:3]) - len(start)

    def release(self) -> None:
        self._frame_dispatch_table.clear()  # its bound methods are a reference cycle

    def _begin_new_stream(self, stream_id: int, allowed_ids: Any) -> Any:
        # jh2 ends the connection over a wrong Content-Length. We check it, and end the stream.
        stream = super()._begin_new_stream(stream_id, allowed_ids)
        stream._initialize_content_length = _ignore
        return stream

    def _receive_settings_frame(self, frame: Any) -> Any:
        table = frame.settings.get(SettingCodes.HEADER_TABLE_SIZE, _DEFAULT_TABLE)
        # jh2 would fill as large a table as the peer allows, and keep all 65,536 unknown settings.
        if table < self.encoder.header_table_size:
            self.encoder.header_table_size = table
        frame.settings = {k: v for k, v in frame.settings.items() if k in _KEPT_SETTINGS}
        return super()._receive_settings_frame(frame)

    def _receive_goaway_frame(self, frame: Any) -> tuple[list[Any], list[Any]]:
        event = ConnectionTerminated()
        event.error_code, event.last_stream_id = frame.error_code, frame.last_stream_id
        return [], [event]

    def _open_streams(self, remainder: int) -> int:
        # jh2 walks all streams for each new one, and ends the connection over one too many.
        # We count them ourselves, and refuse only that stream.
        return 0


def _ignore(_: object) -> None: ...
