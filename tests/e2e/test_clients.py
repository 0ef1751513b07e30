"""Real kubectl and Helm on an emulating cluster: validation, explain, patches and /version."""

import gzip
import json
import re
import subprocess

import pytest

from gateway.kube.api.versions import read_release
from gateway.kube.schema.descriptions import LACKED
from tests.e2e.translating import Cluster
from tests.lab.gateway import Gateway
from tests.lab.programs import program
from tests.unit.translate.manifests import cron_job, ingress, manifest

PROTOBUF = "application/com.github.proto-openapi.spec.v2@v1.0+protobuf"
CURRENT = {"emulate": "current", "lossy": "warn"}
SETTINGS = {
    ("1.15", "current"): CURRENT,
    ("1.16", "current"): CURRENT,
    ("1.16", "reporting"): CURRENT | {"reportVersion": "v1.34.0"},
    ("1.16", "enabled"): {"enabled": True},
    ("1.18", "current"): CURRENT,
    ("1.25", "current"): CURRENT,
    ("1.34", "legacy"): {"emulate": "legacy"},
}


@pytest.fixture(scope="module")
def gateway(lab, tmp_path_factory):
    clusters = [
        lab.member(release).cluster(f"{lab.member(release).name}-{name}", translate=settings)
        for (release, name), settings in SETTINGS.items()
    ]
    listeners = [{"tls": {"minVersion": "1.2"}}]  # for kubectl 1.16
    config = {"listeners": listeners, "clusters": clusters}
    gateway = Gateway(tmp_path_factory.mktemp("gateway"), config).start()
    yield gateway
    gateway.kill()


@pytest.fixture
def through(gateway, lab, tmp_path):
    return lambda release, name="current": Cluster(gateway, lab.member(release), name, tmp_path)


def deployment(api_version="apps/v1", **pod):
    labels = {"app": "web"}
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "web", "image": "web:1"}], **pod},
    }
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return manifest("Deployment", api_version, "web", spec=spec)


HARDENED = deployment(securityContext={"seccompProfile": {"type": "RuntimeDefault"}})
TODAYS = [HARDENED, cron_job(timeZone="Etc/UTC"), ingress()]


def as_list(*items):
    """kubectl validates a List on its own side, whatever the server offers."""
    return {"apiVersion": "v1", "kind": "List", "items": items}


def as_stream(*documents):
    return "\n".join(map(json.dumps, documents))


@pytest.mark.parametrize(
    ("release", "kubectl"), [("1.15", "1.34"), ("1.16", "1.16"), ("1.16", "1.34"), ("1.18", "1.25")]
)
def test_kubectl_passes_its_validation(through, release, kubectl):
    client = through(release).kubectl(release=kubectl)
    assert client.run("apply", "-f-", input=as_stream(*TODAYS)).stdout.count(" created") == 3
    client.run("apply", "-f-", input=as_list(*TODAYS))


def test_kubectl_leaves_validation_to_the_server_and_still_finds_a_misspelling_in_a_list(through):
    kubectl, misspelled = through("1.16").kubectl(), deployment(hostNetwrok=True)
    alone = kubectl.run("create", "-f-", input=misspelled, check=False)
    assert "Error from server (BadRequest)" in alone.stderr
    assert 'unknown field "spec.template.spec.hostNetwrok"' in alone.stderr
    listed = kubectl.run("create", "-f-", input=as_list(misspelled), check=False)
    assert "error validating data: ValidationError" in listed.stderr
    assert 'unknown field "hostNetwrok"' in listed.stderr


def helm(cluster, major, *args):
    command = [program("helm", major), *args]
    env = cluster.kubectl().env
    return subprocess.run(command, env=env, capture_output=True, text=True, timeout=90)


def chart(folder, *objects, **metadata):
    (folder / "chart/templates").mkdir(parents=True)
    about = {"apiVersion": "v2", "name": "shop", "version": "1.0.0", **metadata}
    (folder / "chart/Chart.yaml").write_text(json.dumps(about))
    for number, obj in enumerate(objects):
        (folder / f"chart/templates/{number}.yaml").write_text(json.dumps(obj, indent=1))
    return folder / "chart"


@pytest.mark.parametrize(
    ("release", "major"), [("1.15", "3"), ("1.15", "4"), ("1.16", "3"), ("1.18", "4")]
)
def test_helm_passes_its_validation(through, tmp_path, release, major):
    flags = ["--server-side=false"] if (release, major) == ("1.15", "4") else []  # 1.15 has none
    result = helm(through(release), major, "install", "shop", chart(tmp_path, *TODAYS), *flags)
    assert result.returncode == 0, result.stderr


def test_a_reported_version_gets_a_chart_past_its_floor(through, tmp_path):
    install = ("install", "shop", chart(tmp_path, HARDENED, kubeVersion=">=1.25.0"))
    assert "requires kubeVersion" in helm(through("1.16"), "4", *install).stderr
    result = helm(through("1.16", "reporting"), "4", *install)
    assert result.returncode == 0, result.stderr


def test_a_reported_version_is_for_callers_alone(through, gateway):
    cluster = through("1.16", "reporting")
    true_version = cluster.member.request("GET", "/version").json()["gitVersion"]
    reply = cluster.request("GET", "/version?timeout=32s")
    assert [reply.json()[key] for key in ("major", "minor", "gitVersion")] == ["1", "34", "v1.34.0"]
    assert read_release(reply.body).git_version == true_version
    assert cluster.request("GET", "/version", token="wrong").status == 401

    streaming = "watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&timeoutSeconds=1"
    path = f"/api/v1/namespaces/{cluster.namespace}/configmaps?{streaming}&allowWatchBookmarks=true"
    assert cluster.request("GET", path).status == through("1.16").request("GET", path).status != 200
    assert "v1.34.0" not in gateway.admin("/status").text


