"""`skewgate preflight` against real members, and against what the running gateway then does."""

import json
import re
from copy import deepcopy

import pytest
import yaml

from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import eventually, free_port, skewgate
from tests.lab.kubectl import Kubectl

APP = {"name": "app", "image": "example"}
WARN = {"emulate": "both", "lossy": "warn"}
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "kites.preflight.example"},
    "spec": {
        "group": "preflight.example",
        "scope": "Namespaced",
        "names": {"plural": "kites", "kind": "Kite"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "schema": {"openAPIV3Schema": {"type": "object"}},
            }
        ],
    },
}


def manifest(api_version, kind, name, **rest):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, **rest}


def deployment(name, api_version="apps/v1", **pod):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": [APP], **pod}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return manifest(api_version, "Deployment", name, spec=spec)


DEPLOYMENTS = [
    deployment("plain"),
    deployment("hardened", securityContext={"seccompProfile": {"type": "RuntimeDefault"}}),
    deployment("fqdn", setHostnameAsFQDN=True),
    deployment("sidecar", initContainers=[{**APP, "name": "proxy", "restartPolicy": "Always"}]),
    deployment("invalid", restartPolicy="Never"),
    deployment("ancient", "extensions/v1beta1"),
]
HINTED = deployment("hinted", securityContext={"fsGroupChangePolicy": "OnRootMismatch"})
MISSPELLED = deployment("misspelled", hostNetwrk=True)


@pytest.fixture
def preflight(tmp_path):
    """preflight(objects, clusters, *flags) gives the objects on standard input."""
    (tmp_path / "token").write_text(ADMIN_TOKEN)

    def run(objects, clusters, *flags, token=True):
        (tmp_path / "c.yaml").write_text(yaml.safe_dump({"clusters": clusters}))
        flags += ("--token-file", tmp_path / "token") if token else ()
        arguments = ("preflight", "--config", tmp_path / "c.yaml", "-f", "-", *flags)
        return skewgate(*arguments, input=yaml.safe_dump_all(objects))

    return run


def verdicts(done):
    assert done.stderr == ""
    return {(r["cluster"], r["name"]): r["verdict"] for r in json.loads(done.stdout)["results"]}


def test_the_verdicts_are_what_the_gateway_then_does(lab, preflight, start_gateway):
    old, new = lab.member("1.16"), lab.member("1.34")
    clusters = [
        old.cluster("warns", translate=WARN),
        old.cluster("rejects", translate={"emulate": "current"}),
        new.cluster("new", translate=WARN),
    ]
    done = preflight(DEPLOYMENTS, clusters, "-o", "json")
    predicted = verdicts(done)
    assert done.returncode == 1
    assert list(predicted.values()) == [
        *("works", "adapted", "lossy", "refused", "refused", "works"),
        *("works", "adapted", "refused", "refused", "refused", "refused"),
        *("works", "works", "works", "works", "refused", "works"),
    ]
    sidecar = json.loads(done.stdout)["results"][3]
    assert sidecar["fields"] == ["spec.template.spec.initContainers[].restartPolicy"]

    gateway = start_gateway({"clusters": clusters})
    for cluster, member in (("warns", old), ("rejects", old), ("new", new)):
        namespace = member.new_namespace()
        for each in DEPLOYMENTS:
            path = f"/apis/{each['apiVersion']}/namespaces/{namespace}/deployments"
            reply = gateway.request(cluster, "POST", path, each, ADMIN_TOKEN)
            warned = " ".join(reply.headers.get_all("Warning") or ())
            did = "lossy" if "cannot honour" in warned else "adapted" if "adapted" in warned else ""
            did = (did or "works") if reply.status == 201 else "refused"
            assert predicted[cluster, each["metadata"]["name"]] == did


