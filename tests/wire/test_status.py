import json
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.lab.client import request
from tests.lab.gateway import eventually, free_port, skewgate_in_process
from tests.lab.pki import Authority
from tests.wire.peers import OK, Server
from tests.wire.status import VERSION, certificate, clusters, status

ROOT = Path(__file__).parents[2]


def test_only_the_status_probes_members_and_only_once(start_gateway, new_member, tmp_path):
    web, stream = new_member(answer=VERSION), new_member(answer=OK)
    (token := tmp_path / "token").write_text("s3cret")
    config = {
        "listeners": [
            {"tls": {"clientCAFile": web.ca_file}},
            {"mode": "stream", "cluster": "etcd"},
        ],
        "clusters": [
            web.cluster(auth={"mode": "lend", "tokenFile": token}),
            stream.cluster("etcd"),
        ],
    }
    gateway = start_gateway(config)
    gateway.wait_for_log(event="certificate", role="memberCA")
    assert gateway.metric("skewgate_clusters") == 2
    assert web.names == stream.names == []

    seen = clusters(gateway)
    assert (seen["m"]["health"], seen["m"]["kubernetesVersion"]) == ("up", "v1.15.12")
    assert (seen["etcd"]["health"], seen["etcd"]["kubernetesVersion"]) == ("up", None)
    assert seen["m"]["endpoints"][0]["negotiated"]["version"] == "1.2"
    for path in ("/", "/status", "/metrics"):
        assert not re.search("s3cret|PRIVATE KEY", gateway.admin(path).text)
    assert (len(web.names), len(stream.names), stream.requests) == (1, 1, [])
    assert [(r.target, r.get("Authorization")) for r in web.requests] == [("/version", None)]
    assert gateway.metric("skewgate_tls_handshakes_total", side="member") == 0

    config["clusters"][0]["tls"]["serverName"] = "localhost"
    gateway.rewrite(config)
    gateway.wait_for_log(event="reloaded")
    status(gateway)
    assert (web.names, len(stream.names)) == ([None, "localhost"], 1)


def test_it_points_out_members_that_support_more_than_their_policy(start_gateway, new_member):
    old, new = new_member(answer=VERSION), new_member(answer=VERSION, highest="1.3")
    only_13 = new_member(answer=VERSION, lowest="1.3", highest="1.3")
    entries = [
        old.cluster("fits", tls={"maxVersion": "1.2"}),
        new.cluster("capped", tls={"maxVersion": "1.2"}),
        only_13.cluster("cut-off", tls={"maxVersion": "1.2"}),
        old.cluster("cbc", tls={"cipherSuites": "ECDHE-ECDSA-AES128-SHA"}),
        old.cluster("lax", tls={"minVersion": "1.0", "securityLevel": 0}),
    ]
    seen = clusters(start_gateway({"clusters": entries}))
    fixes = {name: [hint.split()[-1] for hint in each["hints"]] for name, each in seen.items()}
    assert fixes == {
        "fits": [],
        "capped": ["tls.maxVersion"],
        "cut-off": ["tls.maxVersion"],
        "cbc": ["tls.cipherSuites"],
        "lax": ["tls.minVersion"],
    }
    assert (seen["capped"]["health"], seen["cut-off"]["health"]) == ("up", "down")


def test_a_silent_member_holds_up_neither_the_status_nor_the_others(start_gateway, new_member, own):
    silent = f"https://127.0.0.1:{own(Server()).port}"
    entries = [{"name": "silent", "server": silent, "timeouts": {"connect": "1h"}}]
    gateway = start_gateway({"clusters": [*entries, new_member(answer=VERSION).cluster()]})
    seen = eventually(lambda: (s := gateway.admin("/status").json())["pendingLooks"] == 1 and s)
    assert [cluster["health"] for cluster in seen["clusters"]] == ["unknown", "up"]

    with ThreadPoolExecutor(24) as pool:  # each waits for the silent one, so they pile up
        eventually(lambda: 429 in {a.status for a in pool.map(gateway.admin, ["/status"] * 24)})
    assert gateway.stop() == 0


