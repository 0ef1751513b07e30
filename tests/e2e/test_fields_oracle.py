"""The field rules, against what real API servers of several releases do."""

import json
import os
import re

import pytest

from gateway.kube.schema import history
from gateway.kube.translate.objects.review import NO_RULE
from gateway.kube.translate.rules import RULES
from gateway.kube.translate.rules.model import ALWAYS
from gateway.kube.translate.rules.place import field_key
from tests.e2e.checking import APPLY, checking_gateway, warnings
from tests.e2e.translating import holds
from tests.e2e.version_table import PAGE, page_with_versions
from tests.lab import field_history
from tests.unit.translate.current_objects import collection_of, new, newer_fields, plain_objects

RELEASES = os.environ.get("FIELD_RELEASES", "1.15 1.16 1.18 1.25 1.34").split()
JSON, YAML = "application/json", "application/yaml"


@pytest.fixture(scope="module")
def members(lab):
    return [lab.member(each) for each in RELEASES]


@pytest.fixture(scope="module")
def through(members, tmp_path_factory):
    with checking_gateway(members, tmp_path_factory.mktemp("gateway")) as through:
        yield through


@pytest.fixture(scope="module")
def defaulted(through):
    """Every kind as a current control plane stores it, less what that one server has allocated."""
    newest = through("1.34")
    found = []
    for obj in plain_objects():
        obj = json.loads(
            json.dumps(obj).replace('"kind": "Pod"}', f'"namespace": "{newest.namespace}"}}')
        )
        reply = newest.member.request("POST", f"{newest.collection(obj)}?dryRun=All", obj)
        assert reply.status == 201, reply.text
        found.append(_as_karmada_sends(reply.json()))
    return newest.namespace, found


def _as_karmada_sends(obj):
    del obj["metadata"]["uid"]
    spec = obj.get("spec", {})
    if obj["kind"] == "Job":
        del spec["selector"], spec["template"]["metadata"]["labels"], obj["metadata"]["labels"]
    if obj["kind"] == "Service" and spec.get("clusterIP") not in (None, "None"):
        del spec["clusterIP"], spec["clusterIPs"]
        spec["ports"][0].pop("nodePort", None)
    return obj


@pytest.mark.parametrize("release", ["1.15", "1.16", "1.18", "1.25"])
def test_every_default_of_a_current_server_is_done_anyway(through, defaulted, release):
    cluster, (namespace, objects) = through(release), defaulted
    complaints = {}
    for obj in objects:
        if release == "1.15" and "dataSource" in obj.get("spec", {}):
            continue  # it cannot clone a claim
        obj = json.loads(json.dumps(obj).replace(namespace, cluster.namespace))
        reply = cluster.dry_run(obj)
        ours = [each for each in warnings(reply) if "skewgate" in each or "unknown" in each]
        if reply.status != 201 or ours:
            complaints[obj["kind"]] = ours or (404 if reply.status == 404 else reply.text)
    lacking = {
        "1.15": "CSINode EndpointSlice IngressClass",
        "1.16": "CSINode EndpointSlice IngressClass",
    }
    assert complaints == dict.fromkeys(lacking.get(release, "").split(), 404)


def _keeps(name, sent, stored):
    """Whether every field of this name came back."""
    if isinstance(sent, list):
        return all(_keeps(name, *pair) for pair in zip(sent, stored or [{}], strict=False))
    if not isinstance(sent, dict):
        return True
    stored = stored or {}
    if name in sent and not holds(stored, {name: sent[name]}):
        return False
    return all(_keeps(name, inner, stored.get(key)) for key, inner in sent.items())


@pytest.mark.parametrize("release", RELEASES)
def test_a_field_is_kept_or_else_named(through, release):
    """The member itself tells which fields it keeps, and so checks the table of gates too."""
    cluster, wrong = through(release, "warn"), {}
    for key, obj in newer_fields().items():
        name = key.partition(".")[2]
        obj["metadata"]["annotations"] = {"skewgate/allow-lossy": "hostUsers, completionMode"}
        direct = cluster.member.request("POST", f"{cluster.collection(obj)}?dryRun=All", obj)
        reply = cluster.dry_run(obj)
        ours = [each for each in warnings(reply) if "skewgate" in each]
        is_named = name in " ".join(ours) or (
            reply.status == 422 and f"{name}: cluster" in reply.text
        )
        is_kept = direct.status == 201 and _keeps(name, obj, direct.json())
        if is_named == is_kept:
            wrong[key] = reply.status, ours, reply.text[:300]
        gate = RULES[key][0].gate if direct.status == 201 else None
        if gate and gate.is_on_by_default(cluster.member.minor) != is_kept:
            wrong[key] = "the default of its gate"
    assert not wrong, json.dumps(wrong, indent=1)


