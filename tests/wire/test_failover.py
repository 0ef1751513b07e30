"""Retries, several endpoints, and the limits that keep one member's trouble its own."""

import gc
import socket

import pytest
from aiofastnet.ssl_transport import SSLTransportBase

from gateway.members.dial import Dialer
from tests.lab.netns import Namespace
from tests.lab.processes import eventually, free_port
from tests.wire.peers import OK, WATCHING, Server, head

QUICK_CHECKS = {"interval": "200ms", "timeout": "2s"}


def used_connection(stand, member):
    caller = stand.connect()
    caller.send(head("GET", "/clusters/m/warm"))
    far = member.asked()
    far.send(OK)
    caller.read_message()
    return caller, far


def health(stand):
    return [endpoint.health for endpoint in stand.report().clusters["m"].endpoints]


def real(member):
    return [request for request in member.requests if request.target != "/readyz"]


def test_a_get_that_meets_an_idle_close_is_sent_again(stand, member):
    caller, far = used_connection(stand, member)
    caller.send(head("GET", "/clusters/m/x"))
    far.read_head()
    far.close()
    fresh = member.accept()
    assert fresh.read_head().target == "/x"
    fresh.send(OK)
    assert caller.read_message().status == 200


@pytest.mark.parametrize(
    "request_bytes",
    [
        head("POST", "/clusters/m/x", "Content-Length: 2") + b"{}",
        head("DELETE", "/clusters/m/x"),
        head("GET", "/clusters/m/exec", "Connection: Upgrade", "Upgrade: websocket"),
    ],
)
def test_a_write_that_meets_an_idle_close_is_not(stand, member, request_bytes):
    caller, far = used_connection(stand, member)
    caller.send(request_bytes)
    far.read_message()
    far.close()
    answer = caller.read_message()
    assert answer.status == 502
    assert "not sent again" in answer.complaint
    assert len(member.wires) == 1


def test_a_write_that_reached_nobody_goes_to_the_next_endpoint(new_stand, new_member):
    member = new_member(answer=OK)
    stand = new_stand(member.cluster(server=[f"127.0.0.1:{free_port()}", member.url]))
    for _ in range(4):
        caller = stand.connect()
        caller.send(head("POST", "/clusters/m/x", "Content-Length: 300000") + bytes(300_000))
        assert caller.read_message().status == 200
    assert [len(request.body) for request in real(member)] == [300_000] * 4
    assert health(stand) == ["down", "up"]


def test_the_least_loaded_endpoint_is_chosen(new_stand, new_member):
    members = [new_member(answer=lambda r: WATCHING if "watch" in r.target else OK) for _ in "ab"]
    stand = new_stand(members[0].cluster(server=[member.url for member in members]))
    watcher = stand.connect()
    watcher.send(head("GET", "/clusters/m/api/v1/pods?watch=1"))
    watcher.read_head()
    for _ in range(6):
        stand.ask()
    assert sorted(len(real(member)) for member in members) == [1, 6]


def test_checks_carry_no_credential_and_steer_away_from_an_unready_endpoint(new_stand, new_member):
    readyz = {"status": b"500"}

    def answer(request):
        return OK.replace(b"200", readyz["status"]) if request.target == "/readyz" else OK

    sick, well = new_member(answer=answer), new_member(answer=OK.replace(b"200", b"401"))
    stand = new_stand(well.cluster(server=[sick.url, well.url], health=QUICK_CHECKS))
    stand.ask("/clusters/m/x", "Authorization: Bearer secret")
    eventually(lambda: health(stand) == ["unready", "up"])
    assert [stand.ask().status for _ in range(4)] == [401] * 4
    readyz["status"] = b"200"
    eventually(lambda: health(stand) == ["up", "up"])
    checks = [request for request in sick.requests if request.target == "/readyz"]
    assert [request.get("Authorization") for request in checks] == [None] * len(checks)


def test_a_member_that_is_down_gets_a_503_and_is_used_as_soon_as_it_is_back(new_stand, new_member):
    port = free_port()
    stand = new_stand(new_member().cluster(server=f"127.0.0.1:{port}"))
    answer = stand.ask()
    assert answer.status == 503
    assert "Connection refused" in answer.complaint
    new_member(answer=OK, at=("127.0.0.1", port))
    assert stand.ask().status == 200


def test_while_all_endpoints_are_silent_nobody_waits_for_them(new_stand, new_member, own):
    silent = own(Server(port=free_port()))
    settings = {"timeouts": {"connect": "2s"}, "health": {"interval": "200ms"}}
    entry = new_member().cluster(server=f"127.0.0.1:{silent.port}", **settings)
    stand = new_stand(entry, new_member(answer=OK).cluster("well"))
    assert stand.ask().status == 504
    answer = stand.ask()
    assert answer.status == 503
    assert "no endpoint answers" in answer.complaint
    assert stand.ask("/clusters/well/x").status == 200

    silent.stop()
    new_member(answer=OK, at=("127.0.0.1", silent.port))
    eventually(lambda: stand.ask().status == 200)


