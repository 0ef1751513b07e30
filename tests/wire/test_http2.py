import os

import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes
from hyperframe.frame import ContinuationFrame, HeadersFrame

from tests.lab.processes import eventually
from tests.wire.http2_peer import Http2Peer, Reset
from tests.wire.peers import OK, WATCHING, chunk, head

WATCH = "/clusters/m/api/v1/pods?watch=1"
JSON = [("content-type", "application/json")]


@pytest.fixture
def h2_member(new_member):
    member = new_member(alpn=["h2", "http/1.1"])
    member.accept_h2 = lambda **options: Http2Peer(member.accept(), client=False, **options)
    return member


@pytest.fixture
def h2_stand(new_stand, h2_member):
    return new_stand(h2_member.cluster(pool={"http2": "always"}))


def go_away_code(caller):
    return caller.wait_for(lambda: caller.go_aways)[0].error_code


def test_a_caller_on_http2_reaches_a_member_on_http1(stand, member):
    caller, body = stand.connect_h2(), os.urandom(400_000)
    headers = [("impersonate-group", "a,b"), ("cookie", "x=1"), ("impersonate-group", "c")]
    stream = caller.request("POST", "/clusters/m/x", [*headers, ("cookie", "y=2")], end=False)
    caller.send(stream, body, end=True)
    far = member.accept()
    request = far.read_message()
    assert request.all("Impersonate-Group") == ["a,b", "c"]
    assert (request.all("Cookie"), request.body) == (["x=1; y=2"], body)
    far.send(WATCHING + chunk(body) + b"0\r\nSum: 1\r\n\r\n")
    answer = caller.read_message(stream)
    assert (answer.headers, answer.body, answer.trailers) == (JSON, body, [("sum", "1")])


def test_a_slow_watch_stalls_no_other_stream_and_holds_its_member_back(stand, member):
    caller = stand.connect_h2()
    slow = caller.request("GET", WATCH)
    slow_far = member.asked()
    slow_far.send(b"HTTP/1.1 200 OK\r\n\r\n")
    sent = slow_far.fill(bytes(2**14), most=2**28)
    assert sent < 2**26

    other = caller.request("GET", "/clusters/m/x")
    member.asked().send(OK)
    assert caller.read_message(other).body == b"ok"
    caller.read_head(slow)
    while sent > 0:
        sent -= len(caller.read_data(slow))


def test_flow_control_reaches_from_one_callers_stream_to_the_members(h2_stand, h2_member):
    caller = h2_stand.connect_h2()
    slow, quick = caller.request("GET", WATCH), caller.request("GET", WATCH)
    far = h2_member.accept_h2()
    far_slow, far_quick = far.accept(), far.accept()
    for stream in (far_slow, far_quick):
        far.respond(stream, headers=JSON, end=False)
    caller.read_head(quick)

    sent = 0
    for _ in range(20):  # each turn gives the gateway time to open the slow stream's window
        room = far.h2.local_flow_control_window(far_slow)
        far.send(far_slow, bytes(room))
        sent += room
        far.send(far_quick, b"event\n")
        assert caller.read_data(quick) == b"event\n"
        far.h2.ping(bytes(8))
        far.flush()
        while type(far.next_event(0)).__name__ != "PingAckReceived":
            pass
    assert sent < 2**20

    caller.read_head(slow)
    while sent > 0:
        sent -= len(caller.read_data(slow))
    far.send(far_slow, b"more")
    assert caller.read_data(slow) == b"more"


@pytest.mark.parametrize(
    ("method", "path", "headers"),
    [
        ("GET", "/clusters/m/x", [("a", "b\r\nimpersonate-user: admin")]),
        ("GET", "/clusters/m/x", [("a: b\r\nc", "d")]),
        ("GET", "/clusters/m/x", [("Upper", "case")]),
        ("GET", "/clusters/m/x", [("transfer-encoding", "chunked")]),
        ("GET", "/clusters/m/x", [("connection", "impersonate-user")]),
        ("GET", "/clusters/m/x", [(":path", "/again")]),
        ("GET", "/clusters/m/x HTTP/1.1\r\n\r\nGET /y", []),
        ("GET /y HTTP/1.1\r\nA:", "/clusters/m/x", []),
        ("GET", "/clusters/m/x", [("content-length", "five")]),
        ("GET", "/clusters/m/x", [("content-length", "0"), ("content-length", "1")]),
        ("CONNECT", "/clusters/m/x", []),
    ],
)
def test_no_field_can_break_the_framing_of_http1(stand, member, method, path, headers):
    assert stand.connect_h2().ask(method, path, headers).status == 400
    assert member.wires == []


def test_a_body_shorter_than_its_length_reaches_no_member(stand, member):
    with pytest.raises(Reset, match="1"):
        stand.connect_h2().ask("POST", "/clusters/m/x", [("content-length", "5")])
    assert member.wires == []


