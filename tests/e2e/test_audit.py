"""Audits and repairs of objects that an old member held, on a real 1.34 that others write to."""

import asyncio
import base64
import contextlib
import json
import socket
import subprocess

import pytest

from gateway.audit import kinds
from gateway.audit.fleet import connected, prepare_scan
from gateway.audit.repair import Repairer, RepairResult
from gateway.audit.results import State
from gateway.audit.rollouts import Rollouts
from gateway.audit.works import propagated_by
from gateway.errors import CommandError
from gateway.http.messages import Response
from gateway.kube.translate.objects.convert import to_member
from gateway.kube.translate.rules.place import MemberFacts
from gateway.probe.targets import from_kubeconfig
from tests.e2e.karmada import upgrading as the
from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.controllers import MERGE
from tests.lab.gateway import COMMAND, skewgate_in_process
from tests.lab.kubectl import Kubectl
from tests.unit.audit.presumed import VALID, Member, stale_in, work_of
from tests.unit.translate.current_objects import collection_of
from tests.unit.translate.manifests import ingress, ingress_class

GRPC = {"readinessProbe": {"grpc": {"port": 9}}}


@pytest.fixture(scope="module")
def member(lab):
    return lab.member("1.34")


@pytest.fixture
def shop(member, tmp_path):
    shop = Shop(member, tmp_path)
    yield shop
    for path in shop.made:
        member.request("DELETE", path)


class Shop:
    """A namespace of the test's own."""

    def __init__(self, member, folder):
        self.member, self.namespace, self.made = member, member.new_namespace(), []
        kubectl = Kubectl(folder, member.url, member.ca_file, token=ADMIN_TOKEN)
        self.kubeconfig = kubectl.kubeconfig

    def create(self, collection, obj):
        self.made.append(f"{collection}/{obj['metadata']['name']}")
        self.member.create(collection, obj)
        return self.made[-1]

    def plant(self, obj):
        """Stores it as the gateway would have for a 1.16."""
        facts = MemberFacts(16, has_release=True, emulates_current=True)
        view = kinds.presumed_view(kinds.built_in("apps/v1", "Deployment"), "apps/v1", facts)
        return self.create(the.collection(obj, self.namespace), to_member(view, obj).obj)

    def patch(self, path, patch):
        assert self.member.request("PATCH", path, json.dumps(patch), headers=MERGE).status == 200

    def pod_spec(self, path):
        return self.member.request("GET", path).json()["spec"]["template"]["spec"]

    @contextlib.asynccontextmanager
    async def audited(self, read_works=None, unreadable=()):
        (target,) = from_kubeconfig((self.kubeconfig,), None)
        async with connected(target) as client:
            scan, items = await prepare_scan(client, read_works), client.items

            def items_or_error(path, *more):
                if path in unreadable:
                    raise CommandError("it answered 500")
                return items(path, *more)

            client.items = items_or_error
            audit = await scan.run()
            yield scan, [each for each in audit.objects if each.name.namespace == self.namespace]


async def repair(scan, objects, at_once=3):
    repairer = Repairer(scan, Rollouts(scan.client, at_once))
    return [each async for each in repairer.repair_all(objects)]


@pytest.mark.parametrize("key", sorted(VALID.keys() - {"EnvVarSource.fileKeyRef"}))
async def test_a_servers_defaults_neither_hide_a_field_nor_look_like_one(member, key):
    def as_stored(obj):
        reply = member.request("POST", f"{collection_of(obj, 'default')}?dryRun=All", obj)
        assert reply.status == 201, reply.text
        stored = reply.json()
        for name in ("creationTimestamp", "generation", "managedFields", "uid"):
            stored["metadata"].pop(name, None)
        for name in ("clusterIP", "clusterIPs"):  # as Karmada leaves them out of a Work
            stored.get("spec", {}).pop(name, None)
        for port in stored.get("spec", {}).get("ports", []):
            port.pop("nodePort", None)
        return stored

    old, current = Member(16), Member(34)
    work = as_stored(VALID[key])
    assert stale_in(await current.examine(work, work)) == []
    assert stale_in(await old.examine(await old.store(work), work)) == []
    if work["kind"] == "Job" or key.startswith(("Volume.", "VolumeProjection.")):
        return  # a Job's selector is made anew each time, and a volume needs its source
    upgraded = as_stored((await current.examine(await old.store(work))).stored)
    assert as_stored((await current.examine(upgraded, work)).repaired) == work


