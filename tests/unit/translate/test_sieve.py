"""The sieve passes only what the pipeline would send on as it is, and it passes what is usual."""

import asyncio
import json
from dataclasses import replace

import pytest

from gateway.http.stream import CLOSED
from gateway.kube.codec.documents import MAX_DEPTH, dump
from gateway.kube.codec.media_types import JSON, MERGE_PATCH
from gateway.kube.schema import current, history
from gateway.kube.translate.glance import Body
from gateway.kube.translate.kinds.model import plain
from gateway.kube.translate.member.catalog import WRITES_PER_LOOKUP
from gateway.kube.translate.objects.review import watched_fields
from gateway.kube.translate.objects.samples import sample
from gateway.kube.translate.objects.undo import PREFIXES
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.quirks.apply import records
from gateway.kube.translate.rules import RULES
from gateway.kube.translate.rules.model import lossy
from gateway.kube.translate.rules.place import MemberFacts, follow
from gateway.kube.translate.short_way import WriteFilter
from tests.unit.translate.current_objects import (
    deployment,
    hardened,
    new,
    newer_fields,
    plain_objects,
)
from tests.unit.translate.old_member import keys_in
from tests.unit.translate.test_writes import PATH, checker, member, send, write

__all__ = ["member"]

REQUESTS = {
    "create": ("POST", PATH, JSON),
    "update": ("PUT", f"{PATH}/shop", JSON),
    "update of status": ("PUT", f"{PATH}/shop/status", JSON),
    "patch": ("PATCH", f"{PATH}/shop", MERGE_PATCH),
}
# Names that rules react to. They are listed here, so that one that a rule's `words` lack shows.
WORDS = [
    *("kubernetes.io/os", "beta.kubernetes.io/arch", "topology.kubernetes.io/zone"),
    *("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"),
    *("batch.kubernetes.io/job-name", "metadata.labels['apps.kubernetes.io/pod-index']"),
    *("kube-root-ca.crt", "system-node-critical", "extensions/v1beta1", "ordinary"),
]


class Judges:
    """The sieve and the pipeline's glance, for one release."""

    def __init__(self, minor):
        self._minor, self._filters = minor, {}

    def view(self, obj):
        version, kind = obj["apiVersion"], obj["kind"]
        facts = MemberFacts(self._minor, False, True, True)
        fields = history.presumed_schema(version, kind, self._minor)
        return View(plain(version, kind, ""), version, version, fields, facts)

    def passes(self, obj, verb="create", body=None):
        """It fails if the body passes and the pipeline has work."""
        view, request = self.view(obj), write(body or dump(obj), *REQUESTS[verb])
        if (key := (view.served, view.kind.name, verb)) not in self._filters:
            self._filters[key] = WriteFilter.of(view, verb.partition(" ")[0], "status" in verb)
        if passes := self._filters[key].passes(request):
            decoded = Body.of(request, view)
            for has_release in (False, True):
                known = replace(view, facts=replace(view.facts, has_release=has_release))
                assert decoded.glance(known) is None, (verb, request.body)
        return passes


@pytest.fixture(scope="module", params=[14, 18, 28, 34])
def judges(request):
    return Judges(request.param)


@pytest.fixture(scope="module")
def concerned():
    """For each rule and each gated field: objects that set the field, with many values."""
    kinds = sorted(current.resources(), key=lambda each: (each.kind != "Deployment", each))
    stable = [each for each in kinds if each.api_version.endswith(("v1", "v2"))]
    kind_with = {key: each for each in reversed(stable) for key in keys_in([each.schema])}
    objects = list(newer_fields().values())
    for key in sorted({*RULES, *watched_fields()} & kind_with.keys()):
        version, name, *_ = kind = kind_with[key]
        view = View(plain(version, name, ""), version, version, kind.schema)
        for rule in RULES.get(key, [lossy(key, "")]):
            obj, (*steps, last) = sample(view, key, rule) or (None, [None])
            if obj is None:  # it is in a status
                continue
            usual = follow(obj, (*steps, last))
            names = [rule.key, *PREFIXES] if rule.key else WORDS if rule.releases else []
            for value in usual, None, *({n: "true"} if type(usual) is dict else n for n in names):
                follow(obj, steps)[last] = value
                objects.append(json.loads(dump(obj)))
    return objects


