"""Answering a WebSocket request (RFC 6455) with the lines of a plain response, one to a message.

The caller has nothing to say on such a connection, so its messages are skipped. Only its pings and
its close are answered.
"""

import codecs
from dataclasses import replace

from wsproto.connection import Connection, ConnectionState, ConnectionType
from wsproto.events import CloseConnection, Ping, TextMessage
from wsproto.frame_protocol import CloseReason
from wsproto.utilities import generate_accept_token

from gateway.http.failures import Failure, caller_left
from gateway.http.messages import Headers, Request, Response, header, header_values, without
from gateway.http.stream import CLOSED, Handler, LateRelay, Relay, Reply, Stream

_KEY, _VERSION, _PROTOCOL = (
    b"sec-websocket-key",
    b"sec-websocket-version",
    b"sec-websocket-protocol",
)
HANDSHAKE_FIELDS = (_KEY, _VERSION, _PROTOCOL, b"sec-websocket-extensions")


def is_handshake(request: Request) -> bool:
    return (
        (request.method, request.upgrade.lower()) == (b"GET", b"websocket")
        and header(request.headers, _VERSION) == b"13"
        and bool(header(request.headers, _KEY))
    )


def offered_protocols(request: Request) -> list[bytes]:
    listed = b",".join(header_values(request.headers, _PROTOCOL))
    return [name for each in listed.split(b",") if (name := each.strip())]


def send_lines(
    handler: Handler, plain: Request, protocol: bytes, handshake: Request, reply: Reply
) -> Stream:
    """Answer `handshake` with what `handler` answers to `plain`. Only a 200 opens the WebSocket."""
    key = header(handshake.headers, _KEY) or b""
    accepting = [(b"Sec-WebSocket-Accept", generate_accept_token(key))]
    if protocol:
        accepting.append((b"Sec-WebSocket-Protocol", protocol))
    sender = _FrameSender(reply, accepting)
    return _FrameReceiver(handler(plain, sender), sender)


class _FrameSender(Relay):
    """The Reply to the plain request. A line that comes in pieces is sent in fragments."""

    def __init__(self, reply: Reply, accepting: Headers) -> None:
        super().__init__(reply)
        self._reply, self._accepting = reply, accepting
        self._is_open = False
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")
        self.connection = Connection(ConnectionType.SERVER)

    def start(self, response: Response) -> None:
        if response.status != 200:
            self._reply.start(response)
            return
        self._is_open = True
        headers = [*without(response.headers, b"content-type", b"content-length"), *self._accepting]
        self._reply.start(
            replace(
                response,
                status=101,
                headers=headers,
                body=b"",
                complete=False,
                upgrade=b"websocket",
            )
        )
        (self.finish if response.complete else self.write)(response.body)

    def write(self, data: bytes) -> None:
        if not self._is_open:
            self.target.write(data)
        elif self.connection.state is ConnectionState.OPEN:
            self.target.write(b"".join(map(self._frame, data.splitlines(keepends=True))))

    def _frame(self, piece: bytes) -> bytes:
        message = TextMessage(self._utf8.decode(piece), message_finished=piece.endswith(b"\n"))
        return self.connection.send(message)

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        if self._is_open:
            self.write(data)
            self.close(CloseReason.NORMAL_CLOSURE)
        else:
            self.target.finish(data, trailers)

    def close(self, code: int) -> None:
        if self.connection.state in (ConnectionState.OPEN, ConnectionState.REMOTE_CLOSING):
            self.target.finish(self.connection.send(CloseConnection(code)))

    def answer(self, ping: Ping) -> None:
        if self.connection.state is ConnectionState.OPEN:
            self.target.write(self.connection.send(ping.response()))


class _FrameReceiver(LateRelay):
    """The Stream that takes the caller's frames. Between reads it holds part of one at most."""

    def __init__(self, plain: Stream, sender: _FrameSender) -> None:
        super().__init__()
        self.attach(plain)
        self._sender = sender
        self._ping: Ping | None = None  # the latest that has no answer yet

    def write(self, data: bytes) -> None:
        if self.target is CLOSED:
            return
        self._sender.connection.receive_data(data)
        for event in self._sender.connection.events():
            if isinstance(event, CloseConnection):  # which a bad frame yields too
                self._sender.close(event.code)
                self.finish()
                return
            if isinstance(event, Ping):
                self._ping = event
        self._answer_ping()

    def _answer_ping(self) -> None:
        """Answers would pile up for a caller that is not reading, so it gets only the last."""
        if self._ping and not self._is_paused:
            ping, self._ping = self._ping, None
            self._sender.answer(ping)

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        self.abort(caller_left())

    def abort(self, failure: Failure) -> None:
        plain, self.target = self.target, CLOSED
        plain.abort(failure)

    def resume(self) -> None:
        super().resume()
        self._answer_ping()
