"""Mode transparent, as config/sidecar ships it, in a pod made of a network namespace.

The pod's only neighbour is a second namespace, where a real 1.16 member has these addresses.
"""

import contextlib
import itertools
import json
import random
import socket
import ssl
import struct

import pytest

from tests.lab.engines import ENGINES
from tests.lab.gateway import skewgate, skewgate_in_process
from tests.lab.karmada import ControlPlane
from tests.lab.manifests import sidecar as render
from tests.lab.netns import Namespace, relay_to
from tests.lab.pki import Authority
from tests.lab.processes import eventually
from tests.lab.sidecar import Sidecar, get, get_watch_and_exec, handshake, read_to_end

POD = ["192.0.2.1", "2001:db8::1"]
MEMBER = MEMBER_V4, MEMBER_V6 = ["192.0.2.10", "2001:db8::10"]
SHARED = ["192.0.2.11", "2001:db8::11"]  # a load balancer, where the member is known by NAME
OTHER = OTHER_V4, OTHER_V6 = ["192.0.2.20", "2001:db8::20"]
NAME, PORT, OTHER_PORT = "member.example", 6443, 8080
DNS = "".join(f"{address} {NAME}\n" for address in SHARED)
LAB_NAME = "kubernetes.default.svc"  # the name in the lab's serving certificates


def url(host):
    return f"https://[{host}]:{PORT}" if ":" in host else f"https://{host}:{PORT}"


def with_masks(*addresses):
    return [f"{each}/64" if ":" in each else f"{each}/24" for each in addresses]


@pytest.fixture(scope="module")
def member(lab):
    return lab.member("1.16")


@pytest.fixture(scope="module")
def from_file(member):
    clusters = [
        member.cluster(name, server=url(host), tls={"serverName": LAB_NAME})
        for name, host in {"v4": MEMBER_V4, "v6": MEMBER_V6, "named": NAME}.items()
    ]
    return {"karmada": None, "clusters": clusters}


@contextlib.contextmanager
def pod_and_world(member):
    with Namespace() as pod, Namespace() as world, contextlib.ExitStack() as stack:
        pod.connect(world, with_masks(*POD), with_masks(*MEMBER, *SHARED, *OTHER))
        for address in MEMBER + SHARED:
            stack.enter_context(world.serving(address, PORT, relay_to(member.port)))
        yield pod, world


@pytest.fixture(scope="module")
def network(member):
    with pod_and_world(member) as both:
        yield both


@pytest.fixture
def world(network):
    return network[1]


@pytest.fixture
def new_network(member):
    with pod_and_world(member) as both:
        yield both


@pytest.fixture(scope="module", params=ENGINES)
def running(request, network, from_file, tmp_path_factory):
    folder, manifests = tmp_path_factory.mktemp("sidecar"), render("transparent")
    with Sidecar(
        folder, network[0], manifests, settings=from_file, hosts=DNS, engine=request.param
    ) as sidecar:
        yield sidecar


@pytest.fixture
def sidecar(running):
    """Each test runs the script again, over whatever rules the last one left."""
    result = running.redirect()
    assert result.returncode == 0, result.stderr
    return running


def test_status_finds_the_sidecars_admin_port(running):
    with running.pod.entered():
        result = skewgate_in_process("status", "-o", "json")
    assert result.returncode == 0, result.stderr
    assert '"clusters"' in result.stdout


def greet_then_echo(connection):
    """Speaks first, and answers only after the other side's half-close."""
    connection.sendall(b"hello\n")
    with connection.makefile("rb") as stream:
        connection.sendall(stream.read())


@pytest.mark.parametrize("host", [MEMBER_V4, MEMBER_V6, NAME])
def test_kubectl_gets_watches_and_execs(host, sidecar, kubelet):
    get_watch_and_exec(sidecar.kubectl(url(host), namespace=kubelet.namespace), kubelet)


@pytest.mark.parametrize(
    ("address", "name", "certified"),
    [
        (MEMBER_V4, MEMBER_V4, ("IP Address", MEMBER_V4)),
        (MEMBER_V6, MEMBER_V6, ("IP Address", "2001:DB8:0:0:0:0:0:10")),
        *((address, NAME, ("DNS", NAME)) for address in SHARED),
    ],
)
def test_a_caller_that_needs_tls_13_is_served_under_the_members_own_name(
    address, name, certified, sidecar
):
    connection = handshake(sidecar.pod.dial(address, PORT), name, sidecar.ca_file)
    assert connection.getpeercert()["subjectAltName"] == (certified,)
    assert connection.selected_alpn_protocol() == "http/1.1"
    assert b'"gitVersion": "v1.16' in get(connection, "/version")


