"""Races and faults on one HTTP/1.1 connection, each in its smallest form."""

from gateway.http.failures import caller_left
from gateway.http.messages import Request
from tests.unit.http.circuit import DEFAULT_LIMITS, Circuit, Heard, Http1, Link, NoDeadlines
from tests.unit.http.messages import FINE, INNOCENT


def test_a_caller_that_never_reads_is_closed_even_with_half_a_head_pending():
    link = Link([2**20])
    server = Http1.server(link, Circuit(Http1, Http1, None), DEFAULT_LIMITS, NoDeadlines())
    server.pause_writing()
    link.feed(server, Http1.encode(INNOCENT))
    link.feed(server, b"GET /")
    server.expire()
    assert link.closed


def test_an_upload_is_held_back_on_a_connection_that_was_full_before_it():
    link, uploader = Link([2**20]), Heard()
    client = Http1.client(link, Circuit(Http1, Http1, None))
    client.send(Request(b"POST", b"/answered-unread", [], b"large"), Heard())
    client.pause_writing()
    link.feed(client, Http1.encode(FINE))
    client.send(Request(b"POST", b"/next", [], complete=False), uploader).write(b"more")
    assert uploader.paused


class Lost(Link):
    """aiofastnet's TLS over another transport, between its loss and our hearing of that."""

    pause_reading = resume_reading = None


def test_a_transport_that_is_already_lost_is_left_alone():
    link, heard = Lost([2**20]), Heard()
    stream = Http1.client(link, Circuit(Http1, Http1, None)).send(Request(b"GET", b"/", []), heard)
    link.closed = True
    stream.pause()
    stream.resume()
    stream.abort(caller_left())
    assert heard == []
