"""Labels, names and references, judged by the members' own controllers and schedulers.

Each test runs on the release that its objects were written for, and through the gateway on another.
"""

import contextlib
import json

import pytest

from tests.e2e.checking import Checked, warnings
from tests.lab.controllers import MERGE, add_node, running_controllers
from tests.lab.gateway import Gateway, eventually
from tests.unit.translate.current_objects import (
    LABELS,
    POD_SECCOMP,
    RBAC,
    cron_job,
    job,
    new,
    pod_spec,
    service,
    template,
    webhooks,
    workload,
)

NAME = "kubernetes.io/metadata.name"
OLD_ZONE, ZONE = "failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"
OLD_ROLE, ROLE = "node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane"
CONTROLLERS = ("daemonset", "endpoint", "garbagecollector", "job", "replicaset")
SETTINGS = {"off": {"enabled": False}, "default": {}, "legacy": {"emulate": "legacy"}}


@pytest.fixture(scope="module")
def through(lab, tmp_path_factory):
    members, folder = {}, tmp_path_factory.mktemp("gateway")
    with contextlib.ExitStack() as running:
        for release in ("1.15", "1.16", "1.34"):
            member = members[release] = lab.new_member(release)
            zone, role = (ZONE, ROLE) if release == "1.34" else (OLD_ZONE, OLD_ROLE)
            add_node(member, "north", {zone: "north"})
            add_node(member, "south", {zone: "south"})
            add_node(member, "control", {role: ""}, taint=role)
            running.enter_context(running_controllers(member, *CONTROLLERS))
        clusters = [
            member.cluster(f"{member.name}-{name}", translate=settings)
            for member in members.values()
            for name, settings in SETTINGS.items()
        ]
        gateway = Gateway(folder, {"clusters": clusters}).start()
        running.callback(gateway.kill)
        yield lambda release, name: Checked(gateway, members[release], name, folder)


@pytest.fixture(params=[("1.34", "off"), ("1.16", "default")], ids="-".join)
def today(request, through):
    """Takes today's manifests."""
    return through(*request.param)


@pytest.fixture(params=[("1.15", "off"), ("1.34", "legacy")], ids="-".join)
def long_ago(request, through):
    """Takes old manifests."""
    return through(*request.param)


def pods_of(cluster, count=1):
    """Once there are that many, and each has a node."""

    def scheduled():
        pods = cluster.stored(f"/api/v1/namespaces/{cluster.namespace}/pods")["items"]
        return len(pods) == count and all("nodeName" in pod["spec"] for pod in pods) and pods

    return eventually(scheduled, timeout=120, what=f"{count} scheduled pods")


def nodes_of(cluster, count=1):
    return sorted(pod["spec"]["nodeName"] for pod in pods_of(cluster, count))


def addresses_of(cluster, pod, *, is_ready):
    """Gives the pod an address, and returns those that the Service then publishes."""
    namespace = f"/api/v1/namespaces/{cluster.namespace}"
    conditions = [{"type": "Ready", "status": str(is_ready)}]
    ips = {"podIP": "192.0.2.1", "podIPs": [{"ip": "192.0.2.1"}]}
    patch = json.dumps({"status": {**ips, "conditions": conditions}})
    path = f"{namespace}/pods/{pod['metadata']['name']}/status"
    assert cluster.member.request("PATCH", path, patch, headers=MERGE).status == 200
    (subset,) = eventually(lambda: cluster.stored(f"{namespace}/endpoints/shop").get("subsets"))
    return [address["ip"] for address in subset.get("addresses", [])]


def is_collected_with(cluster, owner_path, api_version):
    """A foreground deletion ends only once the garbage collector has dealt with the dependent."""
    owner = cluster.get(owner_path)
    reference = {"apiVersion": api_version, "kind": owner["kind"], "blockOwnerDeletion": True}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    dependent = new("v1", "ConfigMap")
    dependent["metadata"]["ownerReferences"] = [reference]
    path = cluster.create(dependent)
    assert cluster.request("DELETE", owner_path, {"propagationPolicy": "Foreground"}).status == 200
    return eventually(
        lambda: {cluster.request("GET", each).status for each in (path, owner_path)} == {404},
        timeout=120,
    )


def test_a_webhook_guards_and_spares_namespaces_by_name(today):
    spared, guarded = today.member.new_namespace(), today.namespace
    later = f"{guarded}-later"
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["secrets"]}
    terms = [
        {"key": NAME, "operator": "In", "values": [spared, guarded, later]},
        {"key": NAME, "operator": "NotIn", "values": [spared]},
    ]
    unreachable = webhooks(
        rules=[rule | {"operations": ["CREATE"]}], namespaceSelector={"matchExpressions": terms}
    )
    today.create(unreachable)
    today.create(new("v1", "Namespace", later))

    def is_blocked(namespace):
        path = f"/api/v1/namespaces/{namespace}/secrets?dryRun=All"
        return "check.shop.example" in today.member.request("POST", path, new("v1", "Secret")).text

    eventually(lambda: is_blocked(guarded) and is_blocked(later))
    assert not is_blocked(spared)


