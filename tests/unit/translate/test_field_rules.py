"""The tables of field rules, and the pure code that applies them."""

import json
from copy import deepcopy
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.kube.codec.media_types import JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH
from gateway.kube.schema import current
from gateway.kube.translate.objects import patches
from gateway.kube.translate.objects.convert import as_meant
from gateway.kube.translate.objects.findings import UNKNOWN_FIELD, pattern_of
from gateway.kube.translate.objects.review import review
from gateway.kube.translate.objects.undo import adapted
from gateway.kube.translate.objects.updates import to_member_over
from gateway.kube.translate.rules import RULES
from gateway.kube.translate.rules.model import Outcome
from gateway.kube.translate.rules.profiles import CONTAINER_APPARMOR
from tests.unit.translate.converting import translated
from tests.unit.translate.current_objects import (
    POD_SECCOMP,
    RUNTIME_DEFAULT,
    deployment,
    hardened,
    network_policy,
    new,
    newer_fields,
    service,
)
from tests.unit.translate.old_member import keys_in, old_view

SAMPLES = newer_fields()
JUNK = st.recursive(
    st.sampled_from([None, True, 0, 1, -1, 80, 1.5, "", "app", "spec", "containers", "Localhost"]),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["at", "value", "annotations", "port", "name", "type"]), inner
        )
    ),
    max_leaves=6,
)


def reviewed(obj):
    result = translated(old_view(obj), obj)
    return result.obj, result.review


def test_every_rule_names_a_field_of_current_kubernetes_and_says_what_happens():
    assert RULES.keys() - keys_in(resource.schema for resource in current.resources()) == set()
    assert all(rule.consequence for rules in RULES.values() for rule in rules)


@pytest.mark.parametrize("key", SAMPLES)
def test_a_field_has_the_outcome_of_a_rule_of_its_own(key):
    (finding,) = (f for f in reviewed(SAMPLES[key])[1].findings if key.endswith(f".{f.name}"))
    said = [(rule.outcome, rule.consequence) for rule in RULES[key]]
    said += [(Outcome.ADAPTED, rule.adaptation.how) for rule in RULES[key] if rule.adaptation]
    assert (finding.outcome, finding.detail) in said


@pytest.mark.parametrize("key", [key for key in SAMPLES if RULES[key][-1].adaptation])
def test_a_stored_object_is_left_as_it_is(key):
    stored, _ = reviewed(SAMPLES[key])
    assert reviewed(stored)[0] == stored


@pytest.mark.parametrize(
    "obj",
    [
        service(ipFamilyPolicy="RequireDualStack"),
        service(ipFamilies=["IPv6"]),
        service(clusterIP="10.0.0.1", clusterIPs=["10.0.0.1", "fd00::1"]),
        network_policy({"port": "http", "endPort": 90}),
        deployment(securityContext={"seccompProfile": {"type": "Localhost"}}),
        deployment(ephemeralContainers=[{"name": "debug"}]),
    ],
)
def test_a_value_with_no_stand_in_is_unsafe(obj):
    assert [each.outcome for each in reviewed(obj)[1].findings] == [Outcome.UNSAFE]


@pytest.mark.parametrize(
    ("policy", "outcome"), [("Disabled", Outcome.UNSAFE), ("Min", Outcome.LOSSY)]
)
def test_an_autoscaler_that_may_not_scale_down_is_unsafe(policy, outcome):
    spec = {"behavior": {"scaleDown": {"selectPolicy": policy}}}
    obj = new("autoscaling/v2", "HorizontalPodAutoscaler", spec=spec)
    assert [each.outcome for each in reviewed(obj)[1].findings] == [outcome]


@pytest.mark.parametrize("field", [{"subPathExpr": "a"}, {"newer": "a"}])
def test_a_field_is_found_in_one_element_of_a_long_list(field):
    mounts = [{"name": "data", "mountPath": f"/{number}"} for number in range(5)]
    mounts[3] |= field
    [finding] = reviewed(deployment({"volumeMounts": mounts}))[1].findings
    assert finding.path.endswith(f"volumeMounts[3].{next(iter(field))}")


def test_a_stand_in_that_was_edited_on_the_member_stays_as_edited():
    stored, _ = reviewed(hardened())
    stored["spec"]["template"]["metadata"]["annotations"][POD_SECCOMP] = "unconfined"
    annotations = reviewed(stored)[0]["spec"]["template"]["metadata"]["annotations"]
    assert annotations == {POD_SECCOMP: "unconfined"}


def test_a_note_on_the_object_cannot_reach_into_its_pod_template():
    entry = {"at": ["spec", "template", "spec", "securityContext"], "value": {"type": "Unconfined"}}
    obj = deployment(securityContext={})
    entry["annotations"] = {"any": "thing"}
    forged = {"any": "thing", "adapted.skewgate.io/seccompProfile": json.dumps([entry])}
    obj["metadata"]["annotations"] = forged
    assert reviewed(obj)[0]["spec"] == obj["spec"]


