"""Schemas of old members, cut down to the fields that the test manifests use."""

from gateway.kube.schema.member import read_schemas
from gateway.kube.schema.model import Schema


def definition(outline):
    """An OpenAPI definition from names and {name: outline} pairs."""
    properties = {}
    for part in outline:
        inner = {part: []} if isinstance(part, str) else part
        properties |= {name: definition(fields) for name, fields in inner.items()}
    return {"properties": properties}


class Outlined(Schema):
    """`node` is the OpenAPI definition, for a scripted member to serve."""


def schema(*outline):
    node = definition(("apiVersion", "kind", "metadata", *outline))
    kinds = {"x-kubernetes-group-version-kind": [{"group": "", "version": "v1", "kind": "Any"}]}
    read = read_schemas({"definitions": {"Any": node | kinds}}).by_kind["v1", "Any"]
    outlined = Outlined(read.type_name, read.fields)
    outlined.node = node
    return outlined


_BACKEND = {"backend": ["serviceName", "servicePort"]}
_RULES = {"rules": ["host", {"http": [{"paths": ["path", _BACKEND]}]}]}

INGRESS_1_16 = schema(
    {"spec": [_BACKEND, _RULES], "status": [{"loadBalancer": [{"ingress": ["ip"]}]}]}
)
CRON_JOB_1_18 = schema({"spec": ["schedule", "jobTemplate"]})
SLICE_1_18 = schema(
    "addressType", {"endpoints": ["addresses", "topology", {"conditions": ["ready"]}]}
)
SLICE_1_34 = schema(
    "addressType",
    {"endpoints": ["addresses", "conditions", "deprecatedTopology", "nodeName", "zone"]},
)
