"""An HTTP/2 peer for scripts, on the h2 package: not the implementation that the gateway uses."""

import collections

import h2.config
import h2.connection
import h2.events
from hyperframe.frame import GoAwayFrame

from tests.wire.peers import Cut, Message


class Reset(Exception):
    def __init__(self, code):
        super().__init__(code)
        self.code = code


def _text(fields):
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in fields]


class Http2Peer:
    """Gives a stream's window back only as its data is read, and the connection's at once."""

    def __init__(self, wire, *, client=True, settings=None):
        checks = ("validate_outbound_headers", "normalize_outbound_headers")
        checks += ("normalize_inbound_headers",)
        config = h2.config.H2Configuration(client, **dict.fromkeys(checks, False))
        self.wire = wire
        self.h2 = h2.connection.H2Connection(config)
        self.h2.decoder.max_header_list_size = 2**22
        self.h2._frame_dispatch_table[GoAwayFrame] = self._note_go_away
        self.h2.local_settings = type(self.h2.local_settings)(client, settings or {})
        self.go_aways = []
        self.pings = 0
        self._opened = collections.deque()
        self._events = collections.defaultdict(collections.deque)
        self.h2.initiate_connection()
        self.flush()

    def _note_go_away(self, frame):
        self.go_aways.append(frame)  # h2 would refuse every later frame
        return [], []

    def flush(self):
        self.wire.send(self.h2.data_to_send())

    def pump(self):
        if not (data := self.wire.receive()):
            raise Cut
        for event in self.h2.receive_data(data):
            self.pings += isinstance(event, h2.events.PingReceived)
            if isinstance(event, h2.events.RequestReceived):
                self._opened.append(event.stream_id)
            if isinstance(event, h2.events.DataReceived) and event.flow_controlled_length:
                self.h2.increment_flow_control_window(event.flow_controlled_length)
            if not isinstance(event, h2.events.WindowUpdated):
                self._events[getattr(event, "stream_id", 0)].append(event)
        if pending := self.h2.data_to_send():
            try:
                self.wire.send(pending)
            except OSError:  # the gateway has closed, and what it sent before still counts
                return

    def wait_for(self, condition):
        while not (result := condition()):
            self.pump()
        return result

    def next_event(self, stream):
        event = self.wait_for(lambda: self._events[stream]).popleft()
        if isinstance(event, h2.events.StreamReset):
            raise Reset(event.error_code)
        is_open = stream in self.h2.streams and self.h2.streams[stream].open
        if is_open and isinstance(event, h2.events.DataReceived) and event.data:
            self.h2.increment_flow_control_window(len(event.data), stream)
            self.flush()
        return event

    def request(self, method, path, headers=(), *, end=True, flush=True):
        stream = self.h2.get_next_available_stream_id()
        pseudo = [(":method", method), (":scheme", "https"), (":authority", "front")]
        self.h2.send_headers(stream, [*pseudo, (":path", path), *headers], end_stream=end)
        if flush:
            self.flush()
        return stream

    def accept(self):
        return self.wait_for(lambda: self._opened).popleft()

    def respond(self, stream, status=200, headers=(), body=b"", *, end=True):
        self.h2.send_headers(stream, [(":status", str(status)), *headers], end and not body)
        self.send(stream, body, end=end) if body else self.flush()

    def send(self, stream, data, *, end=False):
        while data:
            room = min(self.wait_for(lambda: self.h2.local_flow_control_window(stream)), 16384)
            self.h2.send_data(stream, data[:room])
            self.flush()
            data = data[room:]
        if end:
            self.h2.end_stream(stream)
        self.flush()

    def reset(self, stream, code=8):
        self.h2.reset_stream(stream, code)
        self.flush()

    def go_away(self, last_stream):
        self.wire.send(GoAwayFrame(0, last_stream).serialize())

    def read_head(self, stream):
        fields = _text(self.next_event(stream).headers)
        pseudo = {name: value for name, value in fields if name.startswith(":")}
        line = f"{pseudo.get(':method', 'HTTP/2')} {pseudo.get(':path') or pseudo[':status']}"
        return Message(line, [field for field in fields if field[0] not in pseudo])

    def read_data(self, stream):
        return self.next_event(stream).data

    def read_rest(self, stream, message=None):
        message = message or Message("", [])
        while not isinstance(event := self.next_event(stream), h2.events.StreamEnded):
            if isinstance(event, h2.events.TrailersReceived):
                message.trailers = _text(event.headers)
            else:
                message.body += event.data
        return message

    def read_message(self, stream):
        return self.read_rest(stream, self.read_head(stream))

    def ask(self, method, path, headers=()):
        return self.read_message(self.request(method, path, headers))
