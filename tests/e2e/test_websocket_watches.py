"""A watch over WebSocket in a version that the gateway adds, beside a real 1.34's."""

import base64
import contextlib
import json

import pytest
import websocket

from tests.e2e.translating import holds
from tests.lab.cluster import ADMIN_TOKEN, VIEWER_TOKEN
from tests.lab.gateway import eventually
from tests.unit.translate.manifests import collection, cron_job

PROTOCOL = "base64.binary.k8s.io"


def in_header(token):
    return {"header": [f"Authorization: Bearer {token}"]}


def as_from_a_browser(token):
    encoded = base64.urlsafe_b64encode(token.encode()).decode().rstrip("=")
    return {"subprotocols": [f"base64url.bearer.authorization.k8s.io.{encoded}", PROTOCOL]}


@pytest.fixture
def watch(old_or_new_member, shared_gateway):
    """watch(query, **options) opens one on the CronJobs of a new namespace."""
    name, gateway = old_or_new_member.name, shared_gateway
    path = collection("CronJob", "batch/v1", old_or_new_member.new_namespace())
    with contextlib.ExitStack() as stack:

        def opened(query="", **options):
            root = gateway.url(name).replace("https", "wss", 1)
            url = f"{root}{path}?watch=1&resourceVersion=0{query}"
            options["sslopt"] = {"ca_certs": gateway.ca_file}
            connection = websocket.create_connection(url, 30, **options)
            stack.callback(connection.shutdown)
            return connection

        opened.create = lambda obj: gateway.request(name, "POST", path, obj, ADMIN_TOKEN)
        yield opened


@pytest.mark.parametrize("credential", [as_from_a_browser, in_header])
def test_each_event_is_a_text_message_in_the_version_asked_for(watch, credential):
    opened = watch(**credential(ADMIN_TOKEN))
    assert opened.subprotocol == (PROTOCOL if credential is as_from_a_browser else None)
    large = cron_job("large")
    large["metadata"]["annotations"] = {"note": "ü" * 50_000}
    for obj in (cron_job(), large):
        assert watch.create(obj).status == 201
        opcode, message = opened.recv_data()
        assert (opcode, json.loads(message)["type"]) == (websocket.ABNF.OPCODE_TEXT, "ADDED")
        assert holds(json.loads(message)["object"], obj)


def test_a_ping_is_answered_and_a_close_ends_the_watch(watch, shared_gateway):
    opened = watch(**in_header(ADMIN_TOKEN))
    opened.send("ignored")
    opened.ping("there?")
    assert opened.recv_data(control_frame=True) == (websocket.ABNF.OPCODE_PONG, b"there?")
    opened.send_close()
    assert opened.recv_frame().opcode == websocket.ABNF.OPCODE_CLOSE
    eventually(lambda: not shared_gateway.metric("skewgate_in_flight", kind="watch"))


@pytest.mark.parametrize("credential", [as_from_a_browser, in_header])
@pytest.mark.parametrize(("token", "status"), [(VIEWER_TOKEN, 403), ("wrong", 401)])
def test_a_caller_that_may_not_watch_gets_the_members_refusal(watch, credential, token, status):
    with pytest.raises(websocket.WebSocketBadStatusException) as refused:
        watch(**credential(token))
    assert refused.value.status_code == status


@pytest.mark.parametrize("old_or_new_member", ["1.16"], indirect=True)
def test_a_streaming_list_that_would_never_complete_is_refused(watch):
    with pytest.raises(websocket.WebSocketBadStatusException) as refused:
        watch("&sendInitialEvents=true&resourceVersionMatch=NotOlderThan", **in_header(ADMIN_TOKEN))
    assert refused.value.status_code == 422