async def test_a_field_that_its_work_has_lost_since_the_audit_is_not_put_back(shop):
    wanted = the.deployment("late", setHostnameAsFQDN=True)
    wanted["metadata"]["namespace"] = shop.namespace
    path = shop.plant(wanted)

    async def read_works(work=""):
        return {each.key: each for each in propagated_by(work_of(wanted))}

    async with shop.audited(read_works) as (scan, objects):
        del wanted["spec"]["template"]["spec"]["setHostnameAsFQDN"]
        assert [each.result for each in await repair(scan, objects)] == [RepairResult.UNCHANGED]
    assert "setHostnameAsFQDN" not in shop.pod_spec(path)


async def test_a_quantity_may_be_spelled_otherwise_than_the_member_spells_it(shop):
    job = the.job_spec("q")
    job["template"]["spec"]["resources"] = {"limits": {"cpu": 0.5}}
    spec = {"schedule": "@daily", "jobTemplate": {"spec": job}}
    stored = await Member(16).store(the.manifest("batch/v1", "CronJob", "q", spec=spec))
    stored["apiVersion"] = "batch/v1"
    path = shop.create(the.collection(stored, shop.namespace), stored)
    async with shop.audited() as (scan, objects):
        assert [each.result for each in await repair(scan, objects)] == [RepairResult.REPAIRED]
    assert '"cpu":"500m"' in shop.member.request("GET", path).text


async def test_the_reason_for_refusing_a_secret_is_not_shown(shop):
    secret = the.manifest("v1", "Secret", "pin", data={"pin": the.SECRET_VALUE})
    secret["metadata"]["namespace"] = shop.namespace
    shop.create(the.collection(secret, shop.namespace), secret)

    async def read_works(work=""):
        return {each.key: each for each in propagated_by(work_of(secret | {"immutable": True}))}

    async with shop.audited(read_works) as (scan, objects):
        send = scan.client.send
        denial = Response(400, [], json.dumps({"message": f"weak: {the.SECRET_VALUE}"}).encode())

        async def denying(method, *more):
            return denial if method == b"PATCH" else await send(method, *more)

        scan.client.send = denying
        (done,) = await repair(scan, objects)
    assert done.error == "the member answered 400: its reason is not shown for a Secret"


async def test_a_member_that_stops_answering_is_not_asked_for_each_object_or_kind(shop):
    for name in "abc":
        shop.plant(the.deployment(name, GRPC))
    async with shop.audited() as (scan, objects):
        asked = []

        async def hanging(handler, request, *limit):
            asked.append(request.target)
            raise CommandError("it did not answer in 90s")

        scan.client.ask = hanging
        assert [each.result for each in await repair(scan, objects)] == [RepairResult.FAILED] * 3
        assert (await scan.run()).unread == {"": "it did not answer in 90s"}
    assert len(asked) == 4  # each of the two asks once, and then for the release


async def test_a_stand_in_stays_while_the_nodes_cannot_be_read(shop):
    shop.plant(the.deployment("blind", GRPC))
    async with shop.audited(unreadable=["/api/v1/nodes"]) as (_, (found,)):
        assert [each.state for each in found.remarks] == [State.ADAPTED]


