"""Today's objects on old members, under `translate.emulate: current`."""

import json

import pytest
import yaml

from gateway.kube.codec.media_types import PROTOBUF
from tests.e2e.checking import checking_gateway, refused_fields, warnings
from tests.lab.cluster import VIEWER_TOKEN
from tests.lab.gateway import eventually
from tests.unit.translate.current_objects import (
    POD_SECCOMP,
    RUNTIME_DEFAULT,
    SIDECAR,
    cron_job,
    deployment,
    hardened,
    job,
    network_policy,
    service,
    template,
    webhooks,
)

POD = "spec.template.spec"
LOCAL_PROFILE = {"type": "Localhost", "localhostProfile": "strict.json"}
APPARMOR = "container.apparmor.security.beta.kubernetes.io/"


@pytest.fixture(scope="module")
def through(lab, tmp_path_factory):
    members = [lab.member("1.16"), lab.member("1.34")]
    with checking_gateway(members, tmp_path_factory.mktemp("gateway")) as through:
        yield through


@pytest.fixture
def cluster(through):
    return through("1.16")


def pod_annotations(cluster, path):
    spec = cluster.stored(path)["spec"]
    pod = spec["jobTemplate"]["spec"]["template"] if "jobTemplate" in spec else spec["template"]
    annotations = pod["metadata"].get("annotations", {})
    return {key: value for key, value in annotations.items() if "skewgate" not in key}


def in_pod(**fields):
    return {"spec": {"template": {"spec": fields}}}


def test_a_refusal_lists_every_field_with_what_would_happen_and_how_to_allow_it(cluster):
    manifest = job(template(initContainers=[SIDECAR]), suspend=True, completionMode="Indexed")
    manifest["spec"]["template"]["spec"]["overhead"] = {"cpu": "1"}
    reply = cluster.request("POST", cluster.collection(manifest), manifest)

    fields = [
        f"{POD}.initContainers[0].restartPolicy",
        f"{POD}.overhead",
        "spec.suspend",
        "spec.completionMode",
    ]
    assert refused_fields(reply) == fields
    for text in ("the Job runs at once", "skewgate/allow-lossy: suspend", "PodOverhead"):
        assert text in reply.json()["message"]
    assert cluster.stored(cluster.path(manifest))["code"] == 404
    line = cluster.gateway.wait_for_log(verdict="refused", path=cluster.collection(manifest))
    assert "spec.suspend" in line["fields"]


@pytest.mark.parametrize(("lossy", "refused"), [("reject", 2), ("warn", 1)])
def test_each_outcome_is_refused_or_warned_of_as_the_setting_says(through, lossy, refused):
    cluster, pod = through("1.16", lossy), template(setHostnameAsFQDN=True)
    reply = cluster.dry_run(job(pod, suspend=True, ttlSecondsAfterFinished=60))
    assert refused_fields(reply) == [f"{POD}.setHostnameAsFQDN", "spec.suspend"][-refused:]
    reply = cluster.dry_run(job(ttlSecondsAfterFinished=60))
    assert reply.status == 201
    assert "stays until it is deleted" in reply.headers["Warning"]


def test_the_setting_or_the_annotation_allows_a_field_and_no_other(through, cluster):
    annotated = job(suspend=True)
    annotated["metadata"]["annotations"] = {"skewgate/allow-lossy": "hostUsers, suspend"}
    for reply in (cluster.dry_run(annotated), through("1.16", "allow").dry_run(job(suspend=True))):
        assert reply.status == 201
        assert "spec.suspend: the Job runs at once" in reply.headers["Warning"]

    annotated["spec"]["completionMode"] = "Indexed"
    assert refused_fields(cluster.dry_run(annotated)) == ["spec.completionMode"]


def test_a_current_member_gets_every_field(through):
    reply = through("1.34").dry_run(hardened(initContainers=[SIDECAR], hostUsers=False))
    assert (reply.status, warnings(reply)) == (201, [])
    assert "annotations" not in reply.json()["spec"]["template"]["metadata"]


def test_yaml_and_protobuf_bodies_are_checked(through, cluster):
    manifest = job(suspend=True)
    newest = through("1.34")
    target = f"{newest.collection(manifest)}?dryRun=All"
    encoded = newest.member.request("POST", target, manifest, headers={"Accept": PROTOBUF}).body
    for body, content_type in ((yaml.safe_dump(manifest), "application/yaml"), (encoded, PROTOBUF)):
        reply = cluster.request(
            "POST", cluster.collection(manifest), body, content_type=content_type
        )
        assert refused_fields(reply) == ["spec.suspend"]


def test_an_adapted_protobuf_write_is_answered_in_protobuf(through, cluster):
    newest, manifest = through("1.34"), hardened()
    newest.namespace = cluster.namespace = "default"
    target = f"{newest.collection(manifest)}?dryRun=All"
    encoded = newest.member.request("POST", target, manifest, headers={"Accept": PROTOBUF}).body
    reply = cluster.request("POST", target, encoded, content_type=PROTOBUF, accept=PROTOBUF)
    assert (reply.status, reply.headers["Content-Type"]) == (201, PROTOBUF)
    assert POD_SECCOMP.encode() in reply.body


