"""preflight's verdict is that of the real `kubectl apply --dry-run=server`, on generated input."""

import json
import random
import re
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from gateway.kube.codec.media_types import MERGE_PATCH, STRATEGIC_PATCH
from gateway.kube.schema import current
from gateway.kube.schema.client_side_apply import apply_patch, as_applied
from gateway.kube.schema.model import ANYTHING
from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import eventually, skewgate
from tests.lab.kubectl import Kubectl
from tests.unit.translate.manifests import CRD_V1, definition

OBJECTS = 96
GROUP = "applied.example"
CRDS = f"/apis/{CRD_V1}/customresourcedefinitions"
SECRET = "czNjcmV0"
TCP, UDP = ({"name": name.lower(), "protocol": name} for name in ("TCP", "UDP"))


class Choices:
    """Makes the same choices each time, but for a share of them."""

    def __init__(self, seed, changed=0.0, *, faults=False):
        self._seed, self._changed, self._faults = seed, changed, faults

    def one(self, what, *values):
        same, other = (random.Random(f"{self._seed} {what} {n}") for n in (0, self._changed))
        return (other if other.random() < self._changed else same).choice(values)

    def some(self, **options):
        """Each field has one of its values, or is left out."""
        chosen = {name: self.one(name, ..., *values) for name, values in options.items()}
        return {name: value for name, value in chosen.items() if value is not ...}

    def fault(self, **fields):
        draw = random.Random(f"{self._seed} {list(fields)}")
        return fields if self._faults and draw.random() < 0.06 else {}


def template(draw, labels, **pod):
    plain, other = {"name": "A", "value": "<1>"}, {"name": "B", "value": "2"}
    secret = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}
    dns = [{"containerPort": 53, **each} for each in (TCP, UDP)]
    app = draw.some(
        env=[[plain], [secret, other], [other, plain], [plain, other, plain], []],
        args=[["a"], ["b", "a"], None],
        ports=[dns, dns[:1], [{"containerPort": 80, "name": "tcp"}]],
        livenessProbe=[{"httpGet": {"port": 80}}, {"tcpSocket": {"port": 80}}],
        securityContext=[{"runAsUser": 1}, {"seccompProfile": {"type": "RuntimeDefault"}}],
    )
    app |= {"name": "app", "image": "a"} | draw.fault(imagee="a") | draw.fault(env=[{"value": "1"}])
    pod |= draw.some(volumes=[[{"name": "v"}], [{"name": "v", "secret": {"secretName": "s"}}]])
    pod["containers"] = [app, *draw.one("more", [], [{"name": "log", "image": "b"}])]
    return {"metadata": {"labels": labels}, "spec": pod | draw.fault(setHostnameAsFQDN=True)}


def deployment(draw):
    labels = draw.one("labels", {"app": "a"}, {"app": "a"}, {"app": "a", "version": "1"})
    rolling = {"rollingUpdate": {"maxSurge": 2}}
    spec = draw.some(strategy=[{"type": "Recreate"}, rolling], replicas=[1, 2])
    spec |= {"selector": {"matchLabels": labels}, "template": template(draw, labels)}
    return "apps/v1", "Deployment", {"spec": spec | draw.fault(replicas=True)}


def job(draw):
    return "batch/v1", "Job", {"spec": {"template": template(draw, {}, restartPolicy="Never")}}


def cron_job(draw):
    spec = {"schedule": "0 3 * * *", "jobTemplate": job(draw)[2], **draw.some(suspend=[True])}
    return "batch/v1", "CronJob", {"spec": spec}


def service(draw):
    dns = [{"port": 53, **each} for each in (TCP, UDP)]
    ports = draw.one("ports", dns, dns[1:], [{"port": 80, **TCP}], [{"port": 8080, **TCP}])
    spec = draw.some(selector=[{"a": "1"}, {"b": "1"}], clusterIP=["None"], type=["ClusterIP"])
    return "v1", "Service", {"spec": {"ports": ports, **spec}}


def budget(draw):
    selector = {"matchLabels": draw.one("labels", {"a": "1"}, {"b": "1"})}
    amount = {draw.one("amount", "minAvailable", "maxUnavailable"): 1}
    return "policy/v1", "PodDisruptionBudget", {"spec": {"selector": selector, **amount}}


def secret(draw):
    content = draw.some(data=[{"a": SECRET}, {"b": SECRET}], type=["Opaque", "example.com/t"])
    return "v1", "Secret", {"stringData": {"c": SECRET}} | content | draw.fault(datta={})


