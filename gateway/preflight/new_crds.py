"""Judging an object whose CRD comes with the manifests, so that no server can try it yet.

It finds only what a server is sure to refuse. Patterns, formats, alternatives such as `oneOf`, and
CEL rules are left to the server.
"""

from collections.abc import Iterator
from typing import Any

from gateway.kube.api.versions import Release
from gateway.kube.codec.documents import Object, child, elements
from gateway.kube.translate.rules.place import Steps, path_of
from gateway.preflight.manifests import Manifest
from gateway.preflight.results import Result, Verdict

_OF_EVERY_OBJECT = ("apiVersion", "kind", "metadata")
_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array"}
_BOUNDS = {
    "integer": ("minimum", "maximum"),
    "number": ("minimum", "maximum"),
    "string": ("minLength", "maxLength"),
    "array": ("minItems", "maxItems"),
}
_MISSING = "the schema requires it"

_Fault = tuple[Steps, str]


def judge(manifest: Manifest, crd: Manifest, release: Release, *, may_be_mutated: bool) -> Result:
    """`crd` is one that the member accepts. A webhook that mutates may add required fields."""
    name = manifest.api_version.rpartition("/")[2]
    versions = elements(child(crd.body, "spec"), "versions")
    version = next((each for each in versions if each.get("name") == name), {})
    faults = list(_unreadable_replicas(manifest.body, version)) if release[:2] == (1, 16) else []
    if crd.api_version == "apiextensions.k8s.io/v1":  # an older one need not be structural
        schema = child(version, "schema", "openAPIV3Schema") | {
            "x-kubernetes-embedded-resource": True
        }
        ignored = ("status",) if "status" in child(version, "subresources") else None
        faults += (
            (steps, reason)
            for steps, reason in _faults(manifest.body, schema, ())
            if steps[:1] != ignored and not (may_be_mutated and reason is _MISSING)
        )
    if faults:
        reasons = tuple(f"{path_of(steps)}: {reason}" for steps, reason in faults)
        return Result(Verdict.REFUSED, tuple(path_of(steps) for steps, _ in faults), reasons)
    return Result(
        Verdict.WORKS, (), ("its CRD comes with the manifests, so no server has tried it",)
    )


def _unreadable_replicas(obj: Object, version: Object) -> Iterator[_Fault]:
    """The field that /scale takes the replicas from, if the object leaves it to a default."""
    path = str(child(version, "subresources", "scale").get("specReplicasPath", ""))
    *parents, last = steps = path.lstrip(".").split(".")
    keys = [key for step in steps for key in ("properties", step)]
    has_default = "default" in child(version, "schema", "openAPIV3Schema", *keys)
    if has_default and (parent := child(obj, *parents)) and last not in parent:
        yield tuple(steps), "1.16 cannot read its CRD's default for the replicas; set the field"


def _faults(value: Any, schema: Object, at: Steps, keeps_unknown: bool = False) -> Iterator[_Fault]:
    keeps_unknown |= bool(schema.get("x-kubernetes-preserve-unknown-fields"))
    if value is None or not schema:
        return
    if reason := _fault_of_value(value, schema):
        yield at, reason
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _faults(item, child(schema, "items"), (*at, index), keeps_unknown)
    elif isinstance(value, dict):
        yield from _faults_of_fields(value, schema, at, keeps_unknown)


def _faults_of_fields(
    obj: Object, schema: Object, at: Steps, keeps_unknown: bool
) -> Iterator[_Fault]:
    known = child(schema, "properties")
    for name in schema.get("required") or ():
        if name not in obj and "default" not in child(known, name):
            yield (*at, name), _MISSING
    for name, value in obj.items():
        if name in _OF_EVERY_OBJECT and schema.get("x-kubernetes-embedded-resource"):
            continue
        if name in known or "additionalProperties" in schema:
            inner = child(known, name) or child(schema, "additionalProperties")
            yield from _faults(value, inner, (*at, name))
        elif not keeps_unknown and value is not None:
            yield (*at, name), "unknown field"


def _fault_of_value(value: Any, schema: Object) -> str:
    """It never quotes the value, which may be a secret."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    actual, wanted = _TYPES.get(type(value), "object"), schema.get("type")
    if wanted and wanted != actual and (wanted, actual) != ("number", "integer"):
        return f"it must be of type {wanted}, not {actual}"
    if schema.get("enum") and actual not in ("array", "object") and value not in schema["enum"]:
        return f"it must be one of {', '.join(map(str, schema['enum']))}"
    if actual in _BOUNDS:
        least, most = _BOUNDS[actual]
        size = len(value) if isinstance(value, str | list) else value
        if schema.get(least) is not None and size < schema[least]:
            return f"it is below the schema's {least} of {schema[least]}"
        if schema.get(most) is not None and size > schema[most]:
            return f"it is above the schema's {most} of {schema[most]}"
    return ""
