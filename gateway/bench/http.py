"""GET requests and their answers on one connection, in either HTTP. No I/O happens here."""

from dataclasses import dataclass
from typing import Any, Protocol

import httptools
from jh2 import events
from jh2.config import H2Configuration
from jh2.connection import H2Connection
from jh2.exceptions import H2Error
from jh2.settings import SettingCodes, Settings

from gateway import __version__
from gateway.bench.failures import CLOSED, WRONG_BODY, ServerFault
from gateway.bench.plan import Header, LoadPlan, Mode

_WINDOW = 4 * 1024 * 1024  # for each stream, as Go's client has it
_CONNECTION_WINDOW = 1024 * 1024 * 1024

# Checking headers would make the generator slower than the servers that it measures.
UNCHECKED_HTTP2 = H2Configuration(
    validate_outbound_headers=False,
    normalize_outbound_headers=False,
    validate_inbound_headers=False,
    normalize_inbound_headers=False,
)


@dataclass(slots=True)
class BenchResponse:
    """Checks a body as it arrives, and keeps none of it."""

    plan: LoadPlan
    started: float
    status: int = 0
    size: int = 0
    differs: bool = False
    broken: str | None = None
    unprocessed: bool = False  # the server said that it never began on the request

    def add(self, chunk: bytes) -> None:
        expected = self.plan.expect_body
        if expected is not None and not expected.startswith(chunk, self.size):
            self.differs = True
        self.size += len(chunk)

    @property
    def fault(self) -> str | None:
        status, body = self.plan.expect_status, self.plan.expect_body
        if self.broken:
            return self.broken
        if not (self.status == status if status else 200 <= self.status < 300):
            return f"HTTP {self.status}"
        if body is not None and (self.differs or self.size != len(body)):
            return WRONG_BODY
        return None


class HttpClient(Protocol):
    @property
    def waiting(self) -> int:
        """How many requests have no whole answer yet."""

    @property
    def has_room(self) -> bool:
        """Whether another request may go now. No room with none waiting means never again."""

    def send_request(self, started: float) -> None: ...

    def outgoing(self) -> bytes: ...

    def feed(self, data: bytes) -> list[BenchResponse]:
        """The answers that `data` completes. b"" says that the server has closed."""


def http_client(plan: LoadPlan, alpn: str | None) -> HttpClient:
    return Http2(plan) if alpn == "h2" else Http1(plan)


def _headers(plan: LoadPlan) -> list[Header]:
    if any(name.lower() == b"user-agent" for name, _ in plan.headers):
        return list(plan.headers)
    return [(b"User-Agent", f"skewgate-bench/{__version__}".encode()), *plan.headers]


class Http1:
    def __init__(self, plan: LoadPlan) -> None:
        headers = [(b"Host", plan.target.authority.encode()), *_headers(plan)]
        if plan.mode is Mode.CONNECT:
            headers.append((b"Connection", b"close"))
        lines = [f"GET {plan.target.path} HTTP/1.1".encode(), *map(b": ".join, headers)]
        self._request = b"\r\n".join(lines) + b"\r\n\r\n"
        self._plan = plan
        self._parser = httptools.HttpResponseParser(self)
        self._answer = BenchResponse(plan, 0)
        self._unsent = b""
        self._framed = False
        self._done: list[BenchResponse] = []
        self.waiting = 0
        self.has_room = True

    def send_request(self, started: float) -> None:
        self._answer = BenchResponse(self._plan, started)
        self._unsent, self._framed = self._request, False
        self.waiting, self.has_room = 1, False

    def outgoing(self) -> bytes:
        data, self._unsent = self._unsent, b""
        return data

    def feed(self, data: bytes) -> list[BenchResponse]:
        if not data:
            if self._framed or self._answer.status < 200:
                raise ServerFault(CLOSED)
            self.waiting = 0  # a body with no length ends at the close (RFC 9112, 6.3)
            return [self._answer]
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            raise ServerFault("malformed HTTP/1.1") from None
        done, self._done = self._done, []
        return done

    def on_message_begin(self) -> None:
        if not self.waiting:
            raise ServerFault("an answer that nobody asked for")

    def on_header(self, name: bytes, _value: bytes) -> None:
        if name.lower() in (b"content-length", b"transfer-encoding"):
            self._framed = True

    def on_headers_complete(self) -> None:
        self._answer.status = self._parser.get_status_code()

    def on_body(self, chunk: bytes) -> None:
        self._answer.add(chunk)

    def on_message_complete(self) -> None:
        if self._answer.status >= 200:
            self._done.append(self._answer)
            self.waiting, self.has_room = 0, self._parser.should_keep_alive()