def test_new_namespaces_and_crds_are_assumed_and_nothing_is_stored(lab, preflight):
    member = lab.member("1.16")
    objects = [
        manifest("preflight.example/v1", "Kite", "kite"),
        manifest("preflight.example/v2", "Kite", "unserved"),
        manifest("v1", "Service", "kubernetes", spec={"ports": [{"port": 80}]}),  # as in `default`
        DEPLOYMENTS[1],
        manifest("v1", "Namespace", "not-yet"),
        CRD,
    ]
    done = preflight(objects, [member.cluster("m", translate=WARN)], "-n", "not-yet", "-o", "json")
    assert list(verdicts(done).values()) == [
        "works",
        "refused",
        "works",
        "adapted",
        "works",
        "works",
    ]
    for path in (
        "/api/v1/namespaces/not-yet",
        "/apis/apps/v1/namespaces/default/deployments/hardened",
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/kites.preflight.example",
    ):
        assert member.request("GET", path).status == 404


def test_default_replicas_of_a_new_crd_are_refused_where_the_member_would(lab, preflight):
    member, crd = lab.member("1.16"), deepcopy(CRD)
    crd["metadata"]["name"], crd["spec"]["group"] = "kites.scaled.example", "scaled.example"
    fields = {"count": {"type": "integer", "default": 1}, "colour": {"type": "string"}}
    (version,) = crd["spec"]["versions"]
    version["schema"]["openAPIV3Schema"]["properties"] = {
        "spec": {"type": "object", "properties": fields}
    }
    scale = {"specReplicasPath": ".spec.count", "statusReplicasPath": ".status.count"}
    version["subresources"] = {"scale": scale}
    kites = [
        manifest("scaled.example/v1", "Kite", "defaulted", spec={"colour": "red"}),
        manifest("scaled.example/v1", "Kite", "counted", spec={"count": 2}),
    ]
    done = preflight([crd, *kites], [member.cluster("m", translate=WARN)], "-o", "json")
    assert list(verdicts(done).values()) == ["works", "refused", "works"]

    crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    member.create(crds, crd)
    path = "/apis/scaled.example/v1/namespaces/default/kites?dryRun=All"
    eventually(lambda: member.request("POST", path, kites[1]).status == 201)
    assert member.request("POST", path, kites[0]).status == 422
    member.request("DELETE", f"{crds}/kites.scaled.example")


def test_a_namespace_that_nobody_creates_is_a_refusal_unless_assumed(lab, preflight):
    clusters, objects = [lab.member("1.34").cluster("m")], DEPLOYMENTS[:1]
    done = preflight(objects, clusters, "-n", "nowhere")
    assert (done.returncode, "--create-namespace" in done.stdout) == (1, True)
    assert preflight(objects, clusters, "-n", "nowhere", "--create-namespace").returncode == 0


def test_an_object_that_exists_is_tried_as_an_update(lab, preflight):
    member = lab.member("1.16")
    namespace = member.new_namespace()
    path = f"/apis/apps/v1/namespaces/{namespace}/deployments"
    before = member.create(path, deployment("hardened"))
    clusters = [member.cluster("m", translate=WARN)]
    done = preflight([DEPLOYMENTS[1]], clusters, "-n", namespace, "-o", "json")
    assert (done.returncode, verdicts(done)) == (0, {("m", "hardened"): "adapted"})
    assert member.request("GET", f"{path}/hardened").json() == before


def test_a_cluster_whose_translation_is_off_is_told_what_it_would_lose(lab, preflight):
    clusters = [lab.member("1.16").cluster("m", translate={"enabled": False})]
    done = preflight([*DEPLOYMENTS[:4], HINTED, MISSPELLED], clusters, "-o", "json")
    assert list(verdicts(done).values()) == ["works", *["lossy"] * 3, "advisory", "refused"]
    assert (done.returncode, "turn translation on" in done.stdout) == (1, True)
    assert preflight(DEPLOYMENTS[:4], clusters, "--fail-on", "refused").returncode == 0
    assert preflight(DEPLOYMENTS[:2], clusters, "--emulate", "current").returncode == 0

    pods = (each["spec"]["template"]["spec"] for each in DEPLOYMENTS[1:4])
    all_three = deployment("all", **{name: pod[name] for pod in pods for name in pod})
    (result,) = json.loads(preflight([all_three], clusters, "-o", "json").stdout)["results"]
    names = {each.rpartition(".")[2] for each in result["fields"]}
    assert names == {"seccompProfile", "setHostnameAsFQDN", "restartPolicy"}


