"""Putting the gateway in members' paths, and taking it out."""

import asyncio
import re
import socket
import ssl
from collections import Counter
from urllib.parse import quote

import pytest
import yaml

from gateway.config.files import Files
from gateway.errors import CommandError
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api
from gateway.karmada.enrolment.enroller import Enroller
from gateway.karmada.enrolment.fleet import apply_to_member
from gateway.karmada.enrolment.route import EnrollOptions
from gateway.tasks import map_concurrently
from tests.e2e.karmada.helpers import answer, as_karmada, running, settings, state, until
from tests.lab.client import client_context, request
from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import eventually, free_port
from tests.lab.karmada import CLUSTERS, MEMBER_TOKEN, encode
from tests.lab.kubectl import Kubectl
from tests.lab.pki import Authority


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

    command("unenroll", "legacy", "--force")
    assert state(karmada, "legacy") == before


def test_a_wrong_ca_file_fails_the_check_and_costs_no_trust(
    karmada, member, gateway, command, tmp_path
):
    karmada.join("careful", member)
    enroll = ["enroll", "careful", "--gateway-url", gateway.url()]
    wrong = [*enroll, "--ca-file", Authority(tmp_path).cert_file, "--timeout", "0"]
    for _ in ("not enrolled", "enrolled"):
        before = state(karmada, "careful"), karmada.secret("careful")
        assert "certificate is refused" in command(*wrong, code=1)
        assert (state(karmada, "careful"), karmada.secret("careful")) == before
        command(*enroll)
    assert "--force" in command(*wrong, "--skip-check", code=1)
    assert karmada.secret("careful") == before[1]
    assert as_karmada(karmada, "careful").status == 200
    assert "former CA" in command(*wrong, "--skip-check", "--force")


@pytest.mark.parametrize("fault", ["refused", "cancelled", "answer lost"])
async def test_a_switch_that_fails_takes_the_ca_back(karmada, member, gateway, fault):
    names = [f"{fault.replace(' ', '-')}-{number}" for number in range(3)]
    for name in names:
        karmada.join(name, member)
    before, switching = [state(karmada, name) for name in names], []
    ca = gateway.ca_file.read_bytes()
    options = EnrollOptions(ca, None, "standalone", gateway.url(), None, None)

    class Failing(Api):
        async def request(self, method, path, body=None, *arguments):
            if method != "PATCH" or "spec" not in body:
                return await super().request(method, path, body, *arguments)
            switching.append(path)
            if fault == "cancelled":
                await asyncio.Future()
            if fault == "answer lost":
                await super().request(method, path, body, *arguments)
            raise ApiError(fault)

    async with Failing(settings(karmada.enroller_kubeconfig), Files()) as api:
        enrolling = map_concurrently(
            lambda name: apply_to_member(api, name, lambda each: each.enroll(options)), names
        )
        if fault == "cancelled":
            async with running(enrolling):
                await until(lambda: len(switching) == len(names))
        else:
            assert all(each.error for each in await enrolling)
    if fault == "answer lost":
        assert all(ca in karmada.bundle(name) for name in names)
    else:
        assert [state(karmada, name) for name in names] == before


def test_the_selector_in_a_refusal_leaves_out_that_member(karmada, member, gateway, command):
    karmada.join("refuses", member)
    karmada.join("unlabelled", member)
    command("enroll", "refuses", "--gateway-url", gateway.url())
    main = {"name": "main", "image": "main"}
    sidecar = {"name": "side", "image": "side", "restartPolicy": "Always"}
    pod = {
        "metadata": {"name": "p", "labels": {"karmada.io/managed": "true"}},
        "spec": {"containers": [main], "initContainers": [sidecar]},
    }
    pods = "/api/v1/namespaces/default/pods"
    message = gateway.request("refuses", "POST", pods, pod, ADMIN_TOKEN).json()["message"]
    selector = yaml.safe_load(re.search(r"labelSelector: (\{.*\]\})", message)[1])
    (term,) = selector["matchExpressions"]
    query = quote(f"{term['key']} {term['operator'].lower()} ({','.join(term['values'])})")
    selected = karmada.server.request("GET", f"{CLUSTERS}?labelSelector={query}").json()["items"]
    assert [each["metadata"]["name"] for each in selected] == ["unlabelled"]


