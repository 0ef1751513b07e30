"""The kubernetes Python client through the gateway."""

import json
from functools import partial

import pytest
from kubernetes import client, stream, watch

from tests.e2e.checking import checking_gateway
from tests.lab.cluster import ADMIN_TOKEN, VIEWER_TOKEN
from tests.lab.kubelet import Kubelet
from tests.unit.translate.current_objects import service


@pytest.fixture
def member(old_or_new_member):
    return old_or_new_member


@pytest.fixture
def namespace(member):
    return member.new_namespace()


def connect(gateway, cluster, token=ADMIN_TOKEN):
    configuration = client.Configuration(host=gateway.url(cluster))
    configuration.ssl_ca_cert = str(gateway.ca_file)
    configuration.api_key = {"BearerToken": f"Bearer {token}"}
    return client.CoreV1Api(client.ApiClient(configuration))


@pytest.fixture
def core_api(shared_gateway, member):
    return partial(connect, shared_gateway, member.name)


@pytest.fixture
def pod(member, tmp_path):
    with Kubelet(tmp_path, member) as kubelet:
        yield kubelet.new_pod()


def config_map(name):
    return client.V1ConfigMap(metadata=client.V1ObjectMeta(name=name), data={"name": name})


def test_created_objects_are_listed_page_by_page(core_api, namespace):
    api = core_api()
    for name in ("a", "b", "c"):
        api.create_namespaced_config_map(namespace, config_map(name))

    first = api.list_namespaced_config_map(namespace, limit=2)
    rest = api.list_namespaced_config_map(namespace, limit=2, _continue=first.metadata._continue)

    assert [item.data["name"] for item in first.items] == ["a", "b"]
    assert [item.data["name"] for item in rest.items] == ["c"]


def test_a_watch_yields_each_change_before_the_next_is_made(core_api, namespace):
    api = core_api()
    api.create_namespaced_config_map(namespace, config_map("a"))
    events = watch.Watch().stream(api.list_namespaced_config_map, namespace, timeout_seconds=60)
    changes = ((event["type"], event["object"].data) for event in events)

    assert next(changes) == ("ADDED", {"name": "a"})
    api.patch_namespaced_config_map("a", namespace, {"data": {"name": "b"}})
    assert next(changes) == ("MODIFIED", {"name": "b"})
    api.delete_namespaced_config_map("a", namespace)
    assert next(changes) == ("DELETED", {"name": "b"})
    events.close()


def test_a_watch_that_the_member_ends_ends_cleanly(core_api, namespace):
    api = core_api()
    api.create_namespaced_config_map(namespace, config_map("a"))
    events = watch.Watch().stream(api.list_namespaced_config_map, namespace, timeout_seconds=2)
    assert [event["type"] for event in events] == ["ADDED"]


def test_a_refusal_raises_with_the_members_status(core_api, namespace):
    with pytest.raises(client.ApiException) as refusal:
        core_api(VIEWER_TOKEN).list_namespaced_secret(namespace)
    assert refusal.value.status == 403
    assert 'User "viewer" cannot list' in json.loads(refusal.value.body)["message"]


def test_exec_runs_over_websocket(core_api, pod):
    session = stream.stream(
        core_api().connect_get_namespaced_pod_exec,
        pod.name,
        pod.namespace,
        command=["sh", "-c", 'read -r name; echo "hello $name"; echo trouble >&2; exit 3'],
        stdin=True,
        stdout=True,
        stderr=True,
        _preload_content=False,
    )
    session.write_stdin("world\n")
    session.run_forever(timeout=60)

    assert session.read_stdout(timeout=0) == "hello world\n"
    assert session.read_stderr(timeout=0) == "trouble\n"
    assert session.returncode == 3


def test_deleting_a_service_returns_it_under_emulate(member, tmp_path):
    with checking_gateway([member], tmp_path) as through:
        cluster = through(member.release)
        cluster.create(service())
        api = connect(cluster.gateway, cluster.name)
        deleted = api.delete_namespaced_service("shop", cluster.namespace)
    assert (deleted.metadata.name, deleted.spec.ports[0].port) == ("shop", 80)
