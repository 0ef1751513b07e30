"""A watch with sendInitialEvents, before real API servers."""

import contextlib
import json

import pytest
import websocket

from tests.lab.cluster import ADMIN_TOKEN, VIEWER_TOKEN
from tests.lab.gateway import Gateway
from tests.lab.kubectl import Kubectl

WATCH = "/api/v1/namespaces?watch=true&timeoutSeconds=1"
INITIAL_EVENTS = f"{WATCH}&allowWatchBookmarks=true&sendInitialEvents=true"
STREAMING_LIST = f"{INITIAL_EVENTS}&resourceVersionMatch=NotOlderThan"


@pytest.fixture(scope="module")
def members(lab):
    return {
        "1.16": lab.member("1.16"),
        "1.18": lab.new_member("1.18", ["--anonymous-auth=false"]),
        "1.25": lab.member("1.25"),
        "1.34": lab.member("1.34"),
    }


@pytest.fixture(scope="module")
def gateway(members, tmp_path_factory):
    config = {"clusters": [member.cluster(member.name) for member in members.values()]}
    gateway = Gateway(tmp_path_factory.mktemp("gateway"), config).start()
    yield gateway
    gateway.kill()


@pytest.fixture
def through(gateway):
    def get(member, path, token=ADMIN_TOKEN):
        return gateway.request(member.name, "GET", path, token=token)

    return get


@pytest.mark.parametrize("release", ["1.16", "1.18"])
def test_an_old_member_would_leave_the_client_waiting(members, release):
    reply = members[release].request("GET", STREAMING_LIST)
    assert reply.status == 200
    assert "initial-events-end" not in reply.text


@pytest.mark.parametrize("release", ["1.16", "1.18"])
@pytest.mark.parametrize(
    "options",
    [
        "resourceVersionMatch=NotOlderThan",
        "resourceVersionMatch=NotOlderThan&resourceVersion=0",
        "resourceVersionMatch=Exact&resourceVersion=0&continue=x",
        "resourceVersionMatch=Sometime&resourceVersion=0",
    ],
)
def test_an_old_member_refuses_as_1_25_does(members, through, release, options):
    path = f"{INITIAL_EVENTS}&{options}"
    reply = through(members[release], path)
    assert (reply.status, reply.json()) == (422, members["1.25"].request("GET", path).json())
    assert f"no streaming lists from Kubernetes v{release}." in reply.headers["Warning"]


@pytest.mark.parametrize("token", [None, "wrong", VIEWER_TOKEN])
@pytest.mark.parametrize("release", ["1.16", "1.18"])
def test_a_caller_without_the_right_gets_the_members_own_answer(members, through, release, token):
    member = members[release]
    assert through(member, STREAMING_LIST).status == 422
    direct = member.request("GET", STREAMING_LIST, token=token)
    reply = through(member, STREAMING_LIST, token)
    assert direct.status in (401, 403)
    assert (reply.status, reply.body) == (direct.status, direct.body)


@pytest.mark.parametrize(("release", "status"), [("1.25", 422), ("1.34", 200)])
def test_a_later_member_answers_for_itself(members, through, release, status):
    for _ in range(2):  # before and after the gateway knows the version
        reply = through(members[release], STREAMING_LIST)
        assert (reply.status, "Audit-Id" in reply.headers) == (status, True)


def first_event_over_websocket(url, ca_file, token=ADMIN_TOKEN):
    path = STREAMING_LIST.replace("timeoutSeconds=1", "timeoutSeconds=60")
    options = {"header": [f"Authorization: Bearer {token}"], "sslopt": {"ca_certs": ca_file}}
    opened = websocket.create_connection(url.replace("https", "wss", 1) + path, 30, **options)
    with contextlib.closing(opened):
        return json.loads(opened.recv())


@pytest.mark.parametrize(("token", "status"), [(ADMIN_TOKEN, 422), ("wrong", 401)])
def test_an_old_member_refuses_it_over_websocket_too(members, gateway, token, status):
    with pytest.raises(websocket.WebSocketBadStatusException) as refused:
        first_event_over_websocket(gateway.url(members["1.16"].name), gateway.ca_file, token)
    assert refused.value.status_code == status


def test_a_current_member_answers_for_itself_over_websocket(members, tmp_path, request):
    member = members["1.34"]
    gateway = Gateway(tmp_path, {"clusters": [member.cluster(member.name)]}).start()
    request.addfinalizer(gateway.kill)
    direct = first_event_over_websocket(member.url, member.ca_file)
    for _ in range(2):  # before and after the gateway knows the version
        event = first_event_over_websocket(gateway.url(member.name), gateway.ca_file)
        assert event["type"] == direct["type"]


def test_a_plain_watch_on_an_old_member_is_left_alone(members, through):
    assert '"type":"ADDED"' in through(members["1.16"], WATCH).text


def test_a_real_informer_falls_back_to_list(members, gateway, tmp_path):
    url = gateway.url(members["1.16"].name)
    kubectl = Kubectl(tmp_path, url, gateway.ca_file, env={"KUBE_FEATURE_WatchListClient": "true"})
    result = kubectl.run("wait", "namespace/default", "--for=jsonpath={.status.phase}=Active")
    assert "condition met" in result.stdout
    assert "no streaming lists from Kubernetes v1.16." in result.stderr