@pytest.mark.parametrize(
    ("patch_type", "patch"),
    [
        ("merge", {"spec": {"suspend": True}}),
        ("strategic-merge", {"spec": {"suspend": True}}),
        ("json", [{"op": "add", "path": "/spec/suspend", "value": True}]),
    ],
)
def test_every_kind_of_patch_is_checked(cluster, patch_type, patch):
    path = cluster.create(job())
    assert refused_fields(cluster.patch(path, patch, patch_type)) == ["spec.suspend"]
    harmless = json.loads(json.dumps(patch).replace("true", "false"))
    reply = cluster.patch(path, harmless, patch_type)
    assert (reply.status, warnings(reply)) == (200, [])


def test_removing_a_field_that_was_dropped_succeeds(cluster):
    path = cluster.create(job(suspend=False))
    assert cluster.patch(path, [{"op": "remove", "path": "/spec/suspend"}], "json").status == 200


def test_a_status_is_never_refused_and_is_checked_only_where_it_is_stored(cluster):
    manifest = deployment() | {"status": {"terminatingReplicas": 1}}
    path = cluster.create(manifest)
    reply = cluster.request("PUT", f"{path}/status", manifest)
    assert (reply.status, "status.terminatingReplicas" in reply.headers["Warning"]) == (200, True)
    reply = cluster.patch(f"{path}/status", {"status": {"kopf": {"done": True}}}, "merge")
    assert (reply.status, warnings(reply)) == (200, ['299 - "unknown field \\"status.kopf\\""'])


@pytest.mark.parametrize(
    "manifest", [job(suspend="yes"), hardened({"livenessProbe": {"grpc": {"port": "a"}}})]
)
def test_a_field_of_the_wrong_type_is_refused_although_it_would_be_dropped(through, manifest):
    manifest["metadata"]["annotations"] = {"skewgate/allow-lossy": "suspend"}
    reply = through("1.16", "warn").dry_run(manifest)
    assert (reply.status, "wrong type" in reply.text) == (400, True)


def test_a_field_that_no_kubernetes_knows_gets_a_warning(cluster):
    reply = cluster.dry_run(deployment(teleport=True))
    assert (reply.status, warnings(reply)) == (201, [f'299 - "unknown field \\"{POD}.teleport\\""'])


def test_a_caller_without_the_right_to_write_gets_the_members_answer(cluster):
    assert cluster.dry_run(job(suspend=True), token=VIEWER_TOKEN).status == 403
    assert cluster.dry_run(job(suspend=True), token="stranger").status == 401


@pytest.mark.parametrize("options", [(), ("--server-side",)], ids=["client", "server"])
@pytest.mark.parametrize("kind", ["Deployment", "CronJob"])
def test_kubectl_apply_changes_and_removes_a_stand_in(cluster, kind, options):
    kubectl = cluster.kubectl()

    def applied(**security):
        pod = template({"ports": [{"containerPort": 80}]}, securityContext=security)
        manifest = cron_job(job(pod)) if kind == "CronJob" else deployment(**pod["spec"])
        said = kubectl.run("apply", *options, "-f", "-", input=manifest).stderr
        path = cluster.path(manifest).replace("batch/v1", "batch/v1beta1")
        return pod_annotations(cluster, path), "seccomp annotation" in said

    assert applied(seccompProfile=RUNTIME_DEFAULT) == ({POD_SECCOMP: "runtime/default"}, True)
    assert applied(seccompProfile=LOCAL_PROFILE) == ({POD_SECCOMP: "localhost/strict.json"}, True)
    assert applied() == ({}, False)


def test_a_translated_object_obeys_the_rules_and_reads_back_as_written(through):
    cluster = through("1.16", "warn")
    reply = cluster.dry_run(cron_job(job(template(initContainers=[SIDECAR]), suspend=True)))
    assert [field.rpartition(".")[2] for field in refused_fields(reply)] == [
        "restartPolicy",
        "suspend",
    ]

    security = {"seccompProfile": RUNTIME_DEFAULT}
    path = cluster.create(cron_job(job(template(securityContext=security))))
    pod = cluster.get(path)["spec"]["jobTemplate"]["spec"]["template"]
    assert (pod["spec"]["securityContext"], "annotations" in pod["metadata"]) == (security, False)


def test_an_object_that_is_read_and_written_back_keeps_its_stand_in(cluster):
    path = cluster.create(hardened())
    read = cluster.get(path)
    assert read == cluster.stored(path)
    reply = cluster.request("PUT", path, read)
    assert (reply.json(), warnings(reply)) == (read, [])

    cluster.request("PUT", path, deployment())
    assert pod_annotations(cluster, path) == {}


def test_a_rollback_brings_back_the_stand_in_of_that_revision(cluster):
    path = cluster.create(hardened())
    revision = cluster.get(path)["spec"]["template"]
    cluster.patch(path, in_pod(securityContext={"seccompProfile": LOCAL_PROFILE}))
    cluster.patch(path, [{"op": "replace", "path": "/spec/template", "value": revision}], "json")
    assert cluster.get(path)["spec"]["template"] == revision


