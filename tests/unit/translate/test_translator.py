"""The handler in front of a scripted member, for faults that real ones do not produce."""

import asyncio
import gzip
import json
from types import SimpleNamespace

import pytest

from gateway.config.schema import Cluster
from gateway.http.coroutines import IncomingResponse, fetch, fetch_whole
from gateway.http.failures import Failure
from gateway.http.messages import Request, Response, header
from gateway.http.stream import CLOSED
from gateway.kube.codec.media_types import MERGE_PATCH
from gateway.kube.translate.contention import MAX_ATTEMPTS
from gateway.kube.translate.handler import Translator
from tests.unit.translate.manifests import collection, cron_job
from tests.unit.translate.schemas import CRON_JOB_1_18

NEW, OLD = collection("CronJob", "batch/v1"), collection("CronJob", "batch/v1beta1")
CREDENTIALS = [
    (b"Authorization", b"Bearer secret"),
    (b"Impersonate-Group", b"a"),
    (b"Impersonate-Group", b"b"),
]


def answer(document, status=200, headers=()):
    headers = [(b"Content-Type", b"application/json"), *headers]
    return Response(status, headers, json.dumps(document).encode())


def resource_list(*names):
    return answer({"resources": [{"name": name} for name in names]})


def is_question_about_rights(request):
    return b"skewgate" in (header(request.headers, b"content-type") or b"")


class Member:
    """A member with CronJob in batch/v1beta1 alone. An answer may be a function of the reply."""

    def __init__(self):
        kinds = [{"group": "batch", "version": "v1beta1", "kind": "CronJob"}]
        definition = CRON_JOB_1_18.node | {"x-kubernetes-group-version-kind": kinds}
        stored = cron_job(api_version="batch/v1beta1")
        stored["metadata"]["resourceVersion"] = "7"
        self.requests = []
        self.aborted = False
        self.answers = {
            "GET /version": answer({"gitVersion": "v1.18.0"}),
            "GET /apis/batch/v1": resource_list("jobs"),
            "GET /apis/batch/v1beta1": resource_list("cronjobs"),
            "GET /openapi/v2": answer({"definitions": {"CronJob": definition}}),
            f"GET {OLD}/report": answer(stored),
            f"PATCH {OLD}/report": answer(stored),
            f"POST {OLD}": answer(stored, 201),
        }

    def __call__(self, request, reply):
        self.requests.append(request)
        key = f"{request.method.decode()} {request.target.decode().partition('?')[0]}"
        found = self.answers.get(key, Response(404, [], b"404 page not found"))
        if is_question_about_rights(request):
            found = self.answers.get("rights", Response(415, []))
        if callable(found):
            found(reply)
            return self
        reply.start(found)
        return CLOSED

    def abort(self, failure):
        self.aborted = True

    def pause(self): ...
    def resume(self): ...

    def sent(self, method):
        return [r for r in self.requests if r.method == method and not is_question_about_rights(r)]


@pytest.fixture
def member():
    return Member()


def translator(member, ttl=60):
    settings = {"name": "legacy", "server": "https://127.0.0.1:1", "discovery": {"ttl": f"{ttl}s"}}
    return Translator(Cluster.model_validate(settings), member).handle


def request(method, target, body=None, **headers):
    fields = [(name.replace("_", "-").encode(), value.encode()) for name, value in headers.items()]
    data = body if isinstance(body, bytes) else b"" if body is None else json.dumps(body).encode()
    return Request(method.encode(), target.encode(), CREDENTIALS + fields, data, privileged=True)


async def call(handler, *args, **headers):
    return await fetch_whole(handler, request(*args, **headers), 10**8)


@pytest.mark.parametrize(
    "target",
    [
        "/api/v1/pods",
        "/apis/shop.example/v1",
        "/apis/batch/v1/namespaces/cronjobs/jobs",
        "/healthz",
    ],
)
def test_other_traffic_goes_straight_through(member, target):
    sent = request("GET", target)
    translator(member)(sent, CLOSED)  # with no event loop, a task would raise
    assert member.requests == [sent]


async def test_a_read_in_a_version_that_the_member_serves_is_never_touched(member):
    member.answers["GET /apis/batch/v1"] = resource_list("cronjobs")
    handle = translator(member)
    sent = request("GET", NEW, accept="application/cbor")
    await fetch_whole(handle, sent, 1000)
    assert member.requests[-1] == sent

    member.requests.clear()
    handle(sent, CLOSED)
    assert member.requests == [sent]  # at once, now that it is known


