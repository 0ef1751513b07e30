"""The cache and its fetches live within the worker's memory budget."""

import pytest

from gateway.http.failures import caller_left
from gateway.http.messages import Response
from gateway.kube.discovery import Store, assembly
from gateway.net.budget import Budget
from tests.unit.discovery.fakes import KUBECTL_ACCEPT, Call, ok, resource_list

MiB = 2**20
OPENAPI = "/openapi/v2"
DOCUMENT = bytes(range(256)) * 4096


@pytest.fixture
def budget():
    return Budget(10 * MiB)


@pytest.fixture
def store(budget):
    return Store(8 * MiB, budget.shared)


@pytest.fixture
def call(new_discovery, budget, member):
    """call(cluster, path, ...)"""
    member.answers[OPENAPI] = ok(DOCUMENT)
    clusters = {name: new_discovery(name) for name in "abcdef"}
    return lambda name, *request, **headers: Call(
        clusters[name].handle, *request, account=budget.account(name), **headers
    )


async def test_identical_clusters_and_their_callers_share_one_copy(call, budget, store):
    callers = [(cluster, OPENAPI, token) for cluster in "abcdef" for token in ("alice", "bob")]
    for each in callers:
        assert (await call(*each)).outcome == (200, "miss")
    for each in callers:
        hit = await call(*each)
        assert (hit.outcome, hit.body) == ((200, "hit"), DOCUMENT)
    assert MiB < budget.used == store.size < 1.1 * MiB


async def test_the_cache_gives_its_memory_back_under_pressure(call, budget):
    await call("a", OPENAPI)
    assert budget.make_room(8 * MiB)
    assert budget.used == 0
    assert (await call("a", OPENAPI)).outcome == (200, "miss")


async def test_under_pressure_a_large_document_passes_through_uncached(call, budget, store):
    with budget.account("hog").holding(int(7.5 * MiB)):
        passed = await call("a", OPENAPI)
        assert (passed.outcome, passed.body, store.size) == ((200, "miss"), DOCUMENT, 0)
        assert budget.shed["a", "uncached"] == 1
        await call("a", "/apis")
        assert call("a", "/apis").outcome == (200, "hit")


async def test_the_fetches_of_a_whole_fleet_leave_most_of_the_budget(call, budget, member):
    member.everything = Response(200, [], DOCUMENT, complete=False)
    calls = [await call(cluster, OPENAPI) for cluster in "abcdef"]
    assert [bool(each.body) for each in calls] == [False] * 2 + [True] * 4
    assert budget.used == 2 * MiB


async def test_a_dropped_document_stays_charged_while_a_slow_caller_reads_it(call, budget, store):
    await call("a", OPENAPI)
    slow = call("a", OPENAPI)
    slow.pause_at_start = True
    await slow
    store.drop(store.size)
    assert (store.size, budget.used) == (0, MiB)
    slow.stream.resume()
    assert ((await slow).body, budget.used) == (DOCUMENT, 0)


async def test_a_document_is_released_when_its_slow_caller_leaves(call, budget, store):
    slow = call("a", OPENAPI)
    slow.pause_at_start = True
    await slow
    store.drop(store.size)
    slow.stream.abort(caller_left())
    await slow
    assert budget.used == 0


async def test_a_document_that_says_it_is_too_large_is_not_buffered(call, budget, member):
    member.everything = Response(200, [(b"Content-Length", b"100000000")], b"{", complete=False)
    assert ((await call("a", OPENAPI)).body, member.seen[0].aborted) == (b"{", True)
    assert budget.used < 10_000


async def test_a_fresh_copy_of_openapi_is_relayed_as_it_arrives(call, member):
    member.everything = Response(200, [], b"{", complete=False)
    assert (await call("a", OPENAPI, Cache_Control="no-cache")).body == b"{"
    assert len(member.seen) == 1


@pytest.mark.parametrize(
    ("resources", "held"), [(1000, 8 * MiB), (8000, 8 * MiB), (assembly.MAX_PART_BYTES // 40, 0)]
)
async def test_with_no_room_to_aggregate_no_group_is_called_stale(
    call, budget, member, resources, held
):
    member.answers["/apis/apps/v1"] = resource_list(*map(str, range(resources)))
    with budget.account("hog").holding(held):
        answer = await call("a", "/apis", Accept=KUBECTL_ACCEPT)
    assert answer.json()["kind"] == "APIGroupList"
