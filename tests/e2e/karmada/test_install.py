"""`karmada install` and `uninstall`, and the other commands in between.

No kubelet runs here. The pods' commands run from the built wheel in a network namespace, with the
files, the user and the DNS names that they would have, and the test writes the Deployments' status.
"""

import base64
import contextlib
import json
import socket
import subprocess
import sys
import threading

import pytest
import yaml

from gateway.install.karmada import objects
from gateway.install.manifests import file_of
from gateway.karmada.model import bundles
from tests.e2e.test_demo import install_wheel
from tests.lab.cluster import VIEWER_TOKEN, ApiServer
from tests.lab.controllers import MERGE, running_controllers
from tests.lab.gateway import eventually
from tests.lab.karmada import RBAC, ControlPlane, encode
from tests.lab.kubectl import Kubectl
from tests.lab.kubelet import Kubelet
from tests.lab.netns import relay_to
from tests.lab.node import Container, node_of
from tests.lab.pki import Authority

RECORD = "/api/v1/namespaces/karmada-system/configmaps/skewgate"
KINDS = "deployments,services,secrets,configmaps,serviceaccounts,networkpolicies,pdb"
KARMADA_KINDS = "secrets,configmaps,serviceaccounts,roles,rolebindings,clusterroles"
KARMADA_KINDS += ",clusterrolebindings"


class Host:
    """A namespace of a real API server that enforces `restricted`, and has Karmada's Service."""

    def __init__(self, server, namespace, folder):
        self.server, self.namespace = server, namespace
        self.kubectl = Kubectl(folder, server.url, server.ca_file, namespace=namespace)
        self.core = f"/api/v1/namespaces/{namespace}"
        self.deployments = f"/apis/apps/v1/namespaces/{namespace}/deployments"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        self.patch(self.core, {"metadata": {"labels": labels}})
        service = {"metadata": {"name": "fleet-apiserver"}, "spec": {"ports": [{"port": 5443}]}}
        server.create(f"{self.core}/services", service)

    def get(self, path):
        return self.server.request("GET", path).json()

    def patch(self, path, patch):
        reply = self.server.request("PATCH", path, json.dumps(patch), headers=MERGE)
        assert reply.status == 200, reply.text

    def template(self, name):
        return self.get(f"{self.deployments}/{name}")["spec"]["template"]

    def file(self, secret, key):
        return file_of(self.get(f"{self.core}/secrets/{secret}"), key)

    def add_deployment(self, name, command, labels=None):
        pod = {"containers": [{"name": "main", "image": "karmada", "command": [command]}]}
        template = {"metadata": {"labels": {"app": name}}, "spec": pod}
        spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
        metadata = {"name": name, "labels": labels}
        self.server.create(self.deployments, {"metadata": metadata, "spec": spec})

    @contextlib.contextmanager
    def rolling_out(self):
        """Reports every Deployment as available, as its controller would."""
        counts = ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas")

        def report():
            while not done.wait(0.2):
                for each in self.get(self.deployments)["items"]:
                    status = dict.fromkeys(counts, each["spec"]["replicas"])
                    status["observedGeneration"] = each["metadata"]["generation"]
                    path = f"{self.deployments}/{each['metadata']['name']}/status"
                    self.patch(path, {"status": status})

        done, thread = threading.Event(), threading.Thread(target=report)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()


@pytest.fixture(scope="module")
def kubelet(lab, tmp_path_factory):
    with Kubelet(tmp_path_factory.mktemp("kubelet"), lab.member("1.34")) as kubelet:
        yield kubelet


@pytest.fixture(scope="module")
def karmada(kubelet, tmp_path_factory):
    """With none of our RBAC, and with a certificate for its Service in the kubelet's namespace."""
    plane = ControlPlane(folder := tmp_path_factory.mktemp("karmada"))
    authority, hosts = plane.server.authority, [f"fleet-apiserver.{kubelet.namespace}.svc"]
    pair = authority.issue("karmada-apiserver", hosts=["127.0.0.1", *hosts])
    flags = [f"--tls-cert-file={pair.cert_file}", f"--tls-private-key-file={pair.key_file}"]
    plane.server = ApiServer(folder / "own", "1.25", plane.etcd, authority=authority, flags=flags)
    with plane, running_controllers(plane.server, "serviceaccount-token", scheduler=False):
        plane.kubectl = Kubectl(folder, plane.server.url, plane.server.ca_file)
        plane.kubectl.run("delete", "--wait=false", "-f", RBAC)
        yield plane


