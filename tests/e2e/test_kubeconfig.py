"""`serve --kubeconfig` and `skewgate kubeconfig`: two commands, and then real kubectl."""

import base64
import json
import os
import sys
import textwrap

import pytest

from tests.lab.client import client_context, request
from tests.lab.cluster import ADMIN_TOKEN, VIEWER_TOKEN
from tests.lab.gateway import COMMAND, eventually, free_port, skewgate
from tests.lab.kubectl import Kubectl
from tests.lab.kubelet import Kubelet
from tests.lab.processes import Daemon
from tests.wire.proxy_peer import Proxy

ARN = "arn:aws:eks:eu-west-1:111122223333:cluster/prod"
PLUGIN = """
    import datetime, json, pathlib
    expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=4)
    token = pathlib.Path(__file__).with_name("plugin-token").read_text()
    print(json.dumps({"status": {"token": token, "expirationTimestamp": expiry.isoformat()}}))
"""


class IncomingRequest(Daemon):
    """A gateway on these kubeconfigs, and a kubectl with the one that is printed for it."""

    def __init__(self, folder, *kubeconfigs):
        self.folder = folder
        self.address, self._admin = (f"127.0.0.1:{free_port()}" for _ in range(2))
        self._options = [
            *("--kubeconfig", os.pathsep.join(map(str, kubeconfigs))),
            *("--state-dir", folder / "state", "--listen", self.address, "--admin", self._admin),
        ]
        super().__init__([*COMMAND, "serve", *self._options], folder / "gateway.log")

    def is_ready(self):
        return request("GET", f"http://{self._admin}/readyz").status == 200

    def __enter__(self):
        self.start(wait=False)
        printed = skewgate("kubeconfig", *self._options)  # both may be first to want the CA
        assert printed.returncode == 0, printed.stderr
        self.kubectl = Kubectl(self.folder, "", "")
        self.kubectl.kubeconfig.write_text(printed.stdout)
        self.wait_ready()
        return self

    def __exit__(self, *_):
        self.kill()

    def secrets(self, context):
        """What kubectl says to a request that only an administrator may make."""
        result = self.kubectl.run(
            "--context", context, "get", "--raw", "/api/v1/secrets", check=False
        )
        return result.stdout + result.stderr


def write_kubeconfig(path, cluster, users, namespace="default"):
    """A context for each user, under that user's name."""
    context = {"cluster": path.name, "namespace": namespace}
    document = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": next(iter(users)),
        "clusters": [{"name": path.name, "cluster": cluster}],
        "users": [{"name": name, "user": user} for name, user in users.items()],
        "contexts": [{"name": name, "context": context | {"user": name}} for name in users],
    }
    path.write_text(json.dumps(document))
    return path


def data(path):
    return base64.b64encode(path.read_bytes()).decode()


def replace(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


@pytest.fixture(scope="module")
def member(old_or_new_member):
    return old_or_new_member


@pytest.fixture(scope="module")
def admin(member):
    return member.authority.issue("root", groups=["system:masters"], client=True)


@pytest.fixture(scope="module")
def served(member, admin, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubeconfigs")
    (folder / "token").write_text(f"{ADMIN_TOKEN}\n")
    (folder / "plugin-token").write_text(VIEWER_TOKEN)
    (folder / "plugin.py").write_text(textwrap.dedent(PLUGIN))
    plugin = {
        "apiVersion": "client.authentication.k8s.io/v1beta1",
        "command": sys.executable,
        "args": ["-IS", str(folder / "plugin.py")],
    }
    pair = {
        "client-certificate-data": data(admin.cert_file),
        "client-key-data": data(admin.key_file),
    }
    cluster = {"server": member.url, "certificate-authority-data": data(member.ca_file)}
    first = {"viewer": {"token": VIEWER_TOKEN}, "admin@lab": pair, "file": {"tokenFile": "token"}}
    second = {ARN: {"token": ADMIN_TOKEN}, "plugin": {"exec": plugin}, "viewer": pair}
    files = [
        write_kubeconfig(folder / "first", cluster, first),
        folder / "absent",
        write_kubeconfig(folder / "second", cluster, second),
    ]
    with IncomingRequest(folder, *files) as served:
        yield served


@pytest.mark.parametrize("context", ["admin@lab", "file", ARN])
def test_a_context_keeps_its_name_and_its_rights(served, context):
    assert '"kind":"SecretList"' in served.secrets(context)


def test_the_first_file_gives_the_current_context_and_wins_a_name(served):
    refusal = served.kubectl.run("get", "--raw", "/api/v1/secrets", check=False).stderr
    assert 'User "viewer" cannot list' in refusal


def test_a_certificate_is_neither_printed_nor_lent_to_strangers(served, admin):
    assert data(admin.key_file) not in served.kubectl.kubeconfig.read_text()
    url = f"https://{served.address}/clusters/admin@lab/api/v1/secrets"
    reply = request("GET", url, context=client_context(served.folder / "state" / "ca.crt"))
    assert reply.status == 403
    assert "system:anonymous" in reply.text


def test_a_plug_in_is_run_again_as_its_token_expires(served):
    assert 'User "viewer" cannot list' in served.secrets("plugin")
    replace(served.folder / "plugin-token", ADMIN_TOKEN)
    eventually(lambda: '"kind":"SecretList"' in served.secrets("plugin"))
    assert ADMIN_TOKEN not in served.log_file.read_text()


def test_server_name_proxy_and_path_are_honoured_for_exec_too(member, start_gateway, tmp_path):
    # Another gateway stands in for a front end that serves the cluster under a path.
    listener = {"tls": {"hosts": ["front.example"]}}
    front = start_gateway({"listeners": [listener], "clusters": [member.cluster("m")]})
    proxy = Proxy("http", front.port)
    cluster = {
        "server": "https://unresolved.invalid:6443/clusters/m/",
        "certificate-authority": str(front.ca_file),
        "tls-server-name": "front.example",
        "proxy-url": f"http://127.0.0.1:{proxy.port}",
    }
    users = {"far": {"token": ADMIN_TOKEN}}
    try:
        with Kubelet(tmp_path / "kubelet", member) as kubelet:
            kubeconfig = write_kubeconfig(tmp_path / "far", cluster, users, kubelet.namespace)
            with IncomingRequest(tmp_path, kubeconfig) as served:
                pod = kubelet.new_pod()
                assert served.kubectl.run("exec", pod.name, "--", "echo", "hi").stdout == "hi\n"
    finally:
        proxy.stop()
    assert {target for target, *_ in proxy.asked} == {"unresolved.invalid:6443"}
