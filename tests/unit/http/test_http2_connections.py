"""Races and faults on one HTTP/2 connection, each in its smallest form."""

from dataclasses import replace

import pytest
from hpack import Encoder
from hyperframe.frame import (
    ContinuationFrame,
    DataFrame,
    HeadersFrame,
    RstStreamFrame,
    SettingsFrame,
    WindowUpdateFrame,
)

from gateway.http.failures import caller_left
from gateway.http.http2.multiplex import Http2Stream
from gateway.http.http2.server import Http2Server
from gateway.http.http2.session import CONNECTION_WINDOW, STREAM_WINDOW
from gateway.http.messages import Request, Response
from gateway.http.stream import CLOSED
from gateway.net.budget import Budget
from tests.unit.http.circuit import (
    DEFAULT_LIMITS,
    Circuit,
    Heard,
    Http1,
    Http2,
    Link,
    Message,
    NoDeadlines,
    as_http2,
)
from tests.unit.http.messages import FINE


def test_an_answer_that_crosses_our_reset_harms_no_other_stream():
    link, staying = Link([2**20]), Heard()
    client = Http2.client(link, Circuit(Http2, Http2, None))
    link.feed(client, Http2.greetings[1])
    client.send(Request(b"GET", b"/left", []), Heard()).abort(caller_left())
    client.send(Request(b"GET", b"/stays", []), staying)
    link.feed(client, as_http2(FINE, 1) + as_http2(FINE, 3))
    assert not link.closed
    assert [answer.body for answer in staying] == [b"fine"]


def link_after_header_block(*pieces):
    frames = [HeadersFrame(1, pieces[0]), *(ContinuationFrame(1, each) for each in pieces[1:])]
    frames[-1].flags.add("END_HEADERS")
    link = Link([2**20])
    server = Http2Server(link, Circuit(Http2, Http1, None), DEFAULT_LIMITS, NoDeadlines())
    link.feed(server, Http2.greetings[0] + b"".join(frame.serialize() for frame in frames))
    return link


@pytest.mark.parametrize("block", [b"\x00", b"\x41", b"\x7f", b"\x00\x01a", b"\x00\x7f"])
def test_a_header_block_that_is_cut_short_writes_nothing_to_stderr(block, capfd):
    assert link_after_header_block(block).closed
    assert capfd.readouterr().err == ""


def test_a_flood_of_table_size_updates_is_not_decoded():
    """The decoder's time grows with the square of their number, and they count toward no limit."""
    assert link_after_header_block(*[b"\x20" * 2**14] * 4).closed


@pytest.mark.parametrize("ending", ["finished", "lost"])
def test_an_unfinished_header_block_is_charged_until_it_ends(ending):
    link, account = Link([2**20]), Budget(2**40).shared
    limits = replace(DEFAULT_LIMITS, account=account)
    server = Http2Server(link, Circuit(Http2, Http1, None), limits, NoDeadlines())
    block = Encoder().encode([(b"a", b"b" * 30_000)], huffman=False)
    first, second, rest = block[:10_000], block[10_000:20_000], block[20_000:]
    begun = HeadersFrame(1, first).serialize() + ContinuationFrame(1, second).serialize()
    link.feed(server, Http2.greetings[0] + begun)
    server.pause_writing()
    server.resume_writing()
    assert account.used == 20_000
    if ending == "finished":
        link.feed(server, ContinuationFrame(1, rest, flags=["END_HEADERS"]).serialize())
    else:
        server.connection_lost(None)
    assert (account.used, server.session.unfinished_block_bytes()) == (0, 0)


def test_settings_cannot_make_us_keep_more():
    link = Link([2**20])
    server = Http2Server(link, Circuit(Http2, Http1, None), DEFAULT_LIMITS, NoDeadlines())
    unknown = b"".join(code.to_bytes(2) + bytes(4) for code in range(100, 2000))
    link.feed(server, Http2.greetings[0] + len(unknown).to_bytes(3) + b"\4" + bytes(5) + unknown)
    assert not link.closed
    assert len(server.session.remote_settings) < 10


class Watches:
    """Answers each request with the start of an endless body."""

    def __init__(self, body):
        self.body, self.violations = body, []

    def handle(self, request, reply):
        reply.start(Response(200, [], self.body, complete=False))
        return CLOSED

    def note_violation(self, limit, reason):
        self.violations.append(limit)


def open_watches(count, body, first=1, server=None, link=None):
    if server is None:
        link = Link([2**20])
        limits = replace(DEFAULT_LIMITS, account=Budget(2**40).shared)
        server = Http2Server(link, Watches(body), limits, NoDeadlines())
        small_window = SettingsFrame(0, {SettingsFrame.INITIAL_WINDOW_SIZE: 10}).serialize()
        link.feed(server, Http2.greetings[0] + small_window)
    ids = range(first, first + 2 * count, 2)
    link.feed(server, b"".join(as_http2(Message((b"GET", b"/")), each) for each in ids))
    return server, link, ids


def test_a_window_update_visits_no_other_stalled_stream(monkeypatch):
    server, link, _ = open_watches(900, bytes(100))
    assert server.account.used == 900 * 90
    visited, pump = [], Http2Stream.pump
    monkeypatch.setattr(Http2Stream, "pump", lambda stream: (visited.append(stream), pump(stream)))
    link.feed(server, WindowUpdateFrame(0, 1000).serialize() + WindowUpdateFrame(7, 90).serialize())
    assert visited == [server.streams[7]]
    assert server.account.used == 899 * 90
    server.connection_lost(None)
    assert server.account.used == 0


