"""What preflight says of objects whose namespace or CRD is new, and what a server then does."""

import json

import pytest

from tests.e2e.test_preflight import APP, deployment, manifest
from tests.lab.cluster import ADMIN_TOKEN, VIEWER_TOKEN
from tests.lab.gateway import eventually, skewgate_in_process
from tests.lab.kubectl import Kubectl
from tests.unit.translate.manifests import CRD_V1, definition

ENFORCE = "pod-security.kubernetes.io/enforce"
IN_DEFAULT = "/api/v1/namespaces/default"
RBAC = "/apis/rbac.authorization.k8s.io/v1"
CRDS = f"/apis/{CRD_V1}/customresourcedefinitions"


@pytest.fixture(scope="module")
def member(lab):
    """Its `default` has a limit range, a full quota, an account, and rights for viewer."""
    member = lab.new_member("1.25", ["--disable-admission-plugins="])
    limits = {"limits": [{"type": "Container", "max": {"cpu": "1"}}]}
    member.create(f"{IN_DEFAULT}/limitranges", {"metadata": {"name": "small"}, "spec": limits})
    hard = {"hard": {"configmaps": "0"}}
    quota = member.create(
        f"{IN_DEFAULT}/resourcequotas", {"metadata": {"name": "no"}, "spec": hard}
    )
    quota["status"] = hard | {"used": {"configmaps": "0"}}
    assert member.request("PUT", f"{IN_DEFAULT}/resourcequotas/no/status", quota).status == 200
    trial = (f"{IN_DEFAULT}/configmaps?dryRun=All", {"metadata": {"name": "trial"}})
    eventually(lambda: member.request("POST", *trial).status == 403, what="the quota to count")
    for name in ("default", "kube-public", "kube-node-lease"):
        add_accounts(member, name, "default", "web")

    def grant(scope, kind, name, resources, verbs):
        rule = {"apiGroups": [""], "resources": resources, "verbs": verbs}
        member.create(f"{RBAC}/clusterroles", {"metadata": {"name": name}, "rules": [rule]})
        binding = {"metadata": {"name": name}, "subjects": [{"kind": "User", "name": "viewer"}]}
        binding["roleRef"] = {"kind": "ClusterRole", "name": name}
        member.create(f"{RBAC}{scope}/{kind}", binding)

    grant("", "clusterrolebindings", "look", ["namespaces", "secrets"], ["get"])
    grant("", "clusterrolebindings", "serve", ["services"], ["get", "create"])
    grant("/namespaces/default", "rolebindings", "write", ["secrets"], ["create"])
    member.wait_for_right("viewer", namespace="default", resource="secrets", verb="create")
    member.wait_for_right("viewer", resource="services", verb="create")
    return member


def add_accounts(member, namespace, *names):
    path = f"/api/v1/namespaces/{namespace}"
    eventually(lambda: member.request("GET", path).status == 200)
    for name in names:
        member.create(f"{path}/serviceaccounts", {"metadata": {"name": name}})


def namespace(name, labels):
    return manifest("v1", "Namespace", name) | {"metadata": {"name": name, "labels": labels}}


def preflight(member, folder, objects, *flags, token=ADMIN_TOKEN):
    kubeconfig = Kubectl(folder, member.url, member.ca_file, token=token).kubeconfig
    (folder / "objects.json").write_text("\n".join(map(json.dumps, objects)))
    arguments = ("--kubeconfig", kubeconfig, "-f", folder / "objects.json", "-o", "json", *flags)
    results = json.loads(skewgate_in_process("preflight", *arguments).stdout)["results"]
    return {each["name"]: each for each in results}


def refusals(results):
    return {name: r["reasons"][0] for name, r in results.items() if r["verdict"] == "refused"}


def test_the_quotas_limits_and_accounts_of_another_namespace_do_not_count(member, tmp_path):
    elsewhere = manifest("v1", "ServiceAccount", "web")
    elsewhere["metadata"]["namespace"] = "kube-system"
    objects = [
        manifest("v1", "ConfigMap", "settings"),
        deployment("large", containers=[APP | {"resources": {"limits": {"cpu": "2"}}}]),
        deployment("nameless", serviceAccountName="web"),
        elsewhere,
        deployment("named", serviceAccountName="own"),
        manifest("v1", "ServiceAccount", "own"),
    ]
    assert refusals(preflight(member, tmp_path, objects)).keys() == {"settings", "large"}
    results = preflight(member, tmp_path, objects, "-n", "shop", "--create-namespace")
    assert refusals(results).keys() == {"nameless"}
    assert 'serviceaccount "web.shop" not found' in refusals(results)["nameless"]
    assert not any(each["suggestions"] for each in results.values())


