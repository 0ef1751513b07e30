"""The running gateway follows Clusters and their Secrets."""

import asyncio
import shutil
import ssl
import sys
from datetime import UTC, datetime

import orjson
import pytest
import yaml

from gateway.config.files import Files
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api
from gateway.karmada.client.reflector import Reflector
from gateway.karmada.model.audit_summary import ANNOTATION, AuditSummary
from gateway.karmada.model.objects import ClusterObject
from gateway.karmada.serving.feed import KarmadaFeed
from gateway.plan.load import load_file
from tests.e2e.karmada.helpers import answer, running, served, settings, until
from tests.lab.client import request
from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import eventually
from tests.lab.karmada import CLUSTERS, MEMBER_TOKEN, encode
from tests.lab.kubectl import Kubectl
from tests.lab.pki import Authority


def test_a_join_an_edit_and_a_removal_take_effect(karmada, member, gateway):
    karmada.join("joined", member)
    served(gateway, "joined")

    karmada.annotate("joined", {"skewgate/tls-min-version": "1.3"})
    answer(gateway, "joined", 502, "minVersion")

    karmada.server.request("DELETE", f"{CLUSTERS}/joined")
    answer(gateway, "joined", 503, "there is no cluster")


def test_an_edit_of_the_secret_changes_whom_we_trust(karmada, member, gateway, tmp_path):
    karmada.join("renewed", member, ca=Authority(tmp_path).cert_file.read_bytes())
    answer(gateway, "renewed", 502)
    karmada.set_bundle("renewed", member.ca_file.read_bytes())
    served(gateway, "renewed")
    karmada.set_bundle("renewed", gateway.ca_file.read_bytes())
    answer(gateway, "renewed", 503, "is not served")
    assert "only the gateway's" in gateway.admin("/status").json()["rejected"]["renewed"]


def test_an_audit_shows_in_the_status_and_costs_no_connection(karmada, member, gateway, skewgate):
    def shown():
        (cluster,) = (c for c in gateway.admin("/status").json()["clusters"] if c["name"] == "told")
        return cluster

    def printed():
        lines = skewgate("status", "--config", gateway.config_file).splitlines()
        return "\n".join(line for line in lines if line.startswith("told"))

    def handshakes():
        assert gateway.request("told", "GET", "/api/v1/namespaces", token=ADMIN_TOKEN).status == 200
        return gateway.metric("skewgate_tls_handshakes_total", cluster="told", side="member")

    karmada.join("told", member, annotations={"skewgate/translate-emulate": "both"})
    release = served(gateway, "told").json()["gitVersion"]
    assert (shown()["translation"], shown()["audit"]) == ("both", None)
    assert "not known" in printed()
    before = handshakes()

    audit = AuditSummary(datetime.now(UTC), release, stale=2, refused_works=3, stranded_replicas=7)
    annotations = {ANNOTATION: audit.to_annotation(), "skewgate/repair": "manual"}
    labels = {"runs.skewgate/native-sidecars": "false"}
    karmada.patch(f"{CLUSTERS}/told", {"metadata": {"annotations": annotations, "labels": labels}})
    eventually(lambda: shown()["audit"] == audit.to_json())
    for text in (printed(), gateway.admin("/").text):
        assert "refused Works: 3, stranded replicas: 7, stale objects: 2" in text
        assert "both" in text
    assert gateway.metric("skewgate_audit_findings", cluster="told", finding="stale") == 2
    assert "told" not in gateway.admin("/status").json()["karmada"]["warnings"]
    assert handshakes() == before > 0


def test_an_entry_in_the_file_wins(karmada, member, gateway):
    karmada.join("in-file", member, annotations={"skewgate/tls-min-version": "1.3"})
    karmada.join("later", member)
    served(gateway, "later")
    assert gateway.request("in-file", "GET", "/version").status == 200


def test_an_unreadable_secret_is_named_and_a_file_replaces_it(karmada, member, gateway):
    karmada.join("filed", member, namespace="default")
    assert "filed.crt" not in answer(gateway, "filed", 503, "is not served").text

    def why():
        return gateway.admin("/status").json()["rejected"].get("filed", "")

    eventually(lambda: "403" in why(), what="the Secret to have been asked for")
    assert "filed.crt in karmada.caDirectory" in why()
    shutil.copy(member.ca_file, gateway.folder / "cas" / "filed.crt")
    served(gateway, "filed")