def test_wrong_arguments_name_their_fix(karmada, member, gateway, command, skewgate):
    karmada.join("asked", member)
    assert "give --gateway-url" in command("enroll", "asked", code=2)
    assert "https://" in command("enroll", "asked", "--gateway-url", "http://localhost", code=2)
    assert "no cluster absent" in command("unenroll", "absent", code=1)
    enroller = ("--kubeconfig", karmada.enroller_kubeconfig)
    assert "--ca-file" in skewgate("karmada", "enroll", "asked", *enroller, code=2)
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
        await Enroller(api, name, print, dry_run=False).unenroll(force=True)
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
    command("unenroll", "tunnelled", "--force")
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

    output = skewgate("karmada", "unenroll", "aliased", "--kubeconfig", karmada.enroller_kubeconfig)
    assert "cluster proxy will not reach it" in output
    assert "freeze" not in output  # the controllers never used this gateway


def results(report):
    return {each["name"]: each["result"] for each in report["clusters"]}


def test_sixty_members_take_one_command_and_a_failure_stops_no_other(
    karmada, member, gateway, command, monkeypatch
):
    names = [f"fleet-{number:02}" for number in range(60)]
    for name in names:
        karmada.join(name, member)
    karmada.join("broken", member, secretRef=None)
    karmada.join("no-endpoint", member, syncMode="Pull", apiEndpoint="")
    before = state(karmada, "fleet-59")

    requests, waiting, overlaps, send = Counter(), set(), [], Api.request

    async def counted(api, method, path, *arguments):
        name = path.rpartition("/")[2]  # a Cluster and its Secret have the same name
        requests[name] += 1
        waiting.add(name)
        overlaps.append(len(waiting))
        try:
            return await send(api, method, path, *arguments)
        finally:
            waiting.discard(name)

    monkeypatch.setattr(Api, "request", counted)
    report = command("enroll", "--all", "--gateway-url", gateway.url(), "-o", "json", code=1)
    assert max(overlaps) == 32  # members at a time
    assert max(requests[name] for name in names) <= 9
    assert requests["clusters"] == 1
    others = {"broken": "failed", "no-endpoint": "unchanged"}
    assert results(report) == dict.fromkeys(names, "changed") | others
    assert "has no spec.secretRef" in report["clusters"][0]["error"]
    assert "post-render.sh agent" in report["clusters"][-1]["messages"][-1]
    assert report["restart"] == ["karmada-controller-manager", "karmada-search"]
    assert {as_karmada(karmada, name).status for name in names[::10]} == {200}
    clusters = karmada.server.request("GET", CLUSTERS).json()["items"]
    endpoints = {each["spec"]["apiEndpoint"] for each in clusters}
    assert endpoints >= {f"{gateway.url(name)}/" for name in names}

    output = command("unenroll", "--all", "--force")
    assert "60 changed" in output
    assert output.count("Restart these") == 1
    assert state(karmada, "fleet-59") == before


def test_names_a_selector_and_needed_choose_the_members(karmada, member, lab, gateway, command):
    karmada.join("eu-old", member, labels={"region": "eu"})
    karmada.join("eu-new", lab.member("1.34"), labels={"region": "eu"}, token=ADMIN_TOKEN)
    karmada.join("us-old", member, labels={"region": "us"})
    url = ["--gateway-url", gateway.url(), "-o", "json"]
    report = command("enroll", "--selector", "region=eu", "--needed", *url)
    assert results(report) == {"eu-new": "skipped", "eu-old": "changed"}
    report = command("enroll", "eu-old", "absent", "us-old", *url, code=1)
    assert results(report) == {"eu-old": "unchanged", "absent": "failed", "us-old": "changed"}
    assert "skewgate/mode" not in karmada.cluster("eu-new")["metadata"].get("annotations", {})

    for wrong in ([], ["--all", "eu-old"], ["--selector", ""], ["--selector", "a b c"]):
        assert "--selector" in command("unenroll", *wrong, code=2)