@pytest.fixture
def host(lab, tmp_path):
    server = lab.member("1.34")
    return Host(server, server.new_namespace(), tmp_path)


@pytest.fixture(autouse=True)
def _no_default_kubeconfig(monkeypatch, tmp_path):
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "none"))
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


@pytest.fixture
def command(karmada, skewgate):
    """With Karmada's kubeconfig alone."""
    own = ("--kubeconfig", karmada.admin_kubeconfig)
    return lambda verb, *more, code=0: skewgate("karmada", verb, *own, *more, code=code)


def at(host):
    return "--host-kubeconfig", host.kubectl.kubeconfig, "--namespace", host.namespace


def versions(kubectl, kinds, *options):
    found = json.loads(kubectl.run("get", kinds, "-o=json", *options).stdout)["items"]
    return {(e["kind"], e["metadata"]["uid"]): e["metadata"]["resourceVersion"] for e in found}


def everything(karmada, host):
    return versions(karmada.kubectl, KARMADA_KINDS, "-A") | versions(host.kubectl, KINDS)


@contextlib.contextmanager
def pods_of(host, karmada, member, kubelet, entry_point, folder):
    """Yields the gateway's container and the reconciler's, once the gateway's pod is ready."""
    with contextlib.ExitStack() as stack:
        node = stack.enter_context(node_of(host.server))
        for port, server in ((5443, karmada.server), (member.port, member)):
            stack.enter_context(node.network.serving("127.0.0.1", port, relay_to(server.port)))
        forwarded = stack.enter_context(port_into(node.network, objects.PORT))
        containers, paths = [], []
        for name in (objects.GATEWAY, objects.RECONCILER):
            pod = kubelet.new_pod(ports={objects.PORT: forwarded}, template=host.template(name))
            paths.append(f"{host.core}/pods/{pod.name}")
            containers.append(Container(node, host.get(paths[-1]), entry_point, folder / name))
            names = (f"{each}.{host.namespace}.svc" for each in ("fleet-apiserver", "skewgate"))
            (folder / name / "etc/hosts").write_text(f"127.0.0.1 {' '.join(names)}\n")
        stack.push(containers[1].start(wait=False))
        stack.enter_context(containers[0])
        ready = {"conditions": [{"type": "Ready", "status": "True"}]}
        host.patch(f"{paths[0]}/status", {"status": ready})
        yield containers


@contextlib.contextmanager
def port_into(network, port):
    """Yields a port of this machine's loopback that leads to one in the namespace."""

    def relay(connection):
        with connection, network.entered(), contextlib.suppress(OSError):
            relay_to(port)(connection)

    def accept():
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=relay, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        try:
            yield listener.getsockname()[1]
        finally:
            listener.shutdown(socket.SHUT_RDWR)


