"""An answer that was received whole is delivered, however the connection ends after it."""

import contextlib
import itertools
import random
import ssl
import time

import h2.config
import h2.connection
import pytest

from tests.lab.engines import ENGINES
from tests.lab.processes import eventually
from tests.wire.http2_peer import Reset
from tests.wire.peers import Cut, Member, Wire, chunk, head

ENDINGS = ("close_notify FIN", "close_notify RST", "FIN", "RST")
EXPECT_MORE = ("content-length", "100000000")


class RecordWire(Wire):
    """TLS on memory buffers, so that a script decides which bytes share a packet."""

    def __init__(self, sock, context):
        super().__init__(sock)
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, True)
        self._retry(self._tls.do_handshake)

    def _retry(self, step):
        while True:
            try:
                return step()
            except ssl.SSLWantReadError:
                self.sock.sendall(self._outgoing.read())
                if not (data := self.sock.recv(2**16)):
                    raise Cut from None
                self._incoming.write(data)

    def receive(self):
        return self._retry(lambda: self._tls.read(2**16))

    def send(self, data):
        self.sock.sendall(self.records(data))

    def records(self, data):
        self._tls.write(data)
        return self._outgoing.read()

    def close_notify(self):
        self._incoming.read()
        with contextlib.suppress(ssl.SSLError):
            self._tls.unwrap()
        return self._outgoing.read()


class RecordMember(Member):
    """Reads a request's head on each connection, and leaves the rest to the test."""

    def serve(self, sock):
        wire = RecordWire(sock, self.context)
        self.wires.append(wire)
        self._accepted.put((wire, self.read_request(wire)))

    def read_request(self, wire):
        wire.read_head()

    def encode(self, _, body, framing):
        start = b"HTTP/1.1 403 Forbidden\r\nConnection: close\r\n"
        if framing == "length":
            return start + b"Content-Length: %d\r\n\r\n%s" % (len(body), body)
        if framing == "chunks":
            return start + b"Transfer-Encoding: chunked\r\n\r\n" + chunk(body) + chunk(b"")
        return start + b"\r\n" + body


class Http2RecordMember(RecordMember):
    def read_request(self, wire):
        session = h2.connection.H2Connection(h2.config.H2Configuration(client_side=False))
        session.initiate_connection()
        wire.send(session.data_to_send())
        while not session.streams:
            session.receive_data(wire.receive())
        return session

    def encode(self, session, body, framing):
        length = [("content-length", str(len(body)))] * (framing == "length")
        session.send_headers(1, [(":status", "403"), *length])
        for start in range(0, len(body), 16384):
            session.send_data(1, body[start : start + 16384])
        session.end_stream(1)
        if framing == "close":
            session.close_connection()
        return session.data_to_send()


class Http1Caller:
    def __init__(self, stand):
        self.wire = stand.connect()

    def begin(self, *, has_more):
        self.wire.send(head("POST", "/clusters/m/x", *[": ".join(EXPECT_MORE)] * has_more))

    def upload(self, data):
        self.wire.send(data)

    def read(self):
        return self.wire.read_message()


class Http2Caller:
    def __init__(self, stand):
        self.peer = stand.connect_h2()
        self.wire = self.peer.wire

    def begin(self, *, has_more):
        fields = [EXPECT_MORE] * has_more
        self.stream = self.peer.request("POST", "/clusters/m/x", fields, end=not has_more)

    def upload(self, data):
        self.peer.send(self.stream, data)

    def read(self):
        return self.peer.read_message(self.stream)


def in_pieces(data, draw):
    cuts = sorted({0, len(data), *(draw.randrange(len(data)) for _ in range(draw.randrange(3)))})
    return [data[start:stop] for start, stop in itertools.pairwise(cuts)]


