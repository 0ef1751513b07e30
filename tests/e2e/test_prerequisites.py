"""What the gateway makes on a member before a write, and what it refuses as it would not work."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.e2e.checking import checking_gateway, refused_fields, warnings
from tests.lab.cluster import VIEWER_TOKEN
from tests.lab.gateway import eventually
from tests.unit.translate.current_objects import (
    CLAIM,
    deployment,
    new,
    pod_spec,
    service,
    template,
    webhooks,
    workload,
)

NAME = "kubernetes.io/metadata.name"
CLASS = "/apis/scheduling.k8s.io/v1/priorityclasses/skewgate-critical"


@pytest.fixture(scope="module")
def through(lab, tmp_path_factory):
    with checking_gateway([lab.member("1.16")], tmp_path_factory.mktemp("gateway")) as through:
        yield through


@pytest.fixture
def cluster(through):
    cluster = through("1.16")
    cluster.member.request("DELETE", CLASS)
    return cluster


def admitting(namespace):
    peer = {"namespaceSelector": {"matchLabels": {NAME: namespace}}}
    spec = {"podSelector": {}, "ingress": [{"from": [peer]}]}
    return new("networking.k8s.io/v1", "NetworkPolicy", spec=spec)


def critical(name="shop"):
    return deployment(priorityClassName="system-node-critical") | {"metadata": {"name": name}}


def metadata_of(cluster, namespace):
    return cluster.stored(f"/api/v1/namespaces/{namespace}")["metadata"]


def test_a_namespace_is_labelled_marked_and_named(cluster):
    peer = cluster.member.new_namespace()
    reply = cluster.request("POST", cluster.collection(admitting(peer)), admitting(peer))
    (warning,) = warnings(reply)
    assert f"is put on {peer}; a namespace that is made later" in warning
    assert metadata_of(cluster, peer)["labels"] == {NAME: peer}
    assert metadata_of(cluster, peer)["annotations"] == {"skewgate/prerequisite": NAME}


def test_a_namespace_cannot_pass_for_another(cluster):
    manifest = {"metadata": {"generateName": "test-", "labels": {NAME: "kube-system"}}}
    name = cluster.request("POST", "/api/v1/namespaces", manifest).json()["metadata"]["name"]
    patch = {"metadata": {"labels": {NAME: "kube-system"}}}
    assert cluster.patch(f"/api/v1/namespaces/{name}", patch).status == 200
    assert metadata_of(cluster, name)["labels"] == {NAME: name}


def test_a_dry_run_makes_nothing(cluster):
    for manifest in (admitting(cluster.namespace), critical()):
        reply = cluster.dry_run(manifest)
        assert (reply.status, len(warnings(reply))) == (201, 1), reply.text
    assert "labels" not in metadata_of(cluster, cluster.namespace)
    assert cluster.member.request("GET", CLASS).status == 404


def test_a_pod_does_not_fail_for_a_class_that_is_new(cluster):
    pod = new("v1", "Pod", spec=pod_spec(priorityClassName="system-cluster-critical"))
    assert cluster.dry_run(pod).status == 201
    assert cluster.stored(cluster.create(pod))["spec"]["priority"] == 10**9


def test_several_writers_make_the_class_at_once(cluster):
    with ThreadPoolExecutor(8) as pool:
        paths = list(pool.map(cluster.create, [critical(f"shop-{n}") for n in range(8)]))
    assert len(set(paths)) == 8
    assert "skewgate/prerequisite" in cluster.stored(CLASS)["metadata"]["annotations"]


@pytest.mark.parametrize(
    ("group", "resource", "command"),
    [
        ("networking.k8s.io", "networkpolicies", "kubectl label namespace {0} " + NAME + "={0}"),
        ("apps", "deployments", "kubectl create priorityclass skewgate-critical --value="),
    ],
)
def test_a_caller_who_may_not_make_it_is_told_the_command(through, group, resource, command):
    cluster = through("1.16", "warn")
    cluster.grant_viewer(group, resource, "create")
    manifest = critical() if group == "apps" else admitting(cluster.namespace)
    cluster.member.request("DELETE", CLASS)

    def answer():
        reply = cluster.request("POST", cluster.collection(manifest), manifest, VIEWER_TOKEN)
        return reply.status != 403 and reply

    assert command.format(cluster.namespace) in eventually(answer).json()["message"]
    assert cluster.stored(cluster.collection(manifest))["items"] == []


def guarding(group, version, resource):
    rule = {"apiGroups": [group], "apiVersions": version, "resources": [resource]}
    return webhooks(rules=[rule | {"operations": ["CREATE"]}])


def with_volume(**source):
    return deployment(volumes=[{"name": "v", **source}])


def stateful(pod=None, **spec):
    return workload("StatefulSet", pod, serviceName="shop", **spec)


def standard(mode):
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted"}
    return new("v1", "Namespace") | {"metadata": {"generateName": "test-", "labels": labels}}


ONE_POD = {"metadata": {"name": "v"}, "spec": CLAIM | {"accessModes": ["ReadWriteOncePod"]}}
INDEX = {"fieldRef": {"fieldPath": "metadata.labels['apps.kubernetes.io/pod-index']"}}
HOST_IPS = {"fieldRef": {"fieldPath": "status.hostIPs"}}
WOULD_NOT_WORK = {
    "never called for ingresses": guarding("networking.k8s.io", ["v1"], "ingresses"),
    "pods that break this standard are admitted": standard("enforce"),
    "kubectl create configmap kube-root-ca.crt": with_volume(
        configMap={"name": "kube-root-ca.crt"}
    ),
    "issues no tokens": with_volume(
        projected={"sources": [{"serviceAccountToken": {"path": "t"}}]}
    ),
    "refuses the claims": stateful(volumeClaimTemplates=[ONE_POD]),
    "status.hostIPs": stateful(template({"env": [{"name": "IPS", "valueFrom": HOST_IPS}]})),
    "the value is empty": stateful(template({"env": [{"name": "N", "valueFrom": INDEX}]})),
    "has no endpoints": service(selector={"apps.kubernetes.io/pod-index": "0"}),
}


@pytest.mark.parametrize("reason", WOULD_NOT_WORK)
def test_what_would_not_work_is_refused(cluster, reason):
    manifest = WOULD_NOT_WORK[reason]
    reply = cluster.dry_run(manifest)
    assert len(refused_fields(reply)) == 1
    assert reason in reply.json()["message"]


def test_what_works_passes_in_silence(cluster):
    cluster.create(new("v1", "ConfigMap", "kube-root-ca.crt"))
    mounted = template({"volumeMounts": [{"name": "v", "mountPath": "/v"}]})
    for manifest in (
        guarding("networking.k8s.io", ["v1", "v1beta1"], "ingresses"),
        with_volume(configMap={"name": "kube-root-ca.crt"}),
        stateful(mounted, volumeClaimTemplates=[ONE_POD | {"spec": CLAIM}]),
    ):
        reply = cluster.dry_run(manifest)
        assert (reply.status, warnings(reply)) == (201, []), reply.text


def test_a_standard_that_only_reports_passes_with_a_warning(cluster):
    reply = cluster.dry_run(standard("warn"))
    assert reply.status == 201
    assert "are not reported" in warnings(reply)[0]