def test_the_wheel_alone_installs_a_gateway_that_members_are_enrolled_in(
    karmada, member, kubelet, lab, command, skewgate, tmp_path
):
    host = Host(lab.member("1.34"), kubelet.namespace, tmp_path)
    host.add_deployment("fleet-controller-manager", "/bin/karmada-controller-manager")
    host.add_deployment("fleet-scheduler", "/bin/karmada-scheduler")
    karmada.join("legacy", member)
    before = everything(karmada, host).keys()
    # -S leaves out the editable install, so whatever the wheel lacks is missed.
    wheel = [
        "env",
        "HOME=/var/lib/skewgate",
        f"PYTHONPATH={install_wheel(tmp_path)}",
        sys.executable,
        "-S",
    ]
    wheel.append(tmp_path / "site/bin/skewgate")

    def from_wheel(*arguments):
        words = [*wheel, "karmada", *arguments, "--kubeconfig", karmada.admin_kubeconfig]
        done = subprocess.run(words, capture_output=True, text=True, cwd=tmp_path, timeout=120)
        assert done.returncode == 0, done.stderr
        return done.stdout

    with host.rolling_out():
        said = from_wheel("install", *at(host), "--image=registry.example/skewgate:1")
    assert f"Deployment {host.namespace}/skewgate-reconciler is ready" in said
    assert "notEnrolled" in said
    assert said.splitlines()[-1].startswith("Next: skewgate karmada enroll --needed --restart")
    assert "no pod of the gateway is ready" in command("enroll", "--needed", code=1)

    url = f"https://skewgate.{host.namespace}.svc:8443/clusters"
    with pods_of(host, karmada, member, kubelet, wheel, tmp_path) as (_, reconciler):
        with host.rolling_out():
            said = command("enroll", "--needed", "--restart")
        assert "The gateway reaches legacy" in said
        assert karmada.cluster("legacy")["spec"]["apiEndpoint"] == f"{url}/legacy/"
        restarted = [
            "annotations" in host.template(f"fleet-{each}")["metadata"]
            for each in ("controller-manager", "scheduler")
        ]
        assert restarted == [True, False]
        assert "Nothing was restarted" in command("enroll", "--needed", "--restart")
        assert "members are enrolled: legacy" in command("uninstall", code=1)

        karmada.join("labelled", member, labels={"skewgate/enroll": "standalone"})
        eventually(lambda: karmada.cluster("labelled")["spec"]["apiEndpoint"].startswith(url))

        # A rotation is seen at once in the host cluster, and then in the record too.
        secret = f"{host.namespace}/skewgate-ca"
        skewgate("ca", "rotate", "--secret", secret, "--host-kubeconfig", host.kubectl.kubeconfig)
        assert "caMissed" in command("doctor", "legacy", code=1)
        reconciler.mount_volumes()
        both = host.file("skewgate-ca", "tls.crt")
        assert len(bundles.read(both)) == 2
        eventually(lambda: recorded_ca(karmada) == both)

    hidden = host.kubectl.kubeconfig.rename(tmp_path / "hidden")
    enroller = ("--kubeconfig", karmada.enroller_kubeconfig)
    assert "--host-kubeconfig" in command("enroll", "legacy", *enroller, code=1)
    command("enroll", "legacy", "--skip-check", *enroller)
    assert bundles.read(both).keys() <= bundles.read(karmada.bundle("legacy")).keys()
    hidden.rename(host.kubectl.kubeconfig)

    command("unenroll", "--all", "--force")
    assert "The gateway is uninstalled" in from_wheel("uninstall")
    left = everything(karmada, host).keys()
    assert [kind for kind, _ in left - before] == ["Secret"]  # of the member that was joined
    assert before <= left


def recorded_ca(karmada):
    return karmada.server.request("GET", RECORD).json()["data"]["ca.crt"].encode()


def test_it_can_be_repeated_and_upgraded_and_keeps_the_ca_and_settings(karmada, host, command):
    printed = command("install", "--dry-run", "--only=host", *at(host), "--image=sg:1")
    host.kubectl.run("apply", "--validate=strict", "-f-", input=printed)  # as from Git
    said = command("install", *at(host), "--timeout=0.1s", code=1)
    assert "skewgate: its controller has not seen it yet" in said
    ca, kubeconfig = (
        host.file("skewgate-ca", "tls.key"),
        host.file("skewgate-karmada", "kubeconfig"),
    )
    token = yaml.safe_load(kubeconfig)["users"][0]["user"]["token"]
    assert "exp" not in json.loads(base64.urlsafe_b64decode(token.split(".")[1] + "=="))

    before = everything(karmada, host)
    assert "Nothing to change" in command("install", *at(host), "--no-wait")
    printed = command("install", "--dry-run", *at(host))
    assert everything(karmada, host) == before
    assert not [each for each in (token, encode(kubeconfig), encode(ca)) if each in printed]
    assert [each.get("data") for each in yaml.safe_load_all(printed) if "type" in each] == [
        None
    ] * 2

    host.patch(f"{host.deployments}/skewgate", {"spec": {"replicas": 4}})
    host.patch(f"{host.core}/configmaps/skewgate", {"data": {"skewgate.yaml": "workers: 2"}})
    host.server.request("DELETE", f"{host.core}/secrets/skewgate-karmada")  # as if interrupted
    stale = json.dumps({"data": {"ca.crt": "as a reconciler left it, before the CA was replaced"}})
    assert karmada.server.request("PATCH", RECORD, stale, headers=MERGE).status == 200
    command("install", *at(host), "--no-wait", "--image=sg:2", "--image-pull-secret=pull")
    command("install", "--no-wait")
    for name in (objects.GATEWAY, objects.RECONCILER):
        pod = host.template(name)["spec"]
        assert (pod["containers"][0]["image"], pod["imagePullSecrets"]) == (
            "sg:2",
            [{"name": "pull"}],
        )
    assert host.get(f"{host.deployments}/skewgate")["spec"]["replicas"] == 4
    assert host.get(f"{host.core}/configmaps/skewgate")["data"] == {"skewgate.yaml": "workers: 2"}
    assert host.file("skewgate-ca", "tls.key") == ca
    assert recorded_ca(karmada) == host.file("skewgate-ca", "tls.crt")
    assert host.file("skewgate-karmada", "kubeconfig") == kubeconfig

    elsewhere = ("--host-kubeconfig", host.kubectl.kubeconfig, "--namespace=default")
    for verb in ("install", "uninstall"):
        assert f"installed at {host.server.url}" in command(verb, *elsewhere, code=1)
    command("uninstall")
    assert "Nothing of `install` is there" in command("uninstall", *at(host))


