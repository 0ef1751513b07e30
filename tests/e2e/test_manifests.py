"""The Helm chart and the sidecar, judged by a real API server and by `skewgate check`."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

import gateway
from gateway.config.values import parse_size
from gateway.install.karmada import objects
from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import COMMAND, Gateway, free_port, skewgate
from tests.lab.kubectl import Kubectl
from tests.lab.manifests import (
    AGENT,
    APISERVER,
    CHART,
    CONFIG,
    IMAGE,
    SIDECAR,
    Manifests,
    ca_secret,
    named,
    post_render,
    run_tool,
    sidecar,
)
from tests.lab.pki import Authority
from tests.lab.processes import eventually
from tests.lab.programs import program

VARIANTS = ["transparent", "host-aliases", "connect", "https-proxy"]
DIGEST = "sha256:" + "ab" * 32
PROMETHEUS = {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "monitoring"}}}
BY_RACK = {"topologyKey": "rack", "labelSelector": {"matchLabels": {"tier": "control"}}}
EVERY_OPTION = {
    "image": {"repository": "registry.example/skewgate", "digest": DIGEST},
    "imagePullSecrets": [{"name": "registry"}],
    "replicaCount": 3,
    "ca": {"secretName": "shared-ca", "certManager": {"enabled": True}},
    "karmada": {
        "secretName": "fleet",
        "key": "karmada.config",
        "context": "lab",
        "caDirectory": "/etc/skewgate/members",
    },
    "listeners": {
        "https": {"port": 9443, "tls": {"hosts": ["gateway.example"], "minVersion": 1.2}},
        "proxy": {"port": 3128, "mode": "connect", "proxyProtocol": {"from": ["192.0.2.0/24"]}},
    },
    "config": {
        "workers": 2,
        "ca": {"certificateLifetime": "24h"},
        "limits": {"discoveryCacheBytes": 100_000_000},
        "clusters": [
            {
                "name": "legacy",
                "server": "https://192.0.2.10:6443",
                "tls": {"caFile": "/etc/skewgate/members/legacy.crt"},
            }
        ],
    },
    "shutdown": {"delaySeconds": 10, "graceSeconds": 120},
    "service": {"type": "LoadBalancer", "annotations": {"example.com/internal": "true"}},
    "clusterDomain": "fleet.example",
    "adminPort": 9091,
    "networkPolicy": {"monitors": [PROMETHEUS], "egress": [{"ports": [{"port": 6443}]}]},
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "podDisruptionBudget": {"maxUnavailable": "25%"},
    "autoscaling": {"enabled": True, "maxReplicas": 4},
    "resources": {"requests": {"cpu": 2}},
    "podSecurityContext": {"fsGroup": 10443},
    "extraVolumes": [{"name": "members", "secret": {"secretName": "member-cas"}}],
    "extraVolumeMounts": [{"name": "members", "mountPath": "/etc/skewgate/members"}],
    "podAnnotations": {"example.com/team": "platform"},
    "podLabels": {"tier": "control"},
    "priorityClassName": "system-cluster-critical",
    "nodeSelector": {"kubernetes.io/os": "linux"},
    "tolerations": [{"key": "control", "operator": "Exists"}],
    "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [BY_RACK]}},
    "topologySpreadConstraints": [{"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **BY_RACK}],
}
FEWEST_PARTS = {
    "karmada": {"enabled": False},
    "networkPolicy": {"enabled": False},
    "podDisruptionBudget": {"enabled": False},
    "config": {"clusters": [{"name": "legacy", "server": "https://legacy.example"}]},
}
CHART_VALUES = {"default": {}, "every-option": EVERY_OPTION, "fewest-parts": FEWEST_PARTS}


def helm_template(values, *args, release="gw"):
    command = [program("helm", "4"), "template", release, CHART, "--values=-", *args]
    return run_tool(*command, input=json.dumps(values))


def chart(values, *args):
    return Manifests(helm_template(values, *args))


@pytest.fixture(scope="module")
def default():
    return chart({})


@pytest.fixture(scope="module")
def server(lab):
    return lab.member("1.34")


@pytest.fixture(scope="module")
def kubectl(server, tmp_path_factory):
    """The operators' kinds are declared with no schema, so only their envelopes are checked."""
    kubectl = Kubectl(tmp_path_factory.mktemp("kubectl"), server.url, server.ca_file)
    crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
    kinds = {"Issuer": "cert-manager.io", "Certificate": "cert-manager.io"}
    kinds["ServiceMonitor"] = "monitoring.coreos.com"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    for kind, group in kinds.items():
        plural = f"{kind.lower()}s"
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        }
        server.create(crds, {"metadata": {"name": f"{plural}.{group}"}, "spec": spec})
    for kind, group in kinds.items():
        wanted = f'"kind":"{kind}"'
        eventually(lambda g=group, w=wanted: w in server.request("GET", f"/apis/{g}/v1").text)
    yield kubectl
    for kind, group in kinds.items():
        server.request("DELETE", f"{crds}/{kind.lower()}s.{group}")


