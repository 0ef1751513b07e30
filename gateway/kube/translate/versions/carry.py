"""Fields that a member lacks, kept in annotations so that an object reads back as written.

There is one annotation for each field of spec or status, so that server-side apply gives it the
same owner as the field. Its value mirrors that field: an object leads further in, and a list of one
holds a value. Elements of lists go by their identity, so they can be reordered on the member:

    carried.skewgate.io/spec.timeZone: ["Europe/Berlin"]
    carried.skewgate.io/spec.rules: {"shop#1":{"http":{"paths":{"/cart#1":{"pathType":["Exact"]}}}}}

A carried value is restored only where its parent still exists and the field is unset, or holds the
substitute that we stored for it. So it cannot mask a change made directly on the member.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gateway.kube.codec.documents import Malformed, Object, bounded, child, dump, ensure, load
from gateway.kube.schema.model import Schema
from gateway.kube.translate.kinds.model import Location

CARRIED = "carried.skewgate.io/"
MOVED = "moved.skewgate.io/"  # says that a workaround is in use
PREFIXES = (CARRIED, MOVED)

ENVELOPE = ("apiVersion", "kind", "metadata")
_SECTIONS = ("spec", "status")
_IDENTITIES = ("name", "host", "path", "addresses", "type", "topologyKey", "ip", "hostname")
_ANNOTATION_NAME = re.compile(r"[A-Za-z0-9]{1,56}")


@dataclass(frozen=True, slots=True)
class UnsupportedField:
    """A value that the member cannot store."""

    path: str  # as Kubernetes writes it: spec.rules[0].host
    steps: tuple[str, ...]  # the same, with identities for indexes
    value: Any

    @property
    def pattern(self) -> str:
        return re.sub(r"\[\d+\]", "[]", self.path)


def remove_unsupported(obj: Object, schema: Schema) -> list[UnsupportedField]:
    """Take the fields that the schema lacks out of `obj`."""
    envelope = {name: obj.pop(name) for name in ENVELOPE if name in obj}
    removed = list(_remove_unsupported(obj, schema, "", ()))
    obj.update(envelope)
    return removed


def _remove_unsupported(
    value: Any, schema: Schema, path: str, steps: tuple[str, ...]
) -> Iterator[UnsupportedField]:
    if isinstance(value, list):
        for index, (identity, element) in enumerate(_identified(value).items()):
            yield from _remove_unsupported(element, schema, f"{path}[{index}]", (*steps, identity))
    elif isinstance(value, dict):
        for name in list(value):
            inner_path = f"{path}.{name}" if path else name
            if inner := schema.field(name):
                yield from _remove_unsupported(value[name], inner, inner_path, (*steps, name))
            elif (removed := value.pop(name)) is not None:
                yield UnsupportedField(inner_path, (*steps, name), removed)


def remove_at(
    obj: Object, locations: list[Location], substitutes: Mapping[str, str]
) -> list[UnsupportedField]:
    """Take these fields out of `obj`, or replace them where they have a substitute."""
    identities: dict[int, list[str]] = {}  # by the id of each list, so that it is read only once
    removed = []
    for *parents, last in locations:
        parent: Any = obj
        path, steps = "", []
        for step in parents:
            if isinstance(step, int):
                if id(parent) not in identities:
                    identities[id(parent)] = list(_identified(parent))
                path += f"[{step}]"
                steps.append(identities[id(parent)][step])
            else:
                path += f".{step}"
                steps.append(step)
            parent = parent[step]
        name = str(last)
        removed.append(UnsupportedField(f"{path}.{name}"[1:], (*steps, name), parent.pop(name)))
        if name in substitutes:
            parent[name] = substitutes[name]
    return removed


def can_carry(field: UnsupportedField) -> bool:
    return all(_ANNOTATION_NAME.fullmatch(step) for step in _split_at_field(field.steps)[0])


def carry(obj: Object, fields: list[UnsupportedField]) -> None:
    annotations: Object = {}
    for field in fields:
        named, within = _split_at_field(field.steps)
        *parents, last = (CARRIED + ".".join(named), *within)
        ensure(annotations, *parents)[last] = [field.value]
    for name, value in annotations.items():
        ensure(obj, "metadata", "annotations")[name] = dump(value).decode()


def pop_annotations(obj: Object) -> dict[str, Any]:
    """Remove our annotations and return them."""
    annotations = child(obj, "metadata", "annotations")
    return {name: annotations.pop(name) for name in list(annotations) if name.startswith(PREFIXES)}


def restore(obj: Object, annotations: dict[str, Any], substitutes: Mapping[str, str]) -> None:
    """Anybody who can edit the object can edit our annotations, so a broken one is ignored."""
    for name, text in annotations.items():
        steps = annotated_field(name)
        if name.startswith(CARRIED) and steps:
            with contextlib.suppress(Malformed):
                _fill(child(obj, *steps[:-1]), {steps[-1]: bounded(load(text))}, substitutes)


def annotated_field(annotation: str) -> list[str]:
    """The steps to the field that one of our annotations is about. None lead to metadata."""
    steps = annotation.partition("/")[2].split(".")
    field, within = _split_at_field(tuple(steps))
    return [] if within or field[0] in ENVELOPE else steps


def _fill(value: Any, carried: Object, substitutes: Mapping[str, str]) -> None:
    children = _identified(value) if isinstance(value, list) else value
    if not isinstance(children, dict):
        return
    for step, inner in carried.items():
        if isinstance(inner, dict):
            _fill(children.get(step), inner, substitutes)
        elif (
            isinstance(inner, list)
            and inner
            and children.get(step) in (None, substitutes.get(step))
        ):
            children[step] = inner[0]


def _split_at_field(steps: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    length = 2 if steps[0] in _SECTIONS else 1
    return steps[:length], steps[length:]


def _identified(values: list[Any]) -> Object:
    seen: Counter[str] = Counter()
    by_identity = {}
    for value in values:
        identity = _identity(value)
        seen[identity] += 1
        by_identity[f"{identity}#{seen[identity]}"] = value
    return by_identity


def _identity(element: Any) -> str:
    if isinstance(element, dict):
        for name in _IDENTITIES:
            if value := element.get(name):
                return str(value[0] if isinstance(value, list) else value)
    return ""
