"""`emulate: legacy`: manifests in versions that Kubernetes has removed, on a current member."""

import json

import pytest

from gateway.kube.codec.media_types import MERGE_PATCH
from tests.e2e.translating import (
    Cluster,
    apply_patch_watch_delete,
    gateway_for,
    holds,
    qualified,
)
from tests.lab.cluster import VIEWER_TOKEN
from tests.lab.gateway import eventually
from tests.unit.translate.manifests import (
    CRD_V1,
    EXTENSIONS,
    definition,
    manifest,
    webhook,
    workload,
)

SETTINGS = {
    "reject": {"emulate": "legacy"},
    "warn": {"emulate": "legacy", "lossy": "warn"},
    "exclude": {"emulate": "legacy", "exclude": ["policy/v1beta1", f"{EXTENSIONS}/daemonsets"]},
    "enabled": {"enabled": True},
}
ADMISSION = "admissionregistration.k8s.io"


@pytest.fixture(scope="module")
def gateway(lab, tmp_path_factory):
    yield from gateway_for([lab.member("1.34")], SETTINGS, tmp_path_factory)


@pytest.fixture
def through(gateway, lab, tmp_path):
    return lambda variant: Cluster(gateway, lab.member("1.34"), variant, tmp_path)


@pytest.fixture
def cluster(through):
    return through("reject")


def on_the_member(cluster, obj, api_version="apps/v1"):
    path = f"{cluster.collection(obj, api_version)}/{obj['metadata']['name']}"
    return cluster.member.request("GET", path).json()


def test_kubectl_applies_patches_watches_and_deletes_a_deployment(cluster):
    apply_patch_watch_delete(cluster.kubectl(), workload(), {"spec": {"minReadySeconds": 5}})


def test_kubectl_scales_and_rolls_out_a_deployment(cluster):
    kubectl, name = cluster.kubectl(), f"{qualified(workload())}/web"
    kubectl.run("apply", "-f-", input=workload())
    kubectl.run("scale", name, "--replicas=2")
    kubectl.run("scale", name, "--current-replicas=2", "--replicas=3")
    kubectl.run("set", "image", name, "main=web:2")
    kubectl.run("rollout", "restart", name)
    stored = on_the_member(cluster, workload())
    assert stored["spec"]["replicas"] == 3
    assert stored["spec"]["template"]["spec"]["containers"][0]["image"] == "web:2"
    assert "restartedAt" in str(stored["spec"]["template"]["metadata"])

    # No controller runs here, so the test reports the progress.
    counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 3)
    done = {"status": {"observedGeneration": stored["metadata"]["generation"], **counts}}
    with kubectl.start("rollout", "status", name) as rollout:
        assert "Waiting" in rollout.read_line()
        kubectl.run("patch", name, "--subresource=status", "-p", json.dumps(done))
        assert "successfully rolled out" in rollout.read_line()


def test_bare_names_and_categories_still_mean_the_members_version(cluster):
    cluster.create(workload())
    for name in ("deploy", "all"):
        result = cluster.kubectl().run("get", name, "-o", "name")
        assert (result.stdout, result.stderr) == ("deployment.apps/web\n", "")


@pytest.mark.parametrize(
    ("kind", "version"),
    [("Deployment", "apps/v1beta1"), ("ReplicaSet", EXTENSIONS), ("StatefulSet", "apps/v1beta2")],
)
def test_scale_has_the_form_of_the_callers_version(cluster, kind, version):
    path = cluster.create(workload(kind, version)) + "/scale"
    scale = cluster.get(path)
    assert scale["apiVersion"] == version
    assert scale["status"] == {
        "replicas": 0,
        "selector": {"app": "web"},
        "targetSelector": "app=web",
    }
    assert cluster.request("PUT", path, scale | {"spec": {"replicas": 4}}).status == 200
    assert on_the_member(cluster, workload(kind))["spec"]["replicas"] == 4


def test_the_selector_stays_when_the_template_gains_a_label(cluster):
    changed = workload()
    changed["spec"]["template"]["metadata"]["labels"]["track"] = "new"
    for name, write in (
        ("applied", cluster.apply),
        (
            "replaced",
            lambda obj: cluster.request("PUT", f"{cluster.collection(obj)}/replaced", obj),
        ),
    ):
        assert cluster.apply(workload(name=name)).status == 201
        reply = write(changed | {"metadata": {"name": name}})
        assert reply.status == 200, reply.text
        assert reply.json()["spec"]["selector"] == {"matchLabels": {"app": "web"}}