@pytest.fixture
def namespace_at(server):
    def make(level):
        labels = {"pod-security.kubernetes.io/enforce": level}
        metadata = {"generateName": "test-", "labels": labels}
        return server.create("/api/v1/namespaces", {"metadata": metadata})["metadata"]["name"]

    return make


@pytest.fixture(scope="module")
def secrets(kubectl, tmp_path_factory):
    authority = Authority(tmp_path_factory.mktemp("ca"))
    kubeconfig = kubectl.kubeconfig.read_text()
    return {
        "skewgate-ca": ca_secret(authority),
        "shared-ca": ca_secret(authority),
        "skewgate-karmada": {"kubeconfig": kubeconfig},
        "fleet": {"karmada.config": kubeconfig},
        "member-cas": {"legacy.crt": authority.cert_file.read_text()},
    }


def submit(kubectl, namespace, manifests, **options):
    """With a Pod as well: Pod Security is enforced on pods, and no controller runs to make one."""
    pod = {"apiVersion": "v1", "kind": "Pod", "spec": manifests.pod["spec"]}
    pod["metadata"] = manifests.pod["metadata"] | {"name": "replica"}
    arguments = ["create", "-n", namespace, "--dry-run=server", "--validate=strict", "-f-"]
    return kubectl.run(*arguments, input=yaml.safe_dump_all([*manifests, pod]), **options)


def checked_settings(manifests, secrets, root):
    serve, *arguments = manifests.mount(root, secrets)
    assert serve == "serve"
    result = skewgate("check", *arguments, "-o", "json")
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout)


@pytest.mark.parametrize("values", CHART_VALUES.values(), ids=CHART_VALUES)
def test_the_chart_is_admitted_as_restricted_and_its_config_is_valid(
    values, kubectl, namespace_at, secrets, tmp_path
):
    namespace = namespace_at("restricted")
    manifests = chart(values, "--namespace", namespace)
    result = submit(kubectl, namespace, manifests)
    assert (result.stdout.count(" created"), result.stderr) == (len(manifests) + 1, "")

    settings = checked_settings(manifests, secrets, tmp_path)
    assert f"gw-skewgate.{namespace}.svc" in settings["listeners"][0]["tls"]["hosts"]
    addresses = [each["address"] for each in (*settings["listeners"], settings["admin"])]
    assert addresses == [f":{each['containerPort']}" for each in manifests.container()["ports"]]
    stopping = sum(manifests.config["shutdown"].values())
    assert manifests.pod["spec"]["terminationGracePeriodSeconds"] > stopping


def test_the_options_above_are_all_that_the_chart_has():
    assert EVERY_OPTION.keys() == yaml.safe_load((CHART / "values.yaml").read_text()).keys()


