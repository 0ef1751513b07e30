"""No caller gets from the cache what the member would not give it."""

import pickle

import pytest

from gateway.http.messages import Request
from gateway.kube.discovery.request import read_discovery_request
from tests.unit.discovery.fakes import DOWN, HANG, KUBECTL_ACCEPT, Call, error, ok, resource_list


def groups(*names):
    return [(b"Impersonate-Group", name) for name in names]


@pytest.mark.parametrize("accept", ["application/json", KUBECTL_ACCEPT])
@pytest.mark.parametrize("token", [None, "wrong"])
async def test_a_stranger_gets_the_members_answer_or_its_failure(call, member, token, accept):
    member.answers["/apis"].headers.append((b"ETag", b'"1"'))
    await call("/apis", Accept=accept)
    assert (await call("/apis", token, Accept=accept, If_None_Match="*")).outcome == (401, "miss")
    member.everything = DOWN
    assert (await call("/apis", token, Accept=accept)).failure is DOWN


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"token": "bob"}),
        ({"privileged": True}, {}),
        ({}, {"Impersonate_User": "eve"}),
        ({}, {"Impersonate_Uid": "1"}),
        ({"Impersonate_Extra_Scopes": "a"}, {"Impersonate_Extra_Scopes": "b"}),
        ({"X_Remote_User": "alice"}, {"X_Remote_User": "eve"}),
        ({"Cookie": "session=1"}, {}),
        ({"X_Some_Proxys_Key": "1"}, {}),
        ({}, {"extra": [(b"Authorization", b"Bearer bob")]}),
        ({"extra": groups(b"a", b"b")}, {"extra": groups(b"a,b")}),
        ({"extra": groups(b"a", b"b")}, {"extra": groups(b"b", b"a")}),
    ],
)
async def test_any_difference_in_identity_is_put_to_the_member(call, first, second):
    await call("/apis", **first)
    assert (await call("/apis", **second)).outcome == (200, "miss")
    assert call("/apis", **first).outcome == (200, "hit")


async def test_header_order_case_and_tracing_do_not_make_a_new_identity(call):
    await call("/apis", Impersonate_User="eve", Kubectl_Session="1", User_Agent="kubectl")
    same = call("/apis", extra=[(b"impersonate-user", b"eve")], Kubectl_Session="2")
    assert same.outcome == (200, "hit")


def test_a_key_holds_no_token():
    request = Request(b"GET", b"/apis", [(b"Authorization", b"Bearer secret")])
    assert b"secret" not in pickle.dumps(read_discovery_request(request).key)


async def test_a_right_to_one_path_opens_no_other(call, member):
    jobs = member.answers["/apis/batch/v1"]
    member.answers["/apis/batch/v1"] = lambda exchange: (
        jobs if exchange.header("authorization") == b"Bearer alice" else error(403)
    )
    assert b"jobs" in (await call("/apis", Accept=KUBECTL_ACCEPT)).body
    await call("/apis/apps/v1", "bob")
    assert (await call("/apis/batch/v1", "bob", Accept="application/json")).outcome == (403, "miss")
    assembled = (await call("/apis", "bob", Accept=KUBECTL_ACCEPT)).body
    assert b"deployments" in assembled
    assert b"jobs" not in assembled


async def test_a_member_that_answers_each_caller_differently_is_not_mixed_up(call, member):
    member.answers["/apis"] = lambda exchange: ok(exchange.header("authorization"))
    for token in ("alice", "bob") * 2:
        assert (await call("/apis", token)).body.decode() == f"Bearer {token}"


async def test_one_cluster_does_not_admit_for_another(call, new_discovery):
    await call("/apis")
    assert (await Call(new_discovery("other").handle, "/apis")).outcome == (200, "miss")


async def test_a_stranger_cannot_join_anothers_fetch(call, member):
    member.answers["/apis"] = HANG
    await call("/apis")
    assert (await call("/apis", "wrong")).outcome == (401, "miss")


async def test_other_callers_do_not_keep_a_revoked_token_alive(call, member, wait):
    await call("/apis")
    member.tokens.remove(b"Bearer alice")
    await wait(30)
    await call("/apis", "bob")
    assert (await call("/apis")).outcome == (401, "miss")


async def test_a_401_ends_every_hit_and_stale_answer_for_that_caller(call, member):
    await call("/apis", Accept=KUBECTL_ACCEPT)
    await call("/apis", "bob")
    member.tokens.remove(b"Bearer alice")
    await call("/version")
    member.everything = DOWN
    assert (await call("/apis", Accept=KUBECTL_ACCEPT)).failure is DOWN
    assert call("/apis", "bob").outcome == (200, "hit")


@pytest.mark.parametrize("status", [403, 404])
async def test_a_refusal_ends_every_form_of_that_path_only(call, member, status):
    await call("/version")
    await call("/apis", Accept=KUBECTL_ACCEPT)
    member.answers["/apis"] = error(status)
    await call("/apis")
    member.everything = DOWN
    assert (await call("/apis", Accept=KUBECTL_ACCEPT)).failure is DOWN
    assert call("/version").outcome == (200, "hit")


async def test_an_answer_that_a_401_overtook_admits_nobody(call, member, wait):
    member.answers["/apis"] = HANG
    await call("/apis")
    member.tokens.clear()
    await call("/version")
    assert (await call("/apis")).outcome == (401, "miss")
    member.seen[0].reply.start(ok(b"late"))
    await wait(0)
    assert (await call("/apis")).outcome == (401, "miss")


async def test_the_ttl_runs_from_the_request_and_not_from_a_slow_answer(call, member, wait):
    member.answers["/apis"] = HANG
    call("/apis")
    await wait(20)
    member.seen[0].reply.start(ok(b"slow"))
    member.tokens.clear()
    await wait(10)
    assert (await call("/apis")).outcome == (401, "miss")


async def test_an_assembly_that_a_401_overtook_admits_nobody(call, member, wait):
    member.answers["/apis/metrics.k8s.io/v1"] = HANG
    await call("/apis", Accept=KUBECTL_ACCEPT)
    last_part = member.seen[-1]
    member.tokens.clear()
    await call("/version")
    last_part.reply.start(resource_list("nodes"))
    await wait(0)
    assert (await call("/apis", Accept=KUBECTL_ACCEPT)).outcome == (401, "miss")