@pytest.mark.parametrize("address", [*SHARED, MEMBER_V4])
def test_another_name_at_a_members_address_keeps_its_own_tls(address, sidecar, member):
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        handshake(sidecar.pod.dial(address, PORT), LAB_NAME, member.ca_file)
    old = ssl.TLSVersion.TLSv1_2
    with handshake(sidecar.pod.dial(address, PORT), LAB_NAME, member.ca_file, old) as connection:
        assert (connection.version(), connection.selected_alpn_protocol()) == ("TLSv1.2", "h2")


@pytest.mark.parametrize("port", [PORT, OTHER_PORT])
@pytest.mark.parametrize("address", OTHER)
def test_a_non_member_is_reached_with_its_own_certificate(address, port, sidecar, world, tmp_path):
    authority = Authority(tmp_path)
    issued = authority.issue("other", hosts=[address])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(issued.cert_file, issued.key_file)

    def answer(connection):
        with context.wrap_socket(connection, server_side=True) as secured:
            secured.sendall(b"not a member")

    with world.serving(address, port, answer):
        connection = handshake(sidecar.pod.dial(address, port), address, authority.cert_file)
        assert read_to_end(connection) == b"not a member"


@pytest.mark.parametrize(
    ("address", "port"), [(OTHER_V4, PORT), (OTHER_V6, OTHER_PORT), (MEMBER_V4, OTHER_PORT)]
)
def test_a_server_that_speaks_first_is_heard(address, port, sidecar, world):
    with world.serving(address, port, greet_then_echo):
        connection = sidecar.pod.dial(address, port)
        assert connection.recv(6, socket.MSG_WAITALL) == b"hello\n"
        connection.sendall(b"question")
        connection.shutdown(socket.SHUT_WR)
        assert read_to_end(connection) == b"question"


@pytest.mark.parametrize(
    ("port", "size"),
    [
        *itertools.product([PORT, OTHER_PORT], [10, 3_000_000]),
        (PORT, 0),
    ],
)
def test_a_caller_that_sends_and_half_closes_at_once_gets_its_answer(port, size, sidecar, world):
    sent = b"x" * bool(size) + random.Random(0).randbytes(size)
    with world.serving(OTHER_V4, port, greet_then_echo):
        connection = sidecar.pod.dial(OTHER_V4, port)
        connection.sendall(sent)
        connection.shutdown(socket.SHUT_WR)
        assert read_to_end(connection) == b"hello\n" + sent


def test_a_server_that_half_closes_at_once_still_hears_the_caller(sidecar, world):
    heard = []

    def only_listen(connection):
        connection.shutdown(socket.SHUT_WR)
        heard.append(read_to_end(connection))

    with world.serving(OTHER_V4, OTHER_PORT, only_listen):
        with sidecar.pod.dial(OTHER_V4, OTHER_PORT) as connection:
            assert connection.recv(1) == b""
            connection.sendall(b"last words")
        assert eventually(lambda: heard) == [b"last words"]


def test_a_refused_connection_does_not_look_like_an_empty_answer(sidecar):
    with pytest.raises(ConnectionResetError):
        read_to_end(sidecar.pod.dial(OTHER_V4, OTHER_PORT))
    sidecar.wait_for_log(destination=f"{OTHER_V4}:{OTHER_PORT}", reason="Connection refused")


