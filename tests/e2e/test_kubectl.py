"""Everyday kubectl through the gateway, over both of the listener's protocols."""

import json

import pytest

from tests.lab.cluster import VIEWER_TOKEN
from tests.lab.kubectl import Kubectl
from tests.lab.processes import eventually


@pytest.fixture
def member(old_or_new_member):
    return old_or_new_member


@pytest.fixture
def namespace(member):
    return member.new_namespace()


@pytest.fixture(params=[0, 1], ids=["h2", "http1"])
def listener(request):
    return request.param


@pytest.fixture
def new_kubectl(shared_gateway, listener, member, namespace, tmp_path):
    url = shared_gateway.url(member.name, listener=listener)
    return lambda **options: Kubectl(
        tmp_path, url, shared_gateway.ca_file, namespace=namespace, **options
    )


@pytest.fixture
def kubectl(new_kubectl):
    return new_kubectl()


@pytest.fixture
def config_maps(namespace):
    return f"/api/v1/namespaces/{namespace}/configmaps"


def config_map(name, **data):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data}


def test_get_shows_what_the_member_holds(kubectl, member, config_maps):
    created = member.create(config_maps, config_map("settings", colour="blå"))
    assert kubectl.json("get", "configmap", "settings", "--show-managed-fields") == created
    assert kubectl.run("get", "configmaps").stdout.split()[:5] == [
        *("NAME", "DATA", "AGE"),
        *("settings", "1"),
    ]


def test_kubectl_speaks_the_protocol_that_the_listener_prefers(
    kubectl, listener, shared_gateway, namespace
):
    kubectl.run("get", "configmaps", f"--as={namespace}", "--as-group=system:masters")
    entry = shared_gateway.wait_for_log(event="request", resource="configmaps", user=namespace)
    assert entry["caller_tls"] == "1.3"
    assert entry["caller_protocol"] == ["h2", "http/1.1"][listener]


def test_apply_patch_and_delete_change_the_member(kubectl, member, config_maps):
    def stored():
        return member.request("GET", f"{config_maps}/settings")

    kubectl.run("apply", "-f-", input=config_map("settings", colour="red", size="9"))
    assert stored().json()["data"] == {"colour": "red", "size": "9"}

    kubectl.run("apply", "-f-", input=config_map("settings", colour="green"))
    assert stored().json()["data"] == {"colour": "green"}

    patch = [{"op": "add", "path": "/data/shape", "value": "round"}]
    kubectl.run("patch", "configmap", "settings", "--type=json", "-p", json.dumps(patch))
    assert stored().json()["data"] == {"colour": "green", "shape": "round"}

    kubectl.run("delete", "configmap", "settings")
    assert stored().status == 404


def test_an_object_near_the_size_limit_goes_in_and_comes_back(kubectl):
    text = "".join(f"{number:09}\n" for number in range(100_000))
    created = kubectl.json("create", "--validate=false", "-f-", input=config_map("big", text=text))
    assert created["data"] == {"text": text}


def test_explain_reads_the_members_schema(kubectl):
    assert "restartPolicy" in kubectl.run("explain", "pod.spec").stdout


def test_api_resources_are_those_of_the_member(kubectl, member, tmp_path):
    direct = Kubectl(tmp_path, member.url, member.ca_file)
    listed = kubectl.run("api-resources", "-o", "name").stdout.split()
    assert "deployments.apps" in listed
    assert sorted(listed) == sorted(direct.run("api-resources", "-o", "name").stdout.split())


def test_a_watch_shows_each_change_before_the_next_is_made(kubectl, member, config_maps):
    member.create(config_maps, config_map("first"))
    with kubectl.start("get", "configmaps", "--watch", "--output-watch-events") as watch:
        assert watch.read_until("first").split()[0] == "ADDED"
        member.create(config_maps, config_map("second"))
        assert watch.read_line().split()[:2] == ["ADDED", "second"]
        member.request("DELETE", f"{config_maps}/first")
        assert watch.read_line().split()[:2] == ["DELETED", "first"]


def test_impersonation_gives_the_rights_of_the_named_user_and_groups(kubectl):
    kubectl.run("create", "role", "reader", "--verb=list", "--resource=configmaps")
    kubectl.run("create", "rolebinding", "reader", "--role=reader", "--group=ops,night")

    def list_as(*groups):
        flags = [f"--as-group={group}" for group in groups]
        return kubectl.run("get", "configmaps", "--as=tenant", *flags, check=False)

    eventually(lambda: list_as("dev", "ops,night").returncode == 0)
    # Joined with a comma, these two would be the group that has the right.
    assert 'User "tenant" cannot list resource "configmaps"' in list_as("ops", "night").stderr


def test_a_user_with_no_rights_gains_none(new_kubectl):
    viewer = new_kubectl(token=VIEWER_TOKEN)
    refused = viewer.run("get", "secrets", check=False)
    assert 'User "viewer" cannot list resource "secrets"' in refused.stderr
    disguised = viewer.run("get", "secrets", "--as=admin", check=False)
    assert 'User "viewer" cannot impersonate' in disguised.stderr


def test_a_wrong_token_is_told_to_log_in(new_kubectl):
    result = new_kubectl(token="wrong-token").run("get", "pods", check=False)
    assert "You must be logged in to the server" in result.stderr
