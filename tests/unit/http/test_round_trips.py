"""Whatever the bytes and their splits, a message keeps its meaning and its framing."""

import pytest
from hypothesis import HealthCheck, given, settings

from tests.unit.http.circuit import Circuit, Http1, Http2, Message
from tests.unit.http.messages import (
    FINE,
    INNOCENT,
    exchanges,
    hostile_requests,
    hostile_responses,
    sizes,
)

seeded = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)


@pytest.mark.parametrize("member", [Http1, Http2])
@pytest.mark.parametrize("caller", [Http1, Http2])
@settings(seeded, max_examples=60)
@given(pairs=exchanges(), sizes=sizes)
def test_any_split_of_the_bytes_gives_the_same_exchange(caller, member, pairs, sizes):
    requests, responses = zip(*pairs, strict=True)
    answers = {request.start: response for request, response in pairs}
    circuit = Circuit(caller, member, lambda request: answers[request.start], sizes)
    got = caller.decode(circuit.call(*requests), [each.start[0] for each in requests])
    assert [each.meaning for each in circuit.arrived] == [each.meaning for each in requests]
    assert [got[turn].meaning for turn in sorted(got)] == [each.meaning for each in responses]


def assert_nothing_was_made_up(got, sent):
    start, headers, body, trailers = got.meaning
    assert start == sent.start
    assert set(headers + trailers) <= {(n, v.strip()) for n, v in sent.headers + sent.trailers}
    assert body in (b"".join(sent.chunks), b"")


@pytest.mark.parametrize(("caller", "member"), [(Http2, Http1), (Http1, Http2)])
@settings(seeded, max_examples=200)
@given(request=hostile_requests, sizes=sizes)
def test_no_request_breaks_the_framing_toward_the_member(caller, member, request, sizes):
    circuit = Circuit(caller, member, lambda _: FINE, sizes)
    circuit.call(request)
    if caller is Http2 and circuit.arrived:  # in HTTP/1.1, a line break is the caller's own syntax
        [arrived] = circuit.arrived
        assert_nothing_was_made_up(arrived, request)
    assert caller.decode(circuit.call(INNOCENT), [b"POST"])[0].meaning == FINE.meaning
    assert circuit.arrived[-1].meaning == INNOCENT.meaning


@pytest.mark.parametrize(("caller", "member"), [(Http2, Http1), (Http1, Http2)])
@settings(seeded, max_examples=200)
@given(response=hostile_responses, sizes=sizes)
def test_no_response_breaks_the_framing_toward_the_caller(caller, member, response, sizes):
    first = Message((b"GET", b"/hostile"))
    circuit = Circuit(caller, member, lambda r: response if r.start == first.start else FINE, sizes)
    got = caller.decode(circuit.call(first, INNOCENT), [b"GET", b"POST"])
    if member is Http2 and 0 in got:
        assert_nothing_was_made_up(got[0], response)
    if caller is Http2 or 1 in got:  # an HTTP/1.1 caller loses its connection to a broken answer
        assert got[1].meaning == FINE.meaning