@pytest.mark.parametrize("release", RELEASES)
def test_the_history_has_the_members_fields_and_our_questions_tell_its_gates(lab, release):
    server, asked, wrong = lab.member(release), set(), {}
    for view, path in field_history.views_of(server):
        for type_name, name in field_history.fields_in(view.member, view.served_schema, set()):
            assert history.since(type_name, name) <= server.minor, (type_name, name)
            key = field_key(type_name, name)
            for rule in RULES.get(key, [NO_RULE]):
                is_locked = rule.gate and server.minor >= (rule.gate.locked_from or 99)
                if (
                    rule.gate
                    and not is_locked
                    and rule not in asked
                    and rule.done_anyway is not ALWAYS
                ):
                    asked.add(rule)
                    kept = field_history.keeps(server, view, path, key, rule)
                    if kept != rule.gate.is_on_by_default(server.minor):
                        wrong[f"{view.kind.name} {key}"] = kept
    assert (wrong, len(asked) > 5) == ({}, True)


BODIES = {
    "json": (
        "POST",
        JSON,
        '{"metadata":{"name":"b","a":1,"name":"b"},"z":null,"data":{"k":"1","k":"2"}}',
    ),
    "capital": ("POST", JSON, '{"metadata":{"name":"b"},"Data":{}}'),
    "yaml": ("POST", YAML, "metadata:\n  name: b\n  name: b\ndatta: {}\n"),
    "update": ("PUT", JSON, '{"metadata":{"name":"shop"},"datta":{}}'),
    "merge": ("PATCH", "application/merge-patch+json", '{"a":1,"b":null,"data":{"k":"1","k":"2"}}'),
    "strategic": ("PATCH", "application/strategic-merge-patch+json", '{"metadata":{"lables":{}}}'),
    "json-patch": (
        "PATCH",
        "application/json-patch+json",
        '[{"op":"add","path":"/a","value":1,"value":2}]',
    ),
    "apply": ("PATCH", APPLY, "{apiVersion: v1, kind: ConfigMap, metadata: {name: shop}, a: 1}"),
    "apply-twice": (
        "PATCH",
        APPLY,
        "apiVersion: v1\nkind: ConfigMap\nkind: ConfigMap\nmetadata: {name: shop}\n",
    ),
}
COMPLAINT = re.compile(
    r'(?:json patch )?(?:unknown|duplicate) field "[^"]*"|line \d+: key .*? in map'
    r"|\S+ field not declared in schema|Unsupported value.*"
)


@pytest.fixture(scope="module")
def old_and_new(through):
    clusters = through("1.16"), through("1.34")
    for cluster in clusters:
        cluster.create(new("v1", "ConfigMap"))
    return clusters


@pytest.mark.parametrize("mode", ["Strict", "Warn", "Ignore", "strict"])
@pytest.mark.parametrize("case", BODIES)
def test_field_validation_answers_as_a_current_server_does(old_and_new, case, mode):
    (old, newest), (method, content_type, body) = old_and_new, BODIES[case]

    def outcome(send, namespace):
        path = collection_of(new("v1", "ConfigMap"), namespace) + "/shop" * (method != "POST")
        reply = send(method, f"{path}?dryRun=All&fieldManager=m&fieldValidation={mode}", body)
        answer = reply.json()
        said = COMPLAINT.findall(answer.get("message", ""))
        shown = [each for each in warnings(reply) if "skewgate" not in each]
        return reply.status, answer.get("reason", "InternalError"), said, shown, answer.get("data")

    headers = {"Content-Type": content_type}
    expected = outcome(
        lambda *args: newest.member.request(*args, headers=headers), newest.namespace
    )
    assert outcome(lambda *args: old.request(*args, **headers), old.namespace) == expected


def test_the_table_in_the_docs_is_current(members):
    """UPDATE_DOCS=1 rewrites it."""
    page = page_with_versions(members)
    if os.environ.get("UPDATE_DOCS"):
        PAGE.write_text(page)
    assert PAGE.read_text() == page
