"""Putting a stand-in into an object, and taking it out again when the object is next written.

A note beside the stand-in tells it from the same thing written by hand. It is an annotation of the
pod template, so that it follows the template through a rollback, or else of the object:

    adapted.skewgate.io/grpc: [{"at":["spec","containers","db","livenessProbe"],"value":{"port":9}}]

Anybody who can annotate an object can write a note. So one counts only while the stand-in that it
describes is really there, and a broken one is ignored.
"""

from collections.abc import Iterator
from typing import Any

from gateway.kube.codec.documents import (
    Malformed,
    Object,
    bounded,
    child,
    drop_if_empty,
    dump,
    ensure,
    load,
)
from gateway.kube.schema.field_types import mismatches_in
from gateway.kube.schema.model import ANYTHING, Schema
from gateway.kube.translate.fields.places import Place, Steps, field_key, follow
from gateway.kube.translate.fields.rules import ADAPTED, LOSSY
from gateway.kube.translate.fields.stand_ins import MakeStandIn, StandIn

NOTE_PREFIX = "adapted.skewgate.io/"
MAX_STAND_INS = 500  # in one object

# Where pod templates are, and last the object itself.
TEMPLATES: tuple[Steps, ...] = (
    ("spec", "jobTemplate", "spec", "template"),
    ("spec", "template"),
    ("template",),
    (),
)

STAND_INS: dict[str, MakeStandIn] = {
    **{key: rule.fallback for key, rule in LOSSY.items() if rule.fallback},
    **{key: rule.make for key, rule in ADAPTED.items()},
}

STAND_IN_NAMES = sorted({key.partition(".")[2] for key in STAND_INS})

_NOTES = [NOTE_PREFIX + name for name in STAND_IN_NAMES]
_BY_NAME = ("containers", "initContainers")


def put_all(stand_ins: list[tuple[Place, StandIn]]) -> None:
    """Replace these fields, which are in the order of the document, with their stand-ins."""
    if len(stand_ins) > MAX_STAND_INS:
        raise Malformed(f"it has more than {MAX_STAND_INS} fields that need adapting")
    for place, stand_in in stand_ins:
        _put(place, stand_in)
    for place, stand_in in reversed(stand_ins):  # an insertion moves the places after it
        if stand_in.elements:
            after = int(place.steps[-1]) + 1
            follow(place.root, place.steps[:-1])[after:after] = stand_in.elements


def _put(place: Place, stand_in: StandIn) -> None:
    del place.parent[place.name]
    template_steps = _template_of(place.steps)
    template = follow(place.root, template_steps)
    present = child(template, "metadata", "annotations")
    added = {key: value for key, value in stand_in.annotations.items() if present.get(key) != value}
    if not (added or stand_in.fields or stand_in.elements):
        return
    place.parent.update(stand_in.fields)
    entry = {"at": _address(place)[len(template_steps) :], "value": place.value}
    if added:
        entry["annotations"] = added
    annotations = ensure(template, "metadata", "annotations")
    note = NOTE_PREFIX + place.name
    annotations[note] = dump([*_entries(annotations.get(note)), entry]).decode()
    annotations.update(added)


def restore(obj: Object, current: Schema) -> bool:
    """Replace the stand-ins with their fields, as a current server would show the object.

    A field that is set already keeps its value. Returns whether there were any notes.
    """
    notes = list(_notes(obj))
    for template_steps, annotations, key in notes:
        for entry in _entries(annotations.pop(key))[:MAX_STAND_INS]:
            _restore(obj, current, template_steps, key.removeprefix(NOTE_PREFIX), entry)
    return bool(notes)


def restore_for_reader(obj: Object, current: Schema) -> None:
    """Like `restore`, but it leaves no empty annotations behind."""
    if restore(obj, current):
        for steps in TEMPLATES:
            if isinstance(metadata := follow(obj, (*steps, "metadata")), dict):
                drop_if_empty(metadata, "annotations")


def has_notes(obj: object) -> bool:
    return any(_notes(obj))


def _notes(obj: object) -> Iterator[tuple[Steps, Object, str]]:
    for steps in TEMPLATES:
        annotations = follow(obj, (*steps, "metadata", "annotations"))
        if isinstance(annotations, dict):
            yield from ((steps, annotations, k) for k in _NOTES if k in annotations)


def _restore(obj: Object, current: Schema, template_steps: Steps, name: str, entry: Object) -> None:
    steps, value = (*template_steps, *entry["at"]), entry["value"]
    parent_schema = _schema_at(current, steps)
    make = STAND_INS.get(field_key(parent_schema.type_name, name))
    if not make or _template_of(steps) != template_steps:
        return
    if mismatches_in(value, parent_schema.fields[name], name):
        return
    parent = follow(obj, steps)
    if written := child(entry, "annotations"):
        annotations = follow(obj, (*template_steps, "metadata", "annotations"))
        intact = all(annotations.get(key) == text for key, text in written.items())
        owner = follow(obj, steps[:-1])
        if intact or owner is None:  # an annotation for a container that is gone is invalid
            for key in written:
                annotations.pop(key, None)
        parent = ensure(owner, str(steps[-1])) if intact and isinstance(owner, dict) else None
    elif isinstance(parent, dict) and not _take_out(Place(obj, steps, parent, name, value), make):
        return
    if isinstance(parent, dict):
        parent.setdefault(name, value)


def _take_out(place: Place, make: MakeStandIn) -> bool:
    """Remove a stand-in's fields and elements, if they are as they were put."""
    parent = place.parent
    bare = {name: value for name, value in parent.items() if name in ("port", "protocol")}
    stand_in = make(Place(place.root, place.steps, bare, place.name, place.value))
    if stand_in is None or stand_in.annotations:
        return False
    if any(parent.get(name) != value for name, value in stand_in.fields.items()):
        return False
    if stand_in.elements:
        siblings, after = follow(place.root, place.steps[:-1]), int(place.steps[-1]) + 1
        span = slice(after, after + len(stand_in.elements))
        if not isinstance(siblings, list) or siblings[span] != stand_in.elements:
            return False
        del siblings[span]
    for name in stand_in.fields:
        del parent[name]
    return True


def _entries(note: Any) -> list[Object]:
    try:
        entries = bounded(load(note)) if isinstance(note, str) else []
    except Malformed:
        return []
    return [entry for entry in entries if _is_entry(entry)] if isinstance(entries, list) else []


def _is_entry(entry: Any) -> bool:
    if not isinstance(entry, dict) or entry.get("value") is None:
        return False
    steps = entry.get("at")
    return isinstance(steps, list) and all(type(step) in (str, int) for step in steps)


def _template_of(steps: Steps) -> Steps:
    return next(template for template in TEMPLATES if steps[: len(template)] == template)


def _address(place: Place) -> list[str | int]:
    """The steps to the parent, with containers by name, as patches reorder them."""
    address = list(place.steps)
    for position, step in enumerate(place.steps[:-1], 1):
        name = follow(place.root, (*place.steps[: position + 1], "name"))
        if step in _BY_NAME and isinstance(name, str):
            address[position] = name
    return address


def _schema_at(schema: Schema, steps: Steps) -> Schema:
    selects_element = False
    for step in steps:
        if not selects_element:
            schema = schema.fields.get(str(step), ANYTHING)
        selects_element = schema.is_list and not selects_element
    return ANYTHING if selects_element else schema
