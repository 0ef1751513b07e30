"""Pods of a real 1.18 that reach the API through the gateway inside it, the real Traefik's too."""

import json
import subprocess
import sys
from copy import deepcopy

import pytest
import yaml

from gateway.kube.translate.rules.in_cluster import ANNOTATION, HOST, NAMESPACE, PORT, SERVICE_PATH
from tests.e2e.checking import checking_gateway, refused_fields, warnings
from tests.e2e.test_demo import install_wheel
from tests.lab.client import client_context, request
from tests.lab.cluster import VIEWER_TOKEN
from tests.lab.controllers import running_controllers
from tests.lab.gateway import eventually, skewgate
from tests.lab.kubectl import Kubectl
from tests.lab.node import Container, node_of
from tests.lab.programs import program
from tests.unit.translate.current_objects import deployment, job, new, service

RBAC = "rbac.authorization.k8s.io/v1"
ASKING = {"metadata": {"name": "shop", "annotations": {ANNOTATION: "true"}}}
OWN = {"name": "A", "value": "a"}
ELSEWHERE = f"--field-selector=metadata.namespace!={NAMESPACE}"
CONTROLLERS = ("csrsigning", "serviceaccount", "serviceaccount-token", "deployment", "replicaset")


class Installed:
    """By the built wheel, outside the checkout."""

    def __init__(self, member, folder):
        self.member, self.folder = member, folder
        # -S leaves out the editable install, so whatever the wheel lacks is missed.
        self.wheel = ["env", f"PYTHONPATH={install_wheel(folder)}", sys.executable, "-S"]
        self.wheel.append(folder / "site/bin/skewgate")
        self.kubeconfig = Kubectl(folder, member.url, member.ca_file).kubeconfig

    def run(self, *arguments, code=0, **options):
        command = [*self.wheel, *arguments, "--kubeconfig", self.kubeconfig]
        result = subprocess.run(command, capture_output=True, text=True, cwd=self.folder, **options)
        assert result.returncode == code, result.stderr
        return result.stderr or result.stdout

    @property
    def service(self):
        return self.member.request("GET", SERVICE_PATH).json()

    @property
    def variables(self):
        address = self.service["spec"]["clusterIP"]
        return [{"name": HOST, "value": address}, {"name": PORT, "value": "443"}]


@pytest.fixture(scope="module")
def member(lab):
    member = lab.new_member("1.18", ["--disable-admission-plugins="])  # pods get their tokens
    with running_controllers(member, *CONTROLLERS, scheduler=False):
        yield member


@pytest.fixture(scope="module")
def through(lab, member, tmp_path_factory):
    with checking_gateway([member, lab.member("1.16")], tmp_path_factory.mktemp("gateway")) as it:
        yield it


@pytest.fixture(scope="module")
def installed(member, tmp_path_factory):
    installed = Installed(member, tmp_path_factory.mktemp("install"))
    installed.run("member", "install", "--no-wait")
    return installed


@pytest.fixture
def cluster(through, installed):
    return through("1.18")


def env_of(workload):
    return workload["spec"]["template"]["spec"]["containers"][0].get("env")


def pod_in(member, namespace, wanted=lambda pod: True):
    def find():
        pods = member.request("GET", f"/api/v1/namespaces/{namespace}/pods").json()["items"]
        return next(filter(wanted, pods), None)

    return eventually(find, what="a pod")


def traefik_manifests(namespace):
    groups = {
        "": ["services", "secrets", "nodes"],
        "discovery.k8s.io": ["endpointslices"],
        "networking.k8s.io": ["ingresses", "ingressclasses"],
    }
    verbs = ["get", "list", "watch"]
    rules = [{"apiGroups": [g], "resources": r, "verbs": verbs} for g, r in groups.items()]
    account = {"kind": "ServiceAccount", "name": "shop", "namespace": namespace}
    container = {
        "args": ["--providers.kubernetesingress", "--entrypoints.web.address=:8000", "--ping"],
        "ports": [{"name": "traefik", "containerPort": 8080}],
        "readinessProbe": {"httpGet": {"path": "/ping", "port": "traefik"}},
    }
    container["args"].append("--global.checknewversion=false")
    return [
        new("v1", "ServiceAccount"),
        new(RBAC, "ClusterRole", rules=rules),
        new(
            RBAC,
            "ClusterRoleBinding",
            roleRef={"apiGroup": RBAC.partition("/")[0], "kind": "ClusterRole", "name": "shop"},
            subjects=[account],
        ),
        deployment(container, serviceAccountName="shop", securityContext={"runAsUser": 65532}),
    ]


