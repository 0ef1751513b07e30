"""Fields that a member lacks, kept in annotations so that an object reads back as written.

There is one annotation for each field of spec or status, so that server-side apply gives it the
same owner as the field. Its value mirrors that field: an object leads further in, and a list of one
holds a value. Elements of lists go by their identity, so they can be reordered on the member:

    carried.skewgate.io/spec.timeZone: ["Europe/Berlin"]
    carried.skewgate.io/spec.rules: {"shop#1":{"http":{"paths":{"/cart#1":{"pathType":["Exact"]}}}}}

A carried value only ever fills a gap in something that still exists. So it cannot mask a change
made directly on the member.
"""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from gateway.kube.codec.documents import Malformed, Object, bounded, child, dump, ensure, load
from gateway.kube.schema.member import Schema

CARRIED = "carried.skewgate.io/"
MOVED = "moved.skewgate.io/"  # says that a stand-in is in use
NOTES = (CARRIED, MOVED)

ENVELOPE = ("apiVersion", "kind", "metadata")
_SECTIONS = ("spec", "status")
_IDENTITIES = ("name", "host", "path", "addresses", "type", "topologyKey", "ip", "hostname")
_ANNOTATION_NAME = re.compile(r"[A-Za-z0-9]{1,56}")


@dataclass(frozen=True, slots=True)
class UnsupportedField:
    """A value that the member has no place for."""

    path: str  # as Kubernetes writes it: spec.rules[0].host
    steps: tuple[str, ...]  # the same, with identities for indexes
    value: Any

    @property
    def pattern(self) -> str:
        return re.sub(r"\[\d+\]", "[]", self.path)


def remove_unsupported(obj: Object, schema: Schema) -> list[UnsupportedField]:
    """Take out of `obj` what the schema has no place for."""
    envelope = {name: obj.pop(name) for name in ENVELOPE if name in obj}
    gaps = list(_remove_unsupported(obj, schema, "", ()))
    obj.update(envelope)
    return gaps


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


def can_carry(gap: UnsupportedField) -> bool:
    return all(_ANNOTATION_NAME.fullmatch(step) for step in _split_at_field(gap.steps)[0])


def carry(obj: Object, gaps: list[UnsupportedField]) -> None:
    notes: Object = {}
    for gap in gaps:
        field, within = _split_at_field(gap.steps)
        *parents, last = (CARRIED + ".".join(field), *within)
        ensure(notes, *parents)[last] = [gap.value]
    for name, note in notes.items():
        ensure(obj, "metadata", "annotations")[name] = dump(note).decode()


def take_notes(obj: Object) -> dict[str, Any]:
    """Remove our annotations and return them."""
    annotations = child(obj, "metadata", "annotations")
    return {name: annotations.pop(name) for name in list(annotations) if name.startswith(NOTES)}


def restore(obj: Object, notes: dict[str, Any]) -> None:
    """Anybody who can edit the object can edit its notes, so a broken one is passed over."""
    for name, text in notes.items():
        steps = noted_field(name)
        if name.startswith(CARRIED) and steps:
            with contextlib.suppress(Malformed):
                _fill(child(obj, *steps[:-1]), {steps[-1]: bounded(load(text))})


def noted_field(annotation: str) -> list[str]:
    """The steps to the field that one of our annotations is about. None lead to metadata."""
    steps = annotation.partition("/")[2].split(".")
    field, within = _split_at_field(tuple(steps))
    return [] if within or field[0] in ENVELOPE else steps


def _fill(value: Any, note: Object) -> None:
    places = _identified(value) if isinstance(value, list) else value
    if not isinstance(places, dict):
        return
    for step, inner in note.items():
        if isinstance(inner, dict):
            _fill(places.get(step), inner)
        elif isinstance(inner, list) and inner:
            places.setdefault(step, inner[0])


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
