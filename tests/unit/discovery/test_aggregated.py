"""Aggregated discovery for members that have only the legacy documents."""

import gzip
import json

import pytest

from gateway.kube.discovery import assembly
from gateway.kube.discovery.aggregated import read_index, read_resources, wanted_version
from gateway.kube.discovery.fetch import SLOW_FETCH_SECONDS
from tests.unit.discovery.fakes import (
    DOWN,
    HANG,
    KUBECTL_ACCEPT,
    V2,
    V2BETA1,
    error,
    group_list,
    ok,
    resource_list,
)

METRICS = "/apis/metrics.k8s.io/v1"
HEALTHY = {
    "apps": ("Current", ["deployments"]),
    "batch": ("Current", ["jobs"]),
    "metrics.k8s.io": ("Current", ["nodes"]),
}


@pytest.fixture
def apis(call):
    return lambda **headers: call("/apis?timeout=32s", **{"Accept": KUBECTL_ACCEPT, **headers})


def summary(made):
    return {
        group["metadata"].get("name"): (
            version["freshness"],
            [each["resource"] for each in version.get("resources", [])],
        )
        for group in made.json()["items"]
        for version in group["versions"]
    }


@pytest.mark.parametrize(
    ("accept", "version"),
    [
        (KUBECTL_ACCEPT, "v2"),
        (f"{V2BETA1}, application/json", "v2beta1"),
        (f"{V2};profile=nopeer,{V2}", "v2"),
        (f"{V2.replace('v2', 'v3')},{V2BETA1}", "v2beta1"),
        (f"application/json;q=0.9,{V2}", "v2"),
        (f"application/json,{V2}", None),
        (V2.replace("json", "vnd.kubernetes.protobuf"), None),
        (f"{V2};q=0", None),
        (f"{V2};q=high", None),
        ("*/*", None),
        ("", None),
    ],
)
def test_the_callers_accept_picks_the_version(accept, version):
    assert wanted_version(accept.encode()) == version


def test_the_preferred_version_comes_first():
    versions = [{"version": name} for name in ("v2", "v1", "v1beta1")]
    group = {"name": "a", "versions": versions, "preferredVersion": {"version": "v1"}}
    body = json.dumps({"kind": "APIGroupList", "groups": [group]})
    assert [each.version for each in read_index(b"/apis", body)] == ["v1", "v2", "v1beta1"]


def test_a_subresource_without_a_parent_gets_one_with_an_empty_kind():
    legacy = {"name": "pods/cpu", "kind": "Metric", "namespaced": True, "verbs": None}
    (parent,) = read_resources(json.dumps({"resources": [legacy]}))
    assert (parent["resource"], parent["scope"]) == ("pods", "Namespaced")
    assert parent["responseKind"] == {"group": "", "version": "", "kind": ""}
    assert [each["subresource"] for each in parent["subresources"]] == ["cpu"]


async def test_it_is_built_as_the_caller_and_then_costs_the_member_nothing(apis, call, member):
    cold = await apis(Impersonate_User="eve", privileged=True)
    assert (summary(cold), cold.outcome) == (HEALTHY, (200, "miss"))
    assert {(e.header("impersonate-user"), e.request.privileged) for e in member.seen} == {
        (b"eve", True)
    }
    warm = apis(Impersonate_User="eve", privileged=True)
    assert (warm.body, warm.outcome, len(member.seen)) == (cold.body, (200, "hit"), 4)


async def test_the_core_group_is_built_in_the_version_asked_for(call):
    made = await call("/api", Accept=V2BETA1)
    assert summary(made) == {None: ("Current", ["pods"])}
    assert made.json()["apiVersion"] == "apidiscovery.k8s.io/v2beta1"
    assert made.header("content-type").decode() == V2BETA1


async def test_it_is_only_as_fresh_as_its_oldest_part(apis, call, member, wait):
    await call("/apis/apps/v1", Accept="application/json")
    await wait(20)
    await apis()
    member.answers["/apis/apps/v1"] = resource_list("daemonsets")
    await wait(10)
    assert summary(await apis())["apps"] == ("Current", ["daemonsets"])


async def test_no_cache_reaches_every_part(apis, member):
    await apis()
    await apis(Cache_Control="no-cache")
    assert sorted(member.paths[:4]) == sorted(member.paths[4:])