def test_an_advisory_fails_a_run_only_if_asked_to(lab, preflight):
    clusters = [lab.member("1.16").cluster("m")]
    done = preflight([HINTED], clusters, "-o", "json")
    assert (done.returncode, verdicts(done)) == (0, {("m", "hinted"): "advisory"})
    assert preflight([HINTED], clusters, "--fail-on", "advisory").returncode == 1
    assert preflight(DEPLOYMENTS[2:3], clusters, "--lossy=warn", "--fail-on=advisory").returncode


def test_a_kubeconfig_has_the_defaults_of_serve(lab, tmp_path):
    member = lab.member("1.16")
    kubeconfig = Kubectl(tmp_path, member.url, member.ca_file).kubeconfig
    objects = yaml.safe_dump_all([DEPLOYMENTS[2], deployment("beta", "apps/v1beta2")])

    def run(*flags):
        arguments = ("preflight", "--kubeconfig", kubeconfig, "-f", "-", "-o", "json", *flags)
        return list(verdicts(skewgate(*arguments, input=objects)).values())

    assert run() == ["refused", "refused"]
    assert run("--emulate", "both", "--lossy", "warn") == ["lossy", "works"]


def test_an_unchanged_object_is_as_lossy_as_when_it_was_new(
    lab, preflight, start_gateway, tmp_path
):
    member, pod = lab.member("1.16"), {"containers": [APP], "restartPolicy": "Never"}
    spec = {"schedule": "0 3 * * *", "jobTemplate": {"spec": {"template": {"spec": pod}}}}
    job = manifest("batch/v1", "CronJob", "zoned", spec=spec | {"timeZone": "Europe/Berlin"})
    clusters, namespace = [member.cluster("m", translate=WARN)], member.new_namespace()
    gateway = start_gateway({"clusters": clusters})
    kubectl = Kubectl(tmp_path, gateway.url("m"), gateway.ca_file, namespace=namespace)
    kubectl.run("apply", "-f-", input=job)
    done = preflight([job], clusters, "-n", namespace, "-o", "json")
    assert verdicts(done) == {("m", "zoned"): "lossy"}


def test_what_only_kubectl_apply_refuses_is_refused_with_the_reason(lab, preflight, tmp_path):
    member = lab.member("1.34")
    large = manifest("v1", "ConfigMap", "large", data={"a": "x" * 300_000})
    unnamed = manifest("v1", "ConfigMap", "") | {"metadata": {"generateName": "any-"}}
    kubectl = Kubectl(tmp_path, member.url, member.ca_file)
    for each in (large, unnamed):
        assert kubectl.run("apply", "--dry-run=server", "-f-", input=each, check=False).returncode
    done = preflight([large, unnamed], [member.cluster("m")])
    assert "2 refused" in done.stdout
    assert "--server-side" in done.stdout
    assert "generateName" in done.stdout


def test_like_clusters_share_a_column_and_a_dead_one_stops_no_other(lab, preflight):
    old = lab.member("1.16")
    clusters = [
        old.cluster("east", translate=WARN),
        old.cluster("west", translate=WARN),
        lab.member("1.34").cluster("new", translate=WARN),
        {"name": "dead", "server": f"https://127.0.0.1:{free_port()}"},
    ]
    done = preflight([DEPLOYMENTS[1]], clusters)
    heading, row = (" ".join(line.split()) for line in done.stdout.splitlines()[:2])
    assert (heading, row) == ("Object east, west new", "Deployment hardened adapted works")
    assert "dead was not checked: cannot connect" in done.stdout
    assert (done.returncode, done.stderr) == (1, "")


