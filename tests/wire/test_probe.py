import asyncio
import json
import re
import signal
import ssl
import subprocess

import pytest
import yaml

from gateway.probe import targets
from gateway.probe.report import probe_all
from tests.lab.gateway import COMMAND, eventually, free_port, skewgate, skewgate_in_process
from tests.lab.pki import Authority
from tests.wire.legacy_front import LegacyFront
from tests.wire.peers import Server, Wire
from tests.wire.proxy_peer import Proxy

BODY = b'{"gitVersion": "v1.15.12"}'
VERSION = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY)
DENIED = b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n"
CANNOT = "Karmada's cluster proxy cannot reach this server: "


def probe(url, ca_file=None, *, name=None, proxy=None, pair=None, timeout=30):
    files = (pair.cert_file, pair.key_file) if pair else (None, None)
    return asyncio.run(probe_all([targets.from_url(url, ca_file, name, proxy, *files)], timeout))[0]


def write(path, document):
    path.write_text(json.dumps(document, default=str))
    return path


def kubeconfig(path, **contexts):
    """Each context is a cluster's settings and a user's."""
    return write(
        path,
        {
            "clusters": [{"name": name, "cluster": c} for name, (c, _) in contexts.items()],
            "users": [{"name": name, "user": user} for name, (_, user) in contexts.items()],
            "contexts": [{"name": n, "context": {"cluster": n, "user": n}} for n in contexts],
        },
    )


def test_it_reports_versions_suites_alpn_chain_and_release(new_member, member_ca):
    pair = member_ca.intermediate().issue("member")
    ciphers = "ECDHE-ECDSA-AES256-GCM-SHA384:ECDHE-ECDSA-AES128-SHA"
    member = new_member(pair=pair, lowest="1.1", ciphers=ciphers, alpn=["h2"], answer=VERSION)
    report = probe(member.url, member.ca_file)

    assert report["versions"] == ["1.1", "1.2"]
    cbc = "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA"
    assert {version: offer["suites"] for version, offer in report["offers"].items()} == {
        "1.0": [],
        "1.1": [cbc],
        "1.2": ["TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", cbc],
        "1.3": [],
    }
    assert report["offers"]["1.0"]["result"] == "refused"
    assert report["alpn"] == ["h2"]
    leaf, intermediate = report["chain"]
    assert (leaf["names"], leaf["key"]) == (["localhost", "127.0.0.1"], "ECDSA 256")
    assert (leaf["signature"], leaf["issuer"]) == ("SHA-256", intermediate["subject"])
    assert leaf["notAfter"] == f"{pair.certificate.not_valid_after_utc:%Y-%m-%dT%H:%M:%SZ}"
    assert (report["verifies"], report["connects"]) == (True, True)
    assert (report["clientCertificate"], report["kubernetesVersion"]) == ("notAsked", "v1.15.12")
    assert report["verdict"] == f"{CANNOT}it stops at TLS 1.2"
    assert report["entry"]["tls"] == {"minVersion": "1.2", "caFile": str(member.ca_file)}


@pytest.mark.parametrize(
    ("highest", "release", "ignores", "needs", "readiness"),
    [
        ("1.2", "v1.16.4", True, True, "never becomes Ready"),
        ("1.3", "v1.18.20-eks.1", True, True, "Kubernetes v1.18.20-eks.1 ignores streaming lists"),
        ("1.3", "v1.19.0", False, False, "do not keep Kubernetes v1.19.0 from becoming Ready"),
        ("1.2", "v1.25.0", False, True, "do not keep"),
        ("1.3", "hidden", None, None, "Its release is unknown"),
    ],
)
def test_tls_and_streaming_lists_are_judged_apart(
    new_member, highest, release, ignores, needs, readiness
):
    body = json.dumps({"gitVersion": release}).encode()
    answer = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
    member = new_member(highest=highest, answer=answer)
    report = probe(member.url, member.ca_file)
    assert (report["ignoresStreamingLists"], report["needsGateway"]) == (ignores, needs)
    assert readiness in report["readiness"]
    assert report["verdict"].startswith(CANNOT) == (highest == "1.2")
    assert ("needs the gateway" in report["verdict"]) == bool(ignores and highest == "1.3")