async def test_a_members_own_document_is_left_alone(apis, member):
    member.answers["/apis"] = ok(b"its own", Content_Type=V2)
    assert (await apis()).body == b"its own"
    assert (apis().outcome, member.paths) == ((200, "hit"), ["/apis"])


@pytest.mark.parametrize(
    "unreadable", [error(406), ok(gzip.compress(b"{}"), Content_Encoding="gzip")]
)
async def test_an_index_that_we_cannot_read_is_asked_for_in_plain_json(apis, member, unreadable):
    index = member.answers["/apis"]
    member.answers["/apis"] = lambda asked: unreadable if asked.header("accept-encoding") else index
    assert summary(await apis(Accept_Encoding="gzip")) == HEALTHY


@pytest.mark.parametrize(
    "trouble",
    [error(503), error(404), DOWN, ok(b"<html>"), ok({}), ok({"resources": [{"name": 1}]})],
)
async def test_a_failing_group_is_stale_and_the_rest_is_served(apis, member, trouble):
    member.answers[METRICS] = trouble
    assert summary(await apis()) == HEALTHY | {"metrics.k8s.io": ("Stale", [])}


async def test_a_groups_error_is_not_cached(apis, member):
    good, member.answers[METRICS] = member.answers[METRICS], error(503)
    await apis()
    member.answers[METRICS] = good
    member.seen.clear()
    assert (summary(await apis()), member.paths) == (HEALTHY, [METRICS])


async def test_a_group_that_goes_down_keeps_its_resources_and_is_stale(apis, member, wait):
    await apis()
    await wait(30)
    member.answers[METRICS] = error(503)
    assert summary(await apis()) == HEALTHY | {"metrics.k8s.io": ("Stale", ["nodes"])}


async def test_a_hanging_group_holds_up_one_request_briefly_and_the_next_not_at_all(
    apis, member, wait
):
    member.answers[METRICS] = HANG
    first = apis()
    await wait(SLOW_FETCH_SECONDS)
    assert summary(first) == HEALTHY | {"metrics.k8s.io": ("Stale", [])}
    assert (await apis()).body == first.body
    assert member.paths.count(METRICS) == 1


async def test_a_member_that_is_down_keeps_its_groups_current(apis, member, wait):
    good = await apis()
    await wait(30)
    member.everything = error(503)
    member.seen.clear()
    stale = await apis()
    assert (stale.body, stale.outcome, member.paths) == (good.body, (200, "stale"), ["/apis"])
    assert b"cluster old answers 503" in stale.header("warning")


async def test_a_member_that_dies_half_way_keeps_its_groups_current(apis, member, wait):
    good = await apis()
    await wait(30)
    member.answers["/apis/batch/v1"] = member.answers[METRICS] = DOWN
    stale = await apis()
    assert (stale.body, stale.outcome) == (good.body, (200, "stale"))


async def test_with_most_groups_failing_the_caller_gets_the_legacy_index(apis, member):
    member.answers["/apis/batch/v1"] = member.answers[METRICS] = error(403)
    assert (await apis()).json()["kind"] == "APIGroupList"


@pytest.mark.parametrize("body", [b"<html>", b'{"kind": "APIGroupList", "groups": 3}', b"[" * 9999])
async def test_an_index_that_makes_no_sense_is_passed_on(apis, member, body):
    member.answers["/apis"] = ok(body)
    assert (await apis()).body == body


@pytest.mark.parametrize("name", ["../api/v1/secrets?", "apps/v1?hash=", "a\r\nX: y", "a/b"])
async def test_a_groups_name_cannot_steer_the_callers_credential(call, member, name):
    member.answers["/apis"] = group_list("apps", name)
    assert summary(await call("/apis", Accept=V2))[name] == ("Stale", [])
    assert member.paths == ["/apis", "/apis/apps/v1"]


async def test_the_fan_out_is_bounded(apis, member):
    names = [f"group{number}" for number in range(50)]
    member.answers = {f"/apis/{name}/v1": HANG for name in names} | {"/apis": group_list(*names)}
    await apis()
    assert len(member.seen) == 1 + assembly.FAN_OUT


@pytest.mark.parametrize(("bound", "value"), [("MAX_GROUP_VERSIONS", 2), ("MAX_PARSED_BYTES", 350)])
async def test_too_much_to_build_from_leaves_the_legacy_index(apis, monkeypatch, bound, value):
    monkeypatch.setattr(assembly, bound, value)
    assert (await apis()).json()["kind"] == "APIGroupList"