def test_pods_are_tried_at_their_namespaces_own_pod_security_level(member, tmp_path):
    objects = [namespace("shop", {ENFORCE: "baseline"}), deployment("host", hostNetwork=True)]
    untried = preflight(member, tmp_path, objects, "-n", "shop")["host"]
    assert "not tried at its Pod Security level" in untried["suggestions"][0]

    member.create("/api/v1/namespaces", namespace("a-bank", {ENFORCE: "baseline"}))
    add_accounts(member, "a-bank", "default")
    assert "PodSecurity" in refusals(preflight(member, tmp_path, objects, "-n", "shop"))["host"]
    objects[0] = namespace("shop", {})
    assert refusals(preflight(member, tmp_path, objects, "-n", "shop")) == {}


def test_rights_are_those_in_the_new_namespace(member, tmp_path):
    objects = [
        manifest("v1", "Secret", "pin"),
        manifest("v1", "Service", "web", spec={"ports": [{"port": 80}]}),
    ]
    flags = ("-n", "shop", "--create-namespace")
    results = preflight(member, tmp_path, objects, *flags, token=VIEWER_TOKEN)
    assert refusals(results).keys() == {"pin"}
    assert 'in the namespace "shop"' in refusals(results)["pin"]
    assert "it was tried in default" in results["web"]["suggestions"][0]  # it may not list quotas


SIZE = {"type": "object", "properties": {"size": {"type": "integer"}}}
FIELDS = {
    "name": {"type": "string", "minLength": 2, "maxLength": 3},
    "mode": {"type": "string", "enum": ["on", "off"], "default": "on"},
    "count": {"type": "integer", "minimum": 1, "maximum": 9},
    "share": {"type": "number"},
    "port": {"x-kubernetes-int-or-string": True},
    "parts": {"type": "array", "items": SIZE, "maxItems": 1},
    "byName": {"type": "object", "additionalProperties": SIZE},
    "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    | {"properties": {"part": SIZE}},
    "inner": SIZE | {"x-kubernetes-embedded-resource": True},
}
SPECS = [
    *({"name": name} for name in ("a", "ab", "äöü", "abcd", 12)),
    *({"mode": mode} for mode in ("off", "auto", None)),
    *({"count": count} for count in (0, 1, 9, 10, "1", True, 1.5, 2.0, None)),
    *({"share": share} for share in (1, 0.5, "1")),
    *({"port": port} for port in (80, "http")),
    *({"parts": parts} for parts in ([{"size": 1}], [{"sise": 1}], [{}, {}], {}, [1])),
    *({"byName": {"a": part}} for part in ({"size": 1}, {"size": "1"}, {"sise": 1})),
    *({"free": free} for free in ({"any": {"thing": 1}}, {"part": {"sise": 1}})),
    {"inner": {"apiVersion": "v1", "kind": "Part", "metadata": {"name": "a"}, "size": 1}},
    {"nmae": "ab"},
]


def test_an_object_of_a_new_crd_gets_the_verdict_that_its_server_later_gives(member, tmp_path):
    spec = {"type": "object", "properties": FIELDS, "required": ["name", "mode"]}
    crd = definition("new.example", CRD_V1, {"type": "object", "properties": {"spec": spec}})
    specs = [{}, *({"name": "ab"} | each for each in SPECS)]
    widgets = [manifest("new.example/v1", "Widget", f"w{n}", spec=s) for n, s in enumerate(specs)]
    predicted = refusals(preflight(member, tmp_path, [crd, *widgets]))
    assert predicted["w0"] == "spec.name: the schema requires it"

    member.create(CRDS, crd)
    path = "/apis/new.example/v1/namespaces/default/widgets?dryRun=All&fieldValidation=Strict"
    eventually(lambda: member.request("POST", path, widgets[2]).status == 201)
    refused = [each for each in widgets if member.request("POST", path, each).status != 201]
    assert predicted.keys() == {each["metadata"]["name"] for each in refused}