def test_a_name_that_moves_is_followed(new_stand, new_member, member_ca, monkeypatch):
    pair, port = member_ca.issue("member", hosts=["member.invalid"]), free_port()
    old, new = (new_member(answer=OK, pair=pair, at=(f"127.0.0.{n}", port)) for n in (1, 2))
    record, look_up = {"member.invalid": "127.0.0.1"}, socket.getaddrinfo
    monkeypatch.setattr(
        socket,
        "getaddrinfo",
        lambda host, *args, **kw: look_up(record.get(host, host), *args, **kw),
    )
    stand = new_stand(old.cluster(server=f"member.invalid:{port}", health=QUICK_CHECKS))
    assert stand.ask().status == 200
    record["member.invalid"] = "127.0.0.2"
    eventually(lambda: stand.ask().status == 200 and new.requests)


def test_an_address_that_the_kernel_writes_differently_keeps_its_connections(new_stand, new_member):
    member = new_member(answer=OK)
    servers = [f"[::ffff:127.0.0.1]:{member.port}", f"127.0.0.1:{free_port()}"]
    entry = member.cluster(server=servers, tls={"serverName": "127.0.0.1"}, health=QUICK_CHECKS)
    new_stand(entry).ask()
    member.requests.clear()  # a check may have come beside that request, on a second connection
    eventually(lambda: len(member.requests) > 3)
    assert len({request.wire for request in member.requests[1:]}) == 1


def test_an_abandoned_handshake_is_freed(new_stand, member, own):
    def transports():
        gc.collect()
        return {each for each in gc.get_objects() if issubclass(type(each), SSLTransportBase)}

    silent, before = own(Server()), transports()
    stand = new_stand(member.cluster(server=f"127.0.0.1:{silent.port}", timeouts={"connect": "1h"}))
    caller = stand.connect()
    caller.send(head("GET", "/clusters/m/x"))
    eventually(lambda: silent.wires)[0].receive()
    caller.close()
    eventually(lambda: not transports() - before)


def test_a_fault_of_our_own_while_dialling_leaves_no_request_waiting(stand, monkeypatch, logged):
    monkeypatch.setattr(Dialer, "dial", None)
    assert stand.ask().status == 500
    assert [entry["event"] for entry in logged if entry.pop("exc_info", None)] == [
        "request failed inside the gateway"
    ]


def test_requests_and_streams_have_limits_of_their_own(new_stand, new_member, member):
    limited = member.cluster(limits={"maxRequests": 1, "maxStreams": 1})
    stand = new_stand(limited, new_member(answer=OK).cluster("other"))
    for target, key in {"/x": "maxRequests", "/api/v1/pods?watch=1": "maxStreams"}.items():
        first = stand.connect()
        first.send(head("GET", f"/clusters/m{target}"))
        far = member.asked()
        answer = stand.ask(f"/clusters/m{target}")
        assert (answer.status, answer.get("Retry-After")) == (429, "1")
        assert f"limits.{key}" in answer.complaint
    assert stand.ask("/clusters/other/x").status == 200

    first.close()
    assert far.is_closed()
    stand.connect().send(head("GET", f"/clusters/m{target}"))
    assert member.accept().read_head().target == target


def test_the_rate_is_limited(new_stand, new_member):
    caller = new_stand(new_member(answer=OK).cluster(limits={"requestsPerSecond": 1})).connect()
    caller.send(head("GET", "/clusters/m/x") * 50)
    answers = [caller.read_message() for _ in range(50)]
    assert answers[0].status == 200
    assert "limits.requestsPerSecond" in next(a for a in answers if a.status == 429).complaint


def test_a_pooled_connection_that_died_without_a_fin_is_replaced(new_stand, new_member):
    with Namespace() as network, network.entered():
        member = new_member(answer=OK)
        stand = new_stand(member.cluster(health={"interval": "500ms", "timeout": "500ms"}))

        def lose_the_connection():
            port = real(member)[-1].wire.sock.getpeername()[1]
            rules = f"type filter hook input priority 0; tcp sport {port} drop"
            network.run("nft", f"table ip lost {{ chain c{port} {{ {rules}; }}; }}")

        assert stand.ask().status == 200
        lose_the_connection()
        eventually(lambda: stand.report().clusters["m"].endpoints[0].connections == 0)
        assert stand.ask().status == 200
        lose_the_connection()
        assert stand.ask().status == 200  # goes out on the dead one first
        assert len({request.wire for request in real(member)}) == 3


def test_an_upload_held_during_a_failed_dial_flows_again_on_a_pooled_connection(
    new_stand, new_member, own
):
    member, silent = new_member(answer=OK), own(Server())
    servers = [f"127.0.0.1:{silent.port}", member.url]
    caller = new_stand(member.cluster(server=servers, timeouts={"connect": "2s"})).connect()
    for _ in range(2):  # the endpoints take turns, and the second is first
        caller.send(head("POST", "/clusters/m/x", f"Content-Length: {2**21}") + bytes(2**21))
        assert caller.read_message().status == 200
    assert silent.wires
    assert len({request.wire for request in real(member)}) == 1