@pytest.mark.parametrize("lifecycle", [None, "wrong"])
def test_two_containers_of_one_name_are_left_for_the_member_to_refuse(lifecycle):
    obj = deployment({"lifecycle": {"preStop": {"sleep": {"seconds": 1}}}})
    containers = obj["spec"]["template"]["spec"]["containers"]
    containers.insert(0, containers[0] | {"lifecycle": lifecycle})
    assert reviewed(obj)[0] == obj


def test_an_old_annotation_beside_a_wrong_type_is_left_for_the_member_to_refuse():
    obj = deployment(securityContext="wrong")
    obj["spec"]["template"]["metadata"]["annotations"] = {POD_SECCOMP: "unconfined"}
    view = old_view(obj)
    view = replace(view, facts=replace(view.facts, minor=30, emulates_legacy=True))
    assert translated(view, obj).obj == obj


def _slots(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])


@settings(max_examples=400, derandomize=True)
@given(st.sampled_from(sorted(SAMPLES)), st.booleans(), st.data())
def test_no_shape_of_object_or_note_raises(key, is_stored, data):
    obj = reviewed(SAMPLES[key])[0] if is_stored else deepcopy(SAMPLES[key])
    identity = {name: obj.pop(name) for name in ("apiVersion", "kind")}
    slots = list(_slots(obj))
    written = [slot for slot in slots if str(slot[1]).startswith(adapted.PREFIX)]
    if written and data.draw(st.booleans()):
        annotations, name = written[0]
        note = json.loads(annotations[name])
        parent, step = data.draw(st.sampled_from(list(_slots(note))))
        parent[step] = data.draw(JUNK)
        annotations[name] = json.dumps(note)
    else:
        parent, step = data.draw(st.sampled_from(slots))
        parent[step] = data.draw(JUNK)
    result, found = reviewed(obj | identity)
    assert found.wrong_types or not review(result, old_view(result)).lost


@pytest.mark.parametrize(
    ("kind", "path", "pattern"),
    [
        ("v1 Service", "spec.ports[3].appProtocol", "spec.ports[].appProtocol"),
        ("v1 Service", "spec.secret-word", UNKNOWN_FIELD),
        ("v1 Service", "metadata.labels.secret-word", UNKNOWN_FIELD),
        (
            "apiextensions.k8s.io/v1 CustomResourceDefinition",
            "spec.versions[0].schema.openAPIV3Schema.properties.secret-word.items.default",
            "spec.versions[].schema.openAPIV3Schema.*.default",
        ),
    ],
)
def test_a_pattern_has_none_of_the_callers_text(kind, path, pattern):
    assert pattern_of(path, current.schema(*kind.split())) == pattern


def in_template(**content):
    return {"spec": {"template": content}}


@pytest.mark.parametrize(
    ("patch_type", "patch", "expected"),
    [
        (MERGE_PATCH, {"spec": {"replicas": 3}}, False),
        (MERGE_PATCH, {"metadata": {"labels": {"a": None}, "finalizers": []}}, False),
        (STRATEGIC_PATCH, in_template(metadata={"annotations": {"restartedAt": "now"}}), False),
        (JSON_PATCH, [{"op": "replace", "path": "/spec/replicas", "value": 3}], False),
        (MERGE_PATCH, in_template(spec={"hostUsers": None}), True),
        (MERGE_PATCH, in_template(spec={"securityContext": None}), True),
        (STRATEGIC_PATCH, in_template(spec={"securityContext": {"$patch": "replace"}}), True),
        (JSON_PATCH, [{"op": "remove", "path": "/spec/template/spec/securityContext"}], True),
        (JSON_PATCH, [{"op": "add", "path": "/spec/template/spec/os/name", "value": "a"}], True),
        (JSON_PATCH, [{"op": "copy", "from": "/spec/paused", "path": "/spec/x"}], True),
    ],
)
def test_only_some_patches_need_the_stored_object(patch_type, patch, expected):
    view = old_view(deployment())
    found = patches.review_patch(patch, patch_type, view, to_status=False)
    assert bool(found.lost or patches.may_affect_stand_ins(patch, patch_type, view)) == expected


def profiled(name, profile=RUNTIME_DEFAULT):
    return {"name": name, "image": "a", "securityContext": {"seccompProfile": profile}}


def reversed_keys(value):
    if isinstance(value, dict):
        return {name: reversed_keys(value[name]) for name in reversed(value)}
    return list(map(reversed_keys, value)) if isinstance(value, list) else value


