"""logs, exec, attach, cp and port-forward: kubectl, the gateway, an API server, a kubelet."""

import hashlib
import random
import re
import socket
import socketserver
import threading

import pytest

from tests.lab.cluster import VIEWER_TOKEN
from tests.lab.kubectl import Kubectl
from tests.lab.kubelet import Kubelet
from tests.lab.processes import eventually

PAYLOAD = random.Random(0).randbytes(5_000_000)
SPDY_ONLY = {
    "KUBECTL_REMOTE_COMMAND_WEBSOCKETS": "false",
    "KUBECTL_PORT_FORWARD_WEBSOCKETS": "false",
}


@pytest.fixture(scope="module")
def member(old_or_new_member):
    return old_or_new_member


@pytest.fixture
def pod(kubelet):
    return kubelet.new_pod()


@pytest.fixture
def new_kubectl(shared_gateway, member, kubelet, tmp_path):
    def new(listener=0, **options):
        url, ca_file = shared_gateway.url(member.name, listener=listener), shared_gateway.ca_file
        return Kubectl(tmp_path, url, ca_file, namespace=kubelet.namespace, **options)

    return new


@pytest.fixture(params=["websocket-first", "spdy"])
def upgrade(request):
    return request.param


@pytest.fixture
def kubectl(new_kubectl, upgrade):
    return new_kubectl(env=SPDY_ONLY if upgrade == "spdy" else {})


@pytest.fixture
def expected_upgrades(member, upgrade):
    if upgrade == "spdy":
        return {"kubectl": "spdy", "kubelet": [("SPDY/3.1", 101)]}
    if member.release == "1.16":  # passes WebSocket on to the kubelet, and relays its refusal
        return {"kubectl": "spdy", "kubelet": [("websocket", 403), ("SPDY/3.1", 101)]}
    return {"kubectl": "websocket", "kubelet": [("SPDY/3.1", 101)]}


def upgrades_seen(kubectl_log, pod):
    """kubectl -v=6 logs its requests: it asks for WebSocket with GET, and for SPDY with POST."""
    [method] = re.findall(r'verb="(\w+)" url="[^"]*" status="101', kubectl_log)
    return {"kubectl": {"GET": "websocket", "POST": "spdy"}[method], "kubelet": pod.upgrades}


def digest(data):
    return hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize("listener", [0, 1], ids=["h2", "http1"])
class TestFollowedLog:
    def test_each_line_arrives_before_the_next_is_written(self, new_kubectl, listener, pod):
        with new_kubectl(listener).start("logs", "-f", pod.name) as logs:
            for line in ("one", "two", "three"):
                pod.log.append(line)
                assert logs.read_line() == line
            pod.finished = True
            assert logs.wait() == 0, logs.stderr

    def test_the_kubelet_is_released_when_the_caller_leaves(self, new_kubectl, listener, pod):
        pod.log.append("hello")
        with new_kubectl(listener).start("logs", "-f", pod.name) as logs:
            assert logs.read_line() == "hello"
            assert pod.clients == 1
        eventually(lambda: pod.clients == 0)


def test_exec_keeps_output_errors_and_exit_code_apart(kubectl, pod):
    script = "echo 'out & about'; echo trouble >&2; exit 7"
    result = kubectl.run("exec", pod.name, "--", "sh", "-c", script, check=False)
    assert result.stdout == "out & about\n"
    assert result.stderr == "trouble\ncommand terminated with exit code 7\n"
    assert result.returncode == 7


def test_exec_falls_back_to_spdy_only_where_websocket_is_refused(kubectl, pod, expected_upgrades):
    result = kubectl.run("-v=6", "exec", pod.name, "--", "echo", "hello")
    assert result.stdout == "hello\n"
    assert upgrades_seen(result.stderr, pod) == expected_upgrades


def test_exec_carries_megabytes_both_ways_at_once(kubectl, pod):
    result = kubectl.run("exec", "-i", pod.name, "--", "cat", input=PAYLOAD, text=False)
    assert digest(result.stdout) == digest(PAYLOAD)


