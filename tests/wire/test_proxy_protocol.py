"""Callers' addresses from a load balancer's PROXY header."""

import shutil
import socket
import ssl

import pytest

from gateway.config.problems import ConfigError
from gateway.net.proxy_protocol import parse_header
from tests.lab.gateway import Gateway
from tests.lab.processes import Daemon, eventually, free_port
from tests.wire.peers import OK, TIMEOUT, Wire, tls_context
from tests.wire.stand import wait_for_log

BALANCER, OTHER = "127.0.0.1", "127.0.0.9"
BEHIND = {"proxyProtocol": {"from": [f"{BALANCER}/32", "2001:db8::/32"]}}
LINE = b"PROXY TCP4 192.0.2.7 192.0.2.1 4711 443\r\n"
IPV4 = bytes([192, 0, 2, 7, 192, 0, 2, 1, 18, 103, 1, 187])
IPV6 = socket.inet_pton(socket.AF_INET6, "2001:db8::7") + bytes(20)


def binary(block, command=0x21, transport=0x11):
    return b"\r\n\r\n\0\r\nQUIT\n" + bytes([command, transport]) + len(block).to_bytes(2) + block


VALID = {
    "v1": (LINE, "192.0.2.7"),
    "v1 IPv6": (b"PROXY TCP6 2001:DB8:0::7 ::1 4711 443\r\n", "2001:db8::7"),
    "v1 mapped": (b"PROXY TCP6 ::ffff:192.0.2.7 ::1 4711 443\r\n", "192.0.2.7"),
    "v1 unknown": (b"PROXY UNKNOWN whatever\r\n", BALANCER),
    "v2": (binary(IPV4), "192.0.2.7"),
    "v2 IPv6": (binary(IPV6, transport=0x21), "2001:db8::7"),
    "v2 longest": (binary(IPV4 + b"\x04\xff\xf0" + bytes(0xFFF0)), "192.0.2.7"),
    "v2 local": (binary(IPV4, command=0x20), BALANCER),
    "v2 unspecified": (binary(b"", transport=0), BALANCER),
}
BROKEN = {
    "missing": b"\x16\x03\x01",
    "endless": b"PROXY " + b"a" * 200,
    "a name": b"PROXY TCP4 example.com 192.0.2.1 1 2\r\n",
    "the other family": b"PROXY TCP4 ::1 ::1 1 2\r\n",
    "a zone": b"PROXY TCP6 fe80::1%a,b ::1 1 2\r\n",
    "a port": b"PROXY TCP4 192.0.2.7 192.0.2.1 65536 2\r\n",
    "no ports": b"PROXY TCP4 192.0.2.7 192.0.2.1\r\n",
    "a version": binary(IPV4, command=0x31),
    "a family": binary(IPV4, transport=0x41),
    "short": binary(IPV4[:11]),
}


@pytest.fixture
def member(new_member):
    return new_member(answer=OK)


@pytest.fixture
def stand(new_stand, member):
    return new_stand(member.cluster(), listeners=[BEHIND])


def dial(port, first=b"", source=BALANCER):
    sock = socket.create_connection(("127.0.0.1", port), TIMEOUT, (source, 0))
    sock.sendall(first)
    return sock


