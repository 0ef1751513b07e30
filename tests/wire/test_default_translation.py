"""What translation, which is on by default, may cost a member's discovery and its callers."""

import gzip
import json
import threading

import pytest

from gateway.kube.translate.advertise import discovery
from gateway.kube.translate.member import catalog
from tests.wire.peers import TIMEOUT

ADMIN = "Authorization: Bearer admin"
BATCH = "/clusters/m/apis/batch/v1"


def resource_list(version, *kinds):
    names = [{"name": f"{kind}s", "singularName": kind} for kind in kinds]
    return {"kind": "APIResourceList", "groupVersion": version, "resources": names}


class Documents(dict):
    """A 1.18 member's answers by path. A number is a status, and an Event hangs until it is set."""

    def __init__(self):
        self["/version"] = {"gitVersion": "v1.18.0"}
        self["/apis/batch/v1"] = resource_list("batch/v1", "job")
        self["/apis/batch/v1beta1"] = resource_list("batch/v1beta1", "cronjob")

    def __call__(self, request):
        found = self.get(request.target, 404)
        if request.get("Authorization") != "Bearer admin":
            found = 401
        if isinstance(found, threading.Event):
            found.wait(TIMEOUT)
            found = 503
        if isinstance(found, int):
            return b"HTTP/1.1 %d No\r\nContent-Length: 0\r\n\r\n" % found
        body, head = json.dumps(found).encode(), b"Content-Type: application/json\r\n"
        if request.get("Accept-Encoding"):
            body, head = gzip.compress(body), head + b"Content-Encoding: gzip\r\n"
        return b"HTTP/1.1 200 OK\r\n%sContent-Length: %d\r\n\r\n%s" % (head, len(body), body)


@pytest.fixture(autouse=True)
def _look_ups_are_awaited(monkeypatch):
    monkeypatch.setattr(catalog, "PATIENCE_SECONDS", TIMEOUT)


@pytest.fixture
def member(new_member):
    return new_member(answer=Documents())


def listed(response):
    assert response.status == 200
    return [entry["name"] for entry in json.loads(response.body)["resources"]]


def test_a_document_is_extended_once_and_only_for_callers_that_the_member_accepts(
    stand, monkeypatch
):
    calls, extend = [], discovery.extend_resource_list
    monkeypatch.setattr(discovery, "extend_resource_list", lambda *a: calls.append(extend(*a)))
    for _ in range(3):
        assert listed(stand.ask(BATCH, ADMIN)) == ["jobs", "cronjobs"]
    assert len(calls) == 1
    refused = stand.ask(BATCH, "Authorization: Bearer stranger")
    assert (refused.status, refused.body) == (401, b"")


def test_an_unchanged_document_is_extended_anew_when_another_has_changed(new_stand, member):
    stand = new_stand(member.cluster(discovery={"ttl": "0s"}))
    assert listed(stand.ask(BATCH, ADMIN)) == ["jobs", "cronjobs"]
    del member.answer["/apis/batch/v1beta1"]
    assert listed(stand.ask(BATCH, ADMIN)) == ["jobs"]


@pytest.mark.parametrize("accepted", [[], ["Accept-Encoding: gzip"]])
def test_a_document_that_needs_nothing_keeps_its_encoding(stand, member, accepted):
    whole = member.answer["/apis/batch/v1"] = resource_list("batch/v1", "job", "cronjob")
    body = stand.ask(BATCH, ADMIN, *accepted).body
    assert (gzip.decompress(body) if accepted else body) == json.dumps(whole).encode()


def test_discovery_goes_on_while_look_ups_hang(new_stand, member, monkeypatch):
    stand = new_stand(member.cluster(discovery={"ttl": "0s"}))
    assert listed(stand.ask(BATCH, ADMIN)) == ["jobs", "cronjobs"]
    monkeypatch.setattr(catalog, "PATIENCE_SECONDS", 0.01)
    hang = member.answer["/version"] = member.answer["/apis/batch/v1beta1"] = threading.Event()
    assert listed(stand.ask(BATCH, ADMIN)) == ["jobs", "cronjobs"]
    hang.set()


@pytest.mark.parametrize("path", ["/apis/batch/v1", "/openapi/v2"])
def test_a_member_that_may_be_current_answers_although_look_ups_fail(stand, member, path):
    documents, failed = member.answer, b"HTTP/1.1 500 No\r\nContent-Length: 0\r\n\r\n"
    documents["/openapi/v2"] = {"definitions": {}}
    member.answer = lambda asked: failed if asked.get("Cache-Control") else documents(asked)
    response = stand.ask(f"/clusters/m{path}", ADMIN)
    assert (response.status, response.body) == (200, json.dumps(documents[path]).encode())


def test_a_failed_version_is_remembered_for_that_caller_alone(stand, member):
    documents, asked = member.answer, []
    documents["/version"] = 500
    member.answer = lambda request: asked.append(request.target) or documents(request)
    for _ in range(3):
        assert listed(stand.ask(BATCH, ADMIN)) == ["jobs", "cronjobs"]
    assert asked.count("/version") == 1
    stand.ask(BATCH, ADMIN, "Impersonate-User: other")
    assert asked.count("/version") == 2


def test_a_404_for_version_does_not_turn_translation_off_for_good(stand, member, monkeypatch):
    monkeypatch.setattr(catalog, "NOT_KUBERNETES_SECONDS", 0)
    version = member.answer.pop("/version")
    assert listed(stand.ask(BATCH, ADMIN)) == ["jobs"]
    member.answer["/version"] = version
    assert listed(stand.ask(BATCH, ADMIN)) == ["jobs", "cronjobs"]