def test_every_printed_entry_loads_and_works_through_the_gateway(
    new_member, member_ca, tmp_path, new_stand
):
    weak_ca = Authority(tmp_path, "weak-ca", "rsa1024")
    flawed = {
        "tls10": ({"lowest": "1.0", "highest": "1.0"}, {"minVersion": "1.0", "securityLevel": 0}),
        "cbc": (
            {"ciphers": "ECDHE-ECDSA-AES128-SHA"},
            {"cipherSuites": ["TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA"]},
        ),
        "static-rsa": (
            {"ciphers": "AES128-SHA:AES128-GCM-SHA256", "pair": member_ca.issue("m", key="rsa")},
            {"cipherSuites": ["TLS_RSA_WITH_AES_128_GCM_SHA256"]},
        ),
        "weak-key": ({"pair": member_ca.issue("m", key="rsa1024")}, {"securityLevel": 1}),
        "weak-ca": ({"authority": weak_ca}, {"securityLevel": 1}),
        "sha1": ({"pair": member_ca.issue("m", sha1=True)}, {"securityLevel": 0}),
        "cn-address": ({"pair": member_ca.issue("127.0.0.1", hosts=())}, {"allowCommonName": True}),
        "cn-name": (
            {"pair": member_ca.issue("old.example", hosts=())},
            {"allowCommonName": True, "serverName": "old.example"},
        ),
        "wrong-name": (
            {"pair": member_ca.issue("m", hosts=("192.0.2.1", "*.m.example"))},
            {"serverName": "any.m.example"},
        ),
    }
    members = {name: new_member(answer=VERSION, **how) for name, (how, _) in flawed.items()}
    given = [member.cluster(name) for name, member in members.items()]
    given.append({"name": "no-ca", "server": new_member(answer=VERSION, highest="1.3").url})

    done = skewgate_in_process(
        "probe", "--config", write(tmp_path / "given.json", {"clusters": given})
    )
    assert done.returncode == 0, done.stderr
    assert len(re.findall(r"Connects as given +no: ", done.stdout)) == len(given)
    assert "nothing has vouched for it" in done.stdout
    pasted = tmp_path / "pasted.yaml"
    pasted.write_text("clusters:\n" + "".join(re.findall(r"clusters:\n((?: .*\n)+)", done.stdout)))
    checked = skewgate_in_process("check", "--config", pasted)
    assert (checked.returncode, checked.stderr) == (0, "")

    entries = {entry["name"]: entry for entry in yaml.safe_load(pasted.read_text())["clusters"]}
    for name, (_, needed) in flawed.items():
        usual = {"minVersion": "1.2", "caFile": str(members[name].ca_file)}
        assert entries[name]["tls"] == usual | needed
    assert entries["no-ca"]["tls"].keys() == {"minVersion", "caData"}
    before, after = new_stand(*given), new_stand(*entries.values())
    for name in entries:
        assert before.ask(f"/clusters/{name}/version").status == 502, name
        assert after.ask(f"/clusters/{name}/version").body == BODY, name


def test_one_entry_serves_all_endpoints_and_keeps_other_settings(new_member, tmp_path):
    old, new = new_member(answer=VERSION), new_member(answer=VERSION, highest="1.3")
    cluster = old.cluster(server=[new.url, old.url], hosts=["m.example"], tls={"minVersion": "1.3"})
    config = write(tmp_path / "config.json", {"clusters": [cluster, new.cluster("other")]})
    report = json.loads(
        skewgate_in_process("probe", "-c", config, "--cluster", "m", "-o", "json").stdout
    )
    (other,) = report["otherEndpoints"]
    assert (report["connects"], other["connects"]) == (True, False)
    assert other["connectError"] == "the member stops at TLS 1.2; set tls.minVersion to 1.2"
    assert report["entry"] == cluster | {"tls": cluster["tls"] | {"minVersion": "1.2"}}


def test_a_front_without_secure_renegotiation_gets_its_setting(own, member_ca):
    report = probe(own(LegacyFront(member_ca.issue("front"))).url, member_ca.cert_file)
    assert (report["verifies"], report["connects"]) == (True, False)
    assert "RFC 5746" in report["connectError"]
    assert report["entry"]["tls"]["allowLegacyServer"] is True