def routed_shop(address, port):
    backend = {"service": {"name": "shop", "port": {"number": 80}}}
    paths = [{"path": "/", "pathType": "Prefix", "backend": backend}]
    endpoints = {
        "addressType": "IPv4",
        "endpoints": [{"addresses": [address], "conditions": {"ready": True}}],
        "ports": [{"name": "http", "port": port}],
    }
    labelled = {"metadata": {"name": "shop", "labels": {"kubernetes.io/service-name": "shop"}}}
    rules = [{"host": "shop.example", "http": {"paths": paths}}]
    return [
        service({"name": "http"}),
        new("discovery.k8s.io/v1", "EndpointSlice", **endpoints) | labelled,
        new("networking.k8s.io/v1", "Ingress", spec={"rules": rules}),
    ]


def answer_hello(connection):
    connection.recv(65536)
    connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello")


def test_traefik_builds_its_route_only_through_the_gateway(cluster, member, installed, tmp_path):
    kubectl, namespace = cluster.kubectl(), cluster.namespace
    address = installed.service["spec"]["clusterIP"]
    manifests = yaml.safe_dump_all(traefik_manifests(namespace))
    said = installed.run("preflight", "-f-", "-n", namespace, input=manifests)
    assert "v1 EndpointSlice, networking.k8s.io/v1 Ingress, networking.k8s.io/v1 IngressC" in said
    assert f'annotate it with {ANNOTATION}: "true"' in said
    kubectl.run(
        "apply", "-f-", input=f"{manifests}---\n{yaml.safe_dump_all(routed_shop(address, 81))}"
    )

    def shop():
        return node.get(8000, "/", Host="shop.example")

    def traefik(name, wanted):
        return Container(
            node, pod_in(member, namespace, wanted), [program("traefik")], tmp_path / name
        )

    with node_of(member) as node:
        node.expose(installed.service)
        with traefik("direct", lambda pod: True) as direct:
            eventually(lambda: "could not find the requested resource" in direct.log_tail())
            assert shop()[0] == 404

        kubectl.run("annotate", "deployment", "shop", f"{ANNOTATION}=true")
        own_pod = pod_in(member, NAMESPACE)
        assert [each["name"] for each in own_pod["spec"]["volumes"]] == ["config", "tls"]
        with (
            node.network.serving(address, 81, answer_hello),
            Container(node, own_pod, installed.wheel, tmp_path / "gateway") as gateway,
            traefik("pointed", lambda pod: "env" in pod["spec"]["containers"][0]),
        ):
            eventually(lambda: shop() == (200, "hello"), what="Traefik's route")

            def secrets_for(token):
                with node.network.entered():
                    url, context = (
                        f"https://{address}/api/v1/secrets",
                        client_context(member.ca_file),
                    )
                    return request("GET", url, token=token, context=context).status

            def served_certificate():
                context = client_context(member.ca_file)
                with context.wrap_socket(
                    node.network.dial(address, 443), server_hostname=address
                ) as tls:
                    return tls.getpeercert(True)

            assert secrets_for(None) == secrets_for(VIEWER_TOKEN) == 403
            before = served_certificate()
            installed.run("member", "install", "--no-wait", "--renew")
            gateway.mount_volumes()
            eventually(lambda: served_certificate() != before, what="the renewed certificate")


@pytest.mark.parametrize("flags", [[], ["--server-side"]], ids=["client-side", "server-side"])
def test_applying_again_writes_nothing_and_dropping_the_annotation_undoes(
    flags, cluster, installed
):
    kubectl, plain = cluster.kubectl(), deployment({"env": [OWN]})
    plain["spec"]["paused"] = True  # or its controller would write too
    path = cluster.path(plain)

    def apply(manifest):
        kubectl.run("apply", "-f-", *flags, input=manifest)
        stored = cluster.stored(path)
        owners = [
            each for each in stored["metadata"]["managedFields"] if "f:spec" in each["fieldsV1"]
        ]
        return stored["metadata"]["generation"], owners, env_of(stored)

    first = apply(plain | ASKING)
    assert first[-1] == [OWN, *installed.variables]
    assert apply(plain | ASKING) == first
    changed = deepcopy(plain)
    env_of(changed).append({"name": "B", "value": "b"})
    assert apply(changed | ASKING)[-1] == [*env_of(changed), *installed.variables]
    assert apply(plain)[-1] == [OWN]
    assert "adapted.skewgate.io" not in json.dumps(cluster.stored(path)["spec"])


