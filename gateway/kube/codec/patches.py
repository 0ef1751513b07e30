"""JSON patches (RFC 6902) and merge patches (RFC 7386). None of these changes its arguments.

JSON patches work as on an API server, which departs from the RFC and so from libraries: an index
may be negative, a missing value is null, and an absent field can be replaced, copied and tested.
"""

import re
from typing import Any

from gateway.kube.codec.documents import MAX_BODY_BYTES, Malformed, Object, bounded, copied, dump

MAX_OPERATIONS = 10_000  # an API server's own limit

_INDEX = re.compile(r"[+-]?[0-9]{1,18}")


class Inapplicable(Malformed):
    """A well-formed patch that does not fit the object."""


def json_patch(obj: Object, operations: Any) -> Any:
    if not isinstance(operations, list) or len(operations) > MAX_OPERATIONS:
        raise Malformed(f"a JSON patch is a list of at most {MAX_OPERATIONS} operations")
    if not all(isinstance(operation, dict) for operation in operations):
        raise Malformed("each operation of a JSON patch is an object")
    patcher = _Patcher(copied(obj))
    for number, operation in enumerate(copied(operations), 1):
        try:
            patcher.apply(operation)
        except (LookupError, RecursionError):
            where = f"{operation.get('op')!s:.20} {operation.get('path')!s:.200}"
            raise Inapplicable(f"operation {number} ({where}) does not apply") from None
    return bounded(patcher.document)


class _Patcher:
    """Raises LookupError for an operation that does not apply."""

    def __init__(self, document: Any) -> None:
        self.document = document
        self._copied = 0

    def apply(self, operation: Object) -> None:
        path, value = operation["path"], operation.get("value")
        match operation["op"]:
            case "add":
                self._add(path, value)
            case "remove":
                self._remove(path)
            case "replace" if path == "":
                self.document = value
            case "replace":
                parent, key = self._locate(path)
                parent[key] = value
            case "move":
                self._add(path, self._remove(operation["from"]))
            case "copy":
                self._add(path, self._copy(operation["from"]))
            case "test" if _equal(self.document if path == "" else self._get(path), value):
                pass
            case _:
                raise LookupError

    def _get(self, path: Any) -> Any:
        parent, key = self._locate(path)
        return parent.get(key) if isinstance(parent, dict) else parent[key]

    def _remove(self, path: Any) -> Any:
        parent, key = self._locate(path)
        return parent.pop(key)

    def _copy(self, path: Any) -> Any:
        value = self._get(path)
        self._copied += len(dump(value))  # each copy can double the object
        if self._copied > MAX_BODY_BYTES:
            raise Malformed(f"it copies more than {MAX_BODY_BYTES} bytes")
        return copied(value)

    def _add(self, path: Any, value: Any) -> None:
        parent, key = self._locate(path)
        if isinstance(parent, dict):
            parent[key] = value
        else:  # a list has one more place to insert at than it has elements
            parent.insert(range(len(parent) + 1)[key], value)

    def _locate(self, path: Any) -> tuple[Any, Any]:
        """The object or list that the path leads into, and the key or index there."""
        if not isinstance(path, str):
            raise LookupError
        steps = [step.replace("~1", "/").replace("~0", "~") for step in path.split("/")[1:]]
        parent = self.document
        for step in steps[:-1]:
            parent = parent[_key(parent, step)]
        return parent, _key(parent, steps[-1])


def _key(parent: Any, step: str) -> str | int:
    if isinstance(parent, dict):
        return step
    if isinstance(parent, list) and (step == "-" or _INDEX.fullmatch(step)):
        return len(parent) if step == "-" else int(step)
    raise LookupError


def _equal(one: Any, other: Any) -> bool:
    """Unlike in Python, 1 equals neither 1.0 nor true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_equal(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_equal, one, other))
    return type(one) is type(other) and one == other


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
