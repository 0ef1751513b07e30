"""Who owns which field, said in the caller's version.

Entries in a third version stay as they are, as an API server leaves them.
"""

from collections.abc import Iterable, Iterator

from gateway.kube.codec.documents import Object, child, elements, ensure
from gateway.kube.schema.member import Schema
from gateway.kube.translate.carry import MOVED, NOTES, noted_field
from gateway.kube.translate.kinds.model import Shape


def relabel(obj: Object, old_version: str, new_version: str) -> Iterator[Object]:
    """Move entries to another version, and yield their field sets for converting."""
    for entry in elements(child(obj, "metadata"), "managedFields"):
        if entry.get("apiVersion") == old_version:
            entry["apiVersion"] = new_version
            yield child(entry, "fieldsV1")


def notes_to_fields(fields: Object, stored: Shape) -> None:
    """Whoever owns one of our annotations owns the field that it is about."""
    annotations = child(fields, "f:metadata", "f:annotations")
    notes = [key[2:] for key in annotations if key[2:].startswith(NOTES)]
    for note in notes:
        for name in _annotations_behind(note, stored):
            annotations.pop(f"f:{name}", None)
        ensure(fields, *(f"f:{step}" for step in noted_field(note)))
    if notes and annotations.keys() <= {"."}:
        del fields["f:metadata"]["f:annotations"]
        if not fields["f:metadata"]:
            del fields["f:metadata"]


def fields_to_notes(fields: Object, notes: Iterable[str], stored: Shape, schema: Schema) -> None:
    """The reverse, for callers that write managedFields back."""
    owned = []
    for note in notes:
        keys = [f"f:{step}" for step in noted_field(note)]
        if keys and keys[-1] in child(fields, *keys[:-1]):
            owned.append((note, keys))
    for note, keys in owned:
        for name in _annotations_behind(note, stored):
            ensure(fields, "f:metadata", "f:annotations", f"f:{name}")
        if not schema.has(*noted_field(note)):
            child(fields, *keys[:-1]).pop(keys[-1], None)


def _annotations_behind(note: str, stored: Shape) -> Iterator[str]:
    yield note
    for stand_in in stored.stand_ins:
        if stand_in.annotation and note == MOVED + stand_in.field:
            yield stand_in.annotation