class _DrainingConnection(H2Connection):  # type: ignore[misc]
    """jh2 refuses every frame after a GOAWAY, but earlier streams go on (RFC 9113, 6.8)."""

    def _receive_goaway_frame(self, frame: Any) -> tuple[list[Any], list[Any]]:
        event = events.ConnectionTerminated()
        event.error_code, event.last_stream_id = frame.error_code, frame.last_stream_id
        return [], [event]


class Http2:
    def __init__(self, plan: LoadPlan) -> None:
        self._plan = plan
        self._request = [
            (b":method", b"GET"),
            (b":scheme", b"https"),
            (b":authority", plan.target.authority.encode()),
            (b":path", plan.target.path.encode()),
            *((name.lower(), value) for name, value in _headers(plan)),
        ]
        self._h2: Any = _DrainingConnection(UNCHECKED_HTTP2)
        self._h2.local_settings = Settings(
            initial_values={SettingCodes.ENABLE_PUSH: 0, SettingCodes.INITIAL_WINDOW_SIZE: _WINDOW}
        )
        self._h2.initiate_connection()
        self._h2.increment_flow_control_window(_CONNECTION_WINDOW)
        self._answers: dict[int, BenchResponse] = {}
        self._room = 1  # until the server's SETTINGS say how many streams it takes
        self._going_away = False

    @property
    def waiting(self) -> int:
        return len(self._answers)

    @property
    def has_room(self) -> bool:
        return len(self._answers) < self._room and not self._going_away

    def send_request(self, started: float) -> None:
        stream = self._h2.get_next_available_stream_id()
        self._h2.send_headers(stream, self._request, end_stream=True)
        self._answers[stream] = BenchResponse(self._plan, started)

    def outgoing(self) -> bytes:
        return bytes(self._h2.data_to_send())

    def feed(self, data: bytes) -> list[BenchResponse]:
        if not data:
            raise ServerFault(CLOSED)
        try:
            return [done for event in self._h2.receive_data(data) for done in self._on(event)]
        except (H2Error, KeyError, ValueError):
            raise ServerFault("malformed HTTP/2") from None

    def _on(self, event: Any) -> list[BenchResponse]:
        if isinstance(event, events.DataReceived):
            self._answers[event.stream_id].add(event.data)
            self._h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, events.ResponseReceived):
            self._answers[event.stream_id].status = int(dict(event.headers)[b":status"])
        elif isinstance(event, events.StreamEnded):
            return [self._answers.pop(event.stream_id)]
        elif isinstance(event, events.StreamReset) and event.stream_id in self._answers:
            answer = self._answers.pop(event.stream_id)
            answer.broken = f"HTTP/2 stream reset, code {int(event.error_code)}"
            return [answer]
        elif isinstance(event, events.RemoteSettingsChanged):
            self._room = min(self._plan.streams, self._h2.remote_settings.max_concurrent_streams)
        elif isinstance(event, events.ConnectionTerminated):
            return self._on_goaway(event.error_code, event.last_stream_id)
        return []

    def _on_goaway(self, code: int, last_stream: int) -> list[BenchResponse]:
        if code or not last_stream:  # a server that takes no request at all has refused us
            raise ServerFault(f"HTTP/2 GOAWAY, code {code}")
        self._going_away = True
        dropped = [self._answers.pop(s) for s in list(self._answers) if s > last_stream]
        for answer in dropped:
            answer.unprocessed = True
        return dropped
