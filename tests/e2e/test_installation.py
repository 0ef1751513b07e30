"""Applying and removing an install's objects, on the oldest and the newest API server."""

import base64
import json

import pytest

from gateway.config.files import Files
from gateway.errors import CommandError
from gateway.install import pods
from gateway.install.installation import Installation
from gateway.install.manifests import manifest, object_path
from gateway.install.rollout import wait_until_ready
from gateway.karmada.client.api import Api
from tests.e2e.karmada.helpers import settings
from tests.lab.cluster import VIEWER_TOKEN
from tests.lab.kubectl import Kubectl

RBAC = "rbac.authorization.k8s.io/v1"
STARTED = "2026-01-01T00:00:00Z"
READ_PODS = {"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}


@pytest.fixture
def server(old_or_new_member):
    return old_or_new_member


@pytest.fixture
def namespace(server):
    return server.new_namespace()


@pytest.fixture
def said():
    return []


def client_of(server, folder, **user):
    kubeconfig = Kubectl(folder, server.url, server.ca_file, **user).kubeconfig
    return Api(settings(kubeconfig), Files(), "the member")


@pytest.fixture
async def installation(server, said, tmp_path):
    async with client_of(server, tmp_path) as api:
        yield Installation(api, "test", said.append)


def objects(namespace, image="skewgate:1", memory="64Mi", release=None):
    labels = {"app": "gateway"}
    main = pods.gateway_container(
        image, {"https": 8443}, {"limits": {"memory": memory}}, ["config"]
    )
    template = pods.pod_template(labels, main, {"config": {"configMap": {"name": "a"}}}, release)
    spec = {"replicas": 2, "selector": {"matchLabels": labels}, "template": template}
    return [
        manifest("v1", "Namespace", namespace),
        manifest(RBAC, "Role", "a", namespace, rules=[READ_PODS]),
        manifest("v1", "Secret", "a", namespace, data={"key": base64.b64encode(b"k").decode()}),
        manifest("v1", "ConfigMap", "a", namespace, data={"skewgate.yaml": image}),
        manifest("apps/v1", "Deployment", "a", namespace, spec=spec),
    ]


def edit(server, obj, patch, subresource=""):
    headers = {"Content-Type": "application/strategic-merge-patch+json"}
    path = object_path(obj) + subresource
    reply = server.request("PATCH", path, json.dumps(patch), headers=headers)
    assert reply.status == 200, reply.text


async def test_an_upgrade_keeps_the_users_settings_and_mends_the_rest(
    installation, server, namespace
):
    release = await installation.release()
    first = _, role, secret, config, deployment = objects(namespace, release=release)
    assert await installation.obstacles(first) == []
    assert await installation.apply(first)
    assert not await installation.apply(first)
    assert "annotations" not in (await installation.read(secret))["metadata"]

    pod = {"nodeSelector": {"a": "b"}, "containers": [{"name": "skewgate", "args": ["demo"]}]}
    edit(server, deployment, {"spec": {"replicas": 5, "template": {"spec": pod}}})
    edit(server, config, {"data": {"skewgate.yaml": "mine"}})
    edit(server, role, {"rules": []})
    second = objects(namespace, "skewgate:2", "96Mi", release)
    assert await installation.apply(second)
    assert not await installation.apply(second)

    spec = (await installation.read(deployment))["spec"]
    [main] = spec["template"]["spec"]["containers"]
    assert (spec["replicas"], spec["template"]["spec"]["nodeSelector"]) == (5, {"a": "b"})
    assert (main["image"], main["args"][0]) == ("skewgate:2", "serve")
    assert main["resources"] == {"limits": {"memory": "96Mi"}}
    assert (await installation.read(config))["data"] == {"skewgate.yaml": "mine"}
    assert (await installation.read(role))["rules"] == [READ_PODS]


async def test_objects_of_others_are_neither_changed_nor_removed(installation, server, namespace):
    wanted = space, role, secret, config, deployment = objects(namespace)
    helm = {"name": "a", "annotations": {"meta.helm.sh/release-name": "gw"}}
    server.create(f"/api/v1/namespaces/{namespace}/configmaps", {"metadata": helm})
    server.create(f"/api/v1/namespaces/{namespace}/secrets", secret)
    server.create(f"/apis/{RBAC}/namespaces/{namespace}/roles", role)

    by_hand, by_helm = await installation.obstacles(wanted)
    assert f"Secret {namespace}/a exists" in by_hand
    assert "Helm release gw" in by_helm
    with pytest.raises(CommandError, match="did not make it"):
        await installation.apply(wanted)
    await installation.apply([space, role, deployment])
    assert await installation.remove(wanted)
    assert not await installation.remove(wanted)
    left = [await installation.read(each) for each in (space, role, secret, config, deployment)]
    assert [bool(each) for each in left] == [True, True, True, True, False]
    assert left[0]["status"]["phase"] == "Active"


async def test_every_missing_right_is_named_at_once(server, namespace, tmp_path):
    async with client_of(server, tmp_path, token=VIEWER_TOKEN) as api:
        found = await Installation(api, "test", print).obstacles(objects(namespace)[1:])
    assert [each.partition("the right to ")[2] for each in found] == [
        f"{right} in the namespace {namespace}"
        for right in (
            "get, create, patch roles.rbac.authorization.k8s.io",
            "get, create, patch secrets",
            "get, create, patch configmaps",
            "get, create, patch deployments.apps",
            "get pods",  # which the Role grants
        )
    ]


async def test_waiting_says_what_holds_a_deployment_up(installation, server, namespace, said):
    *_, deployment = wanted = objects(namespace)
    await installation.apply(wanted)
    status = {"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2}
    edit(server, deployment, {"status": status}, "/status")
    template = deployment["spec"]["template"]
    pod = manifest("v1", "Pod", "a", namespace, {"app": "gateway"}, spec=template["spec"])
    server.create(f"/api/v1/namespaces/{namespace}/pods", pod)
    waiting = {"waiting": {"reason": "ErrImagePull", "message": "not found"}}
    containers = [{"name": "skewgate", "state": waiting}]
    edit(server, pod, {"status": {"containerStatuses": containers}}, "/status")

    with pytest.raises(CommandError, match="0 of 2 pods are available; ErrImagePull: not found"):
        await wait_until_ready(installation.api, wanted, 0, said.append)
    containers = [
        {"name": "skewgate", "ready": False, "state": {"running": {"startedAt": STARTED}}}
    ]
    edit(server, pod, {"status": {"containerStatuses": containers}}, "/status")
    with pytest.raises(CommandError, match=r"available; a runs, but is not ready$"):
        await wait_until_ready(installation.api, wanted, 0, said.append)
    edit(server, deployment, {"status": {"readyReplicas": 2, "availableReplicas": 2}}, "/status")
    await wait_until_ready(installation.api, wanted, 0, said.append)
    assert said[-1] == f"Deployment {namespace}/a is ready."
