"""Races and faults on one HTTP/1.1 connection, each in its smallest form."""

import tracemalloc
from dataclasses import replace

import pytest

from gateway.http.failures import caller_left
from gateway.http.messages import Request, Response
from gateway.http.stream import CLOSED
from gateway.net.budget import Budget
from tests.unit.http.circuit import DEFAULT_LIMITS, LIMITS, Circuit, Heard, Http1, Link, NoDeadlines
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


def test_late_calls_never_reach_the_next_request_on_the_connection():
    link, heard = Link([2**20]), Heard()
    link.pause_reading = None
    client = Http1.client(link, Circuit(Http1, Http1, None))
    late = client.send(Request(b"GET", b"/first", []), Heard())
    link.feed(client, Http1.encode(FINE))
    client.send(Request(b"POST", b"/second", [], complete=False), heard)
    written = link.written
    late.write(b"more")
    late.finish(b"last")
    late.pause()
    late.abort(caller_left())
    assert (link.written, link.closed) == (written, False)
    link.feed(client, Http1.encode(FINE))
    assert [answer.body for answer in heard] == [b"fine"]


class Recorder(list):
    def handle(self, request, reply):
        self.append(request)
        reply.start(Response(204, []))
        return CLOSED

    def refuse(self, failure):
        return Response(failure.status, [])


def served(data, size):
    link, requests = Link([size]), Recorder()
    link.feed(Http1.server(link, requests, LIMITS, NoDeadlines()), data)
    return requests, link


@pytest.mark.parametrize("size", [1, 7, 2**20])
@pytest.mark.parametrize(
    ("method", "target", "lengths"),
    [
        (b"GET", "/é?q=日本".encode(), 1),
        (b"FROB", b"/x", 1),
        (b"get", b"/x", 1),
        (b"PUT", b"/x", 2),
    ],
)
def test_a_head_that_only_our_parser_refuses_is_passed_on(method, target, lengths, size):
    fields = b"Host: a\r\nA: b\r\n" + b"Content-Length: 0\r\n" * lengths
    data = b"%s %s HTTP/1.1\r\n%s\r\nGET /next HTTP/1.1\r\nHost: a\r\n\r\n"
    requests, link = served(data % (method, target, fields), size)
    assert [(each.method, each.target, each.headers) for each in requests] == [
        (method, target, [(b"A", b"b"), (b"Content-Length", b"0")]),
        (b"GET", b"/next", []),
    ]
    assert not link.closed


@pytest.mark.parametrize("size", [1, 2**20])
@pytest.mark.parametrize(
    ("data", "status"),
    [
        (b"FROB / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n", 400),
        (b"FROB / HTTP/1.1\r\nHost: a\r\nContent-Length: 1\r\n 1\r\n\r\n", 400),
        (b"FROB / HTTP/1.1\r\nHost: a\nContent-Length: 1\r\n\r\n", 400),
        (b"FROB / HTTP/1.1\r\nHost: a\n\n", 400),
        (b"FROB /a b HTTP/1.1\r\nHost: a\r\n\r\n", 400),
        (b"GET /\xe9\x00 HTTP/1.1\r\nHost: a\r\n\r\n", 400),
        (b"\x16\x03\x01", 400),
        (b"GET /" + b"\xe9" * 2000 + b" HTTP/1.1\r\nHost: a\r\n\r\n", 414),
        (b"FROB / HTTP/1.1\r\nA: " + b"a" * 9000, 431),
    ],
    ids=lambda value: repr(value)[-40:],
)
def test_an_unusual_head_is_held_to_every_other_rule(data, status, size):
    requests, link = served(data, size)
    assert (requests, link.closed) == ([], True)
    assert link.written.startswith(b"HTTP/1.1 %d" % status)


CHUNKED_POST = b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize("end", [b"", b"\r\n"], ids=["unfinished", "finished"])
@pytest.mark.parametrize(
    "start",
    [b"GET / HTTP/1.1\r\n", CHUNKED_POST + b"0\r\n", CHUNKED_POST + b"1\r\na\r\n0\r\n"],
    ids=["head", "trailers", "trailers after a chunk"],
)
def test_too_many_fields_in_one_read_are_refused_and_not_kept(start, end):
    link, data = Link([2**20]), start + b"Aa: bb\r\n" * 30_000 + end
    server = Http1.server(link, Circuit(Http1, Http1, None), DEFAULT_LIMITS, NoDeadlines())
    tracemalloc.start()
    try:
        link.feed(server, data)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert link.written.startswith(b"HTTP/1.1 431 ")
    assert kept < peak / 10


def test_hop_by_hop_fields_of_an_unfinished_head_are_counted_too():
    link = Link([2**20])
    server = Http1.server(link, Circuit(Http1, Http1, None), DEFAULT_LIMITS, NoDeadlines())
    link.feed(server, b"GET / HTTP/1.1\r\n" + b"Upgrade: a\r\n" * 5000)
    assert link.written.startswith(b"HTTP/1.1 431 ")


CHUNKED_ANSWER = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
ANSWER_STARTS = pytest.mark.parametrize(
    "start",
    [
        b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n",
        CHUNKED_ANSWER + b"0\r\n",
        CHUNKED_ANSWER + b"1\r\na\r\n0\r\n",
    ],
    ids=["head", "trailers", "trailers after a chunk"],
)


def awaiting_an_answer():
    link, heard, pool = Link([2**20]), Heard(), Circuit(Http1, Http1, None)
    client = Http1.client(link, pool)
    client.send(Request(b"GET", b"/", []), heard)
    return link, client, heard, pool.account


@pytest.mark.parametrize("end", [b"", b"\r\n"], ids=["unfinished", "finished"])
@ANSWER_STARTS
def test_an_answer_with_too_many_fields_fails(start, end):
    link, client, heard, account = awaiting_an_answer()
    link.feed(client, start + b"Aa: bb\r\n" * 9000 + end)
    assert "it has over 8192 headers" in heard[-1].message
    assert (link.closed, account.used) == (True, 0)


@pytest.mark.parametrize("ending", ["finished", "lost"])
@ANSWER_STARTS
def test_the_unfinished_fields_of_an_answer_are_charged_until_they_end(start, ending):
    link, client, _, account = awaiting_an_answer()
    link.feed(client, start + b"Aa: bb\r\n" * 4000)
    client.pause_writing()
    client.resume_writing()
    assert account.stalls[client][0] > 500_000
    if ending == "finished":
        link.feed(client, b"\r\n")
    else:
        client.shed()
    assert account.stalls == {}


def test_a_watch_is_not_stalled_by_a_read_that_holds_only_framing():
    link, client, _, account = awaiting_an_answer()
    link.feed(client, CHUNKED_ANSWER + b"1\r\na")
    link.feed(client, b"\r\n")
    assert (link.closed, account.stalls) == (False, {})


@pytest.mark.parametrize("start", [b"GET / HTTP/1.1\r\n", CHUNKED_POST + b"1\r\na\r\n0\r\n"])
def test_the_unfinished_fields_of_a_request_are_charged_as_parsed(start):
    link, account = Link([2**20]), Budget(2**40).shared
    limits = replace(DEFAULT_LIMITS, account=account)
    server = Http1.server(link, Circuit(Http1, Http1, None), limits, NoDeadlines())
    link.feed(server, start + b"Aa: bb\r\n" * 4000)
    assert account.used > 500_000
    server.connection_lost(None)
    assert account.stalls == {}
