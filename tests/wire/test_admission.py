"""A cluster's limits and timeout apply to a request whichever layer serves it."""

import pytest

from tests.lab.processes import eventually
from tests.wire.peers import head
from tests.wire.stand import timeouts_held

INGRESSES = "/clusters/m/apis/networking.k8s.io/v1/namespaces/n/ingresses"
TRANSLATED = {"translate": {"enabled": True}}
ONE_FOR_EACH_LAYER = ["/clusters/m/api/v1/pods", "/clusters/m/apis/apps/v1", INGRESSES]


@pytest.mark.parametrize("target", ONE_FOR_EACH_LAYER)
def test_a_request_counts_from_its_head_on(new_stand, member, target):
    stand = new_stand(member.cluster(limits={"maxRequests": 2}, **TRANSLATED))
    for _ in range(2):
        stand.connect().send(head("GET", target))
    eventually(lambda: stand.report().running["m", "request"] == 2)
    assert "limits.maxRequests" in stand.ask(target).complaint


@pytest.mark.parametrize("target", ONE_FOR_EACH_LAYER)
def test_the_wait_for_a_connection_counts_toward_the_timeout(new_stand, member, target):
    member.stalls = 100
    timeouts = {"request": "300ms", "connect": "1h"}
    answer = new_stand(member.cluster(timeouts=timeouts, **TRANSLATED)).ask(target)
    assert answer.status == 504
    assert "timeouts.request" in answer.complaint


def test_a_layer_that_never_answers_is_timed_out(new_stand, member, monkeypatch):
    ended = []

    class Stuck:
        abort = ended.append

    monkeypatch.setattr("gateway.kube.discovery.Discovery.handle", lambda *_: Stuck)
    stand = new_stand(member.cluster(timeouts={"request": "100ms"}))
    assert stand.ask().status == 504
    eventually(lambda: ended)


def test_a_caller_that_waits_for_100_continue_is_not_blamed(new_stand, member):
    stand = new_stand(member.cluster(timeouts={"request": "1s"}))
    answer = stand.ask("/clusters/m/x", "Expect: 100-continue", "Content-Length: 9", method="PUT")
    assert answer.status == 504


def test_a_caller_that_stops_sending_gets_a_408_and_is_blamed(new_stand, member):
    stand = new_stand(member.cluster(timeouts={"request": "1s"}))
    caller = stand.connect()
    with timeouts_held():
        caller.send(head("POST", "/clusters/m/x", "Content-Length: 9") + b"part")
        far = member.asked()
    answer = caller.read_message()
    assert answer.status == 408
    assert "timeouts.request" in answer.complaint
    assert (far.read(4), far.is_closed()) == (b"part", True)
    report = stand.report()
    assert report.counters.failures == {("m", "slow_caller"): 1}
    assert report.clusters["m"].last_error is None


def test_a_layer_that_raises_gives_its_place_back(new_stand, member, monkeypatch, logged):
    def broken(*_):
        raise RuntimeError

    monkeypatch.setattr("gateway.kube.discovery.Discovery.handle", broken)
    stand = new_stand(member.cluster(limits={"maxRequests": 1}))
    assert [stand.ask().status for _ in range(2)] == [500, 500]
    assert [bool(entry.get("exc_info")) for entry in logged].count(True) == 2
    logged.clear()