def test_cancelling_thousands_of_running_watches_keeps_the_connection():
    server = link = None
    for first in (1, 2001, 4001):
        server, link, ids = open_watches(1000, b"", first, server, link)
        link.feed(server, b"".join(RstStreamFrame(each, 8).serialize() for each in ids))
    assert (link.closed, server.streams, server.service.violations) == (False, {}, [])


def test_a_flood_of_settings_ends_the_connection():
    """Each one costs a visit to every stream."""
    server, link, _ = open_watches(1, b"")
    link.feed(server, SettingsFrame().serialize() * 5000)
    assert (link.closed, server.service.violations) == (True, ["resets"])


class Events(Heard):
    write = list.append


def endless_response():
    link, heard = Link([2**20]), Events()
    client = Http2.client(link, Circuit(Http2, Http2, None))
    link.feed(client, Http2.greetings[1])
    stream = client.send(Request(b"GET", b"/", []), heard)
    link.feed(client, HeadersFrame(1, b"\x88", flags=["END_HEADERS"]).serialize())
    heard.clear()
    return link, client, stream, heard


def test_data_that_looks_like_a_frame_is_not_taken_for_one():
    link, client, _, heard = endless_response()
    inner = DataFrame(1, b"inner").serialize()
    outer = DataFrame(1, inner).serialize()
    for piece in (inner, outer[:9], outer[9:]):
        link.feed(client, piece)
    assert heard == [b"inner", inner]


def test_a_member_that_overruns_a_paused_streams_window_loses_its_connection():
    link, client, stream, heard = endless_response()
    stream.pause()
    for _ in range(STREAM_WINDOW // 2**14 + 1):
        link.feed(client, DataFrame(1, bytes(2**14)).serialize())
    assert link.closed
    assert "FlowControlError" in heard[-1].message


def test_events_that_come_one_to_a_read_have_both_windows_given_back():
    link, client, _, heard = endless_response()
    event = DataFrame(1, bytes(2**14)).serialize()
    for _ in range(count := CONNECTION_WINDOW // 2**14 + 1):
        link.feed(client, event)
        assert client.session.remote_flow_control_window(1) >= STREAM_WINDOW // 2
    assert (len(heard), link.closed) == (count, False)


def test_a_piece_that_comes_alone_counts_toward_the_content_length():
    link, heard = Link([2**20]), Events()
    client = Http2.client(link, Circuit(Http2, Http2, None))
    link.feed(client, Http2.greetings[1])
    client.send(Request(b"GET", b"/", []), heard)
    head = Encoder().encode([(":status", "200"), ("content-length", "5")])
    link.feed(client, HeadersFrame(1, head, flags=["END_HEADERS"]).serialize())
    for piece in (b"four", b"more"):
        link.feed(client, DataFrame(1, piece).serialize())
    assert heard[-2] == b"four"
    assert "longer than its Content-Length" in heard[-1].message


def test_a_piece_for_a_stream_that_the_member_opened_is_ignored():
    link, client, _, heard = endless_response()
    link.feed(client, HeadersFrame(2, b"\x82\x87\x84", flags=["END_HEADERS"]).serialize())
    assert link.closed
    Link([2**20]).feed(client, DataFrame(2, b"late").serialize())
    assert b"late" not in heard


def test_the_requests_of_a_burst_share_a_write(monkeypatch):
    turns, link = [], Link([2**20])
    monkeypatch.setattr(NoDeadlines, "call_soon", turns.append)
    client = Http2.client(link, Circuit(Http2, Http2, None))
    link.feed(client, Http2.greetings[1])
    before = len(link.written)
    for _ in range(3):
        client.send(Request(b"GET", b"/", [], is_one_of_many=True), Heard())
    assert (len(link.written), len(turns)) == (before, 1)
    turns.pop()()
    assert len(link.written) > before
    assert not client.session.has_output


def test_a_read_with_hundreds_of_requests_is_spread_over_turns_of_the_loop(monkeypatch):
    turns = []
    monkeypatch.setattr("gateway.http.http2.server.TURN_SECONDS", 0)
    monkeypatch.setattr(NoDeadlines, "call_soon", turns.append)
    server, _, _ = open_watches(500, b"")
    assert 0 < len(server.streams) < 200
    while turns:
        turns.pop()()
    assert len(server.streams) == 500


def test_answers_of_one_turn_share_a_write_and_a_lone_answer_does_not_wait(monkeypatch):
    turns, replies, link = [], [], Link([2**20])
    monkeypatch.setattr(NoDeadlines, "call_soon", turns.append)
    monkeypatch.setattr(
        Watches, "handle", lambda _, request, reply: replies.append(reply) or CLOSED
    )
    server = Http2Server(link, Watches(b""), DEFAULT_LIMITS, NoDeadlines())
    requests = [as_http2(Message((b"GET", b"/")), each) for each in (1, 3, 5)]
    link.feed(server, Http2.greetings[0] + b"".join(requests))
    for reply in replies[:2]:
        reply.start(Response(200, [], b"fine"))
    assert (link.written.count(b"fine"), len(turns)) == (0, 1)
    turns.pop()()
    assert link.written.count(b"fine") == 2
    replies[2].start(Response(200, [], b"fine"))
    assert (link.written.count(b"fine"), turns) == (3, [])
