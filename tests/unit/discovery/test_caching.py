"""What is cached, for how long, and what the member is spared."""

import pytest

from gateway.http.failures import Failure, caller_left
from gateway.http.messages import Response
from gateway.kube.discovery import cache, fetch
from tests.unit.discovery.fakes import DOWN, HANG, KUBECTL_ACCEPT, Call, error, ok


@pytest.mark.parametrize(
    "target",
    [
        "/api",
        "/api/v1?timeout=32s",
        "/apis/",
        "/apis/apps",
        "/apis/rbac.authorization.k8s.io/v1beta1",
        "/version/",
        "/openapi/v2",
        "/openapi/v3",
        "/openapi/v3/apis/apps/v1?hash=3258B508&timeout=32s",
    ],
)
async def test_a_document_is_fetched_once_and_then_answered_at_once(call, member, target):
    member.everything = ok(b"document")
    assert (await call(target)).outcome == (200, "miss")
    second = call(target)
    assert (second.outcome, second.body, second.done) == ((200, "hit"), b"document", True)
    assert [each.request.target for each in member.seen] == [target.encode()]


@pytest.mark.parametrize(
    ("target", "options"),
    [
        ("/healthz", {}),
        ("/readyz", {}),
        ("/api/v1/secrets", {}),
        ("/api/v1%2Fsecrets", {}),
        ("/apis/apps/v1/deployments", {}),
        ("/apis/apps%2Fv1/deployments", {}),
        ("/apis/../metrics", {}),
        ("/openapi/v3/../../metrics", {}),
        ("/apis?access_token=secret", {}),
        ("/versions", {}),
        ("/apis", {"method": "POST"}),
        ("/apis", {"method": "HEAD"}),
        ("/apis", {"upgrade": b"websocket"}),
        ("/openapi/v2", {"Range": "bytes=0-9"}),
    ],
)
async def test_anything_else_goes_straight_to_the_member(call, member, target, options):
    member.everything = ok(b"answer")
    for _ in range(2):
        made = call(target, **options)
        assert member.seen[-1].request is made.request
        assert member.seen[-1].reply is made
        await made


async def test_a_ttl_of_zero_leaves_every_request_to_the_member(new_discovery, member):
    made = Call(new_discovery(ttl=0).handle, "/apis", Accept=KUBECTL_ACCEPT)
    assert member.seen[0].reply is made
    assert made.json()["kind"] == "APIGroupList"


async def test_an_entry_lasts_for_the_ttl(call, wait):
    await call("/apis")
    await wait(29)
    assert (await call("/apis")).outcome == (200, "hit")
    await wait(1)
    assert (await call("/apis")).outcome == (200, "miss")


async def test_each_form_of_a_document_has_its_own_entry(call, member):
    member.answers["/openapi/v2"] = lambda _: ok(b"form %d" % len(member.seen))
    forms = [{}, {"Accept": "application/json"}, {"Accept_Encoding": "gzip"}]
    for _ in range(2):
        bodies = [(await call("/openapi/v2", **form)).body for form in forms]
        assert bodies == [b"form 1", b"form 2", b"form 3"]
    assert (await call("/openapi/v2?hash=AB")).body == b"form 4"
    assert (await call("/openapi/v2?timeout=5s")).body == b"form 1"


@pytest.mark.parametrize(
    "answer", [error(404), error(503), error(301), ok(b"", Cache_Control="no-store")]
)
async def test_errors_and_no_store_answers_are_not_kept(call, member, answer):
    member.answers["/apis"] = answer
    for _ in range(2):
        assert (await call("/apis")).outcome == (answer.status, "miss")


async def test_a_body_cut_short_is_a_failure_and_is_not_kept(call, member):
    member.answers["/apis"] = Response(200, [], b'{"kind"', complete=False)
    made = await call("/apis")
    member.seen[0].reply.abort(Failure("cut short"))
    assert ((await made).response, made.failure.message) == (None, "cut short")
    await call("/apis")
    assert len(member.seen) == 2


async def test_headers_about_one_request_are_not_replayed(call, member):
    member.answers["/apis"] = ok(b"{}", Set_Cookie="session=1")
    miss = await call("/apis")
    assert (miss.header("audit-id"), miss.header("set-cookie")) == (b"1", b"session=1")
    miss.response.headers.clear()
    call("/apis").response.headers.clear()
    names = [name for name, _ in call("/apis").response.headers]
    assert names == [b"Content-Type", b"ETag", b"Content-Length", b"Date"]


async def test_concurrent_misses_share_a_fetch_that_survives_its_first_caller(call, member):
    member.everything = HANG
    first, *others = [await call("/apis") for _ in range(5)]
    first.stream.abort(caller_left())
    await first
    (only,) = member.seen
    only.reply.start(ok(b"shared", Audit_Id="first"))
    assert [((await each).body, each.header("audit-id")) for each in others] == [
        (b"shared", None)
    ] * 4


@pytest.mark.parametrize(
    "headers",
    [{"Cache_Control": "no-cache"}, {"Cache_Control": "max-age=0"}, {"Pragma": "no-cache"}],
)
async def test_no_cache_goes_to_the_member_and_renews_the_entry(call, member, headers):
    await call("/apis")
    member.answers["/apis"] = ok(b"new")
    assert (await call("/apis", **headers)).body == b"new"
    assert call("/apis").body == b"new"


