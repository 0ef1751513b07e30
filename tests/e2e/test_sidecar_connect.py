"""Mode connect, between callers that need TLS 1.3 and a real member that stops at 1.2."""

import json
import socket
import ssl

import pytest

from tests.lab.engines import ENGINES
from tests.lab.gateway import Gateway
from tests.lab.kubectl import Kubectl
from tests.lab.sidecar import get, get_watch_and_exec, handshake, read_to_end

# Go never sends loopback through HTTPS_PROXY. Only the gateway knows where this name leads.
NAME = "legacy.example"
ESTABLISHED = b"HTTP/1.1 200 Connection established\r\n\r\n"


@pytest.fixture(scope="module")
def member(lab):
    return lab.member("1.16")


@pytest.fixture(scope="module")
def front(member, tmp_path_factory):
    """Serves the member under a base path and with TLS 1.2 at most, as an old Rancher would."""
    config = {
        "listeners": [{"tls": {"minVersion": "1.2", "maxVersion": "1.2"}}],
        "clusters": [member.cluster("c-1")],
    }
    front = Gateway(tmp_path_factory.mktemp("front"), config).start()
    yield front
    front.kill()


@pytest.fixture(scope="module", params=ENGINES)
def gateway(request, member, front, tmp_path_factory):
    behind_front = {"name": "fronted", "server": front.url("c-1"), "tls": {"caFile": front.ca_file}}
    config = {
        "listeners": [
            {"mode": "connect", "tls": {"alpn": ["http/1.1", "h2"], "engine": request.param}}
        ],
        "clusters": [member.cluster("legacy", hosts=[NAME]), behind_front],
    }
    gateway = Gateway(tmp_path_factory.mktemp("gateway"), config).start()
    yield gateway
    gateway.kill()


def send(gateway, text):
    connection = socket.create_connection(("127.0.0.1", gateway.port), timeout=30)
    connection.sendall(text.encode())
    return connection


def ask_for_tunnel(gateway, target):
    return send(gateway, f"CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n")


def tunnel(gateway, host, port):
    connection = ask_for_tunnel(gateway, f"{host}:{port}")
    assert connection.recv(4096) == ESTABLISHED
    return handshake(connection, host, gateway.ca_file)


def refusal(connection):
    head, _, body = read_to_end(connection).partition(b"\r\n\r\n")
    status = json.loads(body)
    assert (status["kind"], status["code"]) == ("Status", int(head.split()[1]))
    return status["code"], status["message"]


def test_a_caller_that_needs_tls_13_reaches_the_member_only_through_the_tunnel(gateway, member):
    direct = socket.create_connection(("127.0.0.1", member.port))
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        handshake(direct, "127.0.0.1", member.ca_file)

    connection = tunnel(gateway, "127.0.0.1", member.port)
    assert connection.getpeercert()["subjectAltName"] == (("IP Address", "127.0.0.1"),)
    assert b'"gitVersion": "v1.16' in get(connection, "/version")


@pytest.mark.parametrize("way", ["proxy-url", "HTTPS_PROXY", "base-path"])
def test_kubectl_gets_watches_and_execs(way, gateway, front, member, kubelet, tmp_path):
    proxy = f"http://127.0.0.1:{gateway.port}"
    server, options = {
        "proxy-url": (member.url, {"cluster": {"proxy-url": proxy}}),
        "HTTPS_PROXY": (f"https://{NAME}:{member.port}", {"env": {"HTTPS_PROXY": proxy}}),
        "base-path": (front.url("c-1"), {"cluster": {"proxy-url": proxy}}),
    }[way]
    kubectl = Kubectl(tmp_path, server, gateway.ca_file, namespace=kubelet.namespace, **options)
    get_watch_and_exec(kubectl, kubelet)


def test_a_tunnel_to_a_shared_front_reaches_only_the_members_path(gateway, front):
    reply = get(tunnel(gateway, "127.0.0.1", front.port), "/clusters/c-10/version")
    assert reply.startswith(b"HTTP/1.1 503")
    assert b"no cluster's `server` has this path" in reply


def test_nothing_follows_the_replys_head(gateway, member):
    connection = ask_for_tunnel(gateway, f"127.0.0.1:{member.port}")
    assert connection.recv(len(ESTABLISHED), socket.MSG_WAITALL) == ESTABLISHED
    connection.shutdown(socket.SHUT_WR)
    assert read_to_end(connection) == b""


@pytest.mark.parametrize("target", ["127.0.0.1:{other}", NAME + ":{other}", "localhost:{member}"])
def test_no_tunnel_opens_to_what_is_not_a_member(target, gateway, member):
    with socket.create_server(("127.0.0.1", 0)) as other:
        target = target.format(other=other.getsockname()[1], member=member.port)
        code, message = refusal(ask_for_tunnel(gateway, target))
        assert code == 403
        assert f"{target} is no member's server" in message
        other.setblocking(False)
        with pytest.raises(BlockingIOError):
            other.accept()


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("GET https://127.0.0.1:{port}/version HTTP/1.1", 405, "only CONNECT"),
        ("GET /clusters/legacy/version HTTP/1.1", 405, "only CONNECT"),
        ("CONNECT " + NAME + " HTTP/1.1", 400, "host:port"),
        ("\x16\x03\x01", 400, "http:// proxy URL"),
    ],
)
def test_anything_but_a_connect_request_is_refused(line, code, words, gateway, member):
    status, message = refusal(send(gateway, line.format(port=member.port) + "\r\nHost: x\r\n\r\n"))
    assert status == code
    assert words in message
