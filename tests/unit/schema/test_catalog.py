"""Look-ups on a scripted member: how they are shared, and what a large OpenAPI document costs."""

import asyncio
import gc
import gzip
import json
import tracemalloc

import pytest

from gateway.http.bodies import Malformed
from gateway.http.compression import PIECE_BYTES
from gateway.http.failures import Failure
from gateway.http.messages import Request, Response, header
from gateway.kube.codec.streams import SectionRewriter
from gateway.kube.translate.member.catalog import Catalog
from gateway.net.budget import UNLIMITED, Budget

JOBS = {"batch/v1": [{"name": "jobs"}]}


def definition(group, kind, *fields):
    return {
        "properties": {name: {"type": "string"} for name in fields},
        "x-kubernetes-group-version-kind": [{"group": group, "version": "v1", "kind": kind}],
    }


def openapi(*pod_fields, crds=0):
    crd = definition("example.com", "Widget", *(f"field{number}" for number in range(2000)))
    definitions = {f"com.example.v1.Widget{number}": crd for number in range(crds)}
    definitions["io.k8s.api.core.v1.Pod"] = definition("", "Pod", *pod_fields)
    return json.dumps({"swagger": "2.0", "definitions": definitions}).encode()


class Member:
    """It answers a moment later, and only to tokens that start with "good"."""

    def __init__(self, document=b"{}"):
        self.requests = []
        self.aborted = 0
        self.bodies = {
            b"/apis/batch/v1": json.dumps({"resources": JOBS["batch/v1"]}).encode(),
            b"/openapi/v2": document,
            b"/version": b'{"gitVersion": "v1.16.4"}',
        }

    def __call__(self, request, reply):
        self.requests.append(request)
        body = self.bodies[request.target]
        headers = [(b"Content-Encoding", b"gzip")] if body.startswith(b"\x1f") else []
        accepted = header(request.headers, b"authorization").startswith(b"good")
        response = Response(200, headers, body) if accepted else Response(401, [], b"{}")
        asyncio.get_running_loop().call_later(0.001, reply.start, response)
        return self

    def abort(self, failure):
        self.aborted += 1

    def pause(self): ...
    def resume(self): ...


def caller(token="good", account=UNLIMITED):
    return Request(b"GET", b"/", [(b"Authorization", token.encode())], account=account)


LOOKUPS = {
    "resources": lambda catalog, request: catalog.resources(request, ["batch/v1"]),
    "schemas": Catalog.schemas,
    "release": Catalog.minor,
}


@pytest.mark.parametrize("lookup", LOOKUPS)
async def test_concurrent_callers_share_one_look_up(lookup):
    member = Member()
    catalog = Catalog(member, ttl=60)
    callers = (caller(f"good-{number}") for number in range(3000))
    first, *others = await asyncio.gather(*(LOOKUPS[lookup](catalog, each) for each in callers))
    assert first
    assert others == [first] * 2999
    assert len(member.requests) == 1


async def test_a_stranger_who_comes_first_makes_nobody_else_fail():
    member = Member()
    catalog = Catalog(member, ttl=60)
    callers = [caller("stranger")] * 100 + [caller()] * 100
    results = await asyncio.gather(
        *(catalog.resources(each, ["batch/v1"]) for each in callers), return_exceptions=True
    )
    assert [refusal.response.status for refusal in results[:100]] == [401] * 100
    assert results[100:] == [JOBS] * 100
    assert len(member.requests) == 2


async def test_a_look_up_that_fails_for_one_caller_fails_for_nobody_else():
    member = Member()

    def failing_for_strangers(request, reply):
        if header(request.headers, b"authorization") == b"good":
            return member(request, reply)
        asyncio.get_running_loop().call_later(0.001, reply.abort, Failure("reset"))
        return member

    catalog = Catalog(failing_for_strangers, ttl=60)
    lookups = (catalog.minor(caller(token)) for token in ("stranger", "good"))
    failure, minor = await asyncio.gather(*lookups, return_exceptions=True)
    assert (failure.message, minor) == ("reset", 16)