def play(stand, member, draw, *, missing=0):
    """One write, whose answer lacks its last `missing` bytes. Returns its caller and its body."""
    caller, is_early = draw.choice([Http1Caller, Http2Caller])(stand), draw.random() < 0.6
    caller.begin(has_more=is_early)
    far, session = member.accept()
    ending, body = draw.choice(ENDINGS), draw.randbytes(draw.choice([1, 300, 40_000]))
    may_end_at_close = not missing and (session or "close_notify" in ending)
    framing = draw.choice(["length", "chunks", *["close"] * bool(may_end_at_close)])
    answer = member.encode(session, body, framing)
    sent = b"".join(map(far.records, in_pieces(answer[: len(answer) - missing], draw)))
    *first, last = in_pieces(sent + (far.close_notify() if "close_notify" in ending else b""), draw)
    for piece in first:
        far.sock.sendall(piece)
        stand.report()  # the gateway reads it on its own
    with stand.frozen() if draw.random() < 0.7 else contextlib.nullcontext():
        if is_early:  # the gateway meets this first, and its write to the member fails
            caller.upload(bytes(draw.choice([1, 50_000])))
        far.sock.sendall(last)
        far.reset() if "RST" in ending else far.drop()
    return caller, body


@pytest.fixture(params=["aiofastnet", "ssl module"])
def engine(request, monkeypatch):
    """Each TLS engine toward callers, with one of the two toward members."""
    if request.param == "ssl module":
        monkeypatch.setattr(ssl.SSLContext, "_aiofastnet_force_fallback_ssl", True, raising=False)
    return ENGINES[request.param == "ssl module"]


@pytest.fixture(params=["http/1.1", "h2"])
def member(request, own, member_ca):
    kind = Http2RecordMember if request.param == "h2" else RecordMember
    return own(kind(member_ca, alpn=[request.param], highest="1.3"))


@pytest.fixture
def stand(new_stand, member):
    protocol = "always" if isinstance(member, Http2RecordMember) else "never"
    return new_stand(member.cluster(pool={"http2": protocol}))


def wait_for_the_close(stand):
    eventually(lambda: not stand.report().clusters["m"].endpoints[0].connections)


def test_a_whole_answer_arrives_however_the_end_falls_into_reads(stand, member):
    for seed in range(40):
        caller, body = play(stand, member, random.Random(seed))
        answer = caller.read()
        assert (answer.status, answer.body == body) == (403, True), f"seed {seed}"
        caller.wire.drop()
        wait_for_the_close(stand)


def test_an_answer_that_lacks_its_last_bytes_never_looks_whole(stand, member):
    for seed in range(10):
        caller, _ = play(stand, member, random.Random(seed), missing=10)
        with contextlib.suppress(Cut, Reset):
            assert caller.read().status == 502, f"seed {seed}"
        caller.wire.drop()
        wait_for_the_close(stand)


@pytest.mark.parametrize("member", ["h2"], indirect=True)
def test_a_whole_answer_arrives_before_a_broken_frame_of_the_same_read(stand, member):
    caller = Http1Caller(stand)
    caller.begin(has_more=False)
    far, session = member.accept()
    far.send(member.encode(session, b"no", "length") + b"\xff" * 9)
    assert caller.read().body == b"no"


@pytest.mark.parametrize("member", ["http/1.1"], indirect=True)
def test_an_early_answer_waits_for_a_caller_that_is_not_reading_yet(stand, member):
    caller, body = Http2Caller(stand), bytes(range(256)) * 400
    caller.begin(has_more=True)
    far, _ = member.accept()
    answer = member.encode(None, body, "length")
    far.send(answer[:-20_000])  # more than the caller's window, so the gateway stops reading
    eventually(lambda: caller.peer.pump() or caller.peer.h2.remote_flow_control_window(1) == 0)
    far.send(answer[-20_000:])
    far.reset()
    for _ in range(3):
        caller.upload(b"more")
        stand.report()
    assert caller.read().body == body


@pytest.mark.parametrize("member", ["http/1.1"], indirect=True)
def test_a_caller_that_reads_only_after_a_long_upload_gets_the_early_answer(
    stand, member, monkeypatch
):
    now = [time.monotonic()]
    for module in ("net.timing", "tls.layer"):
        monkeypatch.setattr(f"gateway.{module}.monotonic", lambda: now[0])
    monkeypatch.setattr("gateway.net.timing.SWEEP_SECONDS", 0.001)
    caller = Http1Caller(stand)
    caller.begin(has_more=True)
    member.accept()[0].send(member.encode(None, b"no", "length"))
    wait_for_the_close(stand)
    for _ in range(20):  # seconds, of which 2 in silence would end the connection
        now[0] += 1
        caller.upload(bytes(50_000))
        time.sleep(0.02)
        stand.report()
    assert caller.read().body == b"no"
    now[0] += 3
    eventually(lambda: not stand.report().connections)
