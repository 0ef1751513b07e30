"""A write to a CRD or an APIService ends the freshness of what every worker holds."""

import os

import pytest

from gateway.http.failures import Failure
from gateway.kube.discovery import SchemaChanges
from gateway.kube.discovery.changes import SETTLE_SECONDS
from tests.unit.discovery.fakes import DOWN, HANG, KUBECTL_ACCEPT, Call, error, ok

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
CREATED = ok({}, 201)


@pytest.mark.parametrize(
    ("method", "target", "answer", "then"),
    [
        ("POST", CRDS, CREATED, "miss"),
        ("PATCH", f"{CRDS}/a.b.c?fieldManager=kubectl", CREATED, "miss"),
        ("PUT", f"{CRDS}/a.b.c/status", CREATED, "miss"),
        ("DELETE", CRDS, CREATED, "miss"),
        ("POST", "/apis/apiregistration.k8s.io/v1beta1/apiservices", CREATED, "miss"),
        ("POST", CRDS.replace("apiext", "%61piext"), CREATED, "miss"),
        ("POST", CRDS, error(504), "miss"),
        ("POST", CRDS, Failure("closed before it answered"), "miss"),
        ("POST", CRDS, DOWN, "hit"),
        ("POST", CRDS, error(403), "hit"),
        ("POST", f"{CRDS}?dryRun=All", CREATED, "hit"),
        ("HEAD", CRDS, CREATED, "hit"),
        ("POST", "/api/v1/namespaces", CREATED, "hit"),
    ],
)
async def test_only_a_write_that_may_have_happened_invalidates(
    call, member, method, target, answer, then
):
    await call("/apis", Accept=KUBECTL_ACCEPT)
    member.everything = answer
    write = call(target, method=method)
    assert (write.failure or write.response).status == answer.status
    member.everything = None
    assert (await call("/apis", Accept=KUBECTL_ACCEPT)).outcome == (200, then)


async def test_another_worker_knows_before_the_caller_does(call, member, changes, new_discovery):
    theirs = SchemaChanges(os.dup(changes.fileno()))
    worker, other_cluster = new_discovery(changes=theirs), new_discovery("other", theirs)
    for each in (worker, other_cluster):
        await Call(each.handle, "/apis")

    member.answers[CRDS] = HANG
    write, next_calls = call(CRDS, method="POST"), []
    write.start = lambda _: next_calls.append(Call(worker.handle, "/apis"))
    member.seen[-1].reply.start(CREATED)
    assert (await next_calls[0]).outcome == (200, "miss")
    assert Call(other_cluster.handle, "/apis").outcome == (200, "hit")
    theirs.close()


async def test_nothing_is_fresh_until_the_member_has_had_time(call, changes, wait):
    changes.record("old")
    await wait(SETTLE_SECONDS - 1)
    assert [(await call("/apis")).response.cache for _ in range(2)] == ["miss", "miss"]
    await wait(1)
    assert [(await call("/apis")).response.cache for _ in range(2)] == ["miss", "hit"]


async def test_a_fetch_from_before_the_write_is_not_joined(call, member, changes):
    member.answers["/apis"] = HANG
    await call("/apis")
    changes.record("old")
    member.answers["/apis"] = ok(b"new")
    assert (await call("/apis")).body == b"new"


async def test_the_last_good_answer_outlives_a_write(call, member, changes):
    await call("/apis")
    changes.record("old")
    member.everything = DOWN
    assert (await call("/apis")).outcome == (200, "stale")
