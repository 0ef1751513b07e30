"""Dials, descriptors and health: one request's trouble stays its own."""

import pytest

from gateway.members.pool import MAX_DIALS
from tests.lab.processes import eventually
from tests.wire.peers import OK, WATCHING, Server, chunk, head

PATIENT = {"connect": "1h"}


def endpoint(stand, cluster="m", index=0):
    return stand.report().clusters[cluster].endpoints[index]


def test_a_burst_is_dialled_at_a_pace_and_takes_the_first_free_connection(new_stand, new_member):
    member = new_member(answer=OK)
    caller = new_stand(member.cluster(timeouts=PATIENT)).connect_h2()
    assert caller.ask("GET", "/clusters/m/x").status == 200
    member.stalls = 1000
    streams = [caller.request("GET", "/clusters/m/x", flush=False) for _ in range(300)]
    caller.flush()
    assert [caller.read_message(each).status for each in streams] == [200] * 300
    assert len(member.wires) == 1
    eventually(lambda: len(member.stalled) == MAX_DIALS)


def test_hundreds_of_waiters_all_hear_that_the_member_is_down(stand, member):
    member.stop()
    caller = stand.connect_h2()
    watch = "/clusters/m/api/v1/pods?watch=1"
    streams = [caller.request("GET", watch, flush=False) for _ in range(350)]
    with stand.frozen():
        caller.flush()
    assert [caller.read_message(each).status for each in streams] == [503] * 350


def test_callers_take_turns_at_the_free_connections(new_stand, member):
    stand = new_stand(member.cluster(timeouts=PATIENT))
    greedy, modest = stand.connect_h2(), stand.connect()
    greedy.request("GET", "/clusters/m/first")
    far = member.asked()
    member.stalls = 1000
    for _ in range(50):
        greedy.request("GET", "/clusters/m/greedy")
    eventually(lambda: stand.report().running["m", "request"] == 51)
    modest.send(head("GET", "/clusters/m/modest"))
    eventually(lambda: stand.report().running["m", "request"] == 52)
    for target in ("/greedy", "/modest", "/greedy"):
        far.send(OK)
        assert far.read_head().target == target


def test_a_stalled_handshake_harms_one_request_while_the_member_answers(new_stand, member, logged):
    stand = new_stand(member.cluster(timeouts={"connect": "2s"}))
    busy, unlucky = stand.connect(), stand.connect()
    busy.send(head("GET", "/clusters/m/busy"))
    far = member.asked()
    member.stalls = 1
    unlucky.send(head("GET", "/clusters/m/x"))
    assert unlucky.read_message().status == 504
    assert endpoint(stand).health == "up"
    far.send(OK)
    assert busy.read_message().status == 200
    assert not [each for each in logged if each["event"] == "endpoint changed"]


@pytest.mark.parametrize("has_events", [True, False])
def test_a_check_that_times_out_marks_an_endpoint_only_if_nothing_else_comes(
    new_stand, new_member, logged, has_events
):
    member = new_member(answer=lambda request: WATCHING if "watch" in request.target else b"")
    checks = {"interval": "50ms", "timeout": "2s"}
    stand = new_stand(member.cluster(health=checks, timeouts={"request": "100ms"}))
    watcher = stand.connect()
    watcher.send(head("GET", "/clusters/m/api/v1/pods?watch=1"))
    watcher.read_head()
    assert stand.ask().status == 504  # which brings a check

    def check_has_ended():
        if has_events:
            member.requests[0].wire.send(chunk(b"{}\n"))
            watcher.read_chunk()
        return any(r.target == "/readyz" and r.wire in member.closed for r in member.requests)

    eventually(check_has_ended)
    stand.report()  # lets the loop finish its turn
    if has_events:
        assert not [each for each in logged if each["event"] == "endpoint changed"]
    else:
        eventually(lambda: any(each.get("health") == "silent" for each in logged))


class RefusesThenStalls(Server):
    """Fails the first handshake at once, and leaves those of the diagnosis unanswered."""

    def serve(self, sock):
        super().serve(sock)
        if len(self.wires) == 1:
            self.wires[0].receive()
            self.wires[0].send(b"\x15\x03\x03\x00\x02\x02\x28")


def test_fail_over_does_not_wait_for_the_diagnosis(new_stand, new_member, own, monkeypatch):
    monkeypatch.setattr("gateway.members.dial.DIAGNOSIS_WAIT_SECONDS", 3600)
    broken, member = own(RefusesThenStalls()), new_member(answer=OK)
    servers = [member.url, f"127.0.0.1:{broken.port}"]  # the second one has the first turn
    stand = new_stand(member.cluster(server=servers, timeouts=PATIENT))
    assert [stand.ask().status for _ in range(4)] == [200] * 4
    assert stand.report().counters.retries == {("m",): 1}
    assert endpoint(stand, index=1).fault == ""  # the diagnosis is still running
    eventually(lambda: len(broken.wires) > 1)
    broken.stop()
    eventually(lambda: endpoint(stand, index=1).health == "down")


def test_a_slow_diagnosis_keeps_no_request_beyond_the_connect_timeout(new_stand, member, own):
    server = f"127.0.0.1:{own(RefusesThenStalls()).port}"
    answer = new_stand(member.cluster(server=server, timeouts={"connect": "2s"})).ask()
    assert answer.status == 502
    assert "the cause is not known yet" in answer.complaint


@pytest.fixture
def cramped(new_stand, new_member, monkeypatch):
    """A gateway with 16 descriptors, and its members "m" and "other", which answer when told to."""
    monkeypatch.setattr("gateway.runtime.worker._descriptors_per_side", lambda: 16)
    member, other = (new_member(answer=lambda _: b"") for _ in range(2))
    return new_stand(member.cluster(), other.cluster("other")), member, other


def hold(caller, cluster, member, count):
    """Returns once the member has that many requests, each on a connection of its own."""
    streams = [caller.request("GET", f"/clusters/{cluster}/x") for _ in range(count)]
    eventually(lambda: len(member.requests) == count)
    return streams


def test_a_hung_member_leaves_another_its_share_of_descriptors(cramped, monkeypatch):
    stand, member, other = cramped
    caller = stand.connect_h2()
    hold(caller, "m", member, 14)
    with monkeypatch.context() as impatient:
        impatient.setattr("gateway.members.waiting.STARVED_SECONDS", 0)
        assert "ulimit -n" in caller.ask("GET", "/clusters/m/x").complaint
    other.answer = OK
    streams = [caller.request("GET", "/clusters/other/x") for _ in range(20)]
    assert [caller.read_message(each).status for each in streams] == [200] * 20
    assert (endpoint(stand).connections, endpoint(stand).health) == (14, "up")


def test_idle_connections_give_their_descriptors_to_another_cluster(cramped):
    stand, member, other = cramped
    caller = stand.connect_h2()
    streams = hold(caller, "m", member, 14)
    for request in member.requests:
        request.wire.send(OK)
    assert [caller.read_message(each).status for each in streams] == [200] * 14
    assert endpoint(stand).connections == 14
    hold(caller, "other", other, 6)
    assert endpoint(stand).connections <= 10
