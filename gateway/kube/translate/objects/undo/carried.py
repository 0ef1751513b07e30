"""Fields that a member lacks, kept in annotations so that an object reads back as written.

There is one annotation for each field of spec or status, so that server-side apply gives it the
same owner as the field. Its value mirrors that field: an object leads further in, and a list of one
holds a value. Elements of lists go by their identity, so they can be reordered on the member:

    carried.skewgate.io/spec.timeZone: ["Europe/Berlin"]
    carried.skewgate.io/spec.rules: {"shop#1":{"http":{"paths":{"/cart#1":{"pathType":["Exact"]}}}}}

A carried value is restored only where its parent still exists and the field is unset, or holds the
substitute that we stored for it. So it cannot mask a change made directly on the member.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gateway.kube.codec.documents import Object, child, dump_sorted, ensure
from gateway.kube.translate.kinds.model import Workaround
from gateway.kube.translate.objects.undo.record import (
    Locator,
    Restored,
    UndoRecord,
    annotation_steps,
    value_in,
)
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.place import Steps, follow, path_of

CARRIED = "carried.skewgate.io/"
MOVED = "moved.skewgate.io/"  # says that a workaround is in use
PREFIXES = (CARRIED, MOVED)

ENVELOPE = ("apiVersion", "kind", "metadata")
_SECTIONS = ("spec", "status")
_IDENTITIES = ("name", "host", "path", "addresses", "type", "topologyKey", "ip", "hostname")


@dataclass(frozen=True, slots=True)
class Carried:
    key: str
    text: Any
    substitutes: Mapping[str, object]

    def undo(self, locator: Locator) -> list[Restored]:
        restored = []
        for steps, parent, carried in _carried_values(locator.root, self.key, self.text):
            name, is_valid = str(steps[-1]), isinstance(carried, list) and carried
            unset = None, self.substitutes.get(name)
            if is_valid and isinstance(parent, dict) and parent.get(name) in unset:
                parent[name] = carried[0]
                restored.append(Restored(steps, [annotation_steps(self.key)]))
        return restored


@dataclass(frozen=True, slots=True)
class Moved:
    workaround: Workaround

    def undo(self, locator: Locator) -> list[Restored]:
        self.workaround.revert(locator.root)
        keys = filter(None, (self.workaround.annotation, MOVED + self.workaround.field))
        return [Restored(tuple(self.workaround.field.split(".")), [*map(annotation_steps, keys)])]


def take(obj: Object, view: View) -> list[UndoRecord]:
    """Remove the records. In a served version, only those whose field has been set since."""
    annotations = child(obj, "metadata", "annotations")
    sides = [view.member_side] if view.is_added else view.kind.representations
    workarounds = {MOVED + each.field: each for side in sides for each in side.workarounds}
    records: list[UndoRecord] = []
    for key in sorted(key for key in annotations if key.startswith(PREFIXES)):
        steps, workaround = annotated_field(key), workarounds.get(key)
        if view.is_added or (steps and _is_superseded(obj, key, workaround, view)):
            text = annotations.pop(key)
            if workaround:
                records.append(Moved(workaround))
            elif steps and key.startswith(CARRIED):
                records.append(Carried(key, text, view.member_side.substitutes))
    return records


def placeholders(view: View) -> dict[str, object]:
    """What may stand where a carried value belongs: our substitute, or a newer server's default."""
    defaults = view.kind.representations[0].defaults.items()
    by_name = {path.rpartition(".")[2]: value for path, value in defaults}
    return by_name | dict(view.member_side.substitutes)


def _is_superseded(obj: Object, key: str, workaround: Workaround | None, view: View) -> bool:
    if workaround:
        value = follow(obj, tuple(annotated_field(key)))
        return workaround.is_for_old_members and value is not None
    unset = placeholders(view)
    return all(
        follow(parent, steps[-1:]) not in (None, unset.get(str(steps[-1])))
        for steps, parent, _ in _carried_values(obj, key, obj["metadata"]["annotations"][key])
    )


def _carried_values(obj: Object, key: str, text: Any) -> Iterator[tuple[Steps, Any, Any]]:
    """For each value in an annotation: the steps to its field, the field's parent, and itself."""

    def walk(value: Any, carried: Object, steps: Steps) -> Iterator[tuple[Steps, Any, Any]]:
        indexes = _indexes(value) if isinstance(value, list) else {}
        for name, inner in carried.items():
            if isinstance(inner, dict):
                step = indexes.get(name, name)
                yield from walk(follow(value, (step,)), inner, (*steps, step))
            else:
                yield (*steps, name), value, inner

    *parents, last = annotated_field(key)
    return walk(child(obj, *parents), {last: value_in(text)}, tuple(parents))


def carry(obj: Object, fields: list[Steps], view: View) -> None:
    """Move these fields into annotations. One that has a substitute leaves that behind."""
    annotations: Object = {}
    identities: dict[int, list[str]] = {}  # by the id of each list, so that it is read only once
    for steps in fields:
        parent: Any = obj
        names = []
        for step in steps[:-1]:
            if isinstance(step, int) and id(parent) not in identities:
                identities[id(parent)] = list(_indexes(parent))
            names.append(identities[id(parent)][step] if isinstance(step, int) else step)
            parent = parent[step]
        name = str(steps[-1])
        value = parent.pop(name)
        if name in view.member_side.substitutes:
            parent[name] = view.member_side.substitutes[name]
        default = view.caller_side.defaults.get(re.sub(r"\[\d+\]", "[]", path_of(steps)))
        if value not in (None, default) and steps[0] not in ENVELOPE:
            named, within = _split_at_field((*names, name))
            *parents, last = (CARRIED + ".".join(named), *within)
            ensure(annotations, *parents)[last] = [value]
    for key, carried in annotations.items():
        ensure(obj, "metadata", "annotations")[key] = dump_sorted(carried)


def annotated_field(annotation: str) -> list[str]:
    """The steps to the field that one of our annotations is about. Empty if it may not have one."""
    steps = annotation.partition("/")[2].split(".")
    field, within = _split_at_field(tuple(steps))
    return [] if within or field[0] in ENVELOPE else steps


def _split_at_field(steps: tuple[str, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    length = 2 if steps[0] in _SECTIONS else 1
    return steps[:length], steps[length:]


def _indexes(values: list[Any]) -> dict[str, int]:
    """By the identity of each element."""
    seen: Counter[str] = Counter()
    indexes = {}
    for index, identity in enumerate(map(_identity, values)):
        seen[identity] += 1
        indexes[f"{identity}#{seen[identity]}"] = index
    return indexes


def _identity(element: Any) -> str:
    if isinstance(element, dict):
        for name in _IDENTITIES:
            if value := element.get(name):
                return str(value[0] if isinstance(value, list) else value)
    return ""