def test_unenroll_refuses_to_orphan_objects_or_freeze_a_status(karmada, member, gateway, command):
    karmada.join("leaves", member, token=ADMIN_TOKEN, labels={"skewgate/enroll": "standalone"})
    command("enroll", "leaves", "--gateway-url", gateway.url())
    kinds = {"apps/v1": "Deployment", "batch/v1": "CronJob", "networking.k8s.io/v1": "Ingress"}
    metadata = {"namespace": "shop", "name": "web"}
    karmada.propagate(
        "leaves", *({"apiVersion": v, "kind": k, "metadata": metadata} for v, k in kinds.items())
    )
    orphans = "orphan them: batch/v1 CronJob shop/web, networking.k8s.io/v1 Ingress shop/web\n"
    before = karmada.cluster("leaves"), karmada.secret("leaves")
    assert orphans in command("unenroll", "leaves", "--dry-run", code=1)
    assert "--force" in command("unenroll", "leaves", code=1)
    assert (karmada.cluster("leaves"), karmada.secret("leaves")) == before
    output = command("unenroll", "leaves", "--force")
    assert orphans in output
    assert "status will freeze" in output
    labels = karmada.cluster("leaves")["metadata"]["labels"]
    assert "skewgate/enroll" not in labels
    assert labels["runs.skewgate/native-sidecars"] == "false"


def test_a_current_member_leaves_without_force_unless_it_cannot_be_checked(
    karmada, lab, gateway, command, skewgate
):
    untranslated = {"skewgate/translate": "false"}  # other tests' objects are on this member
    karmada.join("current", lab.member("1.34"), token=ADMIN_TOKEN, annotations=untranslated)
    command("enroll", "current", "--gateway-url", gateway.url())
    labels = karmada.cluster("current")["metadata"]["labels"]
    assert labels["runs.skewgate/native-sidecars"] == "true"
    karmada.propagate("current", {"apiVersion": "batch/v1", "kind": "CronJob"})
    endpoint = karmada.cluster("current")["metadata"]["annotations"]["skewgate/endpoint"]
    karmada.annotate("current", {"skewgate/endpoint": f"https://127.0.0.1:{free_port()}"})
    assert "is not known" in command("unenroll", "current", code=1)
    karmada.annotate("current", {"skewgate/endpoint": endpoint})
    assert "Warning" not in command("unenroll", "current")
    assert not karmada.cluster("current")["metadata"].get("labels")


def test_unenroll_still_warns_once_the_spec_has_been_reverted(karmada, member, gateway, command):
    karmada.join("reverted", member)
    command("enroll", "reverted", "--gateway-url", gateway.url())
    karmada.set_spec("reverted", apiEndpoint=member.url)
    output = command("unenroll", "reverted", "--force")
    assert "status will freeze" in output
    assert "Restart these" in output


def test_unenroll_fails_while_the_cluster_would_keep_the_gateway(karmada, member, gateway, command):
    karmada.join("stripped", member)
    before = state(karmada, "stripped")
    command("enroll", "stripped", "--gateway-url", gateway.url())
    karmada.annotate("stripped", None)  # as a tool that owns all annotations would
    assert "skewgate/endpoint=URL" in command("unenroll", "stripped", code=1)
    assert karmada.bundle("stripped").count(b"BEGIN") == 2
    karmada.annotate("stripped", {"skewgate/endpoint": member.url})
    command("unenroll", "stripped", "--force")
    assert state(karmada, "stripped") == before


