"""The memory budget, as callers and members meet it.

Every wire test also checks, as its stand stops, that all that was charged has been released.
"""

import contextlib

import pytest
from h2.errors import ErrorCodes
from h2.settings import SettingCodes

from gateway.net import budget, cgroup
from tests.lab.processes import eventually
from tests.wire.http2_peer import Reset
from tests.wire.peers import OK, WATCHING, Cut, chunk, head

MB = 2**20
WATCH = "/clusters/m/api/v1/pods?watch=1"
CLOSED_WINDOW = {SettingCodes.INITIAL_WINDOW_SIZE: 0}


def held(stand, cluster="m"):
    return stand.report().memory.by_cluster.get(cluster, 0)


def steps(stand):
    return {key for key, count in stand.report().counters.shed.items() if count}


@pytest.mark.parametrize(
    ("setting", "container", "workers", "share"),
    [("300Mi", 1024 * MB, 3, 100), (None, 1024 * MB, 2, 256), (None, None, 4, 512)],
)
def test_the_limit_is_split_over_the_workers(
    new_stand, monkeypatch, setting, container, workers, share
):
    monkeypatch.setattr(cgroup, "memory_limit", lambda: container)
    stand = new_stand(limits={"memoryBytes": setting} if setting else {}, workers=workers)
    assert stand.report().memory.limit == share * MB


def test_stalled_watches_are_ended_and_another_cluster_is_served(new_stand, new_member):
    member = new_member(answer=WATCHING + chunk(bytes(2 * MB)))
    other = new_member(answer=OK).cluster("other")
    stand = new_stand(member.cluster(), other, limits={"memoryBytes": "8Mi"})
    bystander = stand.connect_h2(settings=CLOSED_WINDOW)
    waiting = bystander.request("GET", "/clusters/other/x")
    bystander.read_head(waiting)

    caller = stand.connect_h2(settings=CLOSED_WINDOW)
    first = caller.request("GET", WATCH)
    caller.read_head(first)
    eventually(lambda: stand.report().running["m", "watch"] and held(stand) > 72 * 1024)
    while ("m", "ended") not in steps(stand):
        caller.read_head(caller.request("GET", WATCH))
    with pytest.raises(Reset) as ending:
        caller.read_data(first)
    assert ending.value.code == ErrorCodes.ENHANCE_YOUR_CALM
    assert stand.report().counters.failures["m", "overload"]
    bystander.h2.increment_flow_control_window(10, waiting)
    bystander.flush()
    assert bystander.read_rest(waiting).body == b"ok"


@pytest.mark.parametrize("stalled", ["reader", "member", "head"])
def test_each_kind_of_stall_on_http1_is_charged_and_can_be_ended(
    new_stand, member, monkeypatch, stalled
):
    monkeypatch.setattr(budget, "STALL_SECONDS", 0)
    stand, account = new_stand(member.cluster()), "" if stalled == "head" else "m"
    caller = stand.connect()
    if stalled == "reader":
        caller.send(head("GET", WATCH))
        far = member.asked()
        far.send(WATCHING)
        far.fill(chunk(bytes(2**16)), most=2**28)
    elif stalled == "member":
        caller.send(head("PUT", "/clusters/m/x", f"Content-Length: {2**30}"))
        caller.fill(bytes(2**16), most=2**28)
    else:
        caller.send(b"GET / HTTP/1.1\r\nA: " + b"a" * 200_000)
        eventually(lambda: held(stand, "") > 200_000)

    stand.set_memory_limit(stand.report().memory.used)
    eventually(lambda: (account, "ended") in steps(stand))
    if stalled == "member":
        assert "limits.memoryBytes" in caller.read_message().complaint
    else:
        with pytest.raises(Cut):
            caller.read_to_close()
    eventually(lambda: held(stand) == 0)


def test_idle_connections_of_both_sides_go_first(new_stand, new_member, monkeypatch):
    monkeypatch.setattr("gateway.proxy.callers.IDLE_SECONDS", 0.001)
    monkeypatch.setattr("gateway.members.pool.IN_USE_SECONDS", 0.001)
    member = new_member(answer=lambda request: WATCHING if "watch" in request.target else OK)
    stand = new_stand(member.cluster())
    watcher, http1, http2 = stand.connect(), stand.connect(), stand.connect_h2()
    watcher.send(head("GET", WATCH))
    watcher.read_head()
    assert http1.ask("GET", "/clusters/m/x").status == http2.ask("GET", "/clusters/m/x").status

    stand.set_memory_limit(128 * 1024)
    assert http1.is_closed()
    with contextlib.suppress(Cut):
        http2.wait_for(lambda: False)
    eventually(lambda: member.closed)
    assert steps(stand) == {("", "dropped"), ("m", "dropped")}
    member.requests[0].wire.send(chunk(b"event\n"))
    assert watcher.read_chunk() == b"event\n"


def test_when_nothing_can_be_shed_only_the_large_holder_gets_429(new_stand, new_member):
    member, other = new_member(answer=WATCHING), new_member(answer=OK).cluster("other")
    stand = new_stand(member.cluster(), other, limits={"memoryBytes": "8Mi"})
    callers, padding = [], "Padding: " + "a" * 200_000
    for _ in range(50):
        callers.append(stand.connect())
        callers[-1].send(head("GET", WATCH, padding))
        if (answer := callers[-1].read_head()).status != 200:
            break
    assert (answer.status, answer.get("Retry-After")) == (429, "1")
    assert b"limits.memoryBytes" in callers[-1].read(int(answer.get("Content-Length")))
    assert stand.ask("/clusters/other/x").status == 200
    assert ("m", "refused") in steps(stand)
    for caller in callers:
        caller.close()
    eventually(lambda: held(stand) == 0)
    caller = stand.connect()
    caller.send(head("GET", WATCH))
    assert caller.read_head().status == 200


def test_an_idle_caller_gives_its_place_to_a_new_one(new_stand, new_member, monkeypatch):
    monkeypatch.setattr("gateway.proxy.callers.IDLE_SECONDS", 1e-9)
    stand = new_stand(new_member(answer=OK).cluster(), limits={"maxConnections": 1})
    idle = stand.connect()
    assert idle.ask("GET", "/clusters/m/x").status == 200
    assert stand.ask().status == 200
    assert idle.is_closed()


def test_the_large_head_of_a_watch_is_charged_while_it_runs(new_stand, member):
    stand = new_stand(member.cluster())
    caller = stand.connect()
    caller.send(head("GET", WATCH))
    member.asked().send(WATCHING.replace(b"\r\n", b"\r\n" + b"Aa: bb\r\n" * 8000, 1))
    caller.read_head()
    assert held(stand) > MB
    caller.close()
    eventually(lambda: held(stand) < MB / 2)
