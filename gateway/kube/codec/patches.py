"""JSON patches (RFC 6902) and merge patches (RFC 7386). None of these changes its arguments."""

from copy import deepcopy
from typing import Any

import jsonpatch
import jsonpointer

from gateway.kube.codec.documents import MAX_BODY_BYTES, Malformed, Object, bounded, dump

MAX_OPERATIONS = 10_000  # an API server's own limit
_OPERATIONS = ("add", "copy", "move", "remove", "replace", "test")


class Inapplicable(Malformed):
    """A well-formed patch that does not fit the object."""


def json_patch(obj: Object, operations: Any) -> Any:
    if not isinstance(operations, list) or len(operations) > MAX_OPERATIONS:
        raise Malformed(f"a JSON patch is a list of at most {MAX_OPERATIONS} operations")
    result: Any = deepcopy(obj)
    copied = 0
    for number, operation in enumerate(operations, 1):
        if not isinstance(operation, dict) or operation.get("op") not in _OPERATIONS:
            raise Malformed(f"operation {number} is none of {', '.join(_OPERATIONS)}")
        try:
            if operation["op"] == "copy":  # each one can double the object
                copied += len(dump(jsonpointer.resolve_pointer(result, operation["from"])))
            if copied > MAX_BODY_BYTES:
                break
            result = _operate(result, operation)
        except _MISFITS:
            # The library's messages quote the whole object.
            where = f"{operation['op']} {str(operation.get('path'))[:200]}"
            raise Inapplicable(f"operation {number} ({where}) does not apply") from None
    if copied > MAX_BODY_BYTES:
        raise Malformed(f"it copies more than {MAX_BODY_BYTES} bytes")
    return bounded(result)


def _operate(document: Any, operation: Object) -> Any:
    """Unlike the RFC, an API server replaces an absent field, and tests it as null."""
    if operation["op"] in ("replace", "test"):
        parent, name = jsonpointer.JsonPointer(operation["path"]).to_last(document)
        if isinstance(parent, dict) and name is not None and name not in parent:
            if operation["op"] == "replace":
                operation = {**operation, "op": "add"}
            elif operation.get("value") is None:
                return document
    return jsonpatch.apply_patch(document, [operation], in_place=True)


_MISFITS = (
    jsonpatch.JsonPatchException,
    jsonpointer.JsonPointerException,
    LookupError,
    RecursionError,
    TypeError,
    ValueError,
)


def merge_patch(target: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for name, value in patch.items():
        if value is None:
            result.pop(name, None)
        else:
            result[name] = merge_patch(result.get(name), value)
    return result


def merge_patch_between(old: Object, new: Object) -> Object:
    patch: Object = dict.fromkeys(name for name in old if name not in new)
    for name, value in new.items():
        if isinstance(value, dict) and isinstance(old.get(name), dict):
            if inner := merge_patch_between(old[name], value):
                patch[name] = inner
        elif value != old.get(name):
            patch[name] = value
    return patch
