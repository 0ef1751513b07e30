"""The tables of field rules, and the pure code that applies them."""

import json
from copy import deepcopy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.kube.codec.media_types import JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH
from gateway.kube.schema import current
from gateway.kube.translate.fields import notes, rules
from gateway.kube.translate.fields.findings import UNKNOWN_FIELD, Outcome, pattern_of
from gateway.kube.translate.fields.gates import GATES
from gateway.kube.translate.fields.patches import needs_object, remove_unknown
from gateway.kube.translate.fields.review import review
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
from tests.unit.translate.old_member import keys_in, old_target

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
    obj, target = deepcopy(obj), old_target(obj)
    notes.restore(obj, target.current)
    result = review(obj, target, lambda place: True)
    result.remove_unsupported()
    return obj, result


def test_every_rule_names_a_field_of_current_kubernetes():
    tables = (rules.DONE_ANYWAY, rules.ADAPTED, rules.NEEDS, rules.UNSAFE, rules.LOSSY, GATES)
    known = keys_in(resource.schema for resource in current.resources())
    assert set(rules.EMPTY_MATTERS).union(*tables, rules.UNSAFE_VALUES) - known == set()
    assert rules.UNSAFE.keys() & rules.LOSSY.keys() == set()


@pytest.mark.parametrize("key", SAMPLES)
def test_a_field_has_the_outcome_of_its_table(key):
    expected = Outcome.UNSAFE if key in rules.UNSAFE else Outcome.LOSSY
    outcomes = {each.name: each.outcome for each in reviewed(SAMPLES[key])[1].findings}
    assert outcomes[key.partition(".")[2]] == (
        Outcome.ADAPTED if key in rules.ADAPTED else expected
    )


@pytest.mark.parametrize("key", sorted(notes.STAND_INS.keys() & SAMPLES.keys()))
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


def _slots(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])


@settings(max_examples=400, deadline=None)
@given(st.sampled_from(sorted(SAMPLES)), st.booleans(), st.data())
def test_no_shape_of_object_or_note_raises(key, is_stored, data):
    obj = reviewed(SAMPLES[key])[0] if is_stored else deepcopy(SAMPLES[key])
    identity = {name: obj.pop(name) for name in ("apiVersion", "kind")}
    slots = list(_slots(obj))
    written = [slot for slot in slots if str(slot[1]).startswith(notes.NOTE_PREFIX)]
    if written and data.draw(st.booleans()):
        annotations, name = written[0]
        note = json.loads(annotations[name])
        parent, step = data.draw(st.sampled_from(list(_slots(note))))
        parent[step] = data.draw(JUNK)
        annotations[name] = json.dumps(note)
    else:
        parent, step = data.draw(st.sampled_from(slots))
        parent[step] = data.draw(JUNK)
    result, _ = reviewed(obj | identity)
    assert [place.path for place in old_target(result).places(result) if not place.in_member] == []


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
    assert needs_object(patch, patch_type, old_target(deployment())) == expected


def test_unknown_fields_are_found_in_the_paths_and_values_of_a_json_patch():
    containers = "/spec/template/spec/containers"
    profile = {"seccompProfile": RUNTIME_DEFAULT}
    patch = [
        {"op": "add", "path": f"{containers}/1/imagee", "value": "a"},
        {"op": "add", "path": f"{containers}/0/securityContext", "value": {"root": 1, **profile}},
    ]
    target = old_target(deployment())
    found = [
        place.path for place in remove_unknown(patch, JSON_PATCH, target.member, target.current)
    ]
    assert [path.partition("containers")[2] for path in found] == [
        "[1].imagee",
        "[0].securityContext.root",
    ]
    assert patch == [{"op": "add", "path": f"{containers}/0/securityContext", "value": profile}]
