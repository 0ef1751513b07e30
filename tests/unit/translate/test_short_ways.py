"""Writes that take a short way through the pipeline, and those beside them that must not."""

import json

import pytest

from gateway.http.failures import caller_left
from gateway.http.stream import CLOSED
from gateway.kube.codec.documents import dump
from gateway.kube.codec.media_types import JSON, STRATEGIC_PATCH
from gateway.kube.translate.objects import convert
from gateway.kube.translate.objects.undo.adapted import PREFIX
from gateway.net.budget import Budget
from tests.unit.translate.current_objects import RUNTIME_DEFAULT, deployment, hardened
from tests.unit.translate.old_member import old_view
from tests.unit.translate.test_writes import PATH, Answer, checker, member, send, write

__all__ = ["member"]

APPARMOR = "container.apparmor.security.beta.kubernetes.io/"


def confined():
    obj = deployment(securityContext={"appArmorProfile": RUNTIME_DEFAULT})
    obj["spec"]["template"]["spec"]["containers"].append({"name": "log", "image": "log:1"})
    return obj


def annotations(obj):
    return obj["spec"]["template"]["metadata"]["annotations"]


@pytest.fixture
def stored(member):
    obj = convert.to_member(old_view(confined()), confined()).obj
    obj["metadata"]["resourceVersion"] = "7"
    member.status, member.stores = 200, lambda body: dump(obj)
    return obj


@pytest.fixture
def translated(monkeypatch):
    """Has an entry for each whole object that was translated."""
    calls, convert_one = [], convert.in_served_version
    monkeypatch.setattr(convert, "in_served_version", lambda *a: calls.append(a) or convert_one(*a))
    return calls


def container_patch(**container):
    patch = {"spec": {"template": {"spec": {"containers": [container]}}}}
    return write(patch, "PATCH", f"{PATH}/shop", STRATEGIC_PATCH)


def unfinished(obj):
    request = write(obj)
    body, request.body, request.complete = request.body, b"", False
    request.headers.append((b"Content-Length", b"%d" % len(body)))
    request.account = Budget(10**9).account("old")
    return request, body


def test_a_small_write_that_needs_nothing_takes_no_task_although_it_comes_in_pieces(member):
    request, body = unfinished(deployment())
    stream = checker(member)(request, CLOSED)  # with no event loop, a task would raise
    stream.write(body[:50])
    assert (member.requests, request.account.used) == ([], 50)
    stream.finish(body[50:])
    assert [(each.body, each.complete) for each in member.requests] == [(body, True)]
    assert request.account.used == 0


@pytest.mark.parametrize("is_shed", [False, True])
async def test_a_small_write_that_is_cut_short_never_goes_on(member, is_shed):
    (request, body), reply = unfinished(deployment()), Answer()
    stream = checker(member)(request, reply)
    stream.write(body)
    stream.shed() if is_shed else stream.abort(caller_left())
    stream.finish()
    assert (member.requests, request.account.used) == ([], 0)


async def test_a_new_image_goes_on_byte_for_byte(member, stored, translated):
    request = container_patch(name="log", image="log:2")
    await send(checker(member), request)
    assert (member.requests[-1].body, translated) == (request.body, [])


async def test_a_new_container_gets_the_profile_of_its_pod(member, stored):
    await send(checker(member), container_patch(name="new", image="new:1"))
    assert annotations(json.loads(member.requests[-1].body))[f"{APPARMOR}new"] == "runtime/default"


async def test_a_new_image_brings_back_a_field_that_the_member_has_gained(member, stored):
    stored["spec"] = convert.to_member(old_view(hardened()), hardened()).obj["spec"]
    member.look_ups[b"/version"] = 200, {"gitVersion": "v1.28.0"}
    member.by_kind["apps/v1", "Deployment"] = old_view(hardened(), "seccompProfile").member
    await send(checker(member), container_patch(name="app", image="app:2"))
    pod = json.loads(member.requests[-1].body)["spec"]["template"]["spec"]
    assert pod["securityContext"] == {"seccompProfile": RUNTIME_DEFAULT}


async def test_a_patch_that_leaves_the_stand_ins_alone_is_translated_once(
    member, stored, translated
):
    request = container_patch(name="log", args=["--quiet"])
    response = await send(checker(member), request)
    assert (member.requests[-1].body, len(translated)) == (request.body, 1)
    assert response.verdict == ""


@pytest.mark.parametrize("is_spelled_as_today", [True, False])
async def test_an_update_keeps_the_stored_spelling(member, stored, translated, is_spelled_as_today):
    key = f"{PREFIX}appArmorProfile"
    if not is_spelled_as_today:
        annotations(stored)[key] = json.dumps(json.loads(annotations(stored)[key]))
    await send(checker(member), write(confined(), "PUT", f"{PATH}/shop", JSON))
    assert annotations(json.loads(member.requests[-1].body)) == annotations(stored)
    assert (len(translated) == 1) == is_spelled_as_today