def test_every_certificate_has_a_state_a_reason_and_an_expiry_in_three_places(
    start_gateway, new_member, member_ca, tmp_path
):
    callers, old_ca = Authority(tmp_path, "callers"), Authority(tmp_path, "old-ca", expired=True)
    ours = member_ca.issue("gateway", client=True)
    soon = new_member(pair=member_ca.issue("soon", lifetime=timedelta(hours=1)), answer=VERSION)
    gone = new_member(pair=member_ca.issue("gone", expired=True))
    misnamed = new_member(pair=member_ca.issue("misnamed", hosts=["other.example"]))
    auth = {"mode": "lend", "certFile": ours.cert_file, "keyFile": ours.key_file}
    entries = [soon.cluster("soon", auth=auth, hosts=["soon.example"]), gone.cluster("gone")]
    entries += [misnamed.cluster("misnamed"), gone.cluster("old", tls={"caFile": old_ca.cert_file})]
    listeners = [{"tls": {"clientCAFile": callers.cert_file}}]
    gateway = start_gateway({"listeners": listeners, "clusters": entries})

    # Traffic alone is enough for the metrics.
    assert gateway.request("soon", "GET", "/x").status == 200
    assert gateway.request("misnamed", "GET", "/x").status == 502
    for name, state in (("soon", "expiring"), ("misnamed", "rejected")):
        assert gateway.metric("skewgate_certificate_info", role="member", cluster=name, state=state)

    found = status(gateway)["certificates"]
    assert sorted((c["role"], *c["clusters"], c["state"]) for c in found) == [
        ("callerCA", "valid"),
        ("client", "soon", "valid"),
        ("issued", "valid"),
        ("member", "gone", "expired"),
        ("member", "misnamed", "rejected"),
        ("member", "old", "expired"),
        ("member", "soon", "expiring"),
        ("memberCA", "old", "expired"),
        ("memberCA", "soon", "gone", "misnamed", "valid"),
        ("ownCA", "valid"),
        ("serving", "valid"),
    ]
    assert "set tls.serverName" in certificate(gateway, subject="CN=misnamed")["reason"]
    for each in found:
        fields = {key: each[key] for key in ("role", "source", "subject", "state", "reason")}
        assert gateway.metric("skewgate_certificate_info", **fields) >= 1
        line = gateway.wait_for_log(event="certificate", expires=each["notAfter"], **fields)
        assert (line["level"] == "info") == (each["state"] == "valid")
    expiry = gateway.metric("skewgate_certificate_expiry_timestamp_seconds", role="client")
    assert expiry == ours.certificate.not_valid_after_utc.timestamp()
    assert len(gateway.logs(event="certificate", role="ownCA")) == 1


def test_a_serving_certificate_that_is_not_usable_is_named_everywhere(
    start_gateway, member, member_ca, tmp_path
):
    pair, other = member_ca.issue("front"), member_ca.issue("other")
    cert_file, key_file = tmp_path / "tls.crt", tmp_path / "tls.key"
    shutil.copy(pair.cert_file, cert_file)
    shutil.copy(other.key_file, key_file)
    listeners = [{"tls": {"certFile": cert_file, "keyFile": key_file}}]
    gateway = start_gateway({"listeners": listeners}, wait=False)
    which, why = {"source": str(cert_file), "subject": "CN=front"}, "the key does not belong"

    assert why in gateway.wait_for_log(event="certificate", state="unusable", **which)["reason"]
    readiness = gateway.admin("/readyz")
    assert readiness.status == 503
    assert f"{cert_file} and {key_file}: {why}" in readiness.text
    assert why in certificate(gateway, state="unusable", **which)["reason"]
    assert gateway.metric("skewgate_certificate_info", state="unusable", **which) == 1

    shutil.copy(pair.key_file, key_file)
    gateway.wait_for_log(event="certificate", state="valid", **which)
    assert status(gateway)["ready"]

    cert_file.write_text(other.cert_file.read_text()[:200])
    assert "cut short" in gateway.wait_for_log(event="certificate", state="stale")["reason"]
    assert certificate(gateway, **which)["state"] == "stale"
    assert gateway.metric("skewgate_stale_files") == 1
    assert gateway.is_ready()


def test_a_ca_that_has_expired_fails_readiness(start_gateway, tmp_path):
    old = Authority(tmp_path, "old", expired=True)
    (tmp_path / "ca.key").write_bytes(old.key_file.read_bytes() + old.cert_file.read_bytes())
    gateway = start_gateway({"stateDir": tmp_path}, wait=False)
    gateway.wait_for_log(event="serving")
    readiness = gateway.admin("/readyz")
    assert readiness.status == 503
    assert "its CA CN=old expired at" in readiness.text


def test_the_command_shows_a_gateway_whose_config_no_longer_loads(
    start_gateway, new_member, member_ca
):
    odd = new_member(pair=member_ca.issue("[red]\x1b[2J", hosts=["other.example"]))
    config = {"clusters": [new_member(answer=VERSION).cluster(), odd.cluster("odd")]}
    gateway = start_gateway(config)
    status(gateway)
    gateway.rewrite(config | {"wrokers": 2})
    eventually(lambda: status(gateway)["reloadError"])

    done = skewgate_in_process("status", "--config", gateway.config_file)
    assert done.returncode == 0, done.stderr
    assert re.search(r"The last reload failed: .*wrokers", done.stdout)
    assert re.search(
        r"\nm +up +v1.15.12 +current +TLS 1.2 to 1.3 +TLS 1.2 \(TLS_\w+\) +in 89d", done.stdout
    )
    assert re.search(r"\nodd: TLS handshake .* CN=\[red\]\\x1b\[2J is for other", done.stdout)
    assert "\x1b" not in done.stdout
    done = skewgate_in_process("status", "--admin", gateway.admin_url, "-o", "json")
    assert [cluster["name"] for cluster in json.loads(done.stdout)["clusters"]] == ["m", "odd"]

    for port, complaint in ((free_port(), "cannot reach"), (gateway.port, "check that the gate")):
        done = skewgate_in_process("status", "--admin", f"127.0.0.1:{port}")
        assert (done.returncode, done.stdout) == (1, "")
        assert complaint in done.stderr