async def test_unenroll_fails_when_another_writer_puts_the_gateway_back(karmada, member, gateway):
    karmada.join("fought", member)
    ca = gateway.ca_file.read_bytes()

    class Undone(Api):
        async def request(self, method, path, *arguments):
            reply = await super().request(method, path, *arguments)
            if method == "PATCH":
                karmada.set_spec("fought", apiEndpoint=f"{gateway.url('fought')}/")
            return reply

    async with Api(settings(karmada.enroller_kubeconfig), Files()) as api:
        options = EnrollOptions(ca, None, "standalone", gateway.url(), None, None)
        await Enroller(api, "fought", print, dry_run=False).enroll(options)
    async with Undone(settings(karmada.enroller_kubeconfig), Files()) as api:
        with pytest.raises(CommandError, match="another writer"):
            await Enroller(api, "fought", print, dry_run=False).unenroll(force=True)
    assert ca in karmada.bundle("fought")


def test_join_makes_a_cluster_that_never_had_the_direct_route(
    karmada, member, gateway, skewgate, tmp_path, monkeypatch
):
    # No controller runs to fill in token Secrets, so they are there already.
    member.request("POST", "/api/v1/namespaces", {"metadata": {"name": "karmada-cluster"}})
    data = {"ca.crt": encode(member.ca_file.read_bytes()), "token": encode(MEMBER_TOKEN.encode())}
    for account in ("karmada-fresh", "karmada-impersonator"):
        secret = {"metadata": {"name": account}, "data": data}
        member.create("/api/v1/namespaces/karmada-cluster/secrets", secret)
    arguments = [
        *("--cluster-kubeconfig", Kubectl(karmada.folder, member.url, member.ca_file).kubeconfig),
        *("--kubeconfig", karmada.admin_kubeconfig, "--ca-file", gateway.ca_file),
        *("--gateway-url", gateway.url(), "--annotation", "skewgate/translate=true"),
    ]
    join = ["karmada", "join", "fresh", *arguments]
    wrong_ca = ["--ca-file", Authority(tmp_path).cert_file]
    assert "certificate is refused" in skewgate(*join, *wrong_ca, code=1)
    assert karmada.cluster("fresh")["code"] == karmada.secret("fresh")["code"] == 404

    async def unreached(*_):
        raise CommandError("it did not answer in time")

    with monkeypatch.context() as patched:
        patched.setattr("gateway.karmada.enrolment.join.check_reach", unreached)
        skewgate(*join, code=1)
    assert karmada.bundle("fresh") == member.ca_file.read_bytes()
    assert "Restart" in skewgate(*join)
    assert as_karmada(karmada, "fresh").status == 200
    karmada.server.request("DELETE", f"{CLUSTERS}/fresh")

    assert "No restart is needed" in skewgate(*join)
    cluster = karmada.cluster("fresh")
    assert cluster["metadata"]["generation"] == 1
    assert cluster["metadata"]["labels"]["runs.skewgate/native-sidecars"] == "false"
    assert cluster["metadata"]["annotations"]["skewgate/translate"] == "true"
    assert as_karmada(karmada, "fresh").status == 200
    (owner,) = karmada.secret("fresh-impersonator")["metadata"]["ownerReferences"]
    assert owner["uid"] == cluster["metadata"]["uid"]
    as_account = {"Impersonate-User": "system:serviceaccount:karmada-cluster:karmada-fresh"}
    assert member.request("GET", "/api/v1/nodes", headers=as_account).status == 200

    assert "already" in skewgate("karmada", "join", "fresh", *arguments)
    assert "as fresh" in skewgate("karmada", "join", "twice", *arguments, code=1)
    skewgate("karmada", "unenroll", "fresh", "--force", "--kubeconfig", karmada.enroller_kubeconfig)
    assert karmada.cluster("fresh")["spec"]["apiEndpoint"] == member.url