def test_a_bad_annotation_is_one_event_and_no_outage(karmada, member, gateway, start_gateway):
    karmada.join("typo", member)
    served(gateway, "typo")
    karmada.annotate("typo", {"skewgate/tls-min-version": "1.4"})
    (event,) = eventually(lambda: karmada.events("typo"))
    assert (event["type"], event["reason"]) == ("Warning", "InvalidAnnotation")
    assert "skewgate/tls-min-version" in event["message"]
    assert gateway.request("typo", "GET", "/version").status == 200
    assert gateway.admin("/status").json()["karmada"]["warnings"]["typo"] == [event["message"]]

    # A replica that never saw it without the mistake does the same, and does not say so again.
    karmada.join("born-bad", member, annotations={"skewgate/tls-min-versoin": "1.3"})
    answer(gateway, "born-bad", 502, "tls.minVersion")
    eventually(lambda: karmada.events("born-bad"))
    replica = start_gateway({"karmada": {"kubeconfig": karmada.gateway_kubeconfig}})
    served(replica, "typo")
    answer(replica, "born-bad", 502, "tls.minVersion")
    assert replica.admin("/status").json()["karmada"]["warnings"]["typo"] == [event["message"]]
    assert [len(karmada.events(name)) for name in ("typo", "born-bad")] == [1, 1]


async def test_a_status_update_wakes_nobody_and_no_token_is_kept(karmada, member, tmp_path):
    karmada.join("quiet", member)
    config = tmp_path / "skewgate.yaml"
    config.write_text(f"karmada: {{kubeconfig: {karmada.gateway_kubeconfig}}}")
    files, updates = Files(), []
    loaded = load_file(config, files)
    feed = KarmadaFeed(loaded.config.karmada, files, lambda: updates.append(None))

    async def until_quiet(condition):
        async with asyncio.timeout(30):
            while True:
                clusters, _ = await feed.clusters(loaded, None)
                if feed.has_synced and condition(next(c for c in clusters if c.name == "quiet")):
                    return
                await asyncio.sleep(0.02)

    async with running(feed.run()):
        await until_quiet(bool)
        updates.clear()
        for number in range(3):
            karmada.patch(f"{CLUSTERS}/quiet/status", {"status": {"beat": number}})
        karmada.annotate("quiet", {"somebody/else": "1"})
        karmada.annotate("quiet", {"skewgate/translate": "true"})
        await until_quiet(lambda quiet: quiet.translate.enabled)
        assert len(updates) == 1
        assert feed.status()["synced"]
        kept = repr([reflector.items for reflector in feed._secrets.by_ref.values()])
        assert "BEGIN CERTIFICATE" in kept
        assert MEMBER_TOKEN not in kept
        assert encode(MEMBER_TOKEN.encode()) not in kept


async def test_410_gone_brings_a_new_list(karmada, member, monkeypatch):
    monkeypatch.setattr("gateway.karmada.client.reflector.PAGE_SIZE", 1)
    karmada.join("stays", member)
    karmada.join("leaves", member)
    seen = []

    class Late(Api):
        """Its first watch comes after etcd has forgotten the list's place in history."""

        async def watch(self, *arguments):
            if not seen:
                karmada.server.request("DELETE", f"{CLUSTERS}/leaves")
                revision = karmada.join("arrives", member)["metadata"]["resourceVersion"]
                request("POST", f"{karmada.etcd.url}/v3/kv/compaction", {"revision": revision})
            async for event in super().watch(*arguments):
                seen.append(event["object"].get("code"))
                yield event

    reflector = Reflector(CLUSTERS, ClusterObject.of, lambda: None)
    async with (
        Late(settings(karmada.gateway_kubeconfig), Files()) as api,
        running(reflector.run(api)),
    ):
        await until(lambda: "arrives" in reflector.items)
    assert seen == [410]
    assert "stays" in reflector.items
    assert "leaves" not in reflector.items
    assert reflector.error == ""


async def test_an_exec_plugin_and_a_replaced_kubeconfig_are_used(karmada, tmp_path):
    document = yaml.safe_load(karmada.gateway_kubeconfig.read_text())
    credential = orjson.dumps({"status": document["users"][0]["user"]}).decode()
    document["users"][0]["user"] = {"token": "revoked"}
    (kubeconfig := tmp_path / "kubeconfig").write_bytes(orjson.dumps(document))
    async with Api(settings(kubeconfig), Files()) as api:
        with pytest.raises(ApiError, match=r"401.*renew the credential"):
            await api.request("GET", CLUSTERS)
        plugin = {"command": sys.executable, "args": ["-c", f"print({credential!r})"]}
        document["users"][0]["user"] = {"exec": plugin | {"apiVersion": "v1"}}
        kubeconfig.write_bytes(orjson.dumps(document))
        assert (await api.request("GET", CLUSTERS))["kind"] == "ClusterList"


