"""What a reload freezes is freed only if it is part of no cycle: see `runtime/garbage.py`."""

import gc

import pytest

from gateway.members.endpoint import Endpoint
from gateway.members.waiting import MAX_FAILED_AT_ONCE
from tests.lab.processes import eventually, free_port
from tests.wire.http2_peer import Http2Peer
from tests.wire.peers import OK

DATA_PATH = ("gateway.members", "gateway.proxy", "gateway.http", "gateway.kube", "aiofastnet")


@pytest.fixture
def cyclic_garbage():
    """A function that names the data path's objects which only a collection would free."""

    def find():
        gc.set_debug(gc.DEBUG_SAVEALL)
        gc.collect()
        kinds = {f"{type(each).__module__}.{type(each).__name__}" for each in gc.garbage}
        return sorted(kind for kind in kinds if kind.startswith(DATA_PATH))

    gc.collect()
    gc.disable()
    yield find
    gc.set_debug(0)
    gc.garbage.clear()
    gc.enable()


def endpoints():
    return sum(type(each) is Endpoint for each in gc.get_objects())


@pytest.mark.parametrize("translate", [{}, {"enabled": False}])
def test_clusters_that_were_used_and_then_removed_leave_no_cycles(
    new_stand, new_member, cyclic_garbage, translate
):
    plain, multiplexed = new_member(answer=OK), new_member(alpn=["h2"])
    others = endpoints()
    stand = new_stand(
        plain.cluster("plain", translate=translate),
        multiplexed.cluster("h2", translate=translate),
        plain.cluster(
            "down", server=f"https://127.0.0.1:{free_port()}", health={"interval": "1ms"}
        ),
    )
    assert stand.ask("/clusters/plain/x").status == 200
    assert stand.ask("/clusters/plain/api/v1").status == 200
    assert stand.ask("/clusters/down/x").status == 503
    caller = stand.connect_h2()
    watch = caller.request("GET", "/clusters/h2/api/v1/pods?watch=1")
    far = Http2Peer(multiplexed.accept(), client=False)
    far.respond(far.accept(), headers=[("content-type", "application/json")], end=False)
    assert caller.read_head(watch).status == 200

    stand.reload(clusters=[plain.cluster("new")], shutdown={"grace": "100ms"})
    caller.read_rest(watch)
    for wire in (far.wire, *eventually(lambda: plain.closed)):
        wire.drop()
    eventually(lambda: endpoints() <= others + 1)
    assert cyclic_garbage() == []


def test_a_crowd_that_found_no_descriptor_leaves_no_cycles(
    stand, member, cyclic_garbage, monkeypatch
):
    monkeypatch.setattr("gateway.members.waiting.STARVED_SECONDS", 1)
    stand.set_descriptor_limit(0)
    caller, others = stand.connect_h2(), endpoints() - 1
    crowd = [caller.request("GET", "/clusters/m/x") for _ in range(MAX_FAILED_AT_ONCE + 50)]
    assert {caller.read_message(stream).status for stream in crowd} == {429}
    stand.reload(clusters=[member.cluster("new")])
    eventually(lambda: endpoints() <= others + 1)
    assert cyclic_garbage() == []
