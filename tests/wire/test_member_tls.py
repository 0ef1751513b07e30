"""Each cluster's own TLS policy, and what is logged when it cannot be met."""

import contextlib

import pytest

from tests.lab.pki import Authority
from tests.wire.peers import OK, Server, Wire
from tests.wire.stand import wait_for_log

GCM = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384"


@pytest.fixture
def refused_then_served(new_stand, logged):
    """Checks the 502 of a plain entry, and that `fix` serves the member for one cluster alone."""

    def check(member, fix, *phrases, plain=None):
        stand = new_stand(member.cluster(tls=plain or {}), member.cluster("fixed", tls=fix))
        assert stand.ask("/clusters/fixed/x").status == 200
        answer = stand.ask("/clusters/m/x", "Authorization: Bearer secret")
        assert answer.status == 502
        assert 'cluster "m": TLS handshake with the member failed' in answer.complaint
        assert len(member.requests) == 1
        [line] = wait_for_log(logged, "request failed")
        assert (line["cluster"], line["side"]) == ("m", "member")
        for phrase in ("we offered TLS 1.", *phrases):
            assert phrase in line["reason"]
        return member.requests[0].wire.sock

    return check


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_old_versions_are_used_only_where_allowed(new_member, refused_then_served, version):
    member = new_member(answer=OK, lowest=version, highest=version)
    fix = {"minVersion": version, "securityLevel": 0}
    phrases = (f"stops at TLS {version}", f"tls.minVersion to {version}", "securityLevel to 0")
    used = refused_then_served(member, fix, "TLS 1.2 to 1.3", *phrases)
    assert used.version() == {"1.0": "TLSv1", "1.1": "TLSv1.1"}[version]


def test_a_member_below_our_lowest_version(new_member, refused_then_served):
    phrases = ("TLS 1.3 only", "alert 'protocol version'", "tls.minVersion to 1.2")
    refused_then_served(new_member(answer=OK), {}, *phrases, plain={"minVersion": "1.3"})


def test_a_member_above_our_highest_version(new_member, refused_then_served):
    member = new_member(answer=OK, lowest="1.3", highest="1.3")
    used = refused_then_served(member, {}, "tls.maxVersion to 1.3", plain={"maxVersion": "1.2"})
    assert used.version() == "TLSv1.3"


def test_no_suite_in_common(new_member, refused_then_served):
    member = new_member(answer=OK, ciphers="ECDHE-ECDSA-AES128-SHA")
    suite = "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA"
    used = refused_then_served(member, {"cipherSuites": suite}, suite, "tls.cipherSuites")
    assert used.cipher()[0] == "ECDHE-ECDSA-AES128-SHA"


def test_an_unknown_ca(new_member, refused_then_served, tmp_path):
    wrong = {"caFile": Authority(tmp_path).cert_file}
    refused_then_served(new_member(answer=OK), {}, "CN=member-ca", "tls.caFile", plain=wrong)


def test_a_wrong_name(new_member, member_ca, refused_then_served):
    member = new_member(answer=OK, pair=member_ca.issue("api", hosts=["kubernetes.default"]))
    fix = {"serverName": "kubernetes.default"}
    refused_then_served(member, fix, "is for kubernetes.default, not 127.0.0.1", "tls.serverName")
    assert "kubernetes.default" in member.names


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost"])
def test_a_common_name_without_a_san(new_member, member_ca, refused_then_served, name):
    member = new_member(answer=OK, pair=member_ca.issue(name, hosts=()))
    member.url = f"https://{name}:{member.port}"
    refused_then_served(member, {"allowCommonName": True}, f"CN={name}", "tls.allowCommonName")


@pytest.mark.parametrize("hosts", [(), ("192.0.2.1",)])
def test_allow_common_name_still_checks_the_name(new_stand, new_member, member_ca, hosts):
    pair = member_ca.issue("127.0.0.1" if hosts else "other", hosts=hosts)
    member = new_member(answer=OK, pair=pair)
    assert new_stand(member.cluster(tls={"allowCommonName": True})).ask().status == 502
    assert member.requests == []


def test_an_expired_certificate(new_member, member_ca, refused_then_served):
    member = new_member(answer=OK, pair=member_ca.issue("old", expired=True))
    unverified = {"insecureSkipVerify": True, "caFile": None}
    refused_then_served(member, unverified, "CN=old expired at 20", "renew")


