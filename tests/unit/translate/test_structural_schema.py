"""The schema of a v1beta1 CRD on a member that has only v1."""

import pytest

from gateway.kube.translate.kinds.structural_schema import INT_OR_STRING, PRESERVE
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.model import Outcome
from tests.unit.translate import converting
from tests.unit.translate.converting import refusal_of
from tests.unit.translate.manifests import CRD_V1, CRD_V1BETA1, KIND, definition

OLD_CRD = View(KIND["CustomResourceDefinition"], CRD_V1BETA1, CRD_V1)
STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def store(schema):
    return _losses(*converting.store(OLD_CRD, definition("example.com", schema=schema)))


def _losses(crd, findings):
    return crd, [each for each in findings if each.outcome is Outcome.ADVISORY]


def root(crd):
    return crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]


def read(stored):
    return converting.read(OLD_CRD, stored)["spec"]


@pytest.mark.parametrize(
    ("written", "stored", "lost"),
    [
        (STRING, STRING, []),
        ({}, {PRESERVE: True}, []),
        ({"type": "array"}, {"type": "array", "items": {PRESERVE: True}}, []),
        ({"oneOf": [STRING, INTEGER]}, {INT_OR_STRING: True}, []),
        ({"anyOf": [INTEGER, STRING]}, {"anyOf": [INTEGER, STRING], INT_OR_STRING: True}, []),
        ({"not": {"required": ["a"]}}, {"not": {"required": ["a"]}, PRESERVE: True}, []),
        ({"not": STRING}, {PRESERVE: True}, ["not"]),
        ({"anyOf": [{"properties": {"undeclared": {"enum": [1]}}}]}, {PRESERVE: True}, ["anyOf"]),
        ({"allOf": [{"items": {"minimum": 1}}]}, {PRESERVE: True}, ["allOf"]),
    ],
)
def test_a_field_becomes_structural_and_reads_back_as_written(written, stored, lost):
    schema = {"properties": {"spec": written}}
    crd, losses = store(schema)
    assert root(crd) == {"properties": {"spec": stored}, PRESERVE: True}
    assert [loss.path.rpartition(".")[2] for loss in losses] == lost
    assert read(crd)["validation"] == {"openAPIV3Schema": schema}


def test_of_metadata_only_constraints_are_a_loss():
    fields = {"name": {"type": "string", "maxLength": 9}, "uid": STRING}
    fields["labels"] = {"required": ["team"]}
    metadata = {"type": "object", "description": "Standard.", "properties": fields}
    crd, losses = store({"properties": {"metadata": metadata}})

    assert root(crd)["properties"]["metadata"] == {
        "type": "object",
        "properties": {"name": fields["name"]},
    }
    assert [loss.path.rpartition("metadata.")[2] for loss in losses] == ["properties.labels"]
    assert read(crd)["validation"]["openAPIV3Schema"]["properties"]["metadata"] == metadata


def test_pruning_that_is_turned_on_directly_on_the_member_shows():
    crd, _ = store(None)
    assert (read(crd)["preserveUnknownFields"], "validation" in read(crd)) == (True, False)
    del root(crd)[PRESERVE]
    assert read(crd)["preserveUnknownFields"] is False


@pytest.mark.parametrize(
    ("spec", "field"),
    [
        ({"versions": [{"name": "v2"}]}, "spec.version"),
        (
            {
                "subresources": {"status": {}},
                "versions": [{"name": "v1", "subresources": {"scale": {}}}],
            },
            "spec.subresources",
        ),
    ],
)
def test_what_v1beta1_refuses_is_not_made_valid_by_converting(spec, field):
    assert f"invalid: {field}: " in refusal_of(OLD_CRD, definition("example.com", **spec))