def test_defaults_of_one_applier_leave_the_fields_of_another_alone(cluster):
    assert cluster.apply(workload(strategy={"type": "Recreate"}), "owner").status == 201
    reply = cluster.apply(workload() | {"spec": {"replicas": 2}}, "scaler")
    assert reply.status == 200, reply.text
    assert reply.json()["spec"]["strategy"] == {"type": "Recreate"}

    strategy = cluster.apply(workload(), "owner").json()["spec"]["strategy"]
    assert strategy["rollingUpdate"] == {"maxSurge": 1, "maxUnavailable": 1}


def test_a_delete_that_names_no_policy_orphans_as_it_used_to(cluster):
    path = cluster.create(workload("DaemonSet"))
    assert cluster.request("DELETE", path).status == 200
    assert cluster.get(path)["metadata"]["finalizers"] == ["orphan"]


@pytest.mark.parametrize("version", ["autoscaling/v1", "autoscaling/v2beta1"])
def test_an_autoscalers_target_is_stored_in_a_group_that_the_member_has(cluster, version):
    target = {"apiVersion": EXTENSIONS, "kind": "Deployment", "name": "web"}
    spec = {"scaleTargetRef": target, "maxReplicas": 3}
    autoscaler = manifest("HorizontalPodAutoscaler", version, "web", spec=spec)
    kubectl = cluster.kubectl()
    for _ in ("created", "applied again"):
        assert "stored as apps/v1" in kubectl.run("apply", "-f-", input=autoscaler).stderr
        stored = on_the_member(cluster, autoscaler, "autoscaling/v2")
        assert stored["spec"]["scaleTargetRef"] == target | {"apiVersion": "apps/v1"}