def test_a_reset_arrives_as_a_reset(sidecar, world):
    def break_off(connection):
        connection.recv(1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

    with world.serving(OTHER_V4, OTHER_PORT, break_off):
        connection = sidecar.pod.dial(OTHER_V4, OTHER_PORT)
        connection.sendall(b"x")
        with pytest.raises(ConnectionResetError):
            read_to_end(connection)


@pytest.mark.parametrize("address", POD)
def test_other_pods_cannot_reach_the_listener(address, sidecar, world):
    with pytest.raises(ConnectionRefusedError):
        world.dial(address, sidecar.port)


def test_a_redirect_that_catches_the_gateway_itself_does_not_loop(sidecar, world):
    assert sidecar.redirect(GATEWAY_UID="1").returncode == 0
    with world.serving(OTHER_V4, OTHER_PORT, greet_then_echo), pytest.raises(ConnectionResetError):
        read_to_end(sidecar.pod.dial(OTHER_V4, OTHER_PORT))
    assert "exempt the gateway's user id" in sidecar.wait_for_log(level="error")["reason"]
    assert sidecar.probe("livenessProbe") == 0


def test_a_gateway_that_is_redirected_to_itself_answers_with_an_error(
    new_network, member, tmp_path
):
    settings = {"karmada": None, "clusters": [member.cluster("v4", server=url(MEMBER_V4))]}
    sidecar = Sidecar(tmp_path, new_network[0], render("transparent"), settings=settings)
    assert sidecar.redirect(GATEWAY_UID="1").returncode == 0
    with sidecar:
        connection = handshake(sidecar.pod.dial(MEMBER_V4, PORT), MEMBER_V4, sidecar.ca_file)
        reply = get(connection, "/version")
    assert reply.startswith(b"HTTP/1.1 502"), reply
    assert b"it leads back to this gateway" in reply


def test_what_the_apiserver_depends_on_works_while_the_gateway_is_down(new_network, tmp_path):
    pod, world = new_network
    sidecar = Sidecar(tmp_path, pod, render("transparent"))
    assert sidecar.redirect(SKIP_ADDRESSES=f"{SHARED[0]}, {SHARED[1]}/128").returncode == 0
    assert sidecar.probe("startupProbe") != 0

    spared = [(world, address, port) for address in OTHER for port in (53, 2379, 5443)]
    spared += [(world, address, 443) for address in SHARED]
    spared += [(pod, address, 443) for address in (*POD, "127.0.0.1")]
    for place, address, port in spared:
        with place.serving(address, port, lambda connection: connection.sendall(b"up")):
            assert read_to_end(pod.dial(address, port)) == b"up"
    for address in MEMBER:
        with pytest.raises(ConnectionRefusedError):
            pod.dial(address, PORT)


def test_a_bad_setting_fails_the_script_and_leaves_the_rules_alone(sidecar):
    before = sidecar.pod.run("nft", "list", "ruleset")
    result = sidecar.redirect(SKIP_PORTS="99999")
    assert result.returncode != 0
    assert "99999" in result.stderr
    assert sidecar.pod.run("nft", "list", "ruleset") == before


def test_a_host_alias_needs_no_redirect(new_network, from_file, kubelet, tmp_path):
    pod, _ = new_network
    with Sidecar(tmp_path, pod, render("host-aliases"), settings=from_file, hosts=DNS) as sidecar:
        get_watch_and_exec(sidecar.kubectl(url(NAME), namespace=kubelet.namespace), kubelet)
        with pytest.raises((ssl.SSLError, ConnectionError)):
            handshake(pod.dial("127.0.0.1", PORT), "other.example", sidecar.ca_file)
        assert "check hostAliases" in sidecar.wait_for_log(server_name="other.example")["reason"]


def test_a_member_comes_from_its_cluster_object_once_enrolled(
    new_network, member, kubelet, tmp_path
):
    pod, world = new_network
    with ControlPlane(tmp_path / "karmada") as karmada:
        annotations = {"skewgate/tls-server-name": LAB_NAME}
        joined = karmada.join("legacy", member, apiEndpoint=url(MEMBER_V4), annotations=annotations)
        kubeconfig = json.loads(karmada.gateway_kubeconfig.read_text())
        in_the_pod = {"server": f"https://{OTHER_V4}:5443", "tls-server-name": LAB_NAME}
        kubeconfig["clusters"][0]["cluster"] |= in_the_pod
        sidecar = Sidecar(tmp_path, pod, render("transparent"), kubeconfig=json.dumps(kubeconfig))
        assert sidecar.redirect().returncode == 0

        def is_served():
            with contextlib.suppress(ssl.SSLError):
                handshake(pod.dial(MEMBER_V4, PORT), MEMBER_V4, sidecar.ca_file).close()
                return True

        # In this order: the sidecar passes its startup probe while no Cluster can be listed.
        with sidecar, world.serving(OTHER_V4, 5443, relay_to(karmada.server.port)):
            assert not is_served()
            arguments = ["--kubeconfig", karmada.enroller_kubeconfig, "--ca-file", sidecar.ca_file]
            result = skewgate("karmada", "enroll", "legacy", "--mode", "transparent", *arguments)
            assert result.returncode == 0, result.stderr
            assert karmada.cluster("legacy")["spec"] == joined["spec"]

            eventually(is_served)
            kubectl = sidecar.kubectl(url(MEMBER_V4), namespace=kubelet.namespace)
            get_watch_and_exec(kubectl, kubelet)