def explain(cluster, *args):
    return " ".join(cluster.kubectl().run("explain", *args).stdout.split())


def test_explain_knows_added_versions_and_says_what_the_member_lacks(through):
    cluster = through("1.16")
    whole = explain(cluster, "cronjob")
    assert "VERSION: batch/v1 " in whole
    assert "stores the objects as batch/v1beta1" in whole
    spec = explain(cluster, "cronjob.spec")
    assert "schedule <string> -required- The schedule in Cron format" in spec
    assert f"timeZone <string> {LACKED}" in spec
    assert "has no field of this name" in explain(cluster, "ingress.spec.defaultBackend")


@pytest.mark.parametrize("release", ["1.16", "1.25"], ids=["OpenAPI v2", "OpenAPI v3"])
def test_explain_knows_fields_that_the_member_lacks(through, release):
    text = explain(through(release), "deployment.spec.template.spec.schedulingGates")
    assert LACKED in text
    assert "name <string> -required-" in text


def test_removed_versions_are_explained_validated_and_patched_through_openapi_v3(through):
    cluster = through("1.34", "legacy")
    text = explain(cluster, "--api-version=extensions/v1beta1", "deployment.spec")
    assert "rollbackTo <RollbackConfig>" in text
    assert "replicas <integer> Number of desired pods" in text

    kubectl = cluster.kubectl()
    wrong = kubectl.run("apply", "-f-", input=deployment("apps/v1beta2", x=1), check=False)
    assert 'unknown field "x"' in wrong.stderr
    assert_apply_keeps_the_elements_of_others(kubectl, deployment("apps/v1beta2"))


def test_kubectl_does_not_demand_what_a_removed_version_gives_a_default(through):
    template = deployment()["spec"]["template"]
    no_selector = manifest("StatefulSet", "apps/v1beta1", "web", spec={"template": template})
    through("1.34", "legacy").kubectl().run("create", "-f-", input=no_selector)


def assert_apply_keeps_the_elements_of_others(kubectl, obj):
    def apply(*names):
        pod = obj["spec"]["template"]["spec"]
        pod["imagePullSecrets"] = [{"name": name} for name in names]
        assert "calculating patch" not in kubectl.run("apply", "-f-", input=obj).stderr

    apply("a", "b")
    added = {"spec": {"template": {"spec": {"imagePullSecrets": [{"name": "theirs"}]}}}}
    kubectl.run("patch", "deployment/web", "--patch", json.dumps(added))
    apply("a", "c")
    pod = kubectl.json("get", "deployment/web")["spec"]["template"]["spec"]
    assert {secret["name"] for secret in pod["imagePullSecrets"]} == {"a", "c", "theirs"}


def test_apply_merges_a_list_that_the_member_lacks_by_its_key(through):
    kubectl = through("1.15").kubectl()

    def spread(*keys):
        obj = cron_job()
        obj["spec"]["jobTemplate"]["spec"]["template"]["spec"]["topologySpreadConstraints"] = [
            {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"} for key in keys
        ]
        return obj

    kubectl.run("apply", "-f-", input=spread("zone", "rack"))
    result = kubectl.run("apply", "-v8", "-f-", input=spread("zone", "host"))
    assert "$setElementOrder/topologySpreadConstraints" in result.stderr
    assert "calculating patch" not in result.stderr
    pod = kubectl.json("get", "cronjob/report")["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    assert [each["topologyKey"] for each in pod["topologySpreadConstraints"]] == ["zone", "host"]


def test_the_json_form_of_v2_says_the_same_and_refers_to_nothing_missing(through):
    cluster = through("1.16")
    text = gzip.decompress(cluster.request("GET", "/openapi/v2", accept_encoding="gzip").body)
    document = json.loads(text)
    definitions = document["definitions"]
    assert set(re.findall(r'"#/definitions/([^"]+)"', text.decode())) <= definitions.keys()
    assert (
        definitions.keys()
        >= cluster.member.request("GET", "/openapi/v2").json()["definitions"].keys()
    )
    assert definitions["io.k8s.api.core.v1.PodSpec"]["properties"]["os"]["description"] == LACKED
    for kinds in (
        "apps/v1/namespaces/{namespace}/deployments",
        "batch/v1/namespaces/{namespace}/cronjobs",
    ):
        parameters = document["paths"][f"/apis/{kinds}/{{name}}"]["patch"]["parameters"]
        assert {"dryRun", "fieldValidation"} <= {each["name"] for each in parameters}


@pytest.mark.parametrize(
    ("release", "name", "path", "accept"),
    [
        ("1.16", "current", "/openapi/v2", PROTOBUF),
        ("1.16", "enabled", "/openapi/v2", PROTOBUF),
        ("1.25", "current", "/openapi/v3/apis/batch/v1", "application/json"),
    ],
)
def test_the_member_judges_every_request_for_openapi(through, release, name, path, accept):
    cluster = through(release, name)
    members = cluster.member.request("GET", path, headers={"Accept": accept}).headers["ETag"]
    ours = cluster.request("GET", path, accept=accept, if_none_match=members)
    assert ours.status == 200
    condition = {"accept": accept, "if_none_match": ours.headers["ETag"]}
    assert cluster.request("GET", path, **condition).status == 304
    assert cluster.request("GET", path, token="wrong", **condition).status == 401