def test_the_chart_and_the_image_agree_with_the_source(default):
    [user] = re.findall(r"^USER (\d+)", (CONFIG.parent / "Dockerfile").read_text(), re.MULTILINE)
    assert default.container()["image"] == f"skewgate:{gateway.__version__}"
    assert default.pod["spec"]["securityContext"]["runAsUser"] == int(user)


def test_the_chart_makes_what_karmada_install_makes():
    def comparable(manifests):
        """Without what says who made it, and the one default that the install spells out."""
        found = {}
        for each in json.loads(json.dumps(manifests).replace(', "protocol": "TCP"', "")):
            pod = each.get("spec", {}).get("template", {}).get("metadata", {})
            pod.pop("annotations", None)  # the checksum that makes Helm replace pods
            pod.get("labels", {}).pop("app.kubernetes.io/managed-by", None)
            for label in ("managed-by", "version"):
                each["metadata"]["labels"].pop(f"app.kubernetes.io/{label}", None)
            each["data"] = {name: yaml.safe_load(v) for name, v in each.get("data", {}).items()}
            found[each["kind"], each["metadata"]["name"]] = each
        return found

    values = {"karmada": {"reconciler": {"enabled": True}}, "imagePullSecrets": [{"name": "pull"}]}
    rendered = Manifests(helm_template(values, "--namespace=fleet", release="skewgate"))
    installed = objects.in_host("fleet", f"skewgate:{gateway.__version__}", ["pull"])
    assert comparable(installed) == comparable(rendered)


def test_the_package_holds_the_same_rbac_as_the_checkout():
    assert objects.RBAC_FILE.read_text() == (CONFIG / "karmada-rbac.yaml").read_text()


def test_numbers_in_values_are_printed_as_they_were_written(kubectl, namespace_at):
    date, namespace = 20261229, namespace_at("restricted")
    marks = {"built": date, "canary": True}
    values = {
        "image": {"tag": date},
        "karmada": {"reconciler": {"enabled": True}},
        "replicaCount": date,
        "podDisruptionBudget": {"maxUnavailable": date},
        "shutdown": {"graceSeconds": date},
        "config": {"limits": {"memoryBytes": 4_000_000_000}},
        "service": {"annotations": marks},
        "serviceMonitor": {"enabled": True, "labels": marks, "interval": "30"},
        "networkPolicy": {"monitors": [PROMETHEUS]},
    } | dict.fromkeys(("podLabels", "podAnnotations", "nodeSelector"), marks)
    scaled = {"autoscaling": {"enabled": True, "maxReplicas": date}}
    for result in (helm_template(each, "-n", namespace) for each in (values | scaled, values)):
        assert not re.search(r"\de\+\d", result.stdout)
    serving = Manifests(result).select(lambda each: "reconciler" not in each["metadata"]["name"])
    assert serving.container()["image"] == "skewgate:20261229"
    assert serving.pod["spec"]["nodeSelector"] == {"built": "20261229", "canary": "true"}
    assert serving.only("ServiceMonitor")["spec"]["endpoints"][0]["interval"] == "30"
    kubectl.run("create", "--dry-run=server", "--validate=strict", "-f-", input=result.stdout)
    assert chart({"image": {"tag": 0}}).container()["image"] == "skewgate:0"


def test_the_autoscaler_owns_the_replica_count(default):
    assert default.only("Deployment")["spec"]["replicas"] == 2
    scaled = chart({"autoscaling": {"enabled": True}})
    assert "replicas" not in scaled.only("Deployment")["spec"]
    target = scaled.only("HorizontalPodAutoscaler")["spec"]["scaleTargetRef"]
    assert target["name"] == scaled.only("Deployment")["metadata"]["name"]