def test_an_outage_of_karmada_leaves_the_last_good_state(karmada, member, gateway, start_gateway):
    karmada.join("steady", member)
    served(gateway, "steady")
    karmada.server.kill()
    try:
        gateway.wait_for_log(event="cannot follow Karmada", cause="clusters")
        assert not gateway.admin("/status").json()["karmada"]["synced"]
        assert gateway.request("steady", "GET", "/version").status == 200
        # A sidecar must be ready first: its pod is what will serve the Clusters.
        early = start_gateway({"karmada": {"kubeconfig": karmada.gateway_kubeconfig}})
        answer(early, "steady", 503, "has not listed Karmada's Clusters yet")
        waiting = {"kubeconfig": karmada.gateway_kubeconfig, "waitForSync": True}
        replica = start_gateway({"karmada": waiting}, wait=False)
        replica.wait_for_log(event="cannot follow Karmada")
        assert not replica.is_ready()
    finally:
        karmada.server.start()
    eventually(lambda: karmada.server.request("GET", CLUSTERS).status == 200)
    karmada.join("after", member)
    served(gateway, "after")
    served(early, "steady")
    eventually(replica.is_ready)
    assert replica.request("steady", "GET", "/version").status == 200


def test_a_pull_cluster_with_no_endpoint_is_left_alone(karmada, member, gateway):
    karmada.join("unlisted", member, syncMode="Pull", apiEndpoint="")

    def status():
        return gateway.admin("/status").json()["karmada"]

    eventually(lambda: "unlisted" in status()["notEnrolled"])
    assert "unlisted" not in status()["warnings"] | status()["problems"]
    eventually(lambda: gateway.metric("skewgate_rejected_clusters") == 0)


def test_drift_shows_in_the_status_and_as_an_event(karmada, member, gateway, command):
    def codes():
        problems = gateway.admin("/status").json()["karmada"]["problems"]
        return [each["code"] for each in problems.get("drifts", ())]

    karmada.join("drifts", member)
    eventually(lambda: codes() == ["notEnrolled"])
    command("enroll", "drifts", "--gateway-url", gateway.url())
    eventually(lambda: codes() == [])
    karmada.set_spec("drifts", apiEndpoint=member.url)
    eventually(lambda: codes() == ["routeReverted"])
    (event,) = eventually(lambda: karmada.events("drifts"))
    assert event["reason"] == "RouteReverted"
    assert f"skewgate karmada enroll drifts --gateway-url {gateway.url()}" in event["message"]


def test_a_credential_about_to_expire_shows_in_the_status_and_as_an_event(karmada, start_gateway):
    gateway = start_gateway({"karmada": {"kubeconfig": karmada.kubeconfig_of("skewgate", 600)}})
    (problem,) = eventually(lambda: gateway.admin("/status").json()["karmada"]["problems"].get(""))
    assert problem["code"] == "credentialExpiring"
    (event,) = eventually(lambda: karmada.events("karmada-system"))
    assert event["reason"] == "CredentialExpiring"


def test_refused_writes_become_an_event(karmada, member, gateway):
    karmada.join("refuses", member, annotations={"skewgate/translate": "true"})
    served(gateway, "refuses")
    path = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"
    budget = {"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": "b"}}
    budget["spec"] = {"minAvailable": 1, "unhealthyPodEvictionPolicy": "AlwaysAllow"}
    assert gateway.request("refuses", "POST", path, budget, ADMIN_TOKEN).status == 422
    (event,) = eventually(lambda: karmada.events("refuses"))
    assert (event["type"], event["reason"]) == ("Warning", "WriteRefused")
    assert "unhealthyPodEvictionPolicy" in event["message"]


async def test_a_redirect_is_not_followed(karmada, tmp_path):
    async def redirect(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        location = f"Location: {karmada.server.url}/version"
        writer.write(f"HTTP/1.1 307 Moved\r\n{location}\r\nContent-Length: 0\r\n\r\n".encode())
        writer.close()

    pair = karmada.server.authority.issue("front")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pair.cert_file, pair.key_file)
    async with await asyncio.start_server(redirect, "127.0.0.1", 0, ssl=context) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        kubeconfig = Kubectl(tmp_path, url, karmada.server.ca_file).kubeconfig
        async with Api(settings(kubeconfig), Files()) as api:
            with pytest.raises(ApiError, match="answered with a redirect"):
                await api.request("GET", CLUSTERS)
