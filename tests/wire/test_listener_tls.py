import socket
import ssl

import pytest
from cryptography import x509

from tests.lab.pki import Authority
from tests.lab.processes import eventually
from tests.wire.peers import Wire, head


def complaint(logged):
    [line] = eventually(lambda: [e for e in logged if e["event"] == "TLS handshake failed"])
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