def test_exec_releases_the_kubelet_when_the_caller_dies(kubectl, pod):
    with kubectl.start("exec", "-i", pod.name, "--", "cat") as session:
        session.write("alive\n")
        assert session.read_line() == "alive"
        assert pod.clients == 1
    eventually(lambda: pod.clients == 0)


def test_attach_holds_a_conversation(kubectl, kubelet):
    pod = kubelet.new_pod(command=["sh", "-c", 'while read -r name; do echo "hello $name"; done'])
    with kubectl.start("attach", "--quiet", "-i", pod.name) as session:
        for name in ("north", "south"):
            session.write(f"{name}\n")
            assert session.read_line() == f"hello {name}"
        assert session.wait() == 0, session.stderr


def test_cp_takes_a_file_in_and_out(kubectl, pod, tmp_path):
    (tmp_path / "original").write_bytes(PAYLOAD)
    kubectl.run("cp", tmp_path / "original", f"{pod.name}:copy")
    assert digest((pod.folder / "copy").read_bytes()) == digest(PAYLOAD)
    kubectl.run("cp", f"{pod.name}:copy", tmp_path / "returned")
    assert digest((tmp_path / "returned").read_bytes()) == digest(PAYLOAD)


class Reverser(socketserver.StreamRequestHandler):
    """Answers only after the end of its input, so a half-close has to get through."""

    def handle(self):
        self.wfile.write(self.rfile.read()[::-1])


@pytest.fixture
def reverser_port():
    with socketserver.TCPServer(("127.0.0.1", 0), Reverser) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


def test_port_forward_carries_one_connection_after_another(
    kubectl, kubelet, reverser_port, expected_upgrades
):
    pod = kubelet.new_pod(ports={80: reverser_port})
    with kubectl.start("-v=6", "port-forward", "--address=127.0.0.1", pod.name, ":80") as forward:
        port = int(re.search(r"127\.0\.0\.1:(\d+)", forward.read_until("Forwarding from"))[1])
        for message in (b"short", PAYLOAD):
            with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
                connection.sendall(message)
                connection.shutdown(socket.SHUT_WR)
                with connection.makefile("rb") as answer:
                    assert digest(answer.read()) == digest(message[::-1])
        assert upgrades_seen(forward.stderr, pod) == expected_upgrades
    eventually(lambda: pod.clients == 0)


def test_a_tls_1_2_kubectl_can_exec_only_on_a_listener_that_admits_it(
    start_gateway, member, pod, tmp_path
):
    listeners = [{}, {"tls": {"minVersion": "1.2"}}]
    gateway = start_gateway({"listeners": listeners, "clusters": [member.cluster("m")]})

    def exec_through(listener):
        url = gateway.url("m", listener=listener)
        old = Kubectl(tmp_path, url, gateway.ca_file, release="1.16", namespace=pod.namespace)
        return old.run("exec", "-i", pod.name, "--", "cat", input="hello", check=False)

    assert "protocol version not supported" in exec_through(0).stderr
    assert exec_through(1).stdout == "hello"


def test_the_members_refusal_of_an_exec_reaches_the_user(new_kubectl, pod):
    admin = new_kubectl()
    admin.run("create", "role", pod.name, "--verb=get", "--resource=pods")
    admin.run("create", "rolebinding", pod.name, f"--role={pod.name}", "--user=viewer")
    viewer = new_kubectl(token=VIEWER_TOKEN)
    eventually(lambda: viewer.run("get", "pod", pod.name, check=False).returncode == 0)

    result = viewer.run("exec", pod.name, "--", "true", check=False)

    assert result.returncode == 1
    assert 'User "viewer" cannot create resource "pods/exec"' in result.stderr
    assert pod.upgrades == []


def test_a_followed_log_fails_visibly_when_the_member_dies(lab, start_gateway, tmp_path):
    member = lab.new_member("1.16")
    gateway = start_gateway({"clusters": [member.cluster("doomed")]})
    with Kubelet(tmp_path, member) as kubelet:
        pod = kubelet.new_pod()
        pod.log.append("hello")
        kubectl = Kubectl(tmp_path, gateway.url("doomed"), gateway.ca_file, namespace=pod.namespace)
        with kubectl.start("logs", "-f", pod.name) as logs:
            assert logs.read_line() == "hello"
            member.kill()
            assert logs.wait() == 1
