"""A TLS 1.3-only caller and real members: each hop has its own TLS, and nothing else changes."""

import gzip
import ssl

import pytest

from tests.lab.cluster import ADMIN_TOKEN, VIEWER_TOKEN

TLS_1_3 = ssl.TLSVersion.TLSv1_3
AES_256 = "TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384"
CHACHA = "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256"
PROTOBUF = "application/vnd.kubernetes.protobuf"
NAMESPACE = "/api/v1/namespaces/default"

# These name one answer or one connection, so two answers differ in them.
UNREPEATABLE_HEADERS = {"audit-id", "date", "connection", "transfer-encoding"}


@pytest.fixture
def member(old_or_new_member):
    return old_or_new_member


@pytest.fixture
def get_both_ways(shared_gateway, member):
    """Asserts that the member's answer is the same through the gateway, and returns it."""

    def lasting_headers(reply):
        headers = [(name.lower(), value) for name, value in reply.headers.items()]
        return sorted(header for header in headers if header[0] not in UNREPEATABLE_HEADERS)

    def get(path, token=ADMIN_TOKEN, headers=None):
        direct = member.request("GET", path, token=token, headers=headers)
        relayed = shared_gateway.request(member.name, "GET", path, token=token, headers=headers)
        assert (relayed.status, relayed.body) == (direct.status, direct.body)
        assert lasting_headers(relayed) == lasting_headers(direct)
        return relayed

    return get


def test_a_tls_1_3_caller_fails_on_1_16_and_is_served_through_the_gateway(lab, shared_gateway):
    member = lab.member("1.16")
    with pytest.raises(ssl.SSLError, match="TLSV1_ALERT_PROTOCOL_VERSION"):
        member.request("GET", NAMESPACE, min_version=TLS_1_3)

    reply = shared_gateway.request(
        member.name, "GET", NAMESPACE, token=ADMIN_TOKEN, min_version=TLS_1_3
    )

    assert (reply.status, reply.json()["metadata"]["name"]) == (200, "default")
    entry = shared_gateway.wait_for_log(event="request", cluster=member.name, verb="get")
    assert (entry["caller_tls"], entry["member_tls"]) == ("1.3", "1.2")


def test_each_cluster_negotiates_what_its_policy_says(lab, start_gateway):
    old, new = lab.member("1.16"), lab.member("1.34")
    clusters = [
        old.cluster("old-aes", tls={"cipherSuites": [AES_256]}),
        old.cluster("old-chacha", tls={"cipherSuites": [CHACHA]}),
        new.cluster("new-held-back", tls={"maxVersion": "1.2", "cipherSuites": [AES_256]}),
        new.cluster("new"),
    ]
    gateway = start_gateway({"clusters": clusters})

    def negotiated(name):
        assert gateway.request(name, "GET", NAMESPACE, token=ADMIN_TOKEN).status == 200
        entry = gateway.wait_for_log(event="request", cluster=name)
        return entry["member_tls"], entry["member_cipher"]

    assert negotiated("old-aes") == ("1.2", AES_256)
    assert negotiated("old-chacha") == ("1.2", CHACHA)
    assert negotiated("new-held-back") == ("1.2", AES_256)
    assert negotiated("new")[0] == "1.3"


def test_a_policy_that_the_member_cannot_meet_fails_and_names_the_setting(lab, start_gateway):
    member = lab.member("1.16")
    clusters = [member.cluster("strict", tls={"minVersion": "1.3"}), member.cluster("usual")]
    gateway = start_gateway({"clusters": clusters})

    assert gateway.request("usual", "GET", NAMESPACE, token=ADMIN_TOKEN).status == 200
    reply = gateway.request("strict", "GET", NAMESPACE, token=ADMIN_TOKEN)

    assert (reply.status, reply.json()["kind"]) == (502, "Status")
    assert "strict" in reply.json()["message"]
    assert "minVersion" in reply.json()["message"]


@pytest.mark.parametrize(
    ("token", "status"),
    [("wrong-token", 401), (VIEWER_TOKEN, 403), (None, 403)],
    ids=["wrong-token", "no-rights", "anonymous"],
)
def test_the_members_refusal_arrives_unchanged(get_both_ways, token, status):
    assert get_both_ways(NAMESPACE, token).status == status


def test_the_members_404_arrives_unchanged(get_both_ways):
    assert get_both_ways(f"{NAMESPACE}/pods/absent").json()["reason"] == "NotFound"


def test_protobuf_arrives_unchanged(get_both_ways):
    assert get_both_ways(NAMESPACE, headers={"Accept": PROTOBUF}).body.startswith(b"k8s\0")


def test_a_protobuf_request_body_is_understood(shared_gateway, member):
    path = f"/api/v1/namespaces/{member.new_namespace()}/configmaps"
    member.create(path, {"metadata": {"name": "a"}, "binaryData": {"bytes": "AP8NCg=="}})
    encoded = member.request("GET", f"{path}/a", headers={"Accept": PROTOBUF}).body
    edited = encoded.replace(b"\x00\xff\r\n", b"\r\n\xff\x00")

    reply = shared_gateway.request(
        member.name, "PUT", f"{path}/a", edited, ADMIN_TOKEN, {"Content-Type": PROTOBUF}
    )

    assert reply.status == 200
    assert member.request("GET", f"{path}/a").json()["binaryData"] == {"bytes": "DQr/AA=="}


def test_gzip_arrives_unchanged(get_both_ways, member):
    path = f"/api/v1/namespaces/{member.new_namespace()}/configmaps"
    text = "compressible " * 20_000  # members compress bodies of over 128 KiB
    member.create(path, {"metadata": {"name": "big"}, "data": {"text": text}})

    reply = get_both_ways(f"{path}/big", headers={"Accept-Encoding": "gzip"})

    assert reply.headers["Content-Encoding"] == "gzip"
    assert text.encode() in gzip.decompress(reply.body)


def test_the_access_log_joins_the_members_audit_log(lab, shared_gateway):
    member = lab.member("1.34")
    headers = {"Impersonate-User": "tenant"}
    reply = shared_gateway.request(
        member.name, "GET", f"{NAMESPACE}/pods", token=ADMIN_TOKEN, headers=headers
    )

    entry = shared_gateway.wait_for_log(event="request", audit_id=reply.headers["Audit-Id"])

    expected = {"cluster": member.name, "verb": "list", "resource": "pods", "user": "tenant"}
    assert entry.items() >= (expected | {"status": 403}).items()
    assert ADMIN_TOKEN not in shared_gateway.log_file.read_text()