def test_the_admin_port_is_open_to_monitors_alone(default):
    callers = {"from": [{"podSelector": {}}], "ports": [{"port": 8443}]}
    assert default.only("NetworkPolicy")["spec"]["ingress"] == [callers]

    manifests = chart(EVERY_OPTION)
    _, monitors = manifests.only("NetworkPolicy")["spec"]["ingress"]
    assert monitors == {"from": [PROMETHEUS], "ports": [{"port": 9091}]}
    scraped = manifests.only("ServiceMonitor")["spec"]["selector"]["matchLabels"].items()
    services = {
        (each["spec"].get("type"), scraped <= each["metadata"]["labels"].items()): [
            port["port"] for port in each["spec"]["ports"]
        ]
        for each in manifests
        if each["kind"] == "Service"
    }
    assert services == {("LoadBalancer", False): [9443, 3128], (None, True): [9091]}


def test_cert_manager_writes_the_mounted_ca_and_keeps_its_key():
    issuer = {"kind": "ClusterIssuer", "name": "company"}
    manifests = chart({"ca": {"certManager": {"enabled": True, "issuerRef": issuer}}})
    spec = manifests.only("Certificate")["spec"]
    mounted = named(manifests.pod["spec"]["volumes"], "ca")["secret"]["secretName"]
    assert (spec["secretName"], spec["isCA"], spec["issuerRef"]) == (mounted, True, issuer)
    assert spec["privateKey"]["rotationPolicy"] == "Never"
    assert "Issuer" not in [each["kind"] for each in manifests]


@pytest.mark.parametrize(
    ("values", "restarts"),
    [
        ({"config": {"log": {"level": "debug"}, "limits": {"maxConnections": 9}}}, False),
        ({"config": FEWEST_PARTS["config"]}, False),
        ({"listeners": {"https": {"tls": {"alpn": ["http/1.1"]}}}}, False),
        ({"config": {"workers": 2}}, True),
        ({"config": {"limits": {"discoveryCacheBytes": "64Mi"}}}, True),
        ({"karmada": {"context": "other"}}, True),
        ({"listeners": {"https": {"port": 9443}}}, True),
    ],
)
def test_pods_are_replaced_only_for_settings_that_cannot_reload(values, restarts, default):
    changed = chart(values)
    assert changed.config != default.config
    assert (changed.pod != default.pod) == restarts


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"replicaCount": 1}, "replicaCount"),
        ({"replicas": 3}, "replicas"),
        ({"image": {"tag": 1.10}}, "tag"),
        ({"image": {"tag": 20261229120000123}}, "tag"),
        ({"config": {"admin": {"address": ":1"}}}, "use the value adminPort"),
        ({"config": {"ca": {"certFile": "ca.crt"}}}, "ca.secretName"),
        ({"serviceMonitor": {"enabled": True}}, "networkPolicy.monitors"),
        ({"networkPolicy": {"callers": []}}, "callers"),
        ({"networkPolicy": {"callers": None}}, "callers"),
    ],
)
def test_values_that_cannot_work_are_refused(values, words):
    result = helm_template(values)
    assert result.returncode == 1
    assert words in result.stderr


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_sidecar_is_admitted_and_its_config_is_valid(
    variant, kubectl, namespace_at, secrets, tmp_path
):
    manifests = sidecar(variant)
    result = submit(kubectl, namespace_at("privileged"), manifests)
    assert (result.stdout.count(" created"), result.stderr) == (len(manifests) + 1, "")
    [listener] = checked_settings(manifests, secrets, tmp_path)["listeners"]
    assert listener["tls"]["alpn"] == ["http/1.1", "h2"]

    # Whatever else the pod runs may be redirected, so the gateway must be up by then.
    *ours, theirs = manifests.pod["spec"]["initContainers"]
    assert (ours[-1]["name"], ours[-1]["restartPolicy"]) == ("skewgate", "Always")
    assert theirs == {"name": "wait", "image": "wait"}
    assert {each["image"] for each in ours} == {IMAGE}