@pytest.mark.parametrize("leaving", [1, 2])
async def test_a_look_up_lasts_as_long_as_somebody_waits(leaving):
    member = Member()
    replies = []
    catalog = Catalog(lambda request, reply: replies.append(reply) or member, ttl=60)
    waiting = [asyncio.create_task(catalog.minor(caller())) for _ in range(2)]
    while not replies:
        await asyncio.sleep(0)
    for task in waiting[:leaving]:
        task.cancel()
    await asyncio.sleep(0.001)
    await asyncio.wait(waiting[:leaving])
    await asyncio.sleep(0)
    assert member.aborted == leaving - 1
    if leaving == 1:
        replies[0].start(Response(200, [], member.bodies[b"/version"]))
        assert await waiting[1] == 16


async def test_a_hung_look_up_ends_although_callers_still_wait(monkeypatch):
    monkeypatch.setattr("gateway.kube.api.lookups.TIMEOUT_SECONDS", 0.01)
    with pytest.raises(Failure, match="did not answer a look-up"):
        await Catalog(lambda request, reply: Member(), ttl=60).minor(caller())


async def test_looking_anew_does_not_take_an_answer_from_before_an_upgrade():
    member = Member()
    catalog = Catalog(member, ttl=60)
    before = asyncio.create_task(catalog.resources(caller(), ["batch/v1"]))
    while not member.requests:
        await asyncio.sleep(0)
    member.bodies[b"/apis/batch/v1"] = b'{"resources": []}'
    anew = (catalog.resources(caller(), ["batch/v1"], anew=True) for _ in range(100))
    assert await asyncio.gather(*anew) == [{"batch/v1": []}] * 100
    assert (await before, len(member.requests)) == (JOBS, 2)


async def test_equal_schemas_are_held_and_charged_once_and_released_with_their_last_user():
    budget = Budget(2**30)

    async def schemas_of(document):
        return await Catalog(Member(document), ttl=60).schemas(caller(account=budget.account("a")))

    first = await schemas_of(openapi("spec"))
    charged = budget.used
    assert charged == budget.shared.used > 0
    assert await schemas_of(openapi("spec", crds=2)) is first
    assert budget.used == charged
    assert not (await schemas_of(openapi("status"))).by_kind["v1", "Pod"].has("spec")
    del first
    await asyncio.sleep(0)
    gc.collect()
    assert budget.used == 0


async def test_a_large_document_is_never_held_whole():
    document = openapi("spec", crds=40)
    catalog = Catalog(Member(gzip.compress(document, 1)), ttl=60)
    await Catalog(Member(openapi()), ttl=60).schemas(caller())  # reads the table
    tracemalloc.start()
    try:
        schemas = await catalog.schemas(caller())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert list(schemas.by_kind) == [("v1", "Pod")]
    assert peak < len(document) / 3


async def test_a_fleets_downloads_wait_for_room_in_the_budget():
    budget = Budget(8 * 2**20)
    document = openapi("spec", crds=2)
    callers = [caller(account=budget.account(str(number))) for number in range(20)]
    results = await asyncio.gather(
        *(Catalog(Member(document), 60).schemas(each) for each in callers)
    )
    assert len(set(results)) == 1
    assert budget.shed["19", "waited"] == 1
    assert budget.report().peak <= budget.limit


async def test_the_loop_runs_after_each_piece_however_many_documents_are_read(monkeypatch):
    fed = []
    feed = SectionRewriter.feed
    monkeypatch.setattr(
        SectionRewriter, "feed", lambda self, data: fed.append(len(data)) or feed(self, data)
    )
    document = openapi(crds=5)
    reading = asyncio.gather(*(Catalog(Member(document), 60).schemas(caller()) for _ in range(10)))
    per_iteration = []
    while not reading.done():
        await asyncio.sleep(0)
        per_iteration.append(sum(fed))
        fed.clear()
    assert sum(per_iteration) == 10 * len(document)
    assert max(per_iteration) == PIECE_BYTES


@pytest.mark.parametrize(
    "document",
    [openapi("spec")[:-1], b"[]", openapi(*map(str, range(20_001)))],
    ids=["cut short", "no object", "too many fields"],
)
async def test_a_bad_document_is_refused_and_leaves_nothing_charged(document):
    budget = Budget(2**30)
    with pytest.raises(Malformed):
        await Catalog(Member(document), ttl=60).schemas(caller(account=budget.account("a")))
    assert budget.used == 0
