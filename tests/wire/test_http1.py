"""What the caller sent is what the member gets, and back."""

import gzip
import os
import socket
import ssl

import pytest
from h2.settings import SettingCodes

from tests.lab.processes import eventually
from tests.wire.peers import OK, WATCHING, Cut, chunk, head


def test_a_tls_13_caller_is_served_by_a_tls_12_member(stand, member):
    caller = stand.connect(lowest="1.3")
    caller.send(head("GET", "/clusters/m/api/v1/pods?limit=1"))
    far = member.accept()
    assert far.read_head().line == "GET /api/v1/pods?limit=1 HTTP/1.1"
    far.send(OK)
    assert caller.read_message().body == b"ok"
    assert (caller.sock.version(), far.sock.version()) == ("TLSv1.3", "TLSv1.2")


def test_headers_keep_their_order_case_and_repeats(stand, member):
    sent = [
        ("authorization", "bearer secret"),
        ("Impersonate-Group", "a,b"),
        ("X-Empty", ""),
        ("Impersonate-User", "jo"),
        ("Impersonate-Group", "c"),
    ]
    caller = stand.connect()
    caller.send(head("GET", "/clusters/m/x", *(f"{name}: {value}" for name, value in sent)))
    far = member.accept()
    assert far.read_head().headers == [
        ("Host", f"127.0.0.1:{member.port}"),
        *sent,
        ("X-Forwarded-For", "127.0.0.1"),
    ]
    far.send(b"HTTP/1.1 403 No\r\nwarning: 1\r\nA: b\r\nWarning: 2\r\nContent-Length: 0\r\n\r\n")
    answer = caller.read_message()
    assert answer.status == 403
    assert answer.headers == [
        ("warning", "1"),
        ("A", "b"),
        ("Warning", "2"),
        ("Content-Length", "0"),
    ]


def test_connection_removes_what_it_names_but_never_identity(stand, member):
    stand.connect().send(
        head(
            "GET",
            "/clusters/m/x",
            "Connection: X-Hop, Impersonate-User, authorization, Impersonate-Extra-A",
            "X-Hop: 1",
            "Keep-Alive: 5",
            "Proxy-Authorization: Basic x",
            "Authorization: Bearer privileged",
            "Impersonate-User: nobody",
            "Impersonate-Extra-A: b",
            "X-Forwarded-For: 192.0.2.1",
        )
    )
    assert member.accept().read_head().headers[1:] == [
        ("Authorization", "Bearer privileged"),
        ("Impersonate-User", "nobody"),
        ("Impersonate-Extra-A", "b"),
        ("X-Forwarded-For", "192.0.2.1, 127.0.0.1"),
    ]


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE", "OPTIONS", "GET"])
def test_bodies_pass_untouched(stand, member, method):
    sent, answered = b"k8s\0" + os.urandom(300_000), gzip.compress(os.urandom(100_000))
    caller = stand.connect()
    caller.send(head(method, "/clusters/m/x", f"Content-Length: {len(sent)}") + sent)
    far = member.accept()
    request = far.read_message()
    assert (request.line.split()[0], request.body) == (method, sent)
    far.send(
        b"HTTP/1.1 200 OK\r\nContent-Encoding: gzip\r\nContent-Length: %d\r\n\r\n" % len(answered)
    )
    far.send(answered)
    assert caller.read_message().body == answered


def test_trailers_pass_both_ways(stand, member):
    caller = stand.connect()
    body = chunk(b"ab") + chunk(b"c") + b"0\r\nSum: 1\r\n\r\n"
    caller.send(head("POST", "/clusters/m/x", "Transfer-Encoding: chunked") + body)
    far = member.accept()
    request = far.read_message()
    assert (request.body, request.trailers) == (b"abc", [("Sum", "1")])
    far.send(WATCHING + chunk(b"d") + b"0\r\nSum: 2\r\n\r\n")
    answer = caller.read_message()
    assert (answer.body, answer.trailers) == (b"d", [("Sum", "2")])


def test_the_member_decides_on_expect_continue(stand, member):
    caller = stand.connect()
    caller.send(head("PUT", "/clusters/m/x", "Expect: 100-continue", "Content-Length: 2"))
    far = member.accept()
    assert far.read_head().get("Expect") == "100-continue"
    far.send(b"HTTP/1.1 100 Continue\r\n\r\n")
    assert caller.read_head().status == 100
    caller.send(b"hi")
    assert far.read(2) == b"hi"
    far.send(OK)
    assert caller.read_message().status == 200


def test_interim_answers_are_bounded(stand, member):
    caller = stand.connect()
    caller.send(head("GET", "/clusters/m/x"))
    member.asked().send(b"HTTP/1.1 103 Early Hints\r\nContent-Length: 0\r\n\r\n" * 100 + OK)
    answer = next(each for each in iter(caller.read_message, None) if each.status != 103)
    assert answer.status == 502
    assert "interim answers" in answer.complaint


def test_connect_reaches_no_member(new_stand, new_member):
    member = new_member(answer=OK)
    assert new_stand(member.cluster()).ask(method="CONNECT").status == 400
    assert member.wires == []