async def test_an_ingress_in_service_keeps_its_annotation_until_its_class_exists(shop):
    written = ingress(ingressClassName=shop.namespace)
    planted = written | {"metadata": (await Member(16).store(written))["metadata"]}
    planted["spec"] = {k: v for k, v in written["spec"].items() if k != "ingressClassName"}
    path = shop.create(the.collection(written, shop.namespace), planted)
    shop.patch(f"{path}/status", {"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]}}})

    async with shop.audited() as (scan, objects):
        (waiting,) = (each for each in objects[0].remarks if not each.is_repairable)
        assert waiting.state is State.STALE
        assert f"create the IngressClass {shop.namespace}" in waiting.fix
        await repair(scan, objects)
    stored = shop.member.request("GET", path).json()
    assert stored["metadata"]["annotations"]["kubernetes.io/ingress.class"] == shop.namespace
    assert "ingressClassName" not in stored["spec"]

    shop.create("/apis/networking.k8s.io/v1/ingressclasses", ingress_class(shop.namespace))
    async with shop.audited() as (scan, objects):
        await repair(scan, objects)
    stored = shop.member.request("GET", path).json()
    assert (stored["spec"], stored["metadata"].get("annotations")) == (written["spec"], None)


def test_a_member_is_not_called_unknown_while_its_control_plane_is_down(shop, tmp_path):
    kubectl = Kubectl(tmp_path, shop.member.url, shop.member.ca_file, token="expired")
    done = skewgate_in_process("audit", "--kubeconfig", kubectl.kubeconfig, "--cluster", "legacy")
    assert done.returncode == 1
    assert "may be a Karmada with such a member, cannot be read: it answered 401" in done.stderr


async def test_a_write_that_comes_between_read_and_patch_is_kept(shop):
    path = shop.plant(the.deployment("raced", securityContext=the.SECCOMP))
    async with shop.audited() as (scan, objects):
        send, images = scan.client.send, ["app:2", "app:3"]

        async def racing(method, target, *body):
            if method == b"PATCH" and "dryRun" not in target and images:
                pod = {"containers": [{"name": "app", "image": images.pop(0)}]}
                shop.patch(path, {"spec": {"template": {"spec": pod}}})
            return await send(method, target, *body)

        scan.client.send = racing
        assert [each.result for each in await repair(scan, objects)] == [RepairResult.REPAIRED]
    spec = shop.pod_spec(path)
    assert (spec["containers"][0]["image"], spec["securityContext"]) == ("app:3", the.SECCOMP)


async def test_a_stand_in_stays_while_a_node_needs_it_unless_the_member_ignores_it(shop):
    node = {"metadata": {"name": shop.namespace}}
    shop.create("/api/v1/nodes", node | {"status": {"nodeInfo": {"kubeletVersion": "v1.18.2"}}})
    path = shop.plant(the.deployment("early", GRPC, securityContext=the.SECCOMP))
    async with shop.audited() as (scan, objects):
        found = {each.field.rpartition(".")[2]: each.state for each in objects[0].remarks}
        assert found == {"grpc": State.ADAPTED, "seccompProfile": State.STALE}
        await repair(scan, objects)
    spec = shop.pod_spec(path)
    assert spec["securityContext"] == the.SECCOMP
    assert spec["containers"][0]["readinessProbe"]["tcpSocket"] == {"port": 9}


async def test_no_more_rollouts_start_while_earlier_ones_are_stuck(shop, monkeypatch):
    monkeypatch.setattr("gateway.audit.rollouts.PATIENCE_SECONDS", 0)
    paths = [shop.plant(the.deployment(name, GRPC)) for name in "abc"]
    ready = {"replicas": 3, "readyReplicas": 3, "updatedReplicas": 3, "observedGeneration": 1}
    for path in paths:
        shop.patch(f"{path}/status", {"status": ready})
    async with shop.audited() as (scan, objects):
        first, *others = await repair(scan, objects, at_once=1)
        assert (first.result, {each.result for each in others}) == (
            RepairResult.REPAIRED,
            {RepairResult.FAILED},
        )
        assert "the rollouts of a have not finished" in others[0].error

        monkeypatch.setattr("gateway.audit.rollouts.PATIENCE_SECONDS", 60)
        monkeypatch.setattr("gateway.audit.rollouts.POLL_SECONDS", 0.02)
        resumed = asyncio.create_task(repair(scan, objects, at_once=1))
        while "grpc" not in shop.pod_spec(paths[1])["containers"][0]["readinessProbe"]:
            await asyncio.sleep(0.02)
        shop.patch(f"{paths[1]}/status", {"status": {"observedGeneration": 2}})
        results = [each.result for each in await resumed]
    assert results == [RepairResult.UNCHANGED, RepairResult.REPAIRED, RepairResult.REPAIRED]


async def test_a_running_pod_with_an_ignored_profile_is_named_and_its_history_is_not(shop):
    workload = shop.member.request(
        "GET", shop.plant(the.deployment("w", securityContext=the.SECCOMP))
    ).json()
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": "w-1",
        "uid": "1",
        "controller": True,
    }
    for name, node in (("running", "node"), ("pending", None)):
        pod = json.loads(json.dumps(workload["spec"]["template"]))
        pod["metadata"] |= {"name": name, "ownerReferences": [owner]}
        pod["spec"] |= {"nodeName": node, "terminationGracePeriodSeconds": 0}
        shop.create(f"/api/v1/namespaces/{shop.namespace}/pods", pod)
    async with shop.audited() as (_, objects):
        assert {each.name.name: each.is_repairable for each in objects} == {
            "w": True,
            "running": False,
        }


async def test_a_field_that_kubectl_applied_and_the_member_dropped_is_named(shop):
    service = the.manifest(
        "v1", "Service", "web", spec={"ports": [{"port": 80, "appProtocol": "http"}]}
    )
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(service)}
    stored = {
        "metadata": {"name": "web", "annotations": applied},
        "spec": {"ports": [{"port": 80}]},
    }
    shop.create(the.collection(service, shop.namespace), stored)
    async with shop.audited() as (_, (found,)):
        (remark,) = found.remarks
    assert (remark.field, remark.state) == ("spec.ports[0].appProtocol", State.STALE)
    assert (remark.fix, remark.is_repairable) == ("apply the manifest again", False)