def test_stand_ins_follow_containers_that_come_and_go(cluster):
    path = cluster.create(deployment(securityContext={"appArmorProfile": RUNTIME_DEFAULT}))
    own = {"securityContext": {"appArmorProfile": {"type": "Unconfined"}}}
    more = [{"name": "a", "image": "a:1"}, {"name": "b", "image": "b:1", **own}]
    cluster.patch(path, in_pod(containers=more))
    cluster.patch(path, in_pod(containers=[{"name": "app", "$patch": "delete"}]))
    expected = {f"{APPARMOR}a": "runtime/default", f"{APPARMOR}b": "unconfined"}
    assert pod_annotations(cluster, path) == expected


def test_after_an_upgrade_the_field_replaces_its_stand_in(through, cluster):
    stored, upgraded = cluster.dry_run(hardened()).json(), through("1.34")
    stored["metadata"] = {"name": "shop"}
    upgraded.member.create(upgraded.collection(stored), stored)
    patch = in_pod(securityContext={"seccompProfile": LOCAL_PROFILE})
    pod = upgraded.patch(upgraded.path(stored), patch).json()["spec"]["template"]
    assert pod["spec"]["securityContext"] == {"seccompProfile": LOCAL_PROFILE}
    assert "annotations" not in pod["metadata"]


def test_an_annotation_written_by_hand_is_left_alone(cluster):
    manifest = hardened()
    manifest["spec"]["template"]["metadata"]["annotations"] = {POD_SECCOMP: "runtime/default"}
    path = cluster.create(manifest)
    cluster.patch(path, in_pod(securityContext=None))
    assert pod_annotations(cluster, path) == {POD_SECCOMP: "runtime/default"}


def test_the_right_to_patch_is_enough_to_change_a_stand_in(cluster):
    path = cluster.create(hardened())
    cluster.grant_viewer("apps", "deployments", "patch")
    removal = in_pod(securityContext={"seccompProfile": None})
    eventually(lambda: cluster.patch(path, removal, token=VIEWER_TOKEN).status == 200)
    assert pod_annotations(cluster, path) == {}


def test_a_small_port_range_becomes_single_ports_and_follows_changes(cluster):
    ranges = {"port": 80, "endPort": 82}, {"port": 53, "endPort": 54, "protocol": "UDP"}
    path = cluster.create(network_policy(*ranges))

    def ports():
        return [each["port"] for each in cluster.stored(path)["spec"]["ingress"][0]["ports"]]

    assert ports() == [80, 81, 82, 53, 54]
    first = "/spec/ingress/0/ports/0/endPort"
    cluster.patch(path, [{"op": "replace", "path": first, "value": 81}], "json")
    assert ports() == [80, 81, 53, 54]
    cluster.patch(path, [{"op": "remove", "path": first.replace("ports/0", "ports/2")}], "json")
    assert ports() == [80, 81, 53]
    wide = network_policy({"port": 1024, "endPort": 65535})
    assert refused_fields(cluster.dry_run(wide)) == ["spec.ingress[0].ports[0].endPort"]


def test_under_warn_a_grpc_probe_becomes_a_tcp_probe_until_it_is_replaced(through, cluster):
    manifest = deployment({"livenessProbe": {"grpc": {"port": 9000}}})
    assert refused_fields(cluster.dry_run(manifest)) == [f"{POD}.containers[0].livenessProbe.grpc"]

    cluster = through("1.16", "warn")
    path = cluster.create(manifest)

    def handlers():
        (container,) = cluster.stored(path)["spec"]["template"]["spec"]["containers"]
        return {k: v["port"] for k, v in container["livenessProbe"].items() if isinstance(v, dict)}

    assert handlers() == {"tcpSocket": 9000}
    probe = {"grpc": None, "httpGet": {"port": 80}}
    cluster.patch(path, in_pod(containers=[{"name": "app", "livenessProbe": probe}]))
    assert handlers() == {"httpGet": 80}


def test_a_webhook_that_speaks_only_v1_is_accepted(cluster):
    reply = cluster.dry_run(webhooks(admissionReviewVersions=["v1"]))
    assert reply.json()["webhooks"][0]["admissionReviewVersions"] == ["v1", "v1beta1"]
    assert "admissionReviewVersions" in reply.headers["Warning"]


def test_a_deleted_service_shows_no_more_than_the_caller_may_read(cluster):
    path = cluster.create(service())
    cluster.grant_viewer("", "services", "delete")
    eventually(lambda: cluster.request("DELETE", f"{path}x", token=VIEWER_TOKEN).status == 404)
    deleted = cluster.request("DELETE", path, token=VIEWER_TOKEN).json()
    assert (deleted["kind"], deleted["metadata"]["name"], "spec" in deleted) == (
        "Service",
        "shop",
        False,
    )


def test_an_old_field_that_a_current_member_has_lost_is_named(through):
    manifest = deployment() | {"apiVersion": "extensions/v1beta1"}
    manifest["metadata"]["initializers"] = {"pending": [{"name": "sidecar.shop.example"}]}
    assert "metadata.initializers" in through("1.34", "legacy").dry_run(manifest).headers["Warning"]
