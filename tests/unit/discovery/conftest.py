import time
from functools import partial

import pytest

from gateway.kube.discovery import Discovery, SchemaChanges, Store
from tests.unit.discovery.fakes import Call, Member, group_list, ok, resource_list, settle


@pytest.fixture(autouse=True)
def wait(monkeypatch):
    """Stops the clock, asyncio's too. `await wait(seconds)` moves it on."""
    now = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])

    async def advance(seconds):
        await settle()
        now[0] += seconds
        await settle()

    return advance


@pytest.fixture
def member():
    member = Member()
    member.answers = {
        "/version": ok({"gitVersion": "v1.16.4"}),
        "/api": ok({"kind": "APIVersions", "versions": ["v1"]}),
        "/api/v1": resource_list("pods"),
        "/apis": group_list("apps", "batch", "metrics.k8s.io"),
        "/apis/apps/v1": resource_list("deployments"),
        "/apis/batch/v1": resource_list("jobs"),
        "/apis/metrics.k8s.io/v1": resource_list("nodes"),
    }
    return member


@pytest.fixture
def store():
    return Store(8 * 1024 * 1024)


@pytest.fixture
def changes():
    changes = SchemaChanges.create()
    yield changes
    changes.close()


@pytest.fixture
async def new_discovery(member, store, changes):
    made = []

    def new(cluster="old", changes=changes, ttl=30, stale_if_error=300):
        made.append(
            Discovery(
                cluster,
                member,
                store,
                changes,
                ttl=ttl,
                stale_if_error=stale_if_error,
                interrupted_at=lambda: member.interrupted_at,
            )
        )
        return made[-1]

    yield new
    for each in made:
        each.close()
    await settle()
    assert store.size == 0


@pytest.fixture
def discovery(new_discovery):
    return new_discovery()


@pytest.fixture
def call(discovery):
    return partial(Call, discovery.handle)
