"""A refresh of aggregated discovery asks only for what can have changed."""

import time

import pytest

from gateway.kube.discovery import aggregated
from gateway.kube.discovery.continuity import MAX_AGE_SECONDS
from tests.unit.discovery.fakes import (
    DOWN,
    KUBECTL_ACCEPT,
    error,
    group_list,
    ok,
    resource_list,
)

APPS, BATCH, METRICS = "/apis/apps/v1", "/apis/batch/v1", "/apis/metrics.k8s.io/v1"
CHEAP = {"/version", "/apis", METRICS}
WHOLE = CHEAP | {APPS, BATCH}


@pytest.fixture
async def refresh(call, member, wait):
    """After a first poll. Each call waits out the TTL, and gives the answer and what it cost."""

    async def poll(seconds=30, token="alice", **headers):
        await wait(seconds)
        member.seen.clear()
        answer = await call("/apis", token, Accept=KUBECTL_ACCEPT, **headers)
        assert len(set(member.paths)) == len(member.paths)
        return answer, set(member.paths)

    await call("/version")
    await poll(0)
    return poll


async def test_built_in_groups_are_neither_asked_for_nor_parsed_again(refresh, monkeypatch):
    first, _ = await refresh(0)
    monkeypatch.delattr(aggregated, "read_resources")
    for _ in range(3):
        answer, asked = await refresh()
        assert (answer.body, answer.outcome, asked) == (first.body, (200, "miss"), CHEAP)
        assert (await refresh(0))[1] == set()


async def test_a_version_that_was_just_read_is_not_read_again(refresh, call, wait):
    await wait(30)
    await call("/version", Accept="application/json, */*")
    assert (await refresh(0))[1] == CHEAP - {"/version"}


async def test_a_restart_shows_within_the_ttl(refresh, member, wait):
    await wait(1)
    member.interrupted_at, member.answers[APPS] = time.monotonic(), resource_list("daemonsets")
    answer, asked = await refresh(29)
    assert (b"daemonsets" in answer.body, asked) == (True, WHOLE)
    assert (await refresh())[1] == CHEAP


async def test_an_upgrade_behind_a_proxy_shows_within_the_ttl_of_the_last_version_check(
    refresh, call, member, wait
):
    await wait(30)
    await call("/version")
    member.answers |= {"/version": ok({"gitVersion": "v1.17.0"}), APPS: resource_list("daemonsets")}
    await refresh(20)
    assert b"daemonsets" in (await refresh(10))[0].body


async def test_everything_is_read_again_in_the_end(refresh):
    assert (await refresh(MAX_AGE_SECONDS - 30))[1] == CHEAP
    assert (await refresh(31))[1] == WHOLE


@pytest.mark.parametrize("trouble", [error(403), error(500), DOWN])
async def test_without_a_version_nothing_is_taken_for_unchanged(refresh, member, trouble):
    member.answers["/version"] = trouble
    assert (await refresh())[1] == WHOLE


async def test_no_cache_reads_everything(refresh):
    assert (await refresh(Cache_Control="no-cache"))[1] == WHOLE - {"/version"}


async def test_a_crd_in_a_group_with_a_built_in_name_is_always_asked_for(refresh, member):
    path = "/apis/resource.k8s.io/v1"
    member.answers["/apis"] = group_list("apps", "resource.k8s.io")
    member.answers[path] = ok({"resources": [{"name": "claims", "singularName": "claim"}]})
    for _ in range(2):
        assert (await refresh())[1] == {"/version", "/apis", path}


async def test_a_group_that_is_down_does_not_make_refreshes_dear(refresh, member):
    member.answers[METRICS] = error(503)
    for _ in range(2):
        answer, asked = await refresh()
        assert (answer.body.count(b'"Stale"'), asked) == (1, CHEAP)


async def test_unchanged_groups_cover_an_outage_however_long_ago_they_were_read(refresh, member):
    good, _ = await refresh(900)
    member.everything = DOWN
    stale, _ = await refresh()
    assert (stale.body, stale.outcome) == (good.body, (200, "stale"))


async def test_another_callers_groups_are_not_reused(refresh):
    assert (await refresh(token="bob"))[1] == WHOLE - {"/version"}


@pytest.mark.parametrize("status", [401, 403])
async def test_a_caller_that_is_now_refused_gets_the_refusal(refresh, member, status):
    await refresh()
    member.answers["/apis"] = error(status)
    assert (await refresh())[0].outcome == (status, "miss")


async def test_a_groups_own_path_still_needs_the_members_consent(refresh, call, member):
    await refresh()
    member.answers[APPS] = error(403)
    assert (await call(APPS, Accept="application/json")).outcome == (403, "miss")
    assert b"deployments" not in (await refresh())[0].body