def test_an_answer_before_the_body_ends_both_connections(stand, member):
    caller = stand.connect()
    caller.send(head("PUT", "/clusters/m/x", "Content-Length: 9") + b"part")
    far = member.asked()
    assert far.read(4) == b"part"
    far.send(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
    answer = caller.read_message()
    assert (answer.status, answer.get("Connection")) == (413, "close")
    assert far.is_closed()


@pytest.mark.parametrize(
    ("method", "answer"),
    [
        ("HEAD", b"HTTP/1.1 200 OK\r\nContent-Length: 50\r\n\r\n"),
        ("HEAD", b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"),
        ("DELETE", b"HTTP/1.1 204 No Content\r\n\r\n"),
        ("GET", b"HTTP/1.1 304 Not Modified\r\nContent-Length: 50\r\n\r\n"),
    ],
)
def test_an_answer_without_a_body_leaves_both_connections_usable(stand, member, method, answer):
    caller = stand.connect()
    caller.send(head(method, "/clusters/m/first"))
    far = member.asked()
    far.send(answer)
    assert caller.read_head().get("Content-Length") == ("50" if b"50" in answer else None)
    caller.send(head("GET", "/clusters/m/second"))
    assert far.read_head().target == "/second"
    far.send(OK)
    assert caller.read_message().line == "HTTP/1.1 200 OK"


def test_pipelined_requests_are_answered_in_order(stand, member):
    caller = stand.connect()
    post = head("POST", "/clusters/m/2", "Content-Length: 2") + b"hi"
    caller.send(head("GET", "/clusters/m/1") + head("GET", "/clusters/none/") + post)
    far = member.accept()
    assert far.read_message().target == "/1"
    far.send(OK)
    assert far.read_message().body == b"hi"
    far.send(b"HTTP/1.1 201 Created\r\nContent-Length: 0\r\n\r\n")
    assert [caller.read_message().status for _ in range(3)] == [200, 503, 201]


def test_new_callers_cost_the_member_no_handshake(new_stand, new_member):
    member = new_member(answer=OK)
    stand = new_stand(member.cluster())
    assert [stand.ask("/clusters/m/x", "Connection: close").status for _ in range(5)] == [200] * 5
    assert len(member.wires) == 1
    assert member.requests[0].get("Connection") is None


def test_idle_connections_are_bounded_in_number_and_time(new_stand, member):
    stand = new_stand(member.cluster(pool={"maxIdle": 1, "idleTimeout": "1s"}))
    callers, fars = [stand.connect() for _ in range(3)], []
    for caller in callers:
        caller.send(head("GET", "/clusters/m/x"))
        fars.append(member.asked())
    for caller, far in zip(callers, fars, strict=True):
        far.send(OK)
        caller.read_message()
    assert stand.report().clusters["m"].endpoints[0].connections <= 1
    assert all(far.is_closed() for far in fars)


def test_an_http_10_caller_gets_a_body_that_ends_at_the_close(stand, member):
    caller = stand.connect()
    caller.send(b"GET /clusters/m/x HTTP/1.0\r\n\r\n")
    member.asked().send(WATCHING + chunk(b"all") + chunk(b""))
    assert caller.read_head().get("Transfer-Encoding") is None
    assert caller.read_to_close() == b"all"


def test_a_body_that_ends_at_a_proper_close_is_whole(stand, member):
    caller = stand.connect()
    caller.send(head("GET", "/clusters/m/x"))
    far = member.asked()
    far.send(b"HTTP/1.1 200 OK\r\n\r\nall of it")
    far.close()
    assert caller.read_message().body == b"all of it"


def test_a_proper_close_that_comes_while_the_caller_is_slow_still_counts(stand, member):
    caller = stand.connect_h2(settings={SettingCodes.INITIAL_WINDOW_SIZE: 1})
    stream = caller.request("GET", "/clusters/m/x")
    far = member.asked()
    far.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)  # one read has close_notify too
    far.send(b"HTTP/1.1 200 OK\r\n\r\nall of it")
    far.close()
    assert caller.read_message(stream).body == b"all of it"


def test_a_slow_reader_leaves_no_paused_connection_in_the_pool(new_stand, new_member):
    member = new_member(answer=WATCHING + chunk(b"all") + b"0\r\nSum: 1\r\n\r\n")
    stand = new_stand(member.cluster())
    caller = stand.connect_h2(settings={SettingCodes.INITIAL_WINDOW_SIZE: 1})
    assert caller.ask("GET", "/clusters/m/x").trailers == [("sum", "1")]
    assert stand.ask().body == b"all"
    assert len(member.wires) == 1


@pytest.mark.parametrize(
    ("answer", "ending"),
    [
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\npart", "close"),
        (WATCHING + chunk(b"part"), "close"),
        (WATCHING + chunk(b"part"), "reset"),
        (b"HTTP/1.1 200 OK\r\n\r\npart", "drop"),
    ],
)
@pytest.mark.parametrize("version", ["1.1", "1.0"])
def test_a_body_cut_short_looks_cut_short(stand, member, answer, ending, version):
    caller = stand.connect()
    caller.send(f"GET /clusters/m/x HTTP/{version}\r\nHost: a\r\n\r\n".encode())
    far = member.asked()
    far.send(answer)
    is_chunked = caller.read_head().get("Transfer-Encoding")
    assert (caller.read_chunk() if is_chunked else caller.read(4)) == b"part"
    getattr(far, ending)()
    with pytest.raises(Cut):
        caller.receive()


def test_an_upload_cut_short_is_never_finished_for_the_caller(stand, member):
    caller = stand.connect()
    caller.send(head("POST", "/clusters/m/x", "Transfer-Encoding: chunked") + chunk(b"part"))
    far = member.asked()
    assert far.read_chunk() == b"part"
    caller.close()
    assert far.is_closed()


@pytest.mark.parametrize(
    "rest",
    [
        "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
        "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        "Content-Length: +1\r\n\r\na",
        "Content-Length : 1\r\n\r\na",
        "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        "Transfer-Encoding: identity\r\n\r\n",
        "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        "Transfer-Encoding: chunked\r\n\r\nzz\r\n",
        "A: b\r\n folded\r\n\r\n",
        "A: b\nC: d\r\n\r\n",
        "A: b\0\r\n\r\n",
        "Host: second\r\n\r\n",
        "Connection: Upgrade\r\nUpgrade: SPDY/3.1\r\nContent-Length: 4\r\n\r\nGET ",
    ],
)
def test_ambiguous_framing_gets_400_and_reaches_no_member(stand, member, rest):
    caller = stand.connect()
    caller.send(f"POST /clusters/m/x HTTP/1.1\r\nHost: a\r\n{rest}".encode())
    answer = caller.read_message()
    assert answer.status == 400
    assert "malformed" in answer.complaint
    assert caller.is_closed()
    assert member.wires == []


@pytest.mark.parametrize(
    "answer",
    [
        b"SSH-2.0-OpenSSH\r\n",
        b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
        b"HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip\r\n\r\n",
        b"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: unasked\r\n\r\n",
        b"HTTP/1.1 150 Interim\r\nContent-Length: 5\r\n\r\nextra" + OK,
        b"HTTP/1.1 150 Interim\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n0\r\n\r\n" + OK,
    ],
)
def test_a_malformed_answer_is_a_502(new_stand, new_member, answer):
    reply = new_stand(new_member(answer=answer).cluster()).ask()
    assert reply.status == 502
    assert 'cluster "m"' in reply.complaint
    assert "not valid HTTP" in reply.complaint


@pytest.mark.parametrize("method", ["GET", "HEAD"])
def test_surplus_bytes_never_reach_the_next_caller(new_stand, new_member, method):
    member = new_member(answer=OK + b"HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nsecret")
    stand = new_stand(member.cluster())
    caller = stand.connect()
    caller.send(head(method, "/clusters/m/x"))
    assert caller.read_head().status == 200
    assert stand.ask().body == b"ok"
    assert len(member.wires) == 2


@pytest.mark.parametrize("openssl", ["this Python's", "static"])
def test_a_slow_reader_holds_the_member_back(stand, member, openssl, monkeypatch):
    if openssl == "static":
        monkeypatch.setattr(ssl.SSLContext, "_aiofastnet_force_fallback_ssl", True, raising=False)
        monkeypatch.setattr("gateway.net.transports._STATIC_OPENSSL", True)
    caller = stand.connect()
    caller.send(head("GET", "/clusters/m/x"))
    far = member.asked()
    far.send(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % 2**30)
    sent = far.fill(bytes(2**14), most=2**28)
    assert sent < 2**26
    caller.read_head()
    assert caller.read(sent) == bytes(sent)


def test_a_slow_member_holds_the_upload_back(stand, member):
    caller = stand.connect()
    caller.send(head("PUT", "/clusters/m/x", f"Content-Length: {2**30}"))
    sent = caller.fill(bytes(2**14), most=2**28)
    assert sent < 2**26
    far = member.asked()
    assert far.read(sent) == bytes(sent)


def test_the_access_log_has_both_hops_and_no_secret(new_stand, new_member, logged):
    member = new_member(
        answer=b"HTTP/1.1 201 Created\r\nAudit-Id: a-1\r\nContent-Length: 0\r\n\r\n"
    )
    target = "/clusters/m/api/v1/namespaces/n/pods/p/eviction?token=secret"
    headers = ("Authorization: Bearer secret", "Impersonate-User: jo")
    new_stand(member.cluster()).ask(target, *headers, method="POST")
    [line] = eventually(lambda: [entry for entry in logged if entry["event"] == "request"])
    expected = {
        "cluster": "m",
        "verb": "create",
        "resource": "pods/eviction",
        "user": "jo",
        "status": 201,
        "audit_id": "a-1",
        "caller_tls": "1.3",
        "member_tls": "1.2",
    }
    assert expected.items() <= line.items()
    assert line["caller_cipher"].startswith("TLS_AES")
    assert line["member_cipher"].startswith("TLS_ECDHE_ECDSA")
    assert line["duration"] > 0
    assert "secret" not in str(logged)
