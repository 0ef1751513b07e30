"""Strategic merge patches: merge patches in which some lists merge by a key, steered by directives.

The member cannot apply one for us if it lacks the patch's version, or one of its fields.
"""

from collections import deque
from typing import Any

from gateway.kube.codec.documents import Malformed, Object, as_object, dump
from gateway.kube.schema.model import ANYTHING, Schema

# A patch that names one element many times has it merged anew each time.
MAX_MERGED_AGAIN_BYTES = 128 * 1024

_ACTION = "$patch"
_RETAIN = "$retainKeys"
_ORDER = "$setElementOrder/"
_REMOVE = "$deleteFromPrimitiveList/"


def strategic_patch(
    obj: Object, patch: Any, schema: Schema, replaced: frozenset[str] = frozenset()
) -> Object:
    """`replaced` has the paths of objects that are never merged. `obj` is left as it is."""
    return _Merger(replaced).objects(obj, as_object(patch), schema, "")


class _Merger:
    def __init__(self, replaced: frozenset[str]) -> None:
        self._replaced = replaced
        self._merged_again = 0  # bytes

    def objects(self, old: Any, patch: Object, schema: Schema, path: str) -> Object:
        action = patch.get(_ACTION)
        if action == "delete":
            return {}
        if action not in (None, "replace"):
            raise Malformed(f"{_ACTION} is neither replace nor delete")
        replaces = action or path in self._replaced or schema.patch_strategy == "replace"
        result = dict(old) if isinstance(old, dict) and not replaces else {}
        if _RETAIN in patch:
            retained = set(map(str, _directive(patch, _RETAIN)))
            if any(patch[name] is not None and name[:1] != "$" for name in patch.keys() - retained):
                raise Malformed(f"it sets a field that {_RETAIN} does not list")
            result = {name: value for name, value in result.items() if name in retained}

        for name in _fields_touched(patch):
            inner = schema.field(name) or ANYTHING
            value = patch.get(name, [])
            if value is None or (_action(value) and not isinstance(result.get(name), dict)):
                result.pop(name, None)  # any action on an absent object leaves it absent
            elif isinstance(value, dict):
                inner_path = f"{path}.{name}"[:256] if path else name
                result[name] = self.objects(result.get(name), value, inner, inner_path)
            elif not isinstance(value, list):
                result[name] = value
            elif name in patch or name in result:
                old_list = result[name] if isinstance(result.get(name), list) else None
                result[name] = self._lists(old_list, patch, name, inner)
        return result

    def _lists(self, old: list[Any] | None, parent: Object, name: str, schema: Schema) -> list[Any]:
        changes: list[Any] = parent.get(name, [])
        order = _directive(parent, _ORDER + name)
        removals = _directive(parent, _REMOVE + name)
        elements = [change for change in changes if not _action(change)]
        if old is None and not order:
            return [
                self.objects(None, each, schema, "[]") if isinstance(each, dict) else each
                for each in elements
            ]
        if not (schema.merges or order or removals) and name in parent:
            return changes
        if any(_action(change) not in (None, "delete", "replace") for change in changes):
            raise Malformed(f"{_ACTION} is neither replace nor delete")
        if any(_action(change) == "replace" for change in changes):
            return elements
        # For a list that the schema lacks, take the key from the order directive.
        key = schema.merge_key or next((k for e in order if isinstance(e, dict) for k in e), "")
        if key and not all(isinstance(change, dict) and key in change for change in changes):
            raise Malformed(f"an element of {name} lacks its merge key, {key}")
        remaining = (_identity(element, key) for element in order)
        if order and not all(_identity(element, key) in remaining for element in elements):
            raise Malformed(f"the elements of {name} are not in the order of {_ORDER}{name}")

        gone = {dump(value) for value in removals}
        gone |= {_identity(change, key) for change in changes if _action(change)}
        before = [element for element in old or () if _identity(element, key) not in gone]
        merged = list(before)
        positions, changed = _positions(before, key), set()
        for change in elements:
            position = positions.setdefault(_identity(change, key), len(merged))
            if position == len(merged):
                merged.append(None)
            if position in changed and key:
                self._merged_again += len(dump(merged[position]))
                if self._merged_again > MAX_MERGED_AGAIN_BYTES:
                    raise Malformed(f"it names the same element of {name:.64} too often")
            changed.add(position)
            merged[position] = (
                self.objects(merged[position], change, schema, "[]") if key else change
            )
        return _arranged(merged, order or elements, before, key)


def _arranged(merged: list[Any], wanted: list[Any], before: list[Any], key: str) -> list[Any]:
    """What the patch names comes in its order; the rest stays ahead of what it was ahead of."""
    rank, old_rank = _positions(wanted, key), _positions(before, key)
    unnamed = deque(element for element in merged if _identity(element, key) not in rank)
    named = [element for element in merged if _identity(element, key) in rank]
    result = []
    for element in sorted(named, key=lambda element: rank[_identity(element, key)]):
        was_at = old_rank.get(_identity(element, key), -1)
        while unnamed and old_rank.get(_identity(unnamed[0], key), was_at) < was_at:
            result.append(unnamed.popleft())
        result.append(element)
    return [*result, *unnamed]


def _fields_touched(patch: Object) -> list[str]:
    names = (key.removeprefix(_ORDER).removeprefix(_REMOVE) for key in patch)
    return [name for name in dict.fromkeys(names) if name not in (_ACTION, _RETAIN)]


def _directive(patch: Object, name: str) -> list[Any]:
    values = patch.get(name, [])
    if not isinstance(values, list):
        raise Malformed(f"{name} is not a list")
    return values


def _action(change: Any) -> Any:
    return change.get(_ACTION) if isinstance(change, dict) else None


def _identity(element: Any, key: str) -> bytes:
    return dump(element.get(key) if key and isinstance(element, dict) else element)


def _positions(values: list[Any], key: str) -> dict[bytes, int]:
    """Where each identity first appears."""
    return {_identity(value, key): index for index, value in reversed(list(enumerate(values)))}