async def test_a_caller_that_leaves_an_untranslated_watch_ends_it(member):
    member.answers["GET /apis/batch/v1"] = resource_list("cronjobs")
    member.answers[f"GET {NEW}"] = lambda reply: reply.start(Response(200, [], complete=False))
    async with fetch(translator(member), request("GET", f"{NEW}?watch=1")):
        assert not member.aborted
    assert member.aborted


async def test_every_request_to_the_member_is_made_as_the_caller(member):
    patch = {"spec": {"schedule": "@daily"}}
    response = await call(
        translator(member), "PATCH", f"{NEW}/report", patch, content_type=MERGE_PATCH
    )
    assert response.status == 200
    assert len(member.requests) > 3
    assert all(sent.headers[:3] == CREDENTIALS and sent.privileged for sent in member.requests)
    assert json.loads(member.requests[-1].body) == patch


async def test_an_unauthenticated_caller_learns_nothing_from_what_others_looked_up(member):
    handle = translator(member)
    assert (await call(handle, "POST", NEW, cron_job(timeZone="UTC"))).status == 422
    member.answers["rights"] = answer({"kind": "Status"}, 401)
    assert (await call(handle, "POST", NEW, cron_job(timeZone="UTC"))).status == 401


@pytest.mark.parametrize(("version", "attempts"), [(None, MAX_ATTEMPTS), ("6", 1)])
async def test_a_conflict_is_retried_unless_the_caller_set_the_condition(
    member, monkeypatch, version, attempts
):
    monkeypatch.setattr("gateway.kube.translate.contention.BACKOFF_SECONDS", 0)
    member.answers[f"PATCH {OLD}/report"] = answer({"kind": "Status"}, 409)
    patch = {"metadata": {"resourceVersion": version}, "spec": {"timeZone": ""}}
    response = await call(
        translator(member), "PATCH", f"{NEW}/report", patch, content_type=MERGE_PATCH
    )
    assert (response.status, len(member.sent(b"PATCH"))) == (409, attempts)


async def test_a_member_without_dry_runs_gets_a_write_once(member):
    member.answers["GET /version"] = answer({"gitVersion": "v1.9.8"})
    await call(translator(member), "POST", NEW, cron_job(job={"ttlSecondsAfterFinished": 1}))
    assert [sent.target.decode() for sent in member.sent(b"POST")] == [OLD]


async def test_an_upgrade_never_makes_an_object_look_gone(member):
    handle = translator(member)
    assert (await call(handle, "GET", f"{NEW}/report")).status == 200
    member.answers = {
        "GET /apis/batch/v1": resource_list("cronjobs"),
        f"GET {NEW}/report": answer(cron_job()),
    }
    assert json.loads((await call(handle, "GET", f"{NEW}/report")).body) == cron_job()


async def test_an_upgrade_after_which_discovery_fails_is_no_404(member):
    handle = translator(member)
    await call(handle, "GET", f"{NEW}/report")
    member.answers = {"GET /apis/batch/v1": answer({}, 503)}
    assert (await call(handle, "GET", f"{NEW}/report")).status == 503


async def test_failed_discovery_is_an_error_at_first_and_is_answered_from_the_cache_later(member):
    handle = translator(member, ttl=0)
    working, broken = member.answers, member.answers | {"GET /apis/batch/v1": answer({}, 503)}
    for member.answers, status in [(broken, 503), (working, 200), (broken, 200)]:
        assert (await call(handle, "GET", f"{NEW}/report")).status == status


@pytest.mark.parametrize(
    ("status", "body", "headers"),
    [
        (415, b"x", {"content_type": "application/cbor"}),
        (400, gzip.compress(b"{}"), {"content_encoding": "gzip"}),
        (406, cron_job(), {"accept": "application/yaml"}),
        (400, b"{", {}),
        (400, [], {}),
        (400, cron_job(api_version="batch/v1beta1"), {}),
        (413, b" " * (3 * 2**20 + 1), {}),
    ],
    ids=range(7),
)
async def test_a_write_that_cannot_be_read_is_not_sent(member, status, body, headers):
    with pytest.raises(Failure) as raised:
        await call(translator(member), "POST", NEW, body, **headers)
    assert raised.value.status == status
    assert member.sent(b"POST") == []