def test_a_ca_with_a_1024_bit_key(new_member, refused_then_served, tmp_path):
    member = new_member(Authority(tmp_path, "small-ca", "rsa1024"), answer=OK)
    phrases = ("CN=small-ca has a 1024-bit key", "tls.securityLevel to 1")
    refused_then_served(member, {"securityLevel": 1}, *phrases)


def test_a_sha1_signature(new_member, member_ca, refused_then_served):
    member = new_member(answer=OK, pair=member_ca.issue("dated", sha1=True))
    phrases = ("CN=dated has a SHA-1 signature", "tls.securityLevel to 0")
    refused_then_served(member, {"securityLevel": 0}, *phrases)


@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_a_member_that_demands_a_client_certificate(new_stand, new_member, member_ca, version):
    member = new_member(answer=OK, highest=version, client_ca=member_ca.cert_file)
    answer = new_stand(member.cluster()).ask()
    assert answer.status == 502
    assert "demands a client certificate" in answer.complaint
    assert "auth.certFile" in answer.complaint


class PlainHttp(Server):
    def serve(self, sock):
        with contextlib.closing(sock):
            Wire(sock).receive()
            sock.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")


def test_a_port_that_is_not_tls(new_stand, own):
    answer = new_stand({"name": "m", "server": f"127.0.0.1:{own(PlainHttp()).port}"}).ask()
    assert answer.status == 502
    assert "does not speak TLS" in answer.complaint


def test_a_port_that_stays_silent(new_stand, own):
    server = f"127.0.0.1:{own(Server()).port}"
    answer = new_stand({"name": "m", "server": server, "timeouts": {"connect": "1s"}}).ask()
    assert answer.status == 504
    assert "did not answer the TLS handshake in 1s" in answer.complaint


@pytest.mark.parametrize("anchor", ["root", "intermediate", "leaf"])
def test_any_certificate_of_the_chain_may_be_the_anchor_as_in_go(
    new_stand, new_member, tmp_path, anchor
):
    root = Authority(tmp_path, sha1=True, key="rsa")
    intermediate = root.intermediate()
    leaf = intermediate.issue("member")
    trusted = {"root": root, "intermediate": intermediate, "leaf": leaf}[anchor]
    pem = trusted.cert_file.read_text().partition("-----END CERTIFICATE-----")
    member = new_member(answer=OK, pair=leaf)
    entry = {"name": "m", "server": member.url, "tls": {"caData": pem[0] + pem[1]}}
    assert new_stand(entry).ask().status == 200


def test_each_cluster_negotiates_its_own_policy_over_the_defaults(new_stand, new_member):
    member = new_member(answer=OK, highest="1.3")
    clusters = [member.cluster("old"), member.cluster("new", tls={"maxVersion": "VersionTLS13"})]
    defaults = {"tls": {"maxVersion": "TLSv1.2", "cipherSuites": [GCM]}}
    stand = new_stand(*clusters, clusterDefaults=defaults)
    assert [stand.ask(f"/clusters/{name}/x").status for name in ("old", "new")] == [200, 200]
    old, new = (request.wire.sock for request in member.requests)
    assert (old.version(), old.cipher()[0]) == ("TLSv1.2", "ECDHE-ECDSA-AES256-GCM-SHA384")
    assert new.version() == "TLSv1.3"


@pytest.mark.parametrize("unverified", [True, False])
def test_an_endpoint_that_leads_back_to_the_gateway_is_refused(new_stand, unverified):
    stand = new_stand()
    back = f"localhost:{stand.ports[0]}/clusters/m"
    stand.reload(
        clusters=[{"name": "m", "server": back, "tls": {"insecureSkipVerify": unverified}}]
    )
    assert "leads back to this gateway" in stand.ask().complaint


def test_a_handshake_needs_no_temporary_folder(new_stand, new_member, tmp_path, monkeypatch):
    # A CA of its own, so that no other test shares the context that this one switches.
    member = new_member(Authority(tmp_path, "own-ca"), answer=OK)
    stand = new_stand(member.cluster())
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "missing"))
    assert stand.ask().status == 200


def test_a_request_still_ends_if_the_diagnosis_fails(new_stand, new_member, monkeypatch, logged):
    async def broken(*_, **__):
        raise RuntimeError

    monkeypatch.setattr("gateway.members.dial.diagnose", broken)
    answer = new_stand(new_member(answer=OK).cluster(tls={"minVersion": "1.3"})).ask()
    assert answer.status == 502
    assert "skewgate probe" in answer.complaint
    [error] = [entry for entry in logged if entry.get("exc_info")]
    assert error["event"] == "cannot diagnose a handshake"
    logged.remove(error)
