"""Our conversions, patches and protobuf reading, against what real API servers make of the same.

Each pair of a kind's versions is compared on a release that serves both.
"""

import json
from copy import deepcopy
from itertools import count, permutations

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from gateway.kube.codec.media_types import PROTOBUF, STRATEGIC_PATCH
from gateway.kube.schema import protobuf
from gateway.kube.schema.member import read_schemas
from gateway.kube.schema.strategic import strategic_patch
from gateway.kube.translate.kinds import CURRENT_KINDS, KINDS
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.model import Outcome
from tests.e2e.comparing import without_zeros
from tests.unit.translate import converting
from tests.unit.translate.manifests import KIND, collection, cron_job
from tests.unit.translate.strategies import cron_job_patches, objects

seeded = settings(
    max_examples=12,
    derandomize=True,
    database=None,
    phases=[Phase.generate],  # shrinking against a real server takes minutes
    deadline=None,
    suppress_health_check=list(HealthCheck),
)

ORACLES = dict.fromkeys(KIND, "1.21") | {
    "HorizontalPodAutoscaler": "1.23",
    **dict.fromkeys(
        ("DaemonSet", "Deployment", "NetworkPolicy", "ReplicaSet", "StatefulSet"), "1.15"
    ),
}
# No release serves every version of flow control. 1.29 can be asked to keep v1beta2.
FLOW_CONTROL = "flowcontrol.apiserver.k8s.io"
ORACLES |= dict.fromkeys(("FlowSchema", "PriorityLevelConfiguration"), "1.29")
KEEP_REMOVED = "KUBE_APISERVER_SERVE_REMOVED_APIS_FOR_ONE_RELEASE"
# Every conversion goes through the newest version, so pairs without it would show nothing new.
PAIRS = [
    (kind.name, written, read)
    for kind in KINDS
    for written, read in permutations(kind.api_versions, 2)
    if kind.api_versions[0] in (written, read) or kind.name == "Ingress"
    if f"{FLOW_CONTROL}/v1beta1" not in (written, read)
]
PAIRS += [
    (name, f"{FLOW_CONTROL}/{written}", f"{FLOW_CONTROL}/{read}")
    for name in ("FlowSchema", "PriorityLevelConfiguration")
    for written, read in permutations(("v1beta1", "v1beta2"))
]
REVIEWS = [pair for pair in PAIRS if pair[0].endswith("Review")]  # they are never stored
NUMBERS = count()
# Kubernetes would not create such an object in v1, so ours is compared as the caller reads it.
NOT_WRITABLE_IN_V1 = {
    "carried.skewgate.io/webhooks",
    "moved.skewgate.io/spec.preserveUnknownFields",
}


@pytest.fixture(scope="module")
def oracles(lab):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(KEEP_REMOVED, "true")
        started = {
            "1.29": lab.new_member("1.29", [f"--runtime-config={FLOW_CONTROL}/v1beta2=true"])
        }
    return started | {each: lab.new_member(each) for each in sorted({*ORACLES.values()} - {"1.29"})}


def named_uniquely(manifest):
    """A CRD and an APIService are named for their group."""
    manifest = json.loads(json.dumps(manifest))  # a strategy may use one object in two places
    name = f"any-{next(NUMBERS)}"
    if prefix := {"CustomResourceDefinition": "widgets", "APIService": "v1"}.get(manifest["kind"]):
        manifest["spec"]["group"] = f"{name}.example.com"
        name = f"{prefix}.{name}.example.com"
    return manifest | {"metadata": {"name": name}}


def content(obj):
    """Without what differs between two objects that mean the same."""
    obj = without_zero_ports(obj)
    metadata = obj.pop("metadata")
    if obj["kind"] in ("CustomResourceDefinition", "APIService", "StatefulSet"):
        del obj["status"]  # it changes once the object is stored
    if obj["kind"] == "FlowSchema":
        obj.pop("status", None)  # so does this
    if obj["apiVersion"] == "autoscaling/v2beta1":  # Kubernetes has it in an annotation
        obj["spec"].pop("behavior", None)
        return obj
    annotations = metadata.get("annotations", {})
    theirs = {name: value for name, value in annotations.items() if ".skewgate.io/" not in name}
    return obj | {"labels": metadata.get("labels"), "annotations": theirs}


def without_zero_ports(obj):
    """Go writes a resource backend's unset servicePort as 0."""
    return json.loads(
        json.dumps(obj),
        object_hook=lambda o: {k: v for k, v in o.items() if (k, v) != ("servicePort", 0)},
    )


@pytest.mark.parametrize(
    ("name", "written", "read"), [each for each in PAIRS if each not in REVIEWS]
)
@seeded
@given(data=st.data())
def test_conversion_agrees_with_kubernetes(oracles, name, written, read, data):
    kind = KIND[name]
    server = oracles["1.23" if f"{FLOW_CONTROL}/v1beta1" in (written, read) else ORACLES[name]]
    manifest = named_uniquely(data.draw(objects(kind.name, written)))

    # What a writer of `written` would store on a member that serves only `read`.
    view, defaulted = View(kind, asked=written, served=read), deepcopy(manifest)
    assert converting.refusal_of(view, manifest) == ""
    if view.caller_side.fill_on_write:
        view.caller_side.fill_on_write(defaulted)
    converted, findings = converting.store(view, defaulted)
    through_us = server.create(collection(kind.name, read) + "?dryRun=All", converted)

    stored = server.create(collection(kind.name, written), manifest)
    path = f"{collection(kind.name, read)}/{stored['metadata']['name']}"
    theirs = server.request("GET", path).json()

    is_offered = kind in CURRENT_KINDS or written != kind.api_versions[0]
    loses_topology = name == "EndpointSlice" and read.endswith("/v1")
    if is_offered and not loses_topology:
        assert {each.name for each in findings if each.outcome is not Outcome.ADAPTED} <= {
            "sideEffects"
        }
        if NOT_WRITABLE_IN_V1 & set(converted["metadata"].get("annotations", ())):
            assert content(converting.read(view, through_us)) == content(stored)
        else:
            assert content(through_us) == content(theirs)

    # What a reader of `read` would get from a member that serves only `written`.
    ours = converting.read(View(kind, asked=read, served=written), stored)
    assert content(ours) == content(theirs)

    wire = server.request("GET", path, headers={"Accept": PROTOBUF}).body
    decoded = protobuf.decode(wire, kind.name)
    assert without_zeros(content(decoded)) == without_zeros(content(theirs))


@pytest.mark.parametrize(("name", "written", "read"), REVIEWS)
@seeded
@given(data=st.data())
def test_a_review_gets_the_answer_that_kubernetes_gives(oracles, name, written, read, data):
    server, view = oracles[ORACLES[name]], View(KIND[name], asked=written, served=read)
    metadata = {"namespace": "default"} if "Local" in name else {}
    review = data.draw(objects(name, written)) | {"metadata": metadata}
    assert converting.refusal_of(view, review) == ""
    converted, findings = converting.store(view, review)
    ours = converting.read(view, server.create(collection(name, read), converted))
    theirs = server.create(collection(name, written), review)
    for answer in (ours, theirs):  # a server lists a user's rules in any order
        for rules in ("resourceRules", "nonResourceRules"):
            answer["status"].get(rules, []).sort(key=str)
    assert (content(ours), findings) == (content(theirs), [])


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
    assert without_zeros(ours["spec"]) == without_zeros(reply.json()["spec"])
    assert ours["metadata"]["finalizers"] == reply.json()["metadata"].get("finalizers", [])
