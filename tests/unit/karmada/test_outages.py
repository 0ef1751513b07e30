"""Karmada fails for one object and answers for the rest, which a real server won't do on demand."""

import asyncio
import base64

import pytest

from gateway.config.files import Files
from gateway.karmada.client.answers import ApiError
from gateway.karmada.diagnosis.rotation import check_members_trust
from gateway.karmada.model.objects import CLUSTERS
from gateway.karmada.serving.feed import KarmadaFeed
from gateway.plan.load import load_file
from gateway.tls.authority import Authority

OURS, THEIRS = Authority.create(), Authority.create()


def cluster(name):
    enrolment = {"skewgate/mode": "standalone", "skewgate/endpoint": "https://127.0.0.1:1"}
    spec = {
        "apiEndpoint": f"https://127.0.0.1:2/clusters/{name}/",
        "secretRef": {"namespace": "karmada-cluster", "name": name},
    }
    return {"metadata": {"name": name, "annotations": enrolment}, "spec": spec}


def page(*items):
    return {"metadata": {"resourceVersion": "1"}, "items": items}


class ScriptedKarmada:
    """It has the members a and b. `failing` gives a status by the name of a Secret or Lease."""

    def __init__(self, failing):
        self.failing = failing
        self.failures = 0

    async def request(self, method, path):
        name = path.rpartition("/")[2]
        if name in self.failing:
            self.failures += 1
            raise ApiError(f"Karmada answered {self.failing[name]}", self.failing[name])
        bundle = base64.b64encode(THEIRS.bundle + OURS.bundle).decode()
        return {"metadata": {"name": name}, "data": {"caBundle": bundle}}

    async def pages(self, path, query, size):
        if path == CLUSTERS:
            yield page(cluster("a"), cluster("b"))
        else:
            yield page(await self.request("GET", query["fieldSelector"].rpartition("=")[2]))

    async def items(self, path, query):
        for name in "ab":
            yield cluster(name)

    async def watch(self, *_):
        yield await asyncio.Future()


@pytest.mark.parametrize(
    ("failing", "grace", "synced"),
    [
        ({"b": 500}, 0.001, True),
        ({"b": 500}, 3600, False),  # it may yet recover
        ({"b": 0}, 0.001, False),  # no answer: Karmada has gone down since the first Secret
        ({"a": 500, "b": 500}, 0.001, False),  # the pod would be empty
    ],
)
async def test_one_broken_secret_does_not_keep_the_gateway_unsynced(
    failing, grace, synced, monkeypatch, tmp_path
):
    monkeypatch.setattr("gateway.karmada.client.reflector.BROKEN_AFTER_SECONDS", grace)
    monkeypatch.setattr("gateway.karmada.client.reflector.FIRST_BACKOFF", 0.01)
    (config := tmp_path / "skewgate.yaml").write_text("karmada: {kubeconfig: k}")
    files, changed, karmada = Files(), asyncio.Event(), ScriptedKarmada(failing)
    loaded = load_file(config, files)
    feed = KarmadaFeed(loaded.config.karmada, files, changed.set)
    tasks = [asyncio.create_task(each.run(karmada)) for each in (feed._objects, feed._secrets)]
    try:
        while karmada.failures < 5 * len(failing) or changed.is_set():
            if changed.is_set():  # as the gateway does: it never asks unprompted
                changed.clear()
                served, refused = await feed.clusters(loaded, OURS.bundle)
            await asyncio.sleep(0.005)
    finally:
        for task in tasks:
            task.cancel()
    assert feed.has_synced is synced
    assert {each.name for each in served} == {"a", "b"} - failing.keys()
    assert f"Karmada answered {failing['b']}" in refused["b"]


async def test_a_rotation_says_when_it_could_not_check_the_restart():
    karmada = ScriptedKarmada({"karmada-controller-manager": 403})
    warning = await check_members_trust(karmada, OURS.certificate, [OURS.certificate])
    assert "was not checked" in warning
