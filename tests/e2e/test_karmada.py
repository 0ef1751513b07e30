"""Following and enrolling Clusters, with no more rights than config/karmada-rbac.yaml gives."""

import asyncio
import contextlib
import shutil
import socket
import ssl
import sys

import orjson
import pytest
import yaml

from gateway.cli.main import main
from gateway.config.files import Files
from gateway.config.karmada import Karmada
from gateway.karmada import KarmadaFeed
from gateway.karmada.answers import ApiError
from gateway.karmada.api import Api
from gateway.karmada.enroller import Enroller, EnrollOptions
from gateway.karmada.objects import ClusterObject
from gateway.karmada.reflector import Reflector
from gateway.plan.load import load_file
from tests.lab.client import client_context, request
from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import Gateway, eventually, free_port
from tests.lab.karmada import CLUSTERS, MEMBER_TOKEN, ControlPlane, encode
from tests.lab.kubectl import Kubectl
from tests.lab.pki import Authority


@pytest.fixture(scope="module")
def karmada(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("karmada")) as plane:
        yield plane


@pytest.fixture(scope="module")
def member(lab):
    return lab.member("1.16")


@pytest.fixture(scope="module")
def gateway(karmada, member, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gateway")
    (folder / "cas").mkdir()
    config = {
        "listeners": [{}, {"mode": "connect"}],
        "clusters": [member.cluster("in-file")],
        "karmada": {"kubeconfig": karmada.gateway_kubeconfig, "caDirectory": "cas"},
    }
    gateway = Gateway(folder, config).start()
    yield gateway
    gateway.kill()


def answer(gateway, name, status, text=""):
    """Waits until the gateway answers so for this cluster."""

    def asked():
        reply = gateway.request(name, "GET", "/version")
        return reply.status == status and text in reply.text and reply

    return eventually(asked, what=f"{status} {text} from {name}")


def served(gateway, name):
    return answer(gateway, name, 200, "v1.16")


def settings(kubeconfig):
    return Karmada.model_validate({"kubeconfig": str(kubeconfig)})


async def until(condition):
    async with asyncio.timeout(30):
        while not condition():
            await asyncio.sleep(0.02)


@contextlib.asynccontextmanager
async def running(coroutine):
    task = asyncio.create_task(coroutine)
    try:
        yield
    finally:
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task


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
    answer(gateway, "renewed", 503, "only the gateway's")


def test_an_entry_in_the_file_wins(karmada, member, gateway):
    karmada.join("in-file", member, annotations={"skewgate/tls-min-version": "1.3"})
    karmada.join("later", member)
    served(gateway, "later")
    assert gateway.request("in-file", "GET", "/version").status == 200


def test_an_unreadable_secret_is_named_and_a_file_replaces_it(karmada, member, gateway):
    karmada.join("filed", member, namespace="default")
    assert "filed.crt in karmada.caDirectory" in answer(gateway, "filed", 503, "403").text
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

    # One that was never good is refused, and a second replica does not say so again.
    karmada.join("born-bad", member, annotations={"skewgate/translat": "true"})
    answer(gateway, "born-bad", 503, "the nearest is skewgate/translate")
    eventually(lambda: karmada.events("born-bad"))
    replica = start_gateway({"karmada": {"kubeconfig": karmada.gateway_kubeconfig}})
    answer(replica, "born-bad", 503, "unknown annotation")
    eventually(lambda: len(karmada.events("typo")) == 2, what="the replica, which never served it")
    assert len(karmada.events("born-bad")) == 1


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
    monkeypatch.setattr("gateway.karmada.reflector.PAGE_SIZE", 1)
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


@pytest.fixture
def skewgate(monkeypatch, capsys):
    """Runs the command in this process, which spares each call Python's start."""

    def run(*arguments, code=0):
        monkeypatch.setattr(sys, "argv", ["skewgate", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        output = "".join(capsys.readouterr())
        assert ended.value.code == code, output
        assert MEMBER_TOKEN not in output
        assert encode(MEMBER_TOKEN.encode()) not in output
        return output

    return run


@pytest.fixture
def command(karmada, gateway, skewgate):
    ours = ["--config", gateway.config_file, "--kubeconfig", karmada.enroller_kubeconfig]
    return lambda *arguments, code=0: skewgate("karmada", *arguments, *ours, code=code)


def state(karmada, name):
    cluster, secret = karmada.cluster(name), karmada.secret(name)
    notes = [each["metadata"].get("annotations", {}) for each in (cluster, secret)]
    return cluster["spec"], secret["data"], notes


def as_karmada(karmada, name):
    """What its cluster proxy does: TLS 1.3 to spec.apiEndpoint, trusting caBundle."""
    (ca_file := karmada.folder / "bundle.crt").write_bytes(karmada.bundle(name))
    context = client_context(ca_file, min_version=ssl.TLSVersion.TLSv1_3)
    url = karmada.cluster(name)["spec"]["apiEndpoint"].rstrip("/") + "/api/v1/namespaces"
    return request("GET", url, token=ADMIN_TOKEN, context=context)


def test_enroll_makes_an_old_member_reachable_and_unenroll_restores_it(
    karmada, member, gateway, command
):
    karmada.join("legacy", member, ca=member.ca_file.read_bytes().rstrip())
    before = state(karmada, "legacy")
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        as_karmada(karmada, "legacy")

    diff = command("enroll", "legacy", "--gateway-url", gateway.url(), "--dry-run")
    assert f"-spec.apiEndpoint: {member.url}\n" in diff
    assert f"+spec.apiEndpoint: {gateway.url('legacy')}/\n" in diff
    assert "+caBundle: CN=skewgate CA" in diff
    assert state(karmada, "legacy") == before

    assert "karmada-controller-manager" in command(
        "enroll", "legacy", "--gateway-url", gateway.url()
    )
    assert as_karmada(karmada, "legacy").json()["kind"] == "NamespaceList"
    assert "Nothing to change" in command("enroll", "legacy")
    # Or the check would pass for a member that has gone down since.
    assert not gateway.metric("skewgate_discovery_cache_total", cluster="legacy", result="hit")

    command("unenroll", "legacy")
    assert state(karmada, "legacy") == before


def test_a_wrong_ca_file_fails_the_check_and_costs_no_trust(
    karmada, member, gateway, command, tmp_path
):
    karmada.join("careful", member)
    command("enroll", "careful", "--gateway-url", gateway.url())
    wrong = ["--ca-file", Authority(tmp_path).cert_file, "--timeout", "0"]
    assert "certificate is refused" in command("enroll", "careful", *wrong, code=1)
    assert as_karmada(karmada, "careful").status == 200


def test_wrong_arguments_name_their_fix(karmada, member, gateway, command, skewgate):
    karmada.join("asked", member)
    assert "give --gateway-url" in command("enroll", "asked", code=2)
    assert "https://" in command("enroll", "asked", "--gateway-url", "http://localhost", code=2)
    assert "no cluster absent" in command("unenroll", "absent", code=1)
    assert "--ca-file" in skewgate("karmada", "enroll", "asked", code=2)
    not_karmada = Kubectl(karmada.folder, member.url, member.ca_file).kubeconfig
    for kubeconfig, fix in (
        (not_karmada, "leads to karmada-apiserver"),
        (karmada.gateway_kubeconfig, "karmada-rbac.yaml"),
    ):
        assert fix in skewgate("karmada", "unenroll", "asked", "--kubeconfig", kubeconfig, code=1)


def test_a_member_out_of_reach_is_not_switched(karmada, member, gateway, command):
    nowhere = f"https://127.0.0.1:{free_port()}"
    karmada.join("down", member, apiEndpoint=nowhere)
    answer(gateway, "down", 503, "cannot connect")
    output = command("enroll", "down", "--gateway-url", gateway.url(), "--timeout", "0", code=1)
    assert "the gateway answered 503" in output
    assert karmada.cluster("down")["spec"]["apiEndpoint"] == nowhere


@pytest.mark.parametrize("writes", [0, 1, 2])
async def test_an_interrupted_enroll_is_finished_by_the_next(karmada, member, gateway, writes):
    name = f"cut-{writes}"
    karmada.join(name, member)
    before = state(karmada, name)
    options = EnrollOptions(
        gateway.ca_file.read_bytes(), None, "standalone", gateway.url(), None, 30
    )

    class Cut(Api):
        left = writes

        async def request(self, method, *arguments):
            self.left -= method == "PATCH"
            if self.left < 0:
                raise InterruptedError
            return await super().request(method, *arguments)

    class Contended(Api):
        """Karmada writes the status between our first two reads and writes."""

        left = 2

        async def request(self, method, path, *arguments):
            if method == "PATCH" and path.startswith(CLUSTERS) and self.left:
                self.left -= 1
                karmada.patch(f"{path}/status", {"status": {"beat": self.left}})
            return await super().request(method, path, *arguments)

    async with Cut(settings(karmada.enroller_kubeconfig), Files()) as api:
        with pytest.raises(InterruptedError):
            await Enroller(api, name, print, dry_run=False).enroll(options)
    assert karmada.cluster(name)["spec"] == before[0]
    async with Contended(settings(karmada.enroller_kubeconfig), Files()) as api:
        await Enroller(api, name, print, dry_run=False).enroll(options)
        assert as_karmada(karmada, name).status == 200
        await Enroller(api, name, print, dry_run=False).unenroll()
    assert state(karmada, name) == before


def test_a_pull_cluster_gets_the_agents_flag(karmada, member, gateway, command):
    karmada.join("pulled", member, syncMode="Pull")
    before = state(karmada, "pulled")
    endpoint = "https://localhost:1/clusters/pulled/"
    via = ["--gateway-url", "https://localhost:1", "--via", f"127.0.0.1:{gateway.port}"]
    assert f"--cluster-api-endpoint={endpoint}" in command("enroll", "pulled", *via)
    assert karmada.cluster("pulled")["spec"] == before[0]

    karmada.patch(f"{CLUSTERS}/pulled", {"spec": {"apiEndpoint": endpoint}})  # as the agent does
    assert f"--cluster-api-endpoint={member.url}" in command("unenroll", "pulled", code=1)
    karmada.patch(f"{CLUSTERS}/pulled", {"spec": {"apiEndpoint": member.url}})
    command("unenroll", "pulled")
    assert state(karmada, "pulled") == before


def test_mode_connect_sets_the_proxy_and_keeps_the_endpoint(karmada, member, gateway, command):
    karmada.join("tunnelled", member, apiEndpoint=f"https://localhost:{member.port}")
    before = state(karmada, "tunnelled")
    proxy = f"http://127.0.0.1:{gateway.ports[1]}"
    assert "loopback" in command("enroll", "tunnelled", "--mode", "connect", "--gateway-url", proxy)
    assert karmada.cluster("tunnelled")["spec"] == before[0] | {"proxyURL": proxy}

    (ca_file := karmada.folder / "bundle.crt").write_bytes(karmada.bundle("tunnelled"))
    cluster = {"proxy-url": proxy}
    Kubectl(karmada.folder, before[0]["apiEndpoint"], ca_file, cluster=cluster).run(
        "get", "--raw", "/api/v1/namespaces/default"
    )
    eventually(lambda: gateway.logs(cluster="tunnelled", resource="namespaces"))
    command("unenroll", "tunnelled")
    assert state(karmada, "tunnelled") == before


def test_mode_transparent_serves_only_once_enrolled(karmada, member, start_gateway, skewgate):
    karmada.join("aliased", member, apiEndpoint=f"https://localhost:{member.port}")
    spec = karmada.cluster("aliased")["spec"]
    config = {"kubeconfig": karmada.gateway_kubeconfig}
    sidecar = start_gateway({"listeners": [{"mode": "transparent"}, {}], "karmada": config})

    def status():
        context = client_context(sidecar.ca_file)
        return request("GET", sidecar.url("aliased", listener=1), context=context).status

    eventually(lambda: "aliased" in sidecar.admin("/status").json()["karmada"]["notEnrolled"])
    assert status() == 503
    laptop = ["--kubeconfig", karmada.enroller_kubeconfig, "--ca-file", sidecar.ca_file]
    output = skewgate("karmada", "enroll", "aliased", "--mode", "transparent", *laptop)
    assert "No restart is needed" in output
    assert karmada.cluster("aliased")["spec"] == spec
    eventually(lambda: status() != 503)

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(cadata=karmada.bundle("aliased").decode())
    plain = socket.create_connection(("127.0.0.1", sidecar.port))
    with context.wrap_socket(plain, server_hostname="localhost") as caller:
        caller.sendall(b"GET /version HTTP/1.1\r\nHost: karmada\r\n\r\n")
        assert (caller.version(), caller.recv(12)) == ("TLSv1.3", b"HTTP/1.1 200")


def test_enroll_follows_a_rotation_of_our_ca(karmada, member, gateway, command, skewgate):
    def rotate(*step):
        skewgate("ca", "rotate", "--config", gateway.config_file, *step)

    karmada.join("rotated", member)
    command("enroll", "rotated", "--gateway-url", gateway.url())
    rotate()
    assert "Restart" in command("enroll", "rotated")
    assert karmada.bundle("rotated").count(b"BEGIN") == 3
    rotate("--switch")
    rotate("--drop-old")
    assert "former CA" in command("enroll", "rotated")
    assert karmada.bundle("rotated").split() == (
        member.ca_file.read_bytes().split() + gateway.ca_file.read_bytes().split()
    )
    assert as_karmada(karmada, "rotated").status == 200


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
    finally:
        karmada.server.start()
    eventually(lambda: karmada.server.request("GET", CLUSTERS).status == 200)
    karmada.join("after", member)
    served(gateway, "after")
    served(early, "steady")