def test_the_member_authorises_in_its_own_group(cluster):
    path = cluster.create(workload())
    refusal = cluster.request("GET", path, token=VIEWER_TOKEN)
    assert (refusal.status, refusal.json()["details"]["group"]) == (403, "apps")
    rbac = "rbac.authorization.k8s.io/v1beta1"
    rule = {"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["get"]}
    cluster.create(manifest("Role", rbac, "reader", rules=[rule]))
    role, user = {"kind": "Role", "name": "reader"}, {"kind": "User", "name": "viewer"}
    cluster.create(manifest("RoleBinding", rbac, "reader", roleRef=role, subjects=[user]))
    eventually(
        lambda: cluster.request("GET", path, token=VIEWER_TOKEN).status == 200, what="a right"
    )
    scale = {"spec": {"replicas": 0}}
    patched = cluster.request(
        "PATCH", f"{path}/scale", scale, VIEWER_TOKEN, content_type=MERGE_PATCH
    )
    assert patched.status == 403


def test_a_webhook_keeps_its_old_defaults_and_side_effects_are_reported(through):
    strict, lenient = through("reject"), through("warn")

    def configuration(name, **fields):
        kind, version = "ValidatingWebhookConfiguration", f"{ADMISSION}/v1beta1"
        return manifest(kind, version, name, webhooks=[webhook(**fields)])

    plain = configuration(strict.namespace)
    assert strict.request("POST", strict.collection(plain), plain).status == 422
    reply = lenient.request("POST", strict.collection(plain), plain)
    assert "called for dry runs too" in reply.headers["Warning"]
    assert reply.json()["webhooks"][0]["sideEffects"] == "Unknown"
    assert holds(
        on_the_member(strict, plain, f"{ADMISSION}/v1")["webhooks"][0],
        {"failurePolicy": "Ignore", "matchPolicy": "Exact", "timeoutSeconds": 30},
    )

    declared = configuration(lenient.namespace, sideEffects="Some")
    refusal = strict.request("POST", strict.collection(declared), declared)
    assert (refusal.status, "webhooks[0].sideEffects" in refusal.text) == (422, True)
    assert holds(lenient.get(lenient.create(declared)), declared)


# As generators wrote them before 1.15: objects without a type, and integers or strings as anyOf.
OLD_SCHEMA = {
    "properties": {
        "metadata": {"description": "Standard.", "type": "object"},
        "spec": {
            "required": ["size"],
            "properties": {
                "size": {"type": "integer", "minimum": 1},
                "port": {"anyOf": [{"type": "string"}, {"type": "integer"}]},
                "parts": {"type": "array", "items": {"properties": {"name": {"type": "string"}}}},
                "notes": {"type": "array"},
                "extra": {"type": "object"},
            },
        },
    }
}


@pytest.fixture
def define(cluster):
    """Applies a CRD with kubectl, and returns the path of its objects."""
    kubectl, defined = cluster.kubectl(), []

    def define(crd):
        defined.append(crd)
        assert "cannot honour" not in kubectl.run("apply", "-f-", input=crd).stderr
        assert "unchanged" in kubectl.run("apply", "-f-", input=crd).stdout
        api_version = f"{crd['spec']['group']}/v1"
        # The discovery cache must hear of the write, or this would take its whole TTL.
        eventually(lambda: (api_version, "widgets") in cluster.listed(), what="the CRD", timeout=20)
        return f"/apis/{api_version}/namespaces/{cluster.namespace}/widgets"

    yield define
    for crd in defined:
        kubectl.run("delete", "-f-", input=crd)


def widget(group, spec):
    return manifest("Widget", f"{group}/v1", "a", spec=spec)


@pytest.mark.parametrize("schema", [None, OLD_SCHEMA], ids=["no schema", "old schema"])
def test_a_crd_keeps_unknown_fields_at_every_level(cluster, define, schema):
    group = f"{cluster.namespace}.k8s.io"  # v1 takes such a group only with an annotation
    path = define(definition(group, schema=schema, subresources={"status": {}}))
    unknown = {"unknown": {"deep": [{"er": 1}]}}
    spec = {"size": 1, "port": "http", "parts": [unknown], "notes": [unknown], "extra": unknown}
    created = cluster.request("POST", path, widget(group, spec | unknown) | unknown)
    assert holds(created.json(), {"spec": spec | unknown} | unknown), created.text

    for invalid in ({"size": 0}, {"port": 80}, {"size": 1, "port": True}) if schema else ():
        assert cluster.request("POST", path, widget(group, invalid)).status == 422


def test_keeping_unknown_fields_is_reported_as_adapted(cluster):
    crd = definition("adapted.example.com")
    reply = cluster.request("POST", f"{cluster.collection(crd)}?dryRun=All", crd)
    assert "adapted spec.preserveUnknownFields" in reply.headers["Warning"]
    cluster.gateway.wait_for_log(verdict="adapted", fields=["spec.preserveUnknownFields"])


def test_a_crd_that_asks_for_pruning_gets_it(cluster, define):
    group = f"{cluster.namespace}.example.com"
    schema = {"type": "object", "properties": {"spec": {"type": "object"}}}
    path = define(definition(group, schema=schema, preserveUnknownFields=False))
    assert cluster.request("POST", path, widget(group, {"unknown": 1})).json()["spec"] == {}


def test_validation_that_v1_cannot_express_is_advisory(through):
    strict, lenient = through("reject"), through("warn")
    either = {"oneOf": [{"type": "boolean"}, {"type": "string"}]}
    crd = definition("lossy.example.com", schema={"properties": {"spec": either}})
    path = f"{strict.collection(crd)}?dryRun=All"
    accepted = strict.request("POST", path, crd)
    assert "properties.spec.oneOf" in str(accepted.headers.get_all("Warning"))
    assert accepted.json()["spec"]["validation"] == crd["spec"]["validation"]
    assert (
        lenient.member.request(
            "GET", f"{strict.collection(crd, CRD_V1)}/widgets.lossy.example.com"
        ).status
        == 404
    )


def test_excluded_versions_and_resources_are_neither_listed_nor_served(through):
    everything, less = through("reject"), through("exclude")
    excluded = {("policy/v1beta1", "poddisruptionbudgets"), (EXTENSIONS, "daemonsets")}
    assert excluded <= set(everything.listed())
    assert excluded.isdisjoint(less.listed())
    assert (EXTENSIONS, "deployments") in less.listed()
    for path in ("/apis/policy/v1beta1", f"/apis/{EXTENSIONS}/daemonsets"):
        assert [each.request("GET", path).status for each in (everything, less)] == [200, 404]
    assert (EXTENSIONS, "podsecuritypolicies") not in everything.listed()


def test_enabled_alone_means_both(through):
    assert set(through("enabled").listed()) >= set(through("reject").listed())