@pytest.mark.parametrize("verb", REQUESTS)
def test_whatever_a_rule_concerns_is_left_to_the_pipeline(judges, concerned, verb):
    passed = [judges.passes(obj, verb) for obj in concerned]
    assert not all(passed)
    assert any(passed) or verb != "create"


def test_usual_objects_pass(judges):
    usual = deployment(
        nodeSelector={"disk": "fast"},
        tolerations=[{"key": "spot", "operator": "Exists"}],
        volumes=[{"name": "v", "configMap": {"name": "shop"}}],
    )
    usual["metadata"] |= {"annotations": {"a": '{"b": "c"}'}, "creationTimestamp": None}
    assert judges.passes(usual)
    assert sum(map(judges.passes, plain_objects())) > len(plain_objects()) / 2


def test_a_field_that_the_member_has_passes_unless_a_stand_in_may_be_stored():
    assert Judges(34).passes(hardened(), "update")
    assert not Judges(22).passes(hardened(), "update")


@pytest.mark.parametrize(
    "members",
    [
        rb'"spec":{"template":{"spec":{"hostUser\u0073":false}}}',
        rb'"spec":{"template":{"spec":{"hostUsers":false}}},"spec":{}',
        rb'"metadata":{"annotations":{"\u0061dapted.skewgate.io\/grpc":"[]"}}',
    ],
)
def test_no_spelling_hides_a_field(judges, members):
    assert not judges.passes(deployment(), body=b"{%b}" % members)


@pytest.mark.parametrize(
    "members",
    [
        b'"Spec":{}',
        b'"spec":{"unknown":1}',
        b'"spec":{"replicas":1,"replicas":2}',
        rb'"spec":{},"sp\u0065c":{}',
        b'"spec":{"replicas":{"a":1,"a":1}}',
        rb'"metadata":{"name":"\u003a","labels":{"a":"1","a":"2"}}',
        b'"metadata":{"managedFields":[{"fieldsV1":{"f:a":{},"f:a":{}}}]}',
        b'"metadata":{"managedFields":[{"fieldsV1":%b1%b}]}'
        % (b'{"a":' * MAX_DEPTH, b"}" * MAX_DEPTH),
        b'"kind":"\xff"',
        b'"spec":{"replicas":1e999}',
        b'"spec":{"replicas":1%b}' % (b"0" * 400),
        b"}{",
    ],
    ids=lambda members: members[:40].decode("latin-1"),
)
def test_what_an_old_member_would_not_report_is_left_to_the_pipeline(members):
    assert not OLD.passes(deployment(), body=b"{%b}" % members)


OLD = Judges(18)


def test_a_current_member_is_left_to_report_unknown_fields():
    assert Judges(34).passes(deployment(unknown=True))


def test_a_quirk_has_its_say(judges):
    secret = new("v1", "Secret")
    assert judges.passes(secret)
    secret["metadata"]["annotations"] = {f"{records.PREFIX}kubectl": "{}"}
    assert not judges.passes(secret)


def test_a_patch_that_may_remove_a_stand_in_does_not_pass():
    assert OLD.passes(deployment(), "patch", b'{"spec":{"replicas":2}}')
    assert not OLD.passes(deployment(), "patch", b'{"spec":{"template":{"metadata":null}}}')


async def test_many_writes_make_the_gateway_learn_the_release(member):
    member.look_ups[b"/version"] = 200, {"gitVersion": "v1.34.0"}
    handle = checker(member)
    for _ in range(WRITES_PER_LOOKUP):
        handle(write(deployment()), CLOSED)
    assert (len(member.requests), member.asked) == (WRITES_PER_LOOKUP, [])
    await asyncio.wait(asyncio.all_tasks() - {asyncio.current_task()})
    handle(request := write(hardened()), CLOSED)
    assert (member.requests[-1], member.asked) == (request, [b"/version"])


async def test_an_update_keeps_the_owners_although_the_release_was_seen_long_ago(
    member, monkeypatch
):
    member.look_ups[b"/version"] = 200, {"gitVersion": "v1.15.0"}
    stored = deployment()
    stored["metadata"]["annotations"] = owners = {f"{records.PREFIX}kubectl": "{}"}
    member.status, member.stores = 200, lambda body: dump(stored)
    monkeypatch.setattr("gateway.kube.translate.member.catalog.Catalog._expiry", lambda self: 0)
    handle = checker(member)
    await send(handle, write(hardened()))
    await send(handle, write(deployment(), *REQUESTS["update"]))
    assert json.loads(member.requests[-1].body)["metadata"]["annotations"] == owners
