import _ssl
import socket
import ssl

import pytest
import utls
from cryptography import x509

from gateway.bench.groups import chosen_group
from tests.lab.engines import BOTH_ENGINES
from tests.lab.pki import Authority
from tests.wire.peers import OK, TIMEOUT, Cut, Wire, head
from tests.wire.stand import wait_for_log

pytestmark = BOTH_ENGINES

IS_OPENSSL_BUILT_IN = not hasattr(_ssl, "__file__")


def complaint(logged):
    [line] = wait_for_log(logged, "TLS handshake failed")
    assert line["side"] == "caller"
    return line["reason"]


def served_certificate(wire):
    return x509.load_der_x509_certificate(wire.sock.getpeercert(binary_form=True))


def test_the_default_is_tls_13_with_an_issued_p256_certificate(stand, logged):
    assert (
        served_certificate(stand.connect(name="localhost")).public_key().curve.name == "secp256r1"
    )
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        stand.connect(highest="1.2")
    assert "offered TLS 1.0 to 1.2, and this listener takes TLS 1.3 only" in complaint(logged)
    assert "tls.minVersion" in complaint(logged)
    handshakes = stand.report().counters.handshakes
    assert handshakes["", "caller", "none", "version"] == 1
    assert handshakes["", "caller", "1.3", "ok"] == 1


def test_a_listener_has_its_own_versions_and_suites(new_stand, logged):
    tls = {"minVersion": 1.2, "maxVersion": 1.2, "cipherSuites": "ECDHE-ECDSA-CHACHA20-POLY1305"}
    stand = new_stand(listeners=[{"tls": tls}])
    assert stand.connect(lowest="1.2").sock.cipher()[0] == "ECDHE-ECDSA-CHACHA20-POLY1305"
    with pytest.raises(ssl.SSLError):
        stand.connect(highest="1.2", ciphers="AESGCM")
    assert "tls.cipherSuites" in complaint(logged)


def test_a_caller_that_does_not_trust_us_is_explained(stand, member_ca, logged):
    with pytest.raises(ssl.SSLCertVerificationError):
        stand.connect(ca_file=member_ca.cert_file)
    assert "CA" in complaint(logged)


def test_a_caller_without_tls_is_explained(stand, logged):
    with socket.create_connection(("127.0.0.1", stand.ports[0])) as sock:
        sock.sendall(head("GET", "/", "Authorization: Bearer secret"))
        Wire(sock).is_closed()
    assert "https://" in complaint(logged)
    assert "secret" not in str(logged)


@pytest.mark.parametrize("order", [["h2", "http/1.1"], ["http/1.1", "h2"]])
def test_alpn_follows_our_order(new_stand, order):
    caller = new_stand(listeners=[{"tls": {"alpn": order}}]).connect(alpn=order[::-1])
    assert caller.sock.selected_alpn_protocol() == order[0]


def test_given_certificates_are_chosen_by_sni_and_need_no_state_folder(new_stand, tmp_path):
    authority = Authority(tmp_path)
    hosts = {"first": "127.0.0.1", "exact": "a.example", "wild": "*.b.example"}
    pairs = [authority.issue(name, hosts=[host]) for name, host in hosts.items()]
    files = [{"certFile": pair.cert_file, "keyFile": pair.key_file} for pair in pairs]
    stand = new_stand(listeners=[{"tls": {**files[0], "certificates": files[1:]}}])
    for name, expected in {
        "127.0.0.1": "first",
        "a.example": "exact",
        "x.b.example": "wild",
    }.items():
        caller = stand.connect(ca_file=authority.cert_file, name=name)
        assert served_certificate(caller).subject.rfc4514_string() == f"CN={expected}"
    assert not stand.ca_file.parent.exists()


def test_replicas_that_share_a_ca_are_trusted_alike(new_stand, tmp_path):
    root = Authority(tmp_path, key="rsa")
    shared = root.intermediate()
    for _ in range(2):
        stand = new_stand(ca={"certFile": shared.cert_file, "keyFile": shared.key_file})
        assert stand.ask(ca_file=root.cert_file).status == 503
        assert not stand.ca_file.parent.exists()


@pytest.mark.parametrize("tickets", [False, True])
def test_tickets_are_issued_only_on_request(new_stand, tickets):
    caller = new_stand(listeners=[{"tls": {"sessionTickets": tickets}}]).connect()
    caller.ask("GET", "/")
    assert caller.sock.session.has_ticket is tickets


@pytest.mark.parametrize("tickets", [False, True])
@pytest.mark.parametrize("version", ["1.2", "1.3"])
@pytest.mark.parametrize("name", ["127.0.0.1", "m.example"])
def test_sessions_are_resumed_only_on_request(
    new_stand, member, engine, tickets, version, name, request
):
    if (engine, version, tickets) == ("openssl", "1.2", False) and IS_OPENSSL_BUILT_IN:
        reason = "this Python gives no way to turn off OpenSSL's cache of session IDs"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError, strict=True))
    tls = {"minVersion": "1.2", "sessionTickets": tickets}
    stand = new_stand(member.cluster(hosts=["m.example"]), listeners=[{"tls": tls}])
    member.answer = OK
    first = stand.connect(highest=version, name=name)  # it stays open, as a break ends its session
    first.ask("GET", "/")
    plain = socket.create_connection(("127.0.0.1", stand.ports[0]))
    wrap = first.sock.context.wrap_socket
    with wrap(plain, server_hostname=name, session=first.sock.session) as second:
        assert second.session_reused is tickets