@pytest.mark.parametrize("variant", VARIANTS)
def test_only_the_redirect_goes_beyond_the_restricted_level(variant, kubectl, namespace_at):
    result = submit(kubectl, namespace_at("restricted"), sidecar(variant), check=False)
    blamed = set(re.findall(r'"([\w-]+)"', result.stderr.partition("PodSecurity")[2]))
    assert "wait" in blamed
    assert "skewgate" not in blamed
    assert ("skewgate-redirect" in blamed) == (variant == "transparent")


def test_the_connect_service_leads_to_the_sidecars_listener():
    manifests = sidecar("connect")
    service = manifests.only("Service")["spec"]
    assert service["selector"].items() <= manifests.pod["metadata"]["labels"].items()
    assert manifests.config["listeners"][0]["address"] == f":{service['ports'][0]['port']}"


def test_the_apiserver_does_not_call_itself_through_the_proxy():
    manifests = sidecar("https-proxy")
    pod_ip, proxy, no_proxy = manifests.container("fleet-aggregated-apiserver")["env"]
    address = manifests.config["listeners"][0]["address"]
    assert proxy == {"name": "HTTPS_PROXY", "value": f"http://{address}"}
    assert (no_proxy["name"], pod_ip["name"]) == ("NO_PROXY", "POD_IP")
    assert "$(POD_IP)" in no_proxy["value"].split(",")


@pytest.mark.parametrize("major", ["3", "4"])
def test_the_sidecar_works_as_a_helm_post_renderer(major, tmp_path):
    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: fleet, version: 1.0.0}")
    (tmp_path / "templates" / "apiserver.yaml").write_text(APISERVER)
    helm, env = program("helm", major), {"HELM_DATA_HOME": str(tmp_path / "helm")}
    renderer = SIDECAR / "post-render.sh"
    if major == "4":
        assert run_tool(helm, "plugin", "install", SIDECAR, env=env).returncode == 0
        renderer = "skewgate-sidecar"
    arguments = ["--post-renderer-args=transparent", f"--post-renderer-args={IMAGE}"]
    result = run_tool(helm, "template", tmp_path, "--post-renderer", renderer, *arguments, env=env)
    rendered, expected = Manifests(result), sidecar("transparent")
    assert (rendered.pod, rendered.config) == (expected.pod, expected.config)


@pytest.mark.parametrize("variant", VARIANTS)
def test_adding_the_sidecar_again_changes_only_its_image(variant):
    once = sidecar(variant)
    again = Manifests(
        post_render(variant, f"sg@{DIGEST}", input=json.dumps(once.only("Deployment")))
    )
    assert again.pod == json.loads(json.dumps(once.pod).replace(IMAGE, f"sg@{DIGEST}"))


@pytest.mark.parametrize(
    ("arguments", "input", "code", "words"),
    [
        ([], APISERVER, 2, "give a variant"),
        (["base", IMAGE], APISERVER, 2, "give a variant"),
        (["connect", 'a"b'], APISERVER, 2, "REPOSITORY:TAG"),
        (["connect", IMAGE], APISERVER.replace("aggregated-", ""), 1, "no Deployment"),
    ],
    ids=["nothing", "no-variant", "no-image", "no-apiserver"],
)
def test_the_post_renderer_prints_nothing_unless_it_worked(arguments, input, code, words):
    result = post_render(*arguments, input=input)
    assert (result.returncode, result.stdout) == (code, "")
    assert words in result.stderr


def test_the_chart_waits_for_karmada_and_requests_its_memory_budget(default):
    assert default.config["karmada"]["waitForSync"] is True
    resources = default.container()["resources"]
    request, limit = (parse_size(resources[each]["memory"]) for each in ("requests", "limits"))
    assert limit / 2 < request <= limit