def test_no_entry_turns_verification_off(new_member, member_ca, tmp_path):
    expired = new_member(pair=member_ca.issue("m", expired=True), highest="1.3", answer=VERSION)
    report = probe(expired.url, expired.ca_file)
    assert (report["entry"], report["verifies"]) == (None, False)
    assert "CN=m expired at" in report["notes"][0]
    assert report["verdict"] == f"{CANNOT}a certificate of its chain is out of date"

    report = probe(new_member(answer=VERSION).url, Authority(tmp_path).cert_file)
    assert report["entry"] is None
    assert "CN=member-ca, which is not trusted" in report["verifyError"]


@pytest.mark.parametrize("highest", ["1.2", "1.3"])
def test_asking_for_a_certificate_is_told_from_demanding_one(new_member, member_ca, highest):
    member = new_member(highest=highest, client_ca=member_ca.cert_file, answer=VERSION)
    report = probe(member.url, member.ca_file)
    assert (report["clientCertificate"], report["verifies"]) == ("required", True)
    assert "demands a client certificate" in report["connectError"]

    report = probe(member.url, member.ca_file, pair=member_ca.issue("us", client=True))
    assert (report["connects"], report["kubernetesVersion"]) == (True, "v1.15.12")
    stranger = Authority(member_ca.folder, "other").issue("us", client=True)
    assert "refused our client" in probe(member.url, member.ca_file, pair=stranger)["connectError"]

    member.context.verify_mode = ssl.CERT_OPTIONAL
    assert probe(member.url, member.ca_file)["clientCertificate"] == "optional"


def test_a_credential_goes_only_to_a_verified_server_that_insists(new_member, member_ca, tmp_path):
    def public(request):
        request.credential = request.get("Authorization"), bool(request.wire.sock.getpeercert())
        return VERSION

    def closed(request):
        public(request)
        return VERSION if request.credential == ("Bearer s3cret", True) else DENIED

    ca, ours = {"certificate-authority": member_ca.cert_file}, member_ca.issue("us", client=True)
    cases = {
        "verified": (new_member(answer=closed), ca),
        "public": (new_member(answer=public), ca),
        "unknown-ca": (new_member(answer=closed), {}),
        "wrong-name": (new_member(answer=closed), ca | {"tls-server-name": "other.example"}),
        "unchecked": (new_member(answer=closed), {"insecure-skip-tls-verify": True}),
    }
    for member, _ in cases.values():
        member.context.verify_mode = ssl.CERT_OPTIONAL
        member.context.load_verify_locations(member_ca.cert_file)
    user = {"token": "s3cret", "client-certificate": ours.cert_file, "client-key": ours.key_file}
    contexts = {name: ({"server": m.url, **tls}, user) for name, (m, tls) in cases.items()}
    path = kubeconfig(tmp_path / "kubeconfig", **contexts, broken=({"server": "ftp://x"}, user))

    done = skewgate_in_process("probe", "--kubeconfig", path, "-o", "json")
    assert (done.returncode, done.stderr) == (1, "skewgate: 1 of 6 servers could not be probed\n")
    reports = {report["name"]: report for report in json.loads(done.stdout)}
    assert "start the URL with https://" in reports["broken"]["error"]
    assert reports["verified"]["kubernetesVersion"] == "v1.15.12"
    assert reports["unchecked"]["entry"]["tls"]["insecureSkipVerify"] is False
    assert "s3cret" not in done.stdout
    for name, (member, _) in cases.items():
        sent = [("Bearer s3cret", True)] if name == "verified" else []
        assert [request.credential for request in member.requests] == [(None, False), *sent], name


@pytest.mark.parametrize("scheme", ["http", "https", "socks5"])
def test_it_honours_proxy_server_name_and_path(new_member, member_ca, own, scheme):
    member = new_member(pair=member_ca.issue("m", hosts=["kubernetes"]), answer=VERSION)
    proxy = own(Proxy(scheme, member.port, member_ca.issue("proxy")))
    address = f"127.0.0.1:{proxy.port}"
    url, proxy_url = "https://member.invalid:6443/base", f"{scheme}://jo:s3cret@{address}"
    report = probe(url, member.ca_file, name="kubernetes", proxy=proxy_url)
    assert (report["versions"], report["connects"]) == (["1.2"], True)
    assert {target for target, *_ in proxy.asked} == {"member.invalid:6443"}
    assert (set(member.names), member.requests[0].target) == ({"kubernetes"}, "/base/version")
    assert report["entry"]["proxyURL"] == f"{scheme}://{address}"
    assert "s3cret" not in json.dumps(report)