def test_records_that_arrive_together_are_all_read(new_stand, new_member):
    member = new_member(answer=OK)
    caller, body = new_stand(member.cluster()).connect(), bytes(range(256)) * 100
    caller.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)
    caller.send(head("PUT", "/clusters/m/x", f"Content-Length: {len(body)}"))
    for piece in (body[:1], body[1:10_000], body[10_000:]):
        caller.send(piece)
    caller.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 0)
    assert caller.read_message().status == 200
    assert member.requests[0].body == body


def test_the_sni_name_chooses_the_cluster(new_stand, new_member):
    members = {name: new_member(answer=OK) for name in ("a", "b")}
    stand = new_stand(*(m.cluster(name, hosts=[f"{name}.example"]) for name, m in members.items()))
    assert stand.ask("/version", name="B.example").status == 200
    assert [len(member.requests) for member in members.values()] == [0, 1]


def test_a_post_quantum_key_share_is_used_where_the_library_has_it(stand, engine):
    context = utls.SSLContext(utls.PROTOCOL_TLS_CLIENT)  # this Python's OpenSSL may lack it
    context.load_verify_locations(stand.ca_file)
    context.set_ecdh_curve("X25519MLKEM768:X25519")
    incoming, outgoing, received = ssl.MemoryBIO(), ssl.MemoryBIO(), b""
    tls = context.wrap_bio(incoming, outgoing, server_hostname="localhost")
    with socket.create_connection(("127.0.0.1", stand.ports[0]), TIMEOUT) as sock:
        while True:
            try:
                tls.do_handshake()
                break
            except ssl.SSLWantReadError:
                sock.sendall(outgoing.read())
                received += (data := sock.recv(2**16))
                assert incoming.write(data)
    has_it = engine == "boringssl" or ssl.OPENSSL_VERSION_INFO >= (3, 5)
    assert chosen_group(received) == ("X25519MLKEM768" if has_it else "X25519")


def test_a_reload_changes_the_engine_and_keeps_open_connections(new_stand, new_member, engine):
    clusters = [new_member(answer=OK).cluster()]
    stand = new_stand(*clusters)
    caller = stand.connect()
    assert caller.ask("GET", "/clusters/m/x").status == 200
    other = "openssl" if engine == "boringssl" else "boringssl"
    stand.reload(clusters=clusters, listeners=[{"tls": {"engine": other, "minVersion": "1.2"}}])
    assert caller.ask("GET", "/clusters/m/x").status == 200
    assert stand.ask(highest="1.2").status == 200


@pytest.fixture
def verifying(new_stand, new_member):
    """verifying(authority, **tls) is a gateway that sends its callers' names to the member."""
    member = new_member(answer=OK)

    def new(authority, **tls):
        token = authority.folder / "token"
        token.write_text("ours")
        cluster = member.cluster(auth={"mode": "impersonate", "tokenFile": token})
        tls = {"clientCAFile": authority.cert_file, "minVersion": "1.2", **tls}
        stand = new_stand(cluster | {"hosts": ["m.example"]}, listeners=[{"tls": tls}])
        stand.users = lambda: [request.get("Impersonate-User") for request in member.requests]
        return stand

    return new


@pytest.mark.parametrize("highest", ["1.2", "1.3"])
@pytest.mark.parametrize("name", ["127.0.0.1", "m.example"])
def test_a_caller_is_its_leaf_certificate_and_a_stranger_gets_an_alert(
    verifying, tmp_path, logged, highest, name
):
    root = Authority(tmp_path)
    stand, jo = verifying(root), root.intermediate().issue("jo", client=True)
    assert stand.ask(pair=jo, highest=highest, name=name).status == 200
    stranger = Authority(tmp_path, "other").issue("jo", client=True)
    with pytest.raises(ssl.SSLError, match="UNKNOWN_CA"):
        stand.ask(pair=stranger, highest=highest, name=name)
    assert stand.users() == ["jo"]
    assert "unable to get local issuer certificate" in complaint(logged)


def test_a_certificate_that_is_only_sent_along_gives_no_identity(verifying, tmp_path):
    root = Authority(tmp_path)
    jo, admin = root.issue("jo", client=True), root.issue("admin", client=True)
    jo.cert_file.write_bytes(jo.cert_file.read_bytes() + admin.cert_file.read_bytes())
    stand = verifying(root)
    assert stand.ask(pair=jo).status == 200
    assert stand.users() == ["jo"]


def test_an_intermediate_may_be_the_only_client_ca(verifying, tmp_path):
    issuer = Authority(tmp_path).intermediate()
    assert verifying(issuer).ask(pair=issuer.issue("jo", client=True)).status == 200


@pytest.mark.parametrize(
    ("ca", "leaf", "level"),
    [({}, {"key": "rsa1024"}, 1), ({"key": "rsa1024"}, {}, 1), ({}, {"sha1": True}, 0)],
    ids=["small key", "small CA key", "SHA-1"],
)
def test_a_weak_client_certificate_needs_a_lower_level(
    verifying, tmp_path, logged, ca, leaf, level
):
    authority = Authority(tmp_path, **ca)
    jo = authority.issue("jo", client=True, **leaf)
    with pytest.raises((ssl.SSLError, ConnectionError, Cut)):
        verifying(authority).ask(pair=jo)
    assert "the caller's certificate does not verify" in complaint(logged)
    lenient = verifying(authority, securityLevel=level)
    assert lenient.ask(pair=jo).status == 200
    assert lenient.users() == ["jo"]


def test_a_stream_says_when_a_required_certificate_is_missing(new_stand, member, member_ca, logged):
    listener = {"mode": "stream", "cluster": "m", "tls": {"clientCAFile": member_ca.cert_file}}
    with pytest.raises(ssl.SSLError, match="CERTIFICATE_REQUIRED"):
        new_stand(member.cluster(), listeners=[listener]).connect().receive()
    assert "the caller sent no certificate" in complaint(logged)