def test_a_critical_daemon_set_gets_its_pods_outside_kube_system(today):
    today.create(workload("DaemonSet", template(priorityClassName="system-node-critical")))
    assert nodes_of(today, 2) == ["north", "south"]
    assert all(pod["spec"]["priority"] >= 10**9 for pod in pods_of(today, 2))


def test_pods_stay_in_the_zone_that_they_select(today):
    today.create(workload("ReplicaSet", template(nodeSelector={ZONE: "south"}), replicas=3))
    assert nodes_of(today, 3) == ["south"] * 3


def test_pods_keep_out_of_the_zone_that_they_avoid(today):
    terms = [{"matchExpressions": [{"key": ZONE, "operator": "NotIn", "values": ["south"]}]}]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    pod = template(affinity={"nodeAffinity": required})
    today.create(workload("ReplicaSet", pod, replicas=4))
    assert nodes_of(today, 4) == ["north"] * 4


def test_pods_that_want_one_zone_go_to_one(today):
    term = {"topologyKey": ZONE, "labelSelector": {"matchLabels": LABELS}}
    together = {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    today.create(workload("ReplicaSet", template(affinity=together), replicas=3))
    assert len(set(nodes_of(today, 3))) == 1


def test_a_pod_reaches_the_control_plane_by_its_new_name(today):
    spec = pod_spec(nodeSelector={ROLE: ""}, tolerations=[{"key": ROLE, "operator": "Exists"}])
    today.create(new("v1", "Pod", spec=spec))
    assert nodes_of(today) == ["control"]


def test_a_service_finds_the_pods_of_a_job_by_the_newer_label(today):
    today.create(service(selector={"batch.kubernetes.io/job-name": "shop"}))
    today.create(job())
    assert addresses_of(today, *pods_of(today), is_ready=True) == ["192.0.2.1"]


def test_a_dependent_goes_with_an_owner_in_a_new_version(today):
    assert is_collected_with(today, today.create(cron_job()), "batch/v1")


def test_a_dependent_goes_with_an_owner_in_an_old_version(long_ago):
    long_ago.create(workload("Deployment", replicas=0))
    path = f"/apis/extensions/v1beta1/namespaces/{long_ago.namespace}/deployments/shop"
    assert is_collected_with(long_ago, path, "extensions/v1beta1")


def test_a_pod_reaches_the_control_plane_by_its_old_name(long_ago):
    tolerations = [{"key": OLD_ROLE, "operator": "Exists"}]
    spec = pod_spec(nodeSelector={OLD_ROLE: ""}, tolerations=tolerations)
    long_ago.create(new("v1", "Pod", spec=spec))
    assert nodes_of(long_ago) == ["control"]


def test_pods_stay_in_the_zone_that_they_select_by_its_old_name(long_ago):
    long_ago.create(workload("ReplicaSet", template(nodeSelector={OLD_ZONE: "north"}), replicas=3))
    assert nodes_of(long_ago, 3) == ["north"] * 3


def test_the_old_annotation_publishes_a_pod_that_is_not_ready(long_ago):
    peers = service(clusterIP="None")
    tolerate = "service.alpha.kubernetes.io/tolerate-unready-endpoints"
    peers["metadata"]["annotations"] = {tolerate: "true"}
    long_ago.create(peers)
    long_ago.create(workload("ReplicaSet"))
    assert addresses_of(long_ago, *pods_of(long_ago), is_ready=False) == ["192.0.2.1"]


def test_an_old_role_grants_its_resource_and_no_other(long_ago):
    long_ago.grant_viewer("extensions", "deployments", "list")
    workloads = f"/apis/extensions/v1beta1/namespaces/{long_ago.namespace}"
    rule = {"apiGroups": ["extensions"], "resources": ["daemonsets"], "verbs": ["list"]}
    role = f"/apis/{RBAC}/v1/namespaces/{long_ago.namespace}/roles/few"
    assert long_ago.patch(role, {"rules": [rule]}, "merge").status == 200

    def status(resource):
        return long_ago.request("GET", f"{workloads}/{resource}", token="viewer-token").status

    eventually(lambda: status("daemonsets") == 200 and status("deployments") == 403)
    assert status("replicasets") == 403


def test_the_old_seccomp_annotation_confines_the_pods_of_a_current_member(through):
    cluster, manifest = through("1.34", "legacy"), workload("ReplicaSet")
    manifest["spec"]["template"]["metadata"]["annotations"] = {POD_SECCOMP: "runtime/default"}
    reply = cluster.request("POST", cluster.collection(manifest), manifest)
    assert any("seccompProfile is set" in each for each in warnings(reply))
    (pod,) = pods_of(cluster)
    assert pod["spec"]["securityContext"]["seccompProfile"] == {"type": "RuntimeDefault"}