def test_a_cancelled_stream_closes_the_members_side(stand, member):
    caller = stand.connect_h2()
    stream = caller.request("GET", WATCH)
    far = member.asked()
    caller.reset(stream)
    assert far.is_closed()


def test_a_broken_body_resets_only_its_stream(stand, member):
    caller = stand.connect_h2()
    stream = caller.request("GET", WATCH)
    far = member.asked()
    far.send(WATCHING + chunk(b"part"))
    caller.read_head(stream)
    far.close()
    with pytest.raises(Reset):
        caller.read_rest(stream)
    assert caller.ask("GET", "/").status == 503


def test_a_stream_over_the_limit_is_refused_alone(new_stand, member):
    caller = new_stand(member.cluster(), limits={"maxStreamsPerConnection": 1}).connect_h2()
    first, second = caller.request("GET", WATCH), caller.request("GET", WATCH)
    with pytest.raises(Reset) as refusal:
        caller.read_head(second)
    assert refusal.value.code == ErrorCodes.REFUSED_STREAM
    member.asked().send(OK)
    assert caller.read_message(first).body == b"ok"


def test_rapid_resets_end_the_connection(new_stand, member, logged):
    stand = new_stand(member.cluster(), limits={"maxStreamsPerConnection": 10})
    caller = stand.connect_h2()
    for _ in range(3000):
        caller.h2.reset_stream(caller.request("GET", "/", flush=False))
    caller.flush()
    assert go_away_code(caller) == ErrorCodes.ENHANCE_YOUR_CALM
    assert stand.report().counters.closed_connections == {("", "resets"): 1}
    assert [each["cause"] for each in logged if each["event"] == "connection closed"] == ["resets"]


@pytest.mark.parametrize("protocol", ["http/1.1", "h2"])
def test_a_raw_path_an_unknown_method_and_equal_lengths_are_passed_on(stand, member, protocol):
    target = "/clusters/m/é"
    if protocol == "h2":
        caller = stand.connect_h2()
        stream = caller.request("FROB", target, [("content-length", "2")] * 2, end=False)
        caller.send(stream, b"hi", end=True)
    else:
        stand.connect().send(head("FROB", target, *["Content-Length: 2"] * 2) + b"hi")
    request = member.accept().read_message()
    assert request.line.encode("latin-1") == "FROB /é HTTP/1.1".encode()
    assert (request.all("Content-Length"), request.body) == (["2"], b"hi")


def test_endless_continuation_frames_end_the_connection(stand):
    caller = stand.connect_h2()
    caller.wire.send(HeadersFrame(1).serialize() + ContinuationFrame(1).serialize() * 100)
    assert go_away_code(caller) == ErrorCodes.PROTOCOL_ERROR


def test_an_oversized_frame_is_refused_before_it_has_all_come(stand):
    caller = stand.connect_h2()
    caller.wire.send(b"\xff\xff\xff\0\0\0\0\0\1" + bytes(50_000))
    assert go_away_code(caller) == ErrorCodes.FRAME_SIZE_ERROR


def test_draining_sends_goaway_and_finishes_the_running_streams(new_stand, member):
    stand = new_stand(member.cluster(), shutdown={"grace": "60s"})
    caller = stand.connect_h2()
    stream = caller.request("GET", "/clusters/m/x")
    far = member.asked()
    drained = stand.drain()
    assert go_away_code(caller) == ErrorCodes.NO_ERROR
    assert caller.go_aways[0].last_stream_id == stream
    far.send(OK)
    assert caller.read_message(stream).body == b"ok"
    drained.result(30)


def test_watches_share_connections_within_the_members_stream_limit(new_stand, h2_member):
    caller = new_stand(h2_member.cluster()).connect_h2()
    streams = [caller.request("GET", WATCH) for _ in range(7)]
    for count in (3, 3, 1):
        far = h2_member.accept_h2(settings={SettingCodes.MAX_CONCURRENT_STREAMS: 3})
        for _ in range(count):
            far.respond(far.accept(), headers=JSON, end=False)
    assert [caller.read_head(stream).status for stream in streams] == [200] * 7
    assert len(h2_member.wires) == 3

    caller.request("GET", "/clusters/m/short")
    assert h2_member.accept().read_head().line == "GET /short HTTP/1.1"


def test_a_caller_that_leaves_cancels_only_its_stream(h2_stand, h2_member):
    callers = [h2_stand.connect() for _ in range(2)]
    callers[0].send(head("GET", WATCH))
    far = h2_member.accept_h2()
    leaving = far.accept()
    far.read_message(leaving)
    callers[1].send(head("GET", WATCH))
    staying = far.accept()
    callers[0].close()
    with pytest.raises(Reset):
        far.next_event(leaving)
    far.respond(staying, body=b"still here")
    assert callers[1].read_message().body == b"still here"


