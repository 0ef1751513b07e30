"""Races and faults on one HTTP/2 connection, each in its smallest form."""

import pytest
from hyperframe.frame import ContinuationFrame, HeadersFrame, SettingsFrame

from gateway.http.failures import caller_left
from gateway.http.http2.server import Http2Server
from gateway.http.messages import Request
from tests.unit.http.circuit import (
    DEFAULT_LIMITS,
    Circuit,
    Heard,
    Http1,
    Http2,
    Link,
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


def test_settings_cannot_make_us_keep_more():
    link = Link([2**20])
    server = Http2Server(link, Circuit(Http2, Http1, None), DEFAULT_LIMITS, NoDeadlines())
    unknown = b"".join(code.to_bytes(2) + bytes(4) for code in range(100, 2000))
    link.feed(server, Http2.greetings[0] + len(unknown).to_bytes(3) + b"\4" + bytes(5) + unknown)
    link.feed(server, SettingsFrame(0, {SettingsFrame.HEADER_TABLE_SIZE: 2**32 - 1}).serialize())
    assert not link.closed
    assert len(server.session.remote_settings) < 10
    assert server.session.encoder.header_table_size == 4096