def test_what_was_made_by_hand_is_used_and_stays(karmada, host, command, tmp_path):
    authority = Authority(tmp_path)
    pair = ("--cert", authority.cert_file, "--key", authority.key_file)
    host.kubectl.run("create", "secret", "tls", "skewgate-ca", *pair)
    karmada.kubectl.run("create", "--validate=false", "-f", RBAC)
    before = everything(karmada, host)
    command("install", *at(host), "--no-wait")
    assert recorded_ca(karmada) == authority.cert_file.read_bytes()
    command("uninstall")
    assert everything(karmada, host) == before
    karmada.kubectl.run("delete", "--wait=false", "-f", RBAC)


def test_all_that_is_in_the_way_is_named_and_nothing_is_made(
    karmada, host, member, command, monkeypatch, tmp_path
):
    def kubeconfig_of(server, **user):
        return Kubectl(tmp_path, server.url, server.ca_file, **user).kubeconfig

    def refusal(own=None, hosts=None, *more):
        arguments = [*at(host), *(("--kubeconfig", own) if own else ()), *more]
        arguments += ("--host-kubeconfig", hosts) if hosts else ()
        return command("install", *arguments, code=1)

    helm = {"app.kubernetes.io/managed-by": "Helm", "app.kubernetes.io/instance": "gw"}
    host.add_deployment("gw-skewgate", "skewgate", helm | {"app.kubernetes.io/name": "skewgate"})
    host.kubectl.run("create", "secret", "generic", "skewgate-ca", "--from-literal=tls.crt=no")
    before = everything(karmada, host)

    said = refusal(kubeconfig_of(karmada.server, token=VIEWER_TOKEN))
    assert "in Karmada, you need the right to get, create, patch clusterroles" in said
    assert "the Helm release gw runs a gateway there" in said
    assert "holds no usable CA" in said
    said = refusal(None, kubeconfig_of(host.server, token=VIEWER_TOKEN))
    assert "in the host cluster, you need the right to" in said
    swapped = refusal(host.kubectl.kubeconfig, karmada.admin_kubeconfig)
    assert "it serves no Clusters" in swapped
    assert "where no pod runs" in swapped
    assert "it must run 1.21 or later" in refusal(None, kubeconfig_of(member))
    monkeypatch.setenv("KUBECONFIG", str(host.kubectl.kubeconfig))
    assert "the current context, lab, has no karmada-apiserver" in command("install", code=1)
    assert everything(karmada, host) == before


def test_karmada_is_not_taken_for_a_member(karmada, skewgate):
    said = skewgate("member", "install", "--kubeconfig", karmada.admin_kubeconfig, code=1)
    assert "leads to karmada-apiserver" in said
    assert karmada.server.request("GET", "/api/v1/namespaces/skewgate-system").status == 404


@pytest.mark.parametrize(
    "wrong", ["--image=Sg 1", "--namespace=../x", "--karmada-url=http://k", "--only=host"]
)
def test_a_wrong_option_is_named(wrong, skewgate):
    assert wrong.partition("=")[0] in skewgate("karmada", "install", wrong, code=2)