def test_a_kubeconfig_gives_clusters_or_only_credentials(lab, preflight, tmp_path):
    old, new = lab.member("1.16"), lab.member("1.34")
    cluster = {"server": old.url, "certificate-authority": str(old.ca_file)}
    kubeconfig = {
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": {"token": ADMIN_TOKEN}}],
        "contexts": [{"name": "new", "context": {"cluster": "c", "user": "u"}}],
    }
    (path := tmp_path / "kubeconfig").write_text(yaml.safe_dump(kubeconfig))
    (tmp_path / "m.json").write_text(json.dumps(DEPLOYMENTS[1]))
    done = skewgate("preflight", "--kubeconfig", path, "-f", tmp_path / "m.json", "-o", "json")
    assert verdicts(done) == {("new", "hardened"): "adapted"}

    # The context is named like the second cluster, but its server is the first one's.
    clusters = [old.cluster("old"), new.cluster("new")]
    done = preflight(DEPLOYMENTS[:1], clusters, "--kubeconfig", path, "-o", "json", token=False)
    assert verdicts(done) == {("old", "plain"): "works"}
    assert "give a credential" in json.loads(done.stdout)["clusters"][1]["error"]


@pytest.mark.parametrize("release", ["1.16", "1.34"])
def test_a_members_error_does_not_repeat_a_secret(lab, preflight, release):
    member, encoded = lab.member(release), {"password": "czNjcmV0"}
    namespace = member.new_namespace()
    for name in ("installed", "misspelled"):
        secret = manifest("v1", "Secret", name, data=encoded)
        member.create(f"/api/v1/namespaces/{namespace}/secrets", secret)
    secrets = [manifest("v1", "Secret", n, data={"a": "s3cret!"}) for n in ("new", "installed")]
    secrets.append(manifest("v1", "Secret", "misspelled", data=encoded, datta=encoded))
    done = preflight(secrets, [member.cluster("m")], "-n", namespace)
    assert done.stdout.count("check that its data is base64") == 2
    assert 'unknown field "datta"' in done.stdout
    assert not re.search("s3cret|czNjcmV0", done.stdout + done.stderr)


def test_a_workload_whose_pods_would_be_refused_is_refused(lab, preflight):
    old, new = lab.member("1.16"), lab.member("1.34")
    mounts = [{"name": "data", "mountPath": "/data"}]
    stateful = deployment("stateful", containers=[APP | {"volumeMounts": mounts}])
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    stateful["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}, "spec": claim}]
    objects = [
        deployment("classless", priorityClassName="missing"),
        deployment("critical", priorityClassName="system-node-critical"),
        deployment("classy", priorityClassName="comes-along"),
        manifest("scheduling.k8s.io/v1", "PriorityClass", "comes-along", value=5),
        stateful | {"kind": "StatefulSet"},
    ]
    done = preflight(objects, [old.cluster("old"), new.cluster("new")], "-o", "json")
    assert list(verdicts(done).values()) == [
        *("refused", "adapted", "works", "works", "works"),
        *("refused", "works", "works", "works", "works"),
    ]
    assert "its pods are refused" in done.stdout
    assert "no PriorityClass with name missing" in done.stdout


def test_a_server_side_apply_takes_an_object_too_large_for_an_annotation(lab, preflight):
    objects = [manifest("v1", "ConfigMap", "large", data={"a": "x" * 300_000}), DEPLOYMENTS[1]]
    clusters = [lab.member("1.16").cluster("m")]
    found = [
        list(verdicts(preflight(objects, clusters, "-o", "json", *flags)).values())
        for flags in ((), ("--server-side",))
    ]
    assert found == [["refused", "adapted"], ["works", "adapted"]]