def test_the_reconciler_has_its_own_pod_and_credential(kubectl, namespace_at, secrets, tmp_path):
    namespace = namespace_at("restricted")
    values = {"reconciler": {"enabled": True, "secretName": "fleet", "key": "karmada.config"}}
    listeners = {"proxy": {"port": 3128, "mode": "connect"}}
    whole = chart({"karmada": values, "listeners": listeners}, "--namespace", namespace)
    own = whole.select(lambda each: each["metadata"]["name"].endswith("-reconciler"))
    serving = whole.select(lambda each: each not in own)
    assert submit(kubectl, namespace, own).stderr == ""

    spec, labels = own.pod["spec"], own.pod["metadata"]["labels"]
    assert spec["serviceAccountName"] == own.only("ServiceAccount")["metadata"]["name"]
    assert named(spec["volumes"], "ca")["secret"]["items"] == [
        {"key": "tls.crt", "path": "tls.crt"}
    ]
    assert "fleet" not in json.dumps(serving.pod)
    assert not serving.only("Service")["spec"]["selector"].items() <= labels.items()
    *_, peer = serving.only("NetworkPolicy")["spec"]["ingress"][0]["from"]
    assert peer["podSelector"]["matchLabels"].items() <= labels.items()

    arguments = own.mount(tmp_path, secrets, "reconciler")
    with subprocess.Popen([*COMMAND, *arguments], stderr=subprocess.PIPE) as process:
        first_line = process.stderr.readline()
        process.terminate()
    host = f"gw-skewgate.{namespace}.svc"
    assert json.loads(first_line)["gateways"] == [f"https://{host}:8443", f"http://{host}:3128"]


def test_the_agents_sidecar_suits_a_1_16_host_and_carries_its_token(lab, tmp_path):
    member, manifests = lab.member("1.16"), Manifests(post_render("agent", IMAGE, input=AGENT))
    namespace = member.new_namespace()
    kubectl = Kubectl(tmp_path, member.url, member.ca_file, namespace=namespace)
    kubectl.run("create", "-f-", input=yaml.safe_dump_all(manifests))
    path = f"/apis/apps/v1/namespaces/{namespace}/deployments/karmada-agent"
    stored = member.request("GET", path).json()["spec"]["template"]["spec"]
    assert [each["name"] for each in stored["containers"]] == ["skewgate", "karmada-agent"]
    again = post_render("agent", IMAGE, input=json.dumps(manifests.only("Deployment")))
    assert Manifests(again).pod == manifests.pod

    # The pod's files and ports, moved to where this test may have them.
    (tmp_path / "token").write_text(ADMIN_TOKEN)
    (tmp_path / "ca.crt").write_bytes(member.ca_file.read_bytes())
    moves = {
        "/var/run/secrets/kubernetes.io/serviceaccount": tmp_path,
        "/var/lib/skewgate": tmp_path / "state",
        "/etc/skewgate/ca.crt": tmp_path / "state" / "ca.crt",
        "https://kubernetes.default.svc": member.url,
        "15443": free_port(),
        "15090": free_port(),
    }

    def moved(text):
        return re.sub("|".join(map(re.escape, moves)), lambda found: str(moves[found[0]]), text)

    files, agent = manifests.only("ConfigMap")["data"], manifests.container("karmada-agent")
    assert named(agent["env"], "KUBECONFIG")["value"] == "/etc/skewgate/config/kubeconfig"
    kubectl.kubeconfig.write_text(moved(files["kubeconfig"]))
    assert skewgate(*map(moved, manifests.container("skewgate-ca")["args"])).returncode == 0
    sidecar = Gateway(tmp_path, yaml.safe_load(moved(files["skewgate.yaml"]))).start(wait=False)
    try:
        hook = manifests.container()["lifecycle"]["postStart"]["exec"]["command"]
        env = {"PATH": f"{Path(COMMAND[0]).parent}{os.pathsep}{os.defpath}"}
        assert run_tool(*map(moved, hook), env=env).returncode == 0
        assert namespace in kubectl.run("get", "namespaces").stdout
        options = "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan"
        refused = kubectl.run("get", "--raw", f"/api/v1/nodes?{options}", check=False)
        assert "resourceVersionMatch is forbidden" in refused.stderr
    finally:
        sidecar.kill()
