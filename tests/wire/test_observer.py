"""What is counted, logged and reported of writes that did not suit a member."""

import pytest

from gateway.http.messages import Response
from gateway.http.stream import CLOSED
from gateway.proxy import observer, recent_writes
from tests.lab.processes import eventually
from tests.wire.peers import UNTRANSLATED

JOBS = "/clusters/m/apis/batch/v1/namespaces/n/jobs"


@pytest.fixture
def write(new_stand, member, monkeypatch):
    """write(verdict, name, *fields) makes a create that is answered as translation would."""
    answers = []

    def handle(_, request, reply):
        reply.start(answers.pop())
        return CLOSED

    def send(verdict, name, *fields):
        status = 422 if verdict == "refused" else 201
        answers.append(Response(status, [], verdict=verdict, fields=fields, object_name=name))
        assert caller.ask("POST", JOBS).status == status
        return stand.report()

    monkeypatch.setattr("gateway.kube.discovery.Discovery.handle", handle)
    stand = new_stand(member.cluster(**UNTRANSLATED))
    caller = stand.connect()
    return send


def test_a_verdict_reaches_counters_log_and_report(write, logged):
    write("lossy", "a", "spec.x", "spec.y")
    write("refused", "b", "spec.suspend")
    report = write("lossy", "a", "spec.x", "spec.y")
    assert report.counters.verdicts == {("m", "lossy"): 2, ("m", "refused"): 1}
    assert report.counters.verdict_fields["m", "lossy", "spec.y"] == 2
    recent = report.clusters["m"].recent_writes
    assert [(each.resource, each.namespace, each.name, each.count) for each in recent] == [
        ("jobs", "n", "a", 2),
        ("jobs", "n", "b", 1),
    ]
    eventually(lambda: sum(each["event"] == "request" for each in logged) == 3)
    lines = [each for each in logged if each["event"] == "request"]
    assert [(each["verdict"], each["fields"], each["error"]) for each in lines[:2]] == [
        ("lossy", ["spec.x", "spec.y"], ""),
        ("refused", ["spec.suspend"], "translate"),
    ]


def test_series_and_recent_writes_are_bounded_and_a_loss_outlasts_adapted_writes(
    write, monkeypatch
):
    monkeypatch.setattr(observer, "MAX_FIELD_SERIES", 3)
    monkeypatch.setattr(recent_writes, "MAX_RECENT", 4)
    write("lossy", "lost", "spec.x")
    for number in range(10):
        report = write("adapted", f"job-{number}", f"spec.f{number}")
    assert len(report.counters.verdict_fields) == 4
    assert report.counters.verdict_fields["", "adapted", "other"] == 8
    names = [each.name for each in report.clusters["m"].recent_writes]
    assert names == ["job-9", "job-8", "job-7", "lost"]


@pytest.fixture
def batched(monkeypatch, new_stand, new_member, logged):
    """A gateway whose access log has no timer to speak of, and a count of its lines."""
    monkeypatch.setattr(observer.Observer, "expire", lambda _: None)

    def start(size):
        answer = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size + bytes(size)
        return new_stand(new_member(answer=answer).cluster())

    return start, lambda: sum(each["event"] == "request" for each in logged)


def test_a_full_batch_is_logged_at_once_and_the_rest_at_shutdown(batched):
    start, count_lines = batched
    stand = start(2)
    caller = stand.connect()
    for _ in range(observer.BATCH_EXCHANGES + 1):
        assert caller.ask("GET", "/clusters/m/x").status == 200
    assert count_lines() == observer.BATCH_EXCHANGES
    caller.close()
    stand.drain().result(30)
    assert count_lines() == observer.BATCH_EXCHANGES + 1


def test_a_reload_loses_no_line_that_waited(batched):
    start, count_lines = batched
    stand = start(2)
    assert stand.ask().status == 200
    stand.reload(clusters=[])
    stand.drain().result(30)
    assert count_lines() == 1


@pytest.mark.parametrize(("body", "head"), [(10_001, 1), (1, 20_001)])
def test_a_large_exchange_does_not_wait_for_its_batch(batched, monkeypatch, body, head):
    # The body fits in one TLS record. One that came in two reads would be streamed, and not kept.
    monkeypatch.setattr(observer, "MAX_KEPT_BYTES", 10_000)
    start, count_lines = batched
    assert start(body).ask("/clusters/m/x", "x-padding: " + "x" * head).status == 200
    eventually(lambda: count_lines() == 1)
