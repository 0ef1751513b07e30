"""`serve --kubeconfig` and `skewgate kubeconfig`: two commands, and then real kubectl."""

import copy
import json
import sys
import textwrap

import pytest

from tests.lab.client import client_context, request
from tests.lab.cluster import ADMIN_TOKEN, VIEWER_TOKEN
from tests.lab.gateway import eventually
from tests.lab.kubeconfigs import ServedKubeconfig, data, kubeconfig_of
from tests.lab.kubelet import Kubelet
from tests.lab.programs import program
from tests.wire.proxy_peer import Proxy

ARN = "arn:aws:eks:eu-west-1:111122223333:cluster/prod"
PLUGIN = """
    import datetime, json, pathlib
    expiry = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=4)
    token = pathlib.Path(__file__).with_name("plugin-token").read_text()
    print(json.dumps({"status": {"token": token, "expirationTimestamp": expiry.isoformat()}}))
"""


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
    with ServedKubeconfig(folder, *files) as served:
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
    # Another gateway plays a front end that serves the cluster under a path.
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
            with ServedKubeconfig(tmp_path, kubeconfig) as served:
                pod = kubelet.new_pod()
                assert served.kubectl.run("exec", pod.name, "--", "echo", "hi").stdout == "hi\n"
    finally:
        proxy.stop()
    assert {target for target, *_ in proxy.asked} == {"unresolved.invalid:6443"}


def test_kubectl_1_16_works_once_the_listener_takes_tls_1_2(member, admin, tmp_path):
    pair = {"client-certificate": str(admin.cert_file), "client-key": str(admin.key_file)}
    cluster = {"server": member.url, "certificate-authority": str(member.ca_file)}
    settings = {"name": "skewgate", "extension": {"listeners": [{"tls": {"minVersion": "1.2"}}]}}
    contexts = {ARN: (cluster, {"token": ADMIN_TOKEN}), "lent": (cluster, pair)}
    (tmp_path / "k").write_text(json.dumps(kubeconfig_of(contexts) | {"extensions": [settings]}))
    with ServedKubeconfig(tmp_path, tmp_path / "k") as served:
        served.kubectl.program = program("kubectl", "1.16")
        for context in contexts:
            listed = served.kubectl.run("--context", context, "get", "ns", "default", "-o", "name")
            assert listed.stdout == "namespace/default\n"


def test_raw_works_with_a_kubectl_that_drops_the_servers_path(served):
    older = copy.copy(served.kubectl)
    older.program = program("kubectl", "1.25")
    assert older.run("--context", "admin@lab", "get", "--raw", "/healthz").stdout == "ok"