def widget(draw):
    spec = draw.one("shape", {"round": {"size": 1}}, {"square": {"size": 2}})
    return (
        f"{GROUP}/v1",
        "Widget",
        {"spec": spec | draw.some(tags=[["a"], ["b"]]) | draw.fault(x=1)},
    )


def generated(number, **options):
    draw = Choices(number, **options)
    makers = (deployment, service, job, secret, deployment, cron_job, budget, widget)
    api_version, kind, content = makers[number % len(makers)](draw)
    metadata = draw.some(
        finalizers=[["a.example/a"], ["a.example/b", "a.example/a"]], annotations=[{"a": "&"}]
    )
    metadata |= draw.fault(resourceVersion="1") | {"name": f"o{number}"}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **content}


def saved(kubectl, objects):
    """A folder with a file for each, so that kubectl goes on after one object's error."""
    folder = Path(tempfile.mkdtemp(dir=kubectl.home))
    for number, each in enumerate(objects):
        (folder / f"{number:03}.json").write_text(json.dumps(each))
    return folder


def accepted(kubectl, *arguments, objects):
    done = kubectl.run(*arguments, "-f", saved(kubectl, objects), check=False)
    return set(re.findall(r"^\S+/(o\d+) ", done.stdout, re.MULTILINE))


@pytest.fixture
def member(request, lab):
    member = lab.member(request.param)
    shape = {"type": "object", "properties": {"size": {"type": "integer"}}}
    fields = {
        "round": shape,
        "square": shape,
        "tags": {"type": "array", "items": {"type": "string"}},
    }
    one_shape = [{"required": ["round"]}, {"required": ["square"]}]
    spec = {"type": "object", "properties": fields, "oneOf": one_shape}
    member.create(CRDS, definition(GROUP, CRD_V1, {"type": "object", "properties": {"spec": spec}}))
    eventually(lambda: GROUP in member.request("GET", "/openapi/v2").text)
    yield member
    member.request("DELETE", f"{CRDS}/widgets.{GROUP}")


@pytest.mark.parametrize("member", ["1.16", "1.34"], indirect=True)
def test_generated_objects_get_kubectls_verdict(member, start_gateway, tmp_path):
    gateway, namespace = start_gateway({"clusters": [member.cluster("m")]}), member.new_namespace()
    kubectl = Kubectl(tmp_path, gateway.url("m"), gateway.ca_file, namespace=namespace)
    # A fifth are new, and another fifth were not installed by an apply.
    earlier = [generated(number) for number in range(OBJECTS)]
    installed = accepted(kubectl, "create", objects=earlier[1::5])
    installed |= accepted(kubectl, "apply", objects=earlier[2::5] + earlier[3::5] + earlier[4::5])
    wanted = [generated(n, changed=(0.0, 0.4, 0.9)[n % 3], faults=True) for n in range(OBJECTS)]
    theirs = accepted(kubectl, "apply", "--dry-run=server", objects=wanted)

    direct = Kubectl(tmp_path, member.url, member.ca_file)
    arguments = ("--kubeconfig", direct.kubeconfig, "-n", namespace, "-o", "json")
    done = skewgate("preflight", *arguments, "-f", saved(kubectl, wanted))
    results = json.loads(done.stdout)["results"]
    assert [r for r in results if (r["verdict"] != "refused") != (r["name"] in theirs)] == []
    assert SECRET not in done.stdout
    outcomes = Counter((each["name"] in installed, each["name"] in theirs) for each in results)
    assert len(outcomes) == 4
    assert min(outcomes[True, True], outcomes[True, False]) > OBJECTS / 10

    if member.release == "1.34":
        updates = [each for each in wanted if each["metadata"]["name"] in installed & theirs]
        patched = kubectl.json("apply", "--dry-run=server", "-f", saved(kubectl, updates))["items"]
        for manifest, expected in zip(updates, patched, strict=True):
            assert content(patched_by_us(member, namespace, manifest)) == content(expected)


def patched_by_us(member, namespace, manifest):
    api_version, kind = manifest["apiVersion"], manifest["kind"]
    root = f"/apis/{api_version}" if "/" in api_version else "/api/v1"
    path = f"{root}/namespaces/{namespace}/{kind.lower()}s/{manifest['metadata']['name']}"
    schema, live = current.schema(api_version, kind), member.request("GET", path).json()
    patch = apply_patch(as_applied(manifest, namespace), live, schema or ANYTHING, restates=True)
    headers = {"Content-Type": STRATEGIC_PATCH if schema else MERGE_PATCH}
    return member.request("PATCH", f"{path}?dryRun=All", patch, ADMIN_TOKEN, headers).json()


def content(obj):
    obj["metadata"].pop("managedFields", None)
    return obj