def test_on_loopback_only_probes_and_scrapes_may_use_a_foreign_name(start_gateway):
    gateway = start_gateway({})

    def answers(host):
        paths = ("/", "/status", "/metrics", "/readyz", "/livez")
        return [request("GET", gateway.admin_url + p, headers={"Host": host}).status for p in paths]

    assert answers("rebound.example:9090") == [403, 403, 200, 200, 200]
    assert answers("localhost:8001") == answers("[::1]") == answers("[::1]:1") == [200] * 5


def test_alerts_and_docs_name_exactly_the_metrics_that_exist(start_gateway, member, tmp_path):
    karmada = {
        "clusters": [{"name": "k", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}}],
        "users": [{"name": "k", "user": {"token": "t"}}],
        "contexts": [{"name": "k", "context": {"cluster": "k", "user": "k"}}],
    }
    (path := tmp_path / "karmada.config").write_text(json.dumps(karmada))
    scraped = start_gateway({"karmada": {"kubeconfig": path}}).admin("/metrics").text
    families = text_string_to_metric_families(scraped)
    exported = {f.name + "_total" * (f.type == "counter") for f in families}

    def named(path):
        return set(re.findall(r"\b(?:skewgate|process)_[a-z_]+", (ROOT / path).read_text()))

    assert set() < named("config/alerts.yaml") <= exported
    assert named("docs/operate.md") == exported


def test_the_count_of_refused_connections_is_exported_before_the_first(start_gateway):
    assert "\nskewgate_refused_connections_total 0.0\n" in start_gateway({}).admin("/metrics").text


@pytest.mark.parametrize("workers", [1, 2])
def test_the_memory_budget_shows_in_metrics_status_page_and_command(
    start_gateway, new_member, workers
):
    def answer(request):
        size = 12 * 2**20 if "openapi" in request.target else 2**20
        return b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (size, bytes(size))

    clusters = [new_member(answer=answer).cluster()]
    config = {"workers": workers, "limits": {"memoryBytes": "32Mi"}, "clusters": clusters}
    gateway = start_gateway(config)
    for path in ("/apis", "/openapi/v2"):
        assert gateway.request("m", "GET", path).status == 200

    assert gateway.metric("skewgate_memory_limit_bytes") == 32 * 2**20
    eventually(lambda: 2**20 < gateway.metric("skewgate_memory_used_bytes") < 4 * 2**20)
    assert gateway.metric("skewgate_memory_shed_total", cluster="m", step="uncached") == 1
    memory = status(gateway)["memory"]
    assert (memory["limitBytes"], memory["shed"]["uncached"]) == (32 * 2**20, 1)
    assert 2**20 < memory["usedBytes"] <= memory["peakBytes"]
    for text in (
        gateway.admin("/").text,
        skewgate_in_process("status", "--admin", gateway.admin_url).stdout,
    ):
        assert re.search(r"\d of 32 MiB.*documents left uncached: 1", text, re.DOTALL)


def test_an_exec_plug_ins_certificate_and_failure_show_once_it_has_run(
    start_gateway, new_member, member_ca, tmp_path
):
    ours, jo = (member_ca.issue(name, client=True) for name in ("plugged", "jo"))
    pair = {
        "clientCertificateData": ours.cert_file.read_text(),
        "clientKeyData": ours.key_file.read_text(),
    }
    version = "client.authentication.k8s.io/v1beta1"
    answer = {"kind": "ExecCredential", "apiVersion": version, "status": pair}
    (tmp_path / "works").write_text(json.dumps(answer))
    member, entries = new_member(answer=VERSION), []
    for name in ("works", "fails"):
        plugin = {"apiVersion": version, "command": "cat", "args": [str(tmp_path / name)]}
        kubeconfig = {
            "clusters": [{"name": "k", "cluster": {"server": member.url}}],
            "users": [{"name": "k", "user": {"exec": plugin}}],
            "contexts": [{"name": "k", "context": {"cluster": "k", "user": "k"}}],
        }
        (path := tmp_path / f"{name}.config").write_text(json.dumps(kubeconfig))
        entries.append(member.cluster(name, auth={"mode": "lend", "kubeconfig": path}))
    listeners = [{"tls": {"clientCAFile": member_ca.cert_file}}]
    gateway = start_gateway({"listeners": listeners, "clusters": entries})

    for name in ("works", "fails"):
        gateway.request(name, "GET", "/x", cert=jo)
    assert certificate(gateway, role="client")["subject"] == "CN=plugged"
    seen = clusters(gateway)
    assert seen["works"]["credentialError"] is None
    assert "exited with 1" in seen["fails"]["credentialError"]
