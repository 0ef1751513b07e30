"""What can be told about a patch without the object that it is for."""

import functools
from collections.abc import Iterator
from typing import Any

from gateway.kube.codec.documents import Object, child
from gateway.kube.codec.media_types import JSON_PATCH
from gateway.kube.schema.model import ANYTHING, Schema
from gateway.kube.translate.fields.notes import STAND_INS
from gateway.kube.translate.fields.places import Place, Steps, field_key, find_places, follow
from gateway.kube.translate.fields.review import Target, concerns_member

# From this minor release on, members have every field that has a stand-in.
NO_STAND_INS_FROM = 30

_LARGEST_INDEX = 256  # that messages report exactly


def needs_object(patch: Any, patch_type: str, target: Target) -> bool:
    """Whether the patch names a field that the member lacks, or could affect a stand-in."""
    if patch_type != JSON_PATCH:
        parts = [patch]
    elif any(operation.get("op") in ("copy", "move") for operation in _operations(patch)):
        return True
    else:
        parts = [_as_part(operation, target.current)[0] for operation in _operations(patch)]
    places = (place for part in parts for place in target.places(part))
    if any(concerns_member(place, target) and not _is_directive(place) for place in places):
        return True
    if target.minor >= NO_STAND_INS_FROM or not _can_have_stand_ins(target.current):
        return False
    if patch_type == JSON_PATCH:  # it replaces the objects that a merge patch would merge
        return any(
            not _is_plain_edit(part) or isinstance(operation.get("value"), dict)
            for part, operation in zip(parts, _operations(patch), strict=True)
        )
    return not _is_plain_edit(patch)


def may_hold_unknown(place: Place) -> bool:
    """A quick test, so that most objects need no pass of `remove_unknown`."""
    if place.in_member or place.schema is None:
        return not place.in_member
    return any(not each.in_member for each in find_places(place.value, place.schema, place.schema))


def remove_unknown(
    document: Any, patch_type: str, member: Schema, current: Schema
) -> Iterator[Place]:
    """Remove the fields that neither schema has from an object, or from a patch of this type."""
    if patch_type != JSON_PATCH:
        for place in _unknown_in(document, member, current):
            if not patch_type or not (place.value is None or _is_directive(place)):
                del place.parent[place.name]
                yield place
        return
    dropped = set()
    for operation in _operations(document):
        if operation.get("op") in ("add", "replace"):
            part, steps = _as_part(operation, current)
            for place in _unknown_in(part, member, current):
                del place.parent[place.name]
                if len(place.steps) < len(steps):
                    dropped.add(id(operation))
                yield place
    if dropped:
        document[:] = [operation for operation in document if id(operation) not in dropped]


def without_needless_removals(patch: Any, obj: Object, target: Target) -> Any:
    """Leave out JSON patch operations that remove a field which the member never stored."""

    def is_needless(operation: Any) -> bool:
        if not isinstance(operation, dict) or operation.get("op") != "remove":
            return False
        part, steps = _as_part(operation, target.current)
        lacking = any(each.schema and concerns_member(each, target) for each in target.places(part))
        return lacking and follow(obj, steps) is None

    return [each for each in patch if not is_needless(each)] if isinstance(patch, list) else patch


def _unknown_in(document: Any, member: Schema, current: Schema) -> list[Place]:
    return [
        place
        for place in find_places(document, current, current)
        if place.schema is None
        and not member.has(*(step for step in place.steps if isinstance(step, str)), place.name)
    ]


def _is_directive(place: Place) -> bool:
    return place.name.startswith("$")


def _operations(patch: Any) -> list[Object]:
    return [each for each in patch if isinstance(each, dict)] if isinstance(patch, list) else []


def _as_part(operation: Object, schema: Schema) -> tuple[Any, Steps]:
    """The part of an object that a JSON patch operation writes, and the steps to its value."""
    steps: list[str | int] = []
    for token in str(operation.get("path")).split("/", 64)[1:]:
        if schema.is_list and not isinstance(steps[-1], int):
            is_index = token.isascii() and token.isdigit() and len(token) < 9
            steps.append(min(int(token), _LARGEST_INDEX) if is_index else 0)
        else:
            steps.append(token.replace("~1", "/").replace("~0", "~"))
            schema = schema.field(str(steps[-1])) or ANYTHING
    part = operation.get("value")
    for step in reversed(steps):
        part = [*[None] * step, part] if isinstance(step, int) else {step: part}
    return part, tuple(steps)


def _is_plain_edit(patch: Any) -> bool:
    """Whether it only sets single values, or edits the object's own metadata."""
    if not isinstance(patch, dict) or child(patch, "metadata").get("annotations", {}) is None:
        return False
    return _only_sets({name: value for name, value in patch.items() if name != "metadata"})


def _only_sets(value: Any) -> bool:
    if isinstance(value, dict):
        return all(not name.startswith("$") and _only_sets(each) for name, each in value.items())
    return value is not None and not isinstance(value, list)


@functools.cache
def _can_have_stand_ins(kind: Schema) -> bool:
    pending, seen = [kind], set()
    while pending:
        schema = pending.pop()
        if id(schema.fields) not in seen:
            seen.add(id(schema.fields))
            if any(field_key(schema.type_name, name) in STAND_INS for name in schema.fields):
                return True
            pending += schema.fields.values()
    return False
