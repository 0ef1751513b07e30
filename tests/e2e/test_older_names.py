"""References and old annotations, by what the member stores for them."""

import pytest

from tests.e2e.checking import checking_gateway, warnings
from tests.lab.gateway import eventually
from tests.unit.translate.current_objects import crd, deployment, new


@pytest.fixture(scope="module")
def through(lab, tmp_path_factory):
    members = [lab.member("1.16"), lab.member("1.34")]
    with checking_gateway(members, tmp_path_factory.mktemp("gateway")) as through:
        yield through


def test_a_custom_resource_names_its_owner_in_the_members_version(through, request):
    cluster, definition = through("1.16"), crd()
    definition["metadata"]["name"], definition["spec"]["group"] = "shoes.own.example", "own.example"
    path = cluster.create(definition)
    request.addfinalizer(lambda: cluster.member.request("DELETE", path))
    shoes = f"/apis/own.example/v1/namespaces/{cluster.namespace}/shoes"
    eventually(lambda: cluster.member.request("GET", shoes).status == 200)
    shoe = new("own.example/v1", "Shoe")
    owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "shop", "uid": "1"}
    shoe["metadata"]["ownerReferences"] = [owner]
    reply = cluster.request("POST", shoes, shoe)
    assert (reply.status, len(warnings(reply))) == (201, 1), reply.text
    stored = cluster.stored(f"{shoes}/shop")["metadata"]["ownerReferences"]
    assert stored == [owner | {"apiVersion": "batch/v1beta1"}]


def test_old_annotations_set_the_fields_that_they_became(through):
    manifest = deployment()
    manifest["spec"]["template"]["metadata"]["annotations"] = {
        "scheduler.alpha.kubernetes.io/critical-pod": "",
        "security.alpha.kubernetes.io/sysctls": "kernel.shm_rmid_forced=1",
    }
    target = "/apis/apps/v1/namespaces/kube-system/deployments?dryRun=All"
    reply = through("1.34", "legacy").request("POST", target, manifest)
    assert reply.status == 201, reply.text
    pod = reply.json()["spec"]["template"]["spec"]
    assert pod["priorityClassName"] == "system-cluster-critical"
    assert pod["securityContext"]["sysctls"] == [{"name": "kernel.shm_rmid_forced", "value": "1"}]


def test_a_quota_for_a_system_class_covers_its_stand_in(through):
    term = {"scopeName": "PriorityClass", "operator": "In", "values": ["system-node-critical"]}
    spec = {"hard": {"pods": "1"}, "scopeSelector": {"matchExpressions": [term]}}
    reply = through("1.16").dry_run(new("v1", "ResourceQuota", spec=spec))
    (stored,) = reply.json()["spec"]["scopeSelector"]["matchExpressions"]
    assert stored["values"] == ["system-node-critical", "skewgate-critical"]