def ask(sock, ca_file, target="/clusters/m/x"):
    context = tls_context(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(ca_file)
    with context.wrap_socket(sock, server_hostname="127.0.0.1") as tls:
        return Wire(tls).ask("GET", target).status


def closed_because(sock, logged):
    with sock:
        assert Wire(sock).is_closed()
    [line] = wait_for_log(logged, "connection closed")
    logged.remove(line)
    return line["reason"]


def test_the_headers_address_is_the_callers(stand, member):
    for name, (header, address) in VALID.items():
        assert ask(dial(stand.ports[0], header), stand.ca_file) == 200, name
        assert member.requests.pop().get("X-Forwarded-For") == address, name


@pytest.mark.parametrize("name", VALID)
def test_a_header_may_come_in_any_pieces_and_leaves_what_follows(name):
    header = VALID[name][0]
    assert not any(parse_header(header[:size]) for size in range(min(len(header), 200)))
    assert parse_header(header + b"\x16\r\n").size == len(header)


def test_a_broken_header_closes_the_connection_with_a_log_line(stand, logged):
    for name, header in BROKEN.items():
        assert "its PROXY header" in closed_because(dial(stand.ports[0], header), logged), name
    assert stand.report().counters.closed_connections == {("", "proxy_protocol"): len(BROKEN)}


def test_a_header_that_never_ends_is_timed_out_and_a_tcp_probe_is_not_logged(new_stand, logged):
    stand = new_stand(listeners=[BEHIND], limits={"handshakeTimeout": "300ms"})
    with stand.frozen():
        dial(stand.ports[0]).close()
    assert "handshakeTimeout" in closed_because(dial(stand.ports[0], LINE[:-1]), logged)


def test_another_peer_is_served_as_itself_and_may_send_no_header(stand, member, logged):
    assert ask(dial(stand.ports[0], source=OTHER), stand.ca_file) == 200
    assert member.requests[0].get("X-Forwarded-For") == OTHER
    for header in (LINE, binary(IPV4)):
        assert "proxyProtocol.from" in closed_because(dial(stand.ports[0], header, OTHER), logged)


def test_a_listener_without_the_setting_names_it(new_stand, logged):
    dial(new_stand().ports[0], LINE).close()
    eventually(lambda: any("proxyProtocol.from" in each.get("reason", "") for each in logged))


def test_the_header_comes_before_a_connect(new_stand, member):
    stand = new_stand(member.cluster(), listeners=[{"mode": "connect", **BEHIND}])
    sock = dial(stand.ports[0], LINE + b"CONNECT 127.0.0.1:%d HTTP/1.1\r\n\r\n" % member.port)
    assert Wire(sock).read_head().status == 200
    assert ask(sock, stand.ca_file, "/x") == 200
    assert member.requests[0].get("X-Forwarded-For") == "192.0.2.7"


@pytest.mark.parametrize(
    ("listener", "complaint"),
    [
        ({"proxyProtocol": {"from": ["balancer.example"]}}, "192.0.2.0/24"),
        ({"proxyProtocol": {"from": None}}, "proxyProtocol.from"),
        ({"proxyProtocol": {}}, "from"),
        ({"mode": "transparent", **BEHIND}, "mode transparent"),
    ],
)
def test_a_bad_setting_is_refused(new_stand, listener, complaint):
    with pytest.raises(ConfigError, match=complaint):
        new_stand(listeners=[listener])


class HaProxy(Daemon):
    """Passes TCP on to `target`, from one port for each of these server options."""

    def __init__(self, folder, target, options):
        self.ports = [free_port() for _ in options]
        lines = ["global", "maxconn 20", "defaults", "mode tcp"]
        lines += [f"timeout {each} 30s" for each in ("connect", "client", "server")]
        for port, option in zip(self.ports, options, strict=True):
            lines += [f"listen on{port}", f"bind 127.0.0.1:{port}"]
            lines += [f"server gateway 127.0.0.1:{target} check {option}"]
        (folder / "haproxy.cfg").write_text("\n".join([*lines, ""]))
        super().__init__(["haproxy", "-db", "-f", "haproxy.cfg"], folder / "haproxy.log")

    def is_ready(self):
        dial(self.ports[-1]).close()
        return True


@pytest.mark.skipif(not shutil.which("haproxy"), reason="needs haproxy")
def test_behind_haproxy_the_member_and_the_access_log_see_the_caller(member, tmp_path, request):
    gateway = Gateway(tmp_path / "gateway", {"clusters": [member.cluster()], "listeners": [BEHIND]})
    request.addfinalizer(gateway.kill)
    options = ["send-proxy", "send-proxy-v2", "send-proxy-v2 proxy-v2-options crc32c"]
    balancer = HaProxy(tmp_path, gateway.start().port, options)
    request.addfinalizer(balancer.kill)
    callers = ["127.0.0.11", "127.0.0.12", "127.0.0.13"]
    for port, caller in zip(balancer.start().ports, callers, strict=True):
        assert ask(dial(port, source=caller), gateway.ca_file) == 200
    assert [each.get("X-Forwarded-For") for each in member.requests] == callers
    eventually(lambda: [e["caller"] for e in gateway.logs() if e["event"] == "request"] == callers)
    assert not [each for each in gateway.logs() if each.get("level") == "warning"]
