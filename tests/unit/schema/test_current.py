"""The table of current Kubernetes, and the type checks that rest on it."""

import subprocess
import sys

import kubernetes.client
import pytest

from gateway.kube.schema import current, table
from gateway.kube.schema.field_types import mismatches_in, type_mismatches
from tools.python_client import Comparison

REGENERATE = "the table lags behind the kubernetes package: run tools/kubernetes_types.py"


def test_the_table_is_of_the_release_of_the_kubernetes_package():
    assert int(table.release().split(".")[1]) >= int(kubernetes.__version__.split(".")[0]), (
        REGENERATE
    )


def test_the_table_has_every_kind_and_field_of_the_kubernetes_package():
    comparison = Comparison()
    assert len(comparison.compared) > 500
    assert comparison.missing == {}, REGENERATE


def test_a_field_that_the_table_lacks_is_noticed(monkeypatch):
    monkeypatch.setitem(kubernetes.client.V1PodSpec.attribute_map, "volumes", "newer")
    assert Comparison().missing == {"v1.PodSpec": ["0=newer:[]v1.Volume"]}


def test_the_table_is_not_read_until_it_is_needed():
    code = (
        "import gateway.kube.translate.handler; from gateway.kube.schema import table;"
        "assert table._lines.cache_info().currsize == 0"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_pod_template_is_the_same_wherever_it_occurs():
    pod = current.schema("v1", "Pod").field("spec")
    template = current.schema("extensions/v1beta1", "Deployment").field("spec").field("template")
    assert template.field("spec").fields is pod.fields
    ports = pod.field("containers").field("ports")
    assert (ports.merges, ports.merge_key) == (True, "containerPort")
    assert ports.list_keys == ("containerPort", "protocol")


def places(schema, seen):
    """Every field below a schema, once."""
    for name, field in schema.fields.items():
        if id(field) not in seen:
            seen.add(id(field))
            yield name, field
            yield from places(field.values or field, seen)


def test_every_field_refuses_a_value_of_another_type():
    seen = set()
    for kind in current.resources():
        for name, field in places(kind.schema, seen):
            if field.type_name != "any" or field.is_list or field.values:
                wrong = 1 if field.type_name == "bool" or field.alternative else True
                assert mismatches_in(wrong, field, name) == [name]
    assert len(seen) > 3000


def validation(**schema):
    return {"spec": {"versions": [{"schema": {"openAPIV3Schema": schema}}]}}


CRD = ("CustomResourceDefinition", "apiextensions.k8s.io/v1")
LEASE = ("Lease", "coordination.k8s.io/v1")
CSR = ("CertificateSigningRequest", "certificates.k8s.io/v1")


@pytest.mark.parametrize(
    ("kind", "right", "wrong"),
    [
        (("Secret", "v1"), {"data": {"a": "aG\nk="}}, {"data": {"a": "hi"}}),
        (("Job", "batch/v1"), {"spec": {"completions": 1}}, {"spec": {"completions": 2**31}}),
        (("Pod", "v1"), {"spec": {"overhead": {"cpu": 1}}}, {"spec": {"overhead": {"cpu": "1c"}}}),
        (
            LEASE,
            {"spec": {"renewTime": "2026-01-02T03:04:05.000000Z"}},
            {"spec": {"renewTime": "2026-01-02T03:04:05Z"}},
        ),
        (CSR, {"spec": {"extra": {"a": ["b"]}}}, {"spec": {"extra": {"a": "b"}}}),
        (CRD, validation(additionalProperties=True), validation(additionalProperties=[])),
        (CRD, validation(items=[{"maximum": 1.5}]), validation(items={"maximum": "1"})),
    ],
)
def test_values_are_checked_as_kubernetes_parses_them(kind, right, wrong):
    assert type_mismatches(right, *kind) == []
    assert len(type_mismatches(wrong, *kind)) == 1