async def test_a_late_answer_does_not_replace_a_newer_one(call, member, wait):
    member.answers["/apis"] = HANG
    await call("/apis")
    await wait(1)
    member.answers["/apis"] = ok(b"new")
    await call("/apis", Cache_Control="no-cache")
    member.seen[0].reply.start(ok(b"old"))
    await wait(0)
    assert call("/apis").body == b"new"


async def test_a_caller_gets_304_though_the_member_has_no_etags(call, member, wait):
    etag = (await call("/apis")).header("etag").decode()
    hit = call("/apis", If_None_Match=f'"other", W/{etag}')
    assert (hit.outcome, hit.body, hit.header("content-length")) == ((304, "hit"), b"", None)
    await wait(30)
    assert (await call("/apis", If_None_Match=etag)).outcome == (304, "miss")
    assert member.seen[-1].header("if-none-match") is None
    member.answers["/apis"] = ok(b"new")
    await wait(30)
    assert (await call("/apis", If_None_Match=etag)).body == b"new"


async def test_the_members_etag_spares_it_the_body(call, member, wait):
    member.answers["/openapi/v2"] = ok(b"large", ETag='"1"')
    await call("/openapi/v2")
    await wait(30)
    for token in ("alice", "bob"):
        renewed = await call("/openapi/v2", token)
        assert member.seen[-1].header("if-none-match") == b'"1"'
        assert (renewed.outcome, renewed.body) == ((200, "miss"), b"large")
        assert renewed.header("content-length") == b"5"
        assert call("/openapi/v2", token).outcome == (200, "hit")


@pytest.mark.parametrize("trouble", [DOWN, Failure("full", 429), error(500), error(429)])
async def test_a_failing_member_is_covered_for_stale_if_error(call, member, wait, trouble):
    good = await call("/apis")
    member.everything = trouble
    await wait(329)
    stale = await call("/apis", If_None_Match=good.header("etag").decode())
    assert (stale.outcome, stale.body) == ((200, "stale"), good.body)
    assert stale.header("warning").startswith(b'299 - "skewgate: cluster old ')
    assert (stale.header("etag"), stale.header("cache-control")) == (None, b"no-store")
    await wait(1)
    late = await call("/apis")
    assert (late.failure or late.response).status == trouble.status


async def test_no_cache_is_never_answered_stale(call, member):
    await call("/apis")
    member.everything = DOWN
    assert (await call("/apis", Cache_Control="no-cache")).failure is DOWN


async def test_a_silent_member_is_covered_and_its_late_answer_kept(call, member, wait):
    await call("/apis")
    await wait(30)
    member.everything = HANG
    made = call("/apis")
    await wait(fetch.SLOW_FETCH_SECONDS)
    assert made.outcome == (200, "stale")
    member.seen[-1].reply.start(ok(b"late"))
    await wait(0)
    assert call("/apis").body == b"late"


async def test_a_fetch_that_is_never_answered_ends_in_504(call, member, wait):
    member.everything = HANG
    made = call("/apis")
    await wait(fetch.FETCH_SECONDS)
    assert (made.failure.status, member.seen[0].aborted) == (504, True)


async def test_an_answer_too_large_to_keep_passes_through(call, member, store):
    body = b"x" * (store.max_document_bytes + 1)
    member.answers["/openapi/v2"] = ok(body)
    assert (await call("/openapi/v2")).body == body
    member.seen.clear()
    again = await call("/openapi/v2")
    assert (again.outcome, again.body, again.done) == ((200, "miss"), body, True)
    assert len(member.seen) == 1
    assert store.size < 10_000


async def test_a_large_hit_goes_at_the_callers_pace(call, member):
    body = bytes(range(256)) * 4096
    member.answers["/openapi/v2"] = ok(body)
    await call("/openapi/v2")
    slow = call("/openapi/v2")
    slow.pause_at_start = True
    assert len((await slow).body) == len(body) // 4
    slow.stream.resume()
    assert ((await slow).body, slow.done, slow.outcome) == (body, True, (200, "hit"))


async def test_fetches_beyond_the_bound_belong_to_their_callers(call, member, monkeypatch):
    monkeypatch.setattr(cache, "MAX_FETCHES", 2)
    member.everything = HANG
    for token in "abcd":
        made = await call("/apis", token)
        made.stream.abort(caller_left())
        await made
    assert [each.aborted for each in member.seen] == [False, False, True, True]


async def test_unfinished_bodies_are_bounded_together(call, member, store):
    member.everything = Response(200, [], b"x" * store.max_document_bytes, complete=False)
    calls = [await call("/openapi/v2", token) for token in "abcde"]
    assert [bool(each.body) for each in calls] == [False, False, False, False, True]


async def test_closing_empties_the_cache_and_fails_no_waiting_caller(
    call, discovery, member, store
):
    await call("/api")
    member.everything = HANG
    waiting = await call("/apis")
    member.everything = None
    discovery.close()
    assert (await waiting).outcome == (200, "miss")
    assert (member.seen[1].aborted, store.size) == (True, 0)


async def test_a_caller_that_left_hears_nothing_and_its_fetch_serves_the_next(call, member):
    member.answers["/version"] = HANG
    left, staying = call("/version"), call("/version")
    left.stream.abort(DOWN)
    [exchange] = member.seen
    exchange.reply.start(ok(b"{}"))
    await staying
    assert (left.response, staying.outcome) == (None, (200, "miss"))
    assert (await call("/version")).outcome == (200, "hit")
