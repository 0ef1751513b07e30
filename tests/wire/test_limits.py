import socket

import pytest

from tests.lab.processes import eventually
from tests.wire.peers import OK, Wire, head
from tests.wire.stand import timeouts_held, wait_for_log


@pytest.fixture
def member(new_member):
    return new_member(answer=OK)


@pytest.fixture(params=["http/1.1", "h2"])
def ask(request, stand):
    def over_http2(target, headers):
        return stand.connect_h2().ask("GET", target, headers)

    def over_http1(target, headers):
        return stand.ask(target, *(f"{name}: {value}" for name, value in headers))

    return over_http2 if request.param == "h2" else over_http1


def test_a_large_token_hundreds_of_groups_and_a_long_url_pass(ask, member):
    groups = [("impersonate-group", f"oidc:{number:060}") for number in range(900)]
    token = ("authorization", "Bearer " + "t" * 60_000)
    assert ask("/clusters/m/x?labelSelector=" + "a" * 30_000, [token, *groups]).status == 200
    assert len(member.requests[0].all("Impersonate-Group")) == 900


@pytest.mark.parametrize(
    ("query", "headers", "status", "setting"),
    [
        ("a" * 70_000, [], 414, "maxURLBytes"),
        ("", [("a", "b" * 10_000)] * 27, 431, "maxHeaderBytes"),
        ("", [("a", "b")] * 5000, 431, "maxHeaders"),
    ],
    ids=["url", "size", "count"],
)
def test_a_head_over_a_limit_is_refused_by_name(ask, member, query, headers, status, setting):
    answer = ask(f"/clusters/m/x?{query}", headers)
    assert answer.status == status
    assert f"limits.{setting}" in answer.complaint
    assert member.requests == []


@pytest.mark.parametrize(
    "start",
    [
        b"GET /clusters/m/x HTTP/1.1\r\nA: ",
        b"POST /clusters/m/x HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nA: ",
    ],
    ids=["header", "trailer"],
)
def test_a_field_that_never_ends_is_refused(stand, start):
    caller = stand.connect()
    caller.send(start + b"a" * 2**20)
    assert caller.read_message().status == 431


def test_an_answer_whose_head_never_ends_is_a_502(stand, member):
    member.answer = b"HTTP/1.1 200 OK\r\nA: " + b"a" * 2**21
    assert "over 1 MiB" in stand.ask().complaint


def test_a_slow_handshake_is_closed(new_stand):
    stand = new_stand(limits={"handshakeTimeout": "300ms"})
    with socket.create_connection(("127.0.0.1", stand.ports[0])) as sock:
        sock.sendall(b"\x16\x03\x01")
        assert Wire(sock).is_closed()
    eventually(lambda: stand.report().counters.handshakes["", "caller", "none", "timeout"] == 1)


def test_a_slow_head_gets_a_408(new_stand):
    stand = new_stand(limits={"headerTimeout": "300ms"})
    with timeouts_held():
        caller = stand.connect()
        eventually(lambda: stand.report().counters.handshakes["", "caller", "1.3", "ok"])
        caller.send(b"GET / HTTP/1.1\r\nHost:")
        stand.report()  # lets the loop read it
    answer = caller.read_message()
    assert answer.status == 408
    assert "limits.headerTimeout" in answer.complaint


def test_idle_connections_are_closed(new_stand):
    stand = new_stand(limits={"idleTimeout": "300ms"})
    with timeouts_held():
        http1, http2 = stand.connect(), stand.connect_h2()
        assert (http1.ask("GET", "/").status, http2.ask("GET", "/").status) == (503, 503)
    assert http1.is_closed()
    assert http2.wait_for(lambda: http2.go_aways)[0].error_code == 0


def test_a_caller_that_stops_reading_gives_its_place_back(new_stand, member):
    member.answer = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (2**26, bytes(2**26))
    stand = new_stand(member.cluster(timeouts={"request": "1s"}))
    stand.connect().send(head("GET", "/clusters/m/x"))
    eventually(lambda: stand.report().counters.failures["m", "timeout"])
    assert not stand.report().running


def test_connections_over_the_limit_are_closed_at_once(new_stand, member, logged):
    stand = new_stand(member.cluster(), limits={"maxConnections": 2})
    held = [stand.connect() for _ in range(2)]
    with pytest.raises(OSError, match=r"EOF|reset"):
        stand.connect()
    assert "limits.maxConnections" in wait_for_log(logged, "connection refused")[0]["reason"]
    held[0].close()
    eventually(lambda: stand.report().connections == 1)
    assert stand.ask().status == 200


def test_a_connect_request_that_never_ends_is_refused(new_stand):
    stand = new_stand(listeners=[{"mode": "connect"}])
    with socket.create_connection(("127.0.0.1", stand.ports[0])) as sock:
        sock.sendall(b"CONNECT m.example:443 HTTP/1.1\r\nA: ".ljust(2**15 + 1, b"a"))
        answer = Wire(sock).read_message()
    assert answer.status == 431
    assert "over 32 KiB" in answer.complaint