def test_each_kind_of_patch_keeps_the_pods_pointed_until_one_says_false(cluster, installed):
    cluster.grant_viewer("apps", "deployments", "create")
    workload = deployment() | ASKING
    workload["spec"]["paused"] = True
    reply = cluster.request("POST", cluster.collection(workload), workload, token=VIEWER_TOKEN)
    assert "pointed at the gateway inside the member" in warnings(reply)[0]
    path, containers = cluster.path(workload), "/spec/template/spec/containers"

    added = cluster.patch(
        path, [{"op": "add", "path": f"{containers}/0/env/-", "value": OWN}], "json"
    )
    assert env_of(added.json()) == [OWN, *installed.variables]
    cluster.kubectl().run("set", "env", "deployment/shop", "A-")
    assert env_of(cluster.stored(path)) == installed.variables
    replaced = {"spec": {"template": {"spec": {"containers": [{"name": "b", "image": "b"}]}}}}
    assert env_of(cluster.patch(path, replaced, "merge").json()) == installed.variables
    refusing = {"metadata": {"annotations": {ANNOTATION: "false"}}}
    assert env_of(cluster.patch(path, refusing, "merge").json()) is None


def test_audit_shows_it_and_repair_undoes_it_once_the_annotation_is_gone(cluster, installed):
    workload = deployment() | ASKING
    workload["spec"]["paused"] = True
    path = cluster.create(workload)

    def states(*flags):
        arguments = ("audit", "-o", "json", *flags, "--kubeconfig", installed.kubeconfig)
        findings = json.loads(skewgate(*arguments).stdout)["findings"]
        own = (each for each in findings if each["namespace"] == cluster.namespace)
        return [(each["field"].endswith(ANNOTATION), each["state"]) for each in own]

    assert states() == [(True, "adapted")]
    assert states("--to", "1.34") == [(True, "stale")]
    direct = Kubectl(cluster.folder, cluster.member.url, cluster.member.ca_file)
    direct.run("annotate", "-n", cluster.namespace, "deployment/shop", f"{ANNOTATION}-")
    skewgate("repair", "--kubeconfig", installed.kubeconfig)
    assert env_of(cluster.stored(path)) is None


def test_a_job_can_lose_the_annotation_though_its_template_cannot_change(cluster, installed):
    path = cluster.create(job() | ASKING)
    reply = cluster.patch(path, {"metadata": {"annotations": {ANNOTATION: None}}}, "merge")
    assert (reply.status, env_of(reply.json())) == (200, installed.variables)


def test_a_member_with_no_gateway_inside_refuses_and_names_the_command(through):
    reply = through("1.16").dry_run(deployment() | ASKING)
    assert refused_fields(reply) == [f"metadata.annotations.{ANNOTATION}"]
    assert "skewgate member install" in reply.text


def test_uninstall_waits_for_the_workloads_and_then_for_their_pods(cluster, member, installed):
    """It comes last, as it removes the module's gateway."""
    kubectl, namespace = cluster.kubectl(), cluster.namespace
    kubectl.run("delete", "deployments,jobs,replicasets,pods", "-A", ELSEWHERE)
    account = f"/api/v1/namespaces/{namespace}/serviceaccounts/default"
    eventually(lambda: cluster.stored(account).get("secrets"), what="a token for the pod")
    cluster.create(deployment() | ASKING)
    pod_in(member, namespace)
    assert f"Deployment {namespace}/shop" in installed.run("member", "uninstall", code=1)
    kubectl.run("delete", "deployment", "shop")
    assert f"Pod {namespace}/shop-" in installed.run("member", "uninstall", code=1)
    delete = ("delete", "replicasets,pods", "-A", ELSEWHERE, "--output=name")
    eventually(lambda: "/" not in kubectl.run(*delete).stdout, what="the last pod to go")
    assert f"Deleted Namespace {NAMESPACE}" in installed.run("member", "uninstall")
