"""Our conversions, patches and protobuf reading, against what real API servers make of the same.

Kubernetes 1.21 serves every translated version at once, but for the autoscaler's, which 1.23 has.
"""

import json
from copy import deepcopy
from itertools import permutations

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from gateway.kube.codec.media_types import PROTOBUF, STRATEGIC_PATCH
from gateway.kube.schema import protobuf
from gateway.kube.schema.member import read_schemas
from gateway.kube.schema.model import ANYTHING
from gateway.kube.schema.strategic import strategic_patch
from gateway.kube.translate.kinds import BASIC_KINDS
from gateway.kube.translate.translation import Translation
from tests.unit.translate.manifests import collection, cron_job
from tests.unit.translate.strategies import cron_job_patches, objects

seeded = settings(
    max_examples=15,
    derandomize=True,
    database=None,
    phases=[Phase.generate],  # shrinking against a real server takes minutes
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

PAIRS = [
    pytest.param(kind, written, read, id=f"{kind.name}-{written}-{read}")
    for kind in BASIC_KINDS
    for written, read in permutations(kind.api_versions, 2)
]


@pytest.fixture(scope="module")
def oracles(lab):
    return {release: lab.new_member(release) for release in ("1.21", "1.23")}


def content(obj):
    """Without what differs between two objects that mean the same."""
    return {name: value for name, value in obj.items() if name != "metadata"}


def without_zero_ports(obj):
    """Go writes a resource backend's unset servicePort as 0."""
    return json.loads(
        json.dumps(obj),
        object_hook=lambda o: {k: v for k, v in o.items() if (k, v) != ("servicePort", 0)},
    )


@pytest.mark.parametrize(("kind", "written", "read"), PAIRS)
@seeded
@given(data=st.data())
def test_conversion_agrees_with_kubernetes(oracles, kind, written, read, data):
    server = oracles["1.23" if kind.name == "HorizontalPodAutoscaler" else "1.21"]
    manifest = data.draw(objects(kind.name, written))
    stored = server.create(collection(kind.name, written), manifest)
    path = f"{collection(kind.name, read)}/{stored['metadata']['name']}"
    theirs = server.request("GET", path).json()

    # As a reader of `read` would get it from a member that serves `written`.
    ours = deepcopy(stored)
    Translation(kind, asked=read, served=written).for_caller(ours)
    assert without_zero_ports(content(ours)) == without_zero_ports(content(theirs))

    # As a writer of `written` would store it on a member that serves `read`.
    translation = Translation(kind, asked=written, served=read)
    assert translation.problems(manifest) == []
    converted, losses = translation.for_member(manifest, ANYTHING)
    again = server.create(collection(kind.name, read), converted)
    if not (kind.name == "EndpointSlice" and read.endswith("/v1")):  # v1 cannot write topology
        assert [loss for loss in losses if not loss.gate] == []
        assert content(again) == content(theirs)

    wire = server.request("GET", path, headers={"Accept": PROTOBUF}).body
    assert without_empties(protobuf.decode(wire, kind.name)) == without_empties(theirs)


def without_empties(value):
    """JSON spells out some of the zeros that protobuf cannot tell from absence."""
    if isinstance(value, list):
        return [without_empties(element) for element in value]
    if isinstance(value, dict):
        return {k: without_empties(v) for k, v in value.items() if v not in (None, "", 0, [])}
    return value


@pytest.fixture(scope="module")
def cron_job_schema(oracles):
    openapi = oracles["1.21"].request("GET", "/openapi/v2").json()
    return read_schemas(openapi).by_kind["batch/v1", "CronJob"]


@pytest.fixture(scope="module")
def stored_cron_job(oracles):
    manifest = cron_job("patched")
    manifest["metadata"]["finalizers"] = ["example.com/a", "example.com/b"]
    pod = manifest["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    pod["containers"][0]["env"] = [{"name": name, "value": "old"} for name in "ABCD"]
    pod["volumes"] = [{"name": "data", "emptyDir": {}}]
    return oracles["1.21"].create(collection("CronJob", "batch/v1"), manifest)


@settings(seeded, max_examples=60)
@given(patch=cron_job_patches())
def test_strategic_patches_agree_with_kubernetes(oracles, cron_job_schema, stored_cron_job, patch):
    path = collection("CronJob", "batch/v1") + "/patched?dryRun=All"
    reply = oracles["1.21"].request("PATCH", path, patch, headers={"Content-Type": STRATEGIC_PATCH})
    assert reply.status == 200, reply.text

    ours = strategic_patch(stored_cron_job, patch, cron_job_schema, frozenset())
    assert without_empties(ours["spec"]) == without_empties(reply.json()["spec"])
    assert ours["metadata"]["finalizers"] == reply.json()["metadata"].get("finalizers", [])