def test_the_order_of_keys_does_not_reach_the_stored_template():
    local = {"type": "Localhost", "localhostProfile": "a.json"}
    obj = hardened(profiled("app", local), initContainers=[profiled("init")])
    assert reviewed(reversed_keys(obj))[0] == reviewed(obj)[0]


def test_a_note_in_another_order_stays_while_its_template_does():
    obj = hardened(profiled("app"))
    stored, _ = reviewed(obj)
    annotations, key = (
        stored["spec"]["template"]["metadata"]["annotations"],
        f"{adapted.PREFIX}seccompProfile",
    )
    canonical = annotations[key]
    annotations[key] = json.dumps(json.loads(canonical)[::-1])

    def note_after(written):
        result = to_member_over(old_view(obj), written, stored, lambda name: True, to_status=False)
        return result.obj["spec"]["template"]["metadata"]["annotations"][key]

    assert note_after(obj) == annotations[key] != canonical
    assert note_after(hardened(profiled("app") | {"image": "b"})) == canonical


def confined(annotations=None, **pod):
    obj = deployment(securityContext={"appArmorProfile": RUNTIME_DEFAULT}, **pod)
    if annotations:
        obj["spec"]["template"]["metadata"]["annotations"] = annotations
    return obj


def slow_to_start(**liveness):
    probe = {"tcpSocket": {"port": 80}}
    return deployment({"startupProbe": probe, "livenessProbe": probe | liveness})


TWO_CONTAINERS = [{"name": "app", "image": "app:1"}, {"name": "log", "image": "log:1"}]


@pytest.mark.parametrize(
    ("old", "written"),
    [
        (confined(initContainers=[{"name": "init", "image": "init:1"}]), confined()),
        (
            confined({f"{CONTAINER_APPARMOR}app": "unconfined"}, containers=TWO_CONTAINERS),
            confined(containers=TWO_CONTAINERS),
        ),
        (slow_to_start(initialDelaySeconds=5), slow_to_start()),
        (slow_to_start(initialDelaySeconds=500), slow_to_start()),
    ],
    ids=["a container", "its own profile", "a short delay", "a long delay"],
)
@pytest.mark.parametrize("since_gained", ["", "appArmorProfile"])
def test_a_stand_in_is_written_anew_when_a_manifest_drops_what_it_depends_on(
    old, written, since_gained
):
    (stored, _), view = reviewed(old), old_view(old, since_gained)
    if since_gained:
        view = replace(view, facts=replace(view.facts, minor=31))
    result = to_member_over(view, written, stored, lambda name: True, to_status=False)
    assert result.obj == translated(view, written).obj


@pytest.mark.parametrize("removed", [[], [f"{CONTAINER_APPARMOR}log"]])
def test_a_pods_profile_outlives_a_container_and_its_annotation(removed):
    edited, _ = reviewed(confined(containers=TWO_CONTAINERS))
    template = edited["spec"]["template"]
    template["spec"]["containers"].pop()
    for key in removed:
        del template["metadata"]["annotations"][key]
    assert reviewed(edited)[0] == reviewed(confined())[0]


@pytest.mark.parametrize(
    ("others", "outcome", "liveness"),
    [
        (
            {"livenessProbe": {"initialDelaySeconds": 5}},
            Outcome.ADAPTED,
            {"initialDelaySeconds": 62},
        ),
        (
            {"livenessProbe": {"initialDelaySeconds": 99}},
            Outcome.ADAPTED,
            {"initialDelaySeconds": 99},
        ),
        ({"readinessProbe": {"periodSeconds": 1}}, Outcome.ADVISORY, None),
        ({}, Outcome.LOSSY, None),
    ],
)
def test_a_startup_probe_becomes_the_delay_of_the_liveness_probe(others, outcome, liveness):
    startup = {"initialDelaySeconds": 2, "failureThreshold": 6, "tcpSocket": {"port": 1}}
    obj = deployment({"startupProbe": startup, **others})
    stored, found = reviewed(obj)
    assert [each.outcome for each in found.findings] == [outcome]
    assert stored["spec"]["template"]["spec"]["containers"][0].get("livenessProbe") == liveness
    if liveness:
        assert as_meant(old_view(obj), stored) == obj


@pytest.mark.parametrize("comes_from_a_read", [True, False])
def test_replacing_the_containers_keeps_a_profile_that_the_read_did_not_show(comes_from_a_read):
    stored, _ = reviewed(deployment(profiled("app") | {"terminationMessagePath": "/a"}))
    (container,) = stored["spec"]["template"]["spec"]["containers"]
    written = (container if comes_from_a_read else {"name": "app"}) | {"image": "b"}
    patch = in_template(spec={"containers": [written]})
    meant = patches.apply_patch(old_view(stored), stored, patch, MERGE_PATCH)
    assert ("seccompProfile" in str(meant["spec"]["template"]["spec"])) == comes_from_a_read