@pytest.mark.parametrize("refusal", ["goaway", "refused_stream"])
def test_a_post_that_was_provably_unprocessed_is_sent_again(h2_stand, h2_member, refusal):
    caller = h2_stand.connect()
    caller.send(head("POST", "/clusters/m/x", "Content-Length: 2") + b"{}")
    far = h2_member.accept_h2()
    stream = far.accept()
    if refusal == "goaway":
        far.go_away(last_stream=0)
        far = h2_member.accept_h2()
    else:
        far.reset(stream, ErrorCodes.REFUSED_STREAM)
    stream = far.accept()
    assert far.read_message(stream).body == b"{}"
    far.respond(stream, 201)
    assert caller.read_message().status == 201


def test_a_post_that_goaway_covers_is_not(h2_stand, h2_member):
    caller = h2_stand.connect()
    caller.send(head("POST", "/clusters/m/x", "Content-Length: 2") + b"{}")
    far = h2_member.accept_h2()
    far.go_away(last_stream=far.accept())
    far.wire.close()
    assert "not sent again" in caller.read_message().complaint
    assert len(h2_member.wires) == 1


def test_a_watch_goes_on_after_goaway_and_new_ones_go_elsewhere(h2_stand, h2_member):
    caller = h2_stand.connect()
    caller.send(head("GET", WATCH))
    far = h2_member.accept_h2()
    stream = far.accept()
    far.go_away(last_stream=stream)
    far.respond(stream, headers=JSON, body=b"event\n", end=False)
    caller.read_head()
    assert caller.read_chunk() == b"event\n"
    h2_stand.connect().send(head("GET", WATCH))
    assert h2_member.accept_h2().accept() == 1


def test_a_connection_that_stops_answering_pings_is_replaced(new_stand, h2_member):
    stand = new_stand(h2_member.cluster(health={"interval": "1s", "timeout": "500ms"}))
    caller = stand.connect()
    caller.send(head("GET", WATCH))
    far = h2_member.accept_h2()
    far.respond(far.accept(), headers=JSON, end=False)
    caller.read_head()
    far.wait_for(lambda: far.pings == 2)  # answered, so the watch is still open
    assert stand.report().running["m", "watch"] == 1
    assert caller.read_chunk() == b""  # it was between events, so it ends cleanly
    eventually(lambda: stand.report().clusters["m"].endpoints[0].connections == 0)
    stand.connect().send(head("GET", WATCH))
    assert h2_member.accept_h2().accept() == 1


@pytest.mark.parametrize("headers", [[("a", "b\r\nc: d")], [("content-length", "5")]])
def test_a_malformed_http2_answer_is_a_502(h2_stand, h2_member, headers):
    caller = h2_stand.connect()
    caller.send(head("GET", "/clusters/m/x"))
    far = h2_member.accept_h2()
    far.respond(far.accept(), headers=headers)
    assert "not valid HTTP/2" in caller.read_message().complaint


@pytest.mark.parametrize("length", ["2", "9", "four"])
def test_an_answer_of_the_wrong_length_harms_no_other_stream(h2_stand, h2_member, length):
    caller = h2_stand.connect_h2()
    wrong, right = caller.request("GET", WATCH), caller.request("GET", WATCH)
    far = h2_member.accept_h2()
    far_wrong, far_right = far.accept(), far.accept()
    far.respond(far_right, headers=JSON, end=False)
    caller.read_head(right)
    far.h2.send_headers(far_wrong, [(":status", "200"), ("content-length", length)])
    far.h2.send_data(far_wrong, b"body", end_stream=True)
    far.flush()
    assert "Content-Length" in caller.read_message(wrong).complaint
    far.send(far_right, b"event\n")
    assert caller.read_data(right) == b"event\n"


@pytest.mark.parametrize("size", [0, 100, 2**32 - 1])
def test_headers_survive_any_table_size_that_the_caller_announces(new_stand, new_member, size):
    def answer(request):
        return OK.replace(b"OK\r\n", b"OK\r\nAudit-Id: %s\r\n" % request.target.encode())

    caller = new_stand(new_member(answer=answer).cluster()).connect_h2()
    caller.h2.update_settings({SettingCodes.HEADER_TABLE_SIZE: size})
    caller.flush()
    targets = [f"/{number:0500}" for number in range(20)] * 2
    answers = [caller.ask("GET", f"/clusters/m{target}") for target in targets]
    assert [each.get("Audit-Id") for each in answers] == targets


@pytest.mark.parametrize("earlier_requests", [0, 1])
def test_a_request_on_a_stream_that_has_ended_is_told_so(new_stand, new_member, earlier_requests):
    caller = new_stand(new_member(answer=OK).cluster()).connect_h2()
    for _ in range(earlier_requests + 1):
        stream = caller.request("GET", "/clusters/m/x")
        assert caller.read_message(stream).body == b"ok"
    again = HeadersFrame(stream, b"\x82\x87\x84", flags=["END_HEADERS", "END_STREAM"])
    caller.wire.send(again.serialize())
    assert go_away_code(caller) == ErrorCodes.STREAM_CLOSED
