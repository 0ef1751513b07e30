"""Answering a WebSocket request (RFC 6455) with the lines of a plain response, one to a message.

The caller has nothing to say on such a connection, so its messages are skipped. Only its pings and
its close are answered.
"""

import base64
import hashlib
import struct
from collections.abc import Iterator
from dataclasses import replace

from gateway.http.failures import Failure, caller_left
from gateway.http.messages import Headers, Request, Response, header, header_values, without
from gateway.http.stream import CLOSED, Handler, LateRelay, Relay, Reply, Stream

_KEY, _VERSION, _PROTOCOL = (
    b"sec-websocket-key",
    b"sec-websocket-version",
    b"sec-websocket-protocol",
)
HANDSHAKE_FIELDS = (_KEY, _VERSION, _PROTOCOL, b"sec-websocket-extensions")
_ACCEPT_SUFFIX = b"258EAFA5-E914-47DA-95CA-C5AB0DC85B11"

_FINAL = _MASKED = 0x80
_CONTINUATION, _TEXT, _CLOSE, _PING, _PONG = 0x0, 0x1, 0x8, 0x9, 0xA
_MAX_SHORT_LENGTH = 125  # which is also the most that a control frame may hold
_LENGTH_BYTES = {126: 2, 127: 8}
_MASK_BYTES = 4
_NORMAL_CLOSURE, _PROTOCOL_ERROR = 1000, 1002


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
    digest = hashlib.sha1(
        (header(handshake.headers, _KEY) or b"") + _ACCEPT_SUFFIX, usedforsecurity=False
    )
    accepting = [(b"Sec-WebSocket-Accept", base64.b64encode(digest.digest()))]
    if protocol:
        accepting.append((b"Sec-WebSocket-Protocol", protocol))
    sender = _FrameSender(reply, accepting)
    return _FrameReceiver(handler(plain, sender), sender)


def _frame(first_byte: int, payload: bytes) -> bytes:
    if len(payload) <= _MAX_SHORT_LENGTH:
        return struct.pack("!BB", first_byte, len(payload)) + payload
    if len(payload) < 2**16:
        return struct.pack("!BBH", first_byte, 126, len(payload)) + payload
    return struct.pack("!BBQ", first_byte, 127, len(payload)) + payload


class _FrameSender(Relay):
    """The Reply to the plain request. A line that comes in pieces is sent in fragments."""

    def __init__(self, reply: Reply, accepting: Headers) -> None:
        super().__init__(reply)
        self._reply, self._accepting = reply, accepting
        self._is_open = self._is_within_line = False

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
        self.target.write(b"".join(self._frames(data)) if self._is_open else data)

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        if self._is_open:
            self.write(data)
            self.close(_NORMAL_CLOSURE)
        else:
            self.target.finish(data, trailers)

    def close(self, code: int) -> None:
        self.target.finish(_frame(_FINAL | _CLOSE, code.to_bytes(2)))

    def pong(self, payload: bytes) -> None:
        self.target.write(_frame(_FINAL | _PONG, payload))

    def _frames(self, data: bytes) -> Iterator[bytes]:
        for piece in data.splitlines(keepends=True):
            opcode = _CONTINUATION if self._is_within_line else _TEXT
            self._is_within_line = not piece.endswith(b"\n")
            yield _frame(opcode if self._is_within_line else _FINAL | opcode, piece)


class _FrameReceiver(LateRelay):
    """The Stream that takes the caller's frames. Between reads it holds part of one at most."""

    def __init__(self, plain: Stream, sender: _FrameSender) -> None:
        super().__init__()
        self.attach(plain)
        self._sender = sender
        self._unparsed = b""
        self._to_skip = 0  # bytes of a message
        self._ping: bytes | None = None  # the latest that has no answer yet

    def write(self, data: bytes) -> None:
        data, position = self._unparsed + data, self._to_skip
        while self.target is not CLOSED and (end := self._read_frame(data, position)):
            position = end
        self._to_skip = max(0, position - len(data))
        self._unparsed = b"" if self.target is CLOSED else data[position:]
        self._answer_ping()

    def _read_frame(self, data: bytes, start: int) -> int | None:
        """The frame's end, which for a message may lie beyond `data`. None if it needs more."""
        if len(data) < start + 2:
            return None
        opcode, length = data[start] & 0x0F, data[start + 1] & ~_MASKED
        is_control = opcode >= _CLOSE
        if not data[start + 1] & _MASKED or (is_control and length > _MAX_SHORT_LENGTH):
            self._close(_PROTOCOL_ERROR)
            return None
        mask_start = start + 2 + _LENGTH_BYTES.get(length, 0)
        if length in _LENGTH_BYTES:
            length = int.from_bytes(data[start + 2 : mask_start])
        payload_start = mask_start + _MASK_BYTES
        end = payload_start + length
        if len(data) < (end if is_control else payload_start):
            return None
        if opcode == _PING:
            mask, masked = data[mask_start:payload_start], data[payload_start:end]
            self._ping = bytes(byte ^ mask[n % _MASK_BYTES] for n, byte in enumerate(masked))
        elif opcode == _CLOSE:
            self._close(_NORMAL_CLOSURE)
        return end

    def _answer_ping(self) -> None:
        """Answers would pile up for a caller that is not reading, so it gets only the last."""
        if self._ping is not None and not self._is_paused:
            ping, self._ping = self._ping, None
            self._sender.pong(ping)

    def _close(self, code: int) -> None:
        self._sender.close(code)
        self.finish()

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        self.abort(caller_left())

    def abort(self, failure: Failure) -> None:
        plain, self.target = self.target, CLOSED
        plain.abort(failure)

    def resume(self) -> None:
        super().resume()
        self._answer_ping()