async def test_pages_shrink_to_fit_large_objects(shop):
    secrets = f"/api/v1/namespaces/{shop.namespace}/secrets"
    data = {"blob": base64.b64encode(bytes(900_000)).decode()}
    for number in range(6):
        shop.create(secrets, {"metadata": {"name": f"s{number}"}, "data": data})
    (target,) = from_kubeconfig((shop.kubeconfig,), None)
    async with connected(target) as client:
        names = [each["metadata"]["name"] async for each in client.items(secrets)]
    assert names == [f"s{number}" for number in range(6)]


def test_a_member_that_hangs_in_the_handshake_costs_one_line(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        cluster = {"name": "silent", "server": f"https://127.0.0.1:{silent.getsockname()[1]}"}
        config = tmp_path / "config.yaml"
        config.write_text(json.dumps({"clusters": [cluster | {"timeouts": {"connect": "200ms"}}]}))
        command = [*COMMAND, "audit", "--config", config]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (1, "")
    assert "not read: " in done.stdout


def test_what_a_server_makes_itself_needs_nothing_before_an_upgrade(lab, tmp_path):
    old = lab.member("1.25")
    kubeconfig = Kubectl(tmp_path, old.url, old.ca_file, token=ADMIN_TOKEN).kubeconfig
    done = skewgate_in_process("audit", "--kubeconfig", kubeconfig, "--to", "1.34", "-o", "json")
    report = json.loads(done.stdout)
    assert report["clusters"][0]["unread"] == []
    assert {"exempt", "catch-all"}.isdisjoint(each["name"] for each in report["findings"])


def test_an_audit_through_a_gateway_is_refused(lab, shared_gateway, tmp_path):
    url = shared_gateway.url("v1-16")
    kubeconfig = Kubectl(tmp_path, url, shared_gateway.ca_file, token=ADMIN_TOKEN).kubeconfig
    done = skewgate_in_process("audit", "--kubeconfig", kubeconfig)
    assert done.returncode == 1
    assert "this address is a gateway's; give the member's own" in done.stdout


@pytest.mark.parametrize("release", ["34", "1.8", "1.99", "latest", ""])
def test_a_release_that_is_not_known_is_refused(shop, release):
    done = skewgate_in_process("audit", "--kubeconfig", shop.kubeconfig, "--to", release)
    assert done.returncode == 2
    assert "--to takes a release from 1.9 to 1.34" in done.stderr
