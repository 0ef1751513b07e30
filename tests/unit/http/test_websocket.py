"""The frames of a plain response that is sent over WebSocket, read and written by a real client."""

import base64
import io

import pytest
from websocket import ABNF, frame_buffer

from gateway.http import websocket
from gateway.http.failures import Failure
from gateway.http.messages import Request, Response, header
from gateway.kube.api.websocket_watches import as_plain

# The example of RFC 6455, section 1.3.
KEY, ACCEPT = b"dGhlIHNhbXBsZSBub25jZQ==", b"s3pPLMBiTxaQ9kYGzzhZRbK+xOo="
NORMAL, PROTOCOL_ERROR = (1000).to_bytes(2), (1002).to_bytes(2)


class End:
    def __init__(self):
        self.data, self.ending, self.is_paused = b"", None, False

    def start(self, response):
        self.response = response

    def write(self, data):
        self.data += b"" if self.ending else data

    def finish(self, data=b"", trailers=None):
        self.write(data)
        self.ending = self.ending or "finished"

    def abort(self, failure):
        self.ending = self.ending or "aborted"

    def pause(self):
        self.is_paused = True

    def resume(self):
        self.is_paused = False

    def frames(self):
        source = io.BytesIO(self.data)
        reader, frames = frame_buffer(source.read, True), []
        while source.tell() < len(self.data):
            frame = reader.recv_frame()
            frames.append((frame.opcode, bool(frame.fin), frame.data))
        return frames


def handshake(*headers):
    fields = [(b"Sec-WebSocket-Key", KEY), (b"Sec-WebSocket-Version", b"13"), *headers]
    return Request(b"GET", b"/api/v1/pods?watch=1", fields, upgrade=b"websocket")


class Opened:
    def __init__(self):
        self.caller, self.member = End(), End()
        self.from_caller = websocket.send_lines(self._handle, None, b"", handshake(), self.caller)
        self.from_member.start(Response(200, [], complete=False))

    def _handle(self, request, reply):
        self.from_member = reply
        return self.member


def masked(opcode, payload):
    return ABNF.create_frame(payload, opcode).format()


@pytest.mark.parametrize("size", [1, 125, 126, 65535, 65536])
def test_each_line_is_one_message(size):
    opened, line = Opened(), b"x" * (size - 1) + b"\n"
    opened.from_member.write(line + b"in ")
    opened.from_member.finish(b"two\n")
    assert header(opened.caller.response.headers, b"sec-websocket-accept") == ACCEPT
    assert opened.caller.frames() == [
        (ABNF.OPCODE_TEXT, True, line),
        (ABNF.OPCODE_TEXT, False, b"in "),
        (ABNF.OPCODE_CONT, True, b"two\n"),
        (ABNF.OPCODE_CLOSE, True, NORMAL),
    ]


def test_a_broken_response_gets_no_close_frame():
    opened = Opened()
    opened.from_member.abort(Failure("lost"))
    assert (opened.caller.frames(), opened.caller.ending) == ([], "aborted")


@pytest.mark.parametrize("step", [1, 7, 10**6])
def test_messages_are_skipped_and_pings_answered_however_they_fall_into_reads(step):
    opened = Opened()
    messages = (masked(ABNF.OPCODE_BINARY, b"\x88" * size) for size in (0, 125, 126, 65536))
    data = b"".join(messages) + masked(ABNF.OPCODE_PING, b"there?")
    for start in range(0, len(data), step):
        opened.from_caller.write(data[start : start + step])
    assert opened.caller.frames() == [(ABNF.OPCODE_PONG, True, b"there?")]


def test_a_caller_that_is_not_reading_pauses_the_member_and_gets_one_pong():
    opened = Opened()
    opened.from_caller.pause()
    for payload in (b"1", b"2"):
        opened.from_caller.write(masked(ABNF.OPCODE_PING, payload))
    assert (opened.member.is_paused, opened.caller.data) == (True, b"")
    opened.from_caller.resume()
    assert not opened.member.is_paused
    assert opened.caller.frames() == [(ABNF.OPCODE_PONG, True, b"2")]


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (masked(ABNF.OPCODE_CLOSE, NORMAL), NORMAL),
        (masked(ABNF.OPCODE_PING, bytes(126)), PROTOCOL_ERROR),
        (b"\x81\x00", PROTOCOL_ERROR),
    ],
    ids=["close", "long ping", "no mask"],
)
def test_a_close_or_a_bad_frame_ends_both_sides(data, code):
    opened = Opened()
    opened.from_caller.write(data)
    assert opened.caller.frames() == [(ABNF.OPCODE_CLOSE, True, code)]
    assert (opened.caller.ending, opened.member.ending) == ("finished", "aborted")


def test_a_caller_that_hangs_up_ends_the_members_response():
    opened = Opened()
    opened.from_caller.finish()
    assert opened.member.ending == "aborted"


@pytest.mark.parametrize(
    ("token", "others", "expected"),
    [
        (b"a.b", [], [(b"Authorization", b"Bearer a.b")]),
        (b"a.b", [(b"authorization", b"Bearer own")], [(b"authorization", b"Bearer own")]),
        (b"a\r\nImpersonate-User: admin", [], []),
    ],
)
def test_a_token_in_a_subprotocol_becomes_one_header_at_most(token, others, expected):
    offered = b"x, base64url.bearer.authorization.k8s.io." + base64.urlsafe_b64encode(token)
    plain = as_plain(handshake((b"Sec-WebSocket-Protocol", offered.rstrip(b"=")), *others))
    assert (plain.headers, plain.upgrade) == (expected, b"")
