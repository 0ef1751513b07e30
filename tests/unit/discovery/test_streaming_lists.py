from functools import partial

import pytest

from gateway.http.failures import caller_left
from gateway.http.messages import Response
from gateway.kube.streaming_lists import LEARN_SECONDS, VERSION_SECONDS, StreamingLists
from tests.unit.discovery.fakes import DOWN, HANG, Call, error, ok

PODS = "/api/v1/pods"
STREAMING = f"{PODS}?watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan"


@pytest.fixture
def lists(member):
    member.answers[PODS] = Response(200, [], b"event\n", complete=False)
    return StreamingLists(member)


@pytest.fixture
def call(lists):
    return partial(Call, lists.handle)


def runs(member, version):
    member.answers["/version"] = ok({"gitVersion": version})


@pytest.mark.parametrize(
    ("version", "status"),
    [("v1.9.8", 422), ("v1.18.20-eks-c9f1ce", 422), ("v1.19.0", 200), ("v1.34.1+k3s1", 200)],
)
async def test_only_members_before_1_19_have_it_refused(call, lists, member, version, status):
    runs(member, version)
    assert ((await call(STREAMING)).response.status, lists.version) == (status, version)
    assert member.seen[0].aborted == (status == 422)


@pytest.mark.parametrize(
    "target",
    [
        f"{PODS}?watch=true",
        f"{PODS}?sendInitialEvents=true",
        f"{PODS}?watch=true&sendInitialEvents=false",
        f"{PODS}?watch=true&labelSelector=sendInitialEvents",
        f"{PODS}/a/proxy?watch=true&sendInitialEvents=true",
    ],
)
async def test_other_requests_go_straight_to_the_member(call, member, target):
    made = call(target)
    assert [each.reply for each in member.seen] == [made]


async def test_it_is_refused_without_a_resource_version_match_too(call):
    made = await call(f"{PODS}?watch=1&sendInitialEvents=true")
    assert "requires setting resourceVersionMatch" in made.json()["message"]


async def test_a_caller_that_the_member_turns_away_hears_only_from_it(call, member):
    assert (await call(STREAMING, "wrong")).json() == {"kind": "Status", "code": 401}
    assert member.paths == [PODS]
    await call(STREAMING)
    member.answers[PODS] = error(403)
    assert (await call(STREAMING)).json() == {"kind": "Status", "code": 403}


async def test_a_burst_learns_the_version_once_as_the_caller(call, member):
    member.answers["/version"] = HANG
    calls = [await call(STREAMING, Impersonate_User="eve", privileged=True) for _ in range(5)]
    asked = member.seen[1]
    asked.reply.start(ok({"gitVersion": "v1.16.4"}))
    assert [(await each).response.status for each in calls] == [422] * 5
    assert member.paths.count("/version") == 1
    assert (asked.header("impersonate-user"), asked.request.privileged) == (b"eve", True)


async def test_an_upgrade_and_a_rollback_are_noticed(call, member, wait):
    for version, status in (("v1.18.8", 422), ("v1.19.0", 200), ("v1.18.8", 422)):
        runs(member, version)
        assert (await call(STREAMING)).response.status == status
        await wait(VERSION_SECONDS)


async def test_a_current_members_watch_is_relayed_and_the_next_is_not_touched(call, member):
    runs(member, "v1.34.3")
    first = await call(STREAMING)
    member.seen[0].reply.write(b"bookmark\n")
    assert ((await first).body, first.done) == (b"event\nbookmark\n", False)
    first.stream.abort(caller_left())
    await first
    assert member.seen[0].aborted
    second = call(STREAMING)
    assert member.seen[-1].reply is second


@pytest.mark.parametrize(
    "trouble", [error(403), DOWN, HANG, ok(b"<html>"), ok([]), ok({"gitVersion": "v0.0.0-master"})]
)
async def test_an_unreadable_version_means_refusal_unless_we_knew_better(
    call, member, wait, trouble
):
    member.answers["/version"] = trouble
    unknown = call(STREAMING)
    await wait(LEARN_SECONDS)
    assert unknown.response.status == 422
    assert b"/version cannot be read" in unknown.header("warning")

    runs(member, "v1.34.3")
    call(STREAMING)
    await wait(VERSION_SECONDS)
    member.answers["/version"] = trouble
    known = call(STREAMING)
    await wait(LEARN_SECONDS)
    assert known.response.status == 200