def test_a_context_follows_https_proxy(new_member, member_ca, own, tmp_path):
    member = new_member(pair=member_ca.issue("m", hosts=["member.invalid"]), answer=VERSION)
    proxy = own(Proxy("http", member.port))
    cluster = {"server": "https://member.invalid", "certificate-authority": member.ca_file}
    path = kubeconfig(tmp_path / "kubeconfig", m=(cluster, {"token": "t"}))
    env = {"HTTPS_PROXY": f"http://127.0.0.1:{proxy.port}", "NO_PROXY": "", "no_proxy": ""}
    [report] = json.loads(skewgate("probe", "--kubeconfig", path, "-o", "json", env=env).stdout)
    assert report["connects"]
    assert (report["entry"]["proxyFromEnvironment"], report["entry"].get("proxyURL")) == (
        True,
        None,
    )


def test_a_proxy_that_is_in_the_way_is_named(member, member_ca, own):
    refusing = own(Proxy("http", member.port, refusal=b"HTTP/1.1 407 No\r\n\r\n"))
    assert "answered 407" in probe(member.url, proxy=f"127.0.0.1:{refusing.port}")["error"]
    unknown = own(Proxy("https", member.port, member_ca.issue("proxy")))
    assert "proxyCAFile" in probe(member.url, proxy=f"https://127.0.0.1:{unknown.port}")["error"]


class OnlyRc4(Server):
    """Says as much of TLS 1.2 as choosing TLS_RSA_WITH_RC4_128_SHA takes."""

    def serve(self, sock):
        with sock:
            wire = Wire(sock)
            hello = wire.read(int.from_bytes(wire.read(5)[3:]))
            rest = hello[39 + hello[38] :]
            suites = re.findall(b"..", rest[2 : 2 + int.from_bytes(rest[:2])], re.DOTALL)
            choice = b"\x02\0\0\x26\x03\x03" + bytes(33) + b"\0\x05\0" + b"\x0e\0\0\0"
            agreed = hello[4:6] == b"\x03\x03" and b"\0\x05" in suites
            wire.send(b"\x16\x03\x03\0\x2e" + choice if agreed else b"\x15\x03\x03\0\x02\x02\x28")


def test_what_this_openssl_lacks_is_not_called_refused(own):
    done = skewgate_in_process("probe", f"127.0.0.1:{own(OnlyRc4()).port}")
    text = " ".join(done.stdout.split())
    assert "TLS 1.3 refused: the server answers the alert 'handshake failure'" in text
    assert "this machine's OpenSSL cannot offer: TLS_RSA_WITH_RC4_128_SHA" in text
    assert "clusters:" not in text


class PlainHttp(Server):
    def serve(self, sock):
        super().serve(sock)
        sock.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")


def test_ports_without_tls_are_told_apart(own):
    assert "Connection refused" in probe(f"127.0.0.1:{free_port()}")["error"]
    assert "does not speak TLS" in probe(f"127.0.0.1:{own(PlainHttp()).port}")["error"]
    assert "does not answer TLS" in probe(f"127.0.0.1:{own(Server()).port}", timeout=1)["error"]


def test_ctrl_c_ends_it_without_a_traceback(own):
    silent = own(Server())
    command = [*COMMAND, "probe", f"127.0.0.1:{silent.port}", "--timeout", "1m"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        eventually(lambda: silent.wires)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130


def test_a_servers_text_cannot_drive_the_terminal_or_the_entry(new_member, member_ca):
    member = new_member(pair=member_ca.issue("[red]\x1b[2J\nx: 1", hosts=()), answer=VERSION)
    done = skewgate_in_process("probe", member.url, "--ca-file", member.ca_file)
    assert done.returncode == 0, done.stderr
    assert r"CN=[red]\x1b[2J\nx: 1" in done.stdout
    assert "\x1b" not in done.stdout
    assert "No cluster entry works" in done.stdout


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([], "give one of URL"),
        (["http://127.0.0.1:1"], "start the URL with https://"),
        (["127.0.0.1:1", "--ca-file", "absent.crt"], "--ca-file: cannot read"),
        (["127.0.0.1:1", "--timeout", "soon"], "is not a duration"),
    ],
)
def test_wrong_usage_is_explained(arguments, complaint):
    done = skewgate_in_process("probe", *arguments)
    assert done.returncode == 2
    assert complaint in done.stderr
