"""`skewgate preflight` against real members, and against what the running gateway then does."""

import json
from copy import deepcopy

import pytest
import yaml

from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import eventually, free_port, skewgate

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


def test_a_loss_that_the_settings_would_let_pass_in_silence_is_lossy(lab, preflight):
    clusters = [lab.member("1.16").cluster("m")]
    done = preflight(DEPLOYMENTS[:4], clusters, "-o", "json")
    assert list(verdicts(done).values()) == ["works", "lossy", "lossy", "lossy"]
    assert (done.returncode, "set translate.emulate: current" in done.stdout) == (1, True)
    assert preflight(DEPLOYMENTS[:4], clusters, "--fail-on", "refused").returncode == 0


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


def test_a_members_error_does_not_repeat_a_secret(lab, preflight):
    secret = manifest("v1", "Secret", "s", data={"password": "s3cret!"})
    done = preflight([secret], [lab.member("1.16").cluster("m")])
    assert "check that its data is base64" in done.stdout
    assert "s3cret" not in done.stdout + done.stderr