def gzipped_list(count):
    items = [cron_job(f"job-{number}") for number in range(count)]
    body = gzip.compress(json.dumps({"apiVersion": "batch/v1beta1", "items": items}).encode(), 1)
    headers = [(b"Content-Type", b"application/json"), (b"Content-Encoding", b"gzip")]
    return Response(200, [*headers, (b"Content-Length", b"%d" % len(body))], body)


async def test_a_huge_gzip_list_is_rewritten_without_blocking_other_work(member):
    member.answers[f"GET {OLD}"] = gzipped_list(50_000)
    listing = asyncio.create_task(call(translator(member), "GET", NEW, accept_encoding="gzip"))
    turns = 0
    while not listing.done():
        await asyncio.sleep(0)
        turns += 1

    response = listing.result()
    document = json.loads(gzip.decompress(response.body))
    assert (document["apiVersion"], len(document["items"])) == ("batch/v1", 50_000)
    assert header(response.headers, b"content-length") is None
    assert turns > 100


async def test_a_list_waits_for_a_caller_that_does_not_read(member):
    member.answers[f"GET {OLD}"] = answer({"items": [cron_job()] * 20_000})
    reply = IncomingResponse()
    reply.peer = translator(member)(request("GET", NEW), reply)
    for _ in range(200):
        await asyncio.sleep(0)
    assert len(await anext(aiter(reply))) < 500_000
    reply.peer.abort(Failure("done"))


async def test_a_list_that_the_member_cuts_short_breaks(member):
    member.answers[f"GET {OLD}"] = whole = gzipped_list(10)
    whole.body = whole.body[:-4]
    with pytest.raises(Failure, match="cut short"):
        await call(translator(member), "GET", NEW, accept_encoding="gzip")


async def test_a_gzip_bomb_in_place_of_an_object_is_refused(member):
    bomb = gzip.compress(b" " * 20 * 2**20, 1)
    member.answers[f"GET {OLD}/report"] = Response(200, [(b"Content-Encoding", b"gzip")], bomb)
    with pytest.raises(Failure, match="larger than"):
        await call(translator(member), "GET", f"{NEW}/report")


async def test_a_caller_that_expects_100_continue_gets_it(member):
    heads = asyncio.Queue()
    sent = request("POST", NEW, expect="100-continue")
    sent.complete = False
    stream = translator(member)(sent, SimpleNamespace(start=heads.put_nowait))

    interim = await heads.get()
    assert (interim.status, interim.complete) == (100, False)
    stream.finish(json.dumps(cron_job()).encode())
    assert (await heads.get()).status == 201
    assert header(member.sent(b"POST")[0].headers, b"expect") is None


class Uploader(IncomingResponse):
    """A caller whose body follows its head, for as long as it is not told to pause."""

    def __init__(self, handler, target):
        super().__init__()
        sent = request("POST", target, b"first ")
        sent.complete = False
        self.peer = handler(sent, self)
        self.sent = 0

    async def upload(self):
        for _ in range(40):
            if self._writable.is_set():
                self.peer.write(b"x" * 50_000)
                self.sent += 50_000
            await asyncio.sleep(0)


@pytest.mark.parametrize("status", [401, 403, 429])
async def test_no_body_is_taken_from_a_caller_that_the_member_has_not_accepted(member, status):
    handle, asked = translator(member), []
    await call(handle, "GET", f"{NEW}/report")
    member.answers["rights"] = asked.append
    caller = Uploader(handle, NEW)
    await caller.upload()
    assert caller.sent == 50_000
    asked[0].start(answer({"kind": "Status"}, status))
    assert (await caller.head()).status == status


async def test_a_body_is_streamed_to_a_member_that_is_not_kubernetes(member):
    member.answers["GET /apis/batch/v1"] = resource_list("cronjobs")
    member.answers["GET /version"] = Response(404, [])
    member.answers[f"POST {NEW}"] = lambda reply: None
    chunks = []
    member.write = chunks.append
    caller = Uploader(translator(member), NEW)
    await caller.upload()
    (sent,) = member.sent(b"POST")
    assert not sent.complete
    assert sent.body + b"".join(chunks) == b"first " + b"x" * caller.sent
    assert chunks
