"""managedFields, which record who owns each field, converted to and from the caller's version.

Entries in a third version stay as they are, as an API server leaves them.
"""

from collections.abc import Iterable, Iterator

from gateway.kube.codec.documents import Object, child, ensure
from gateway.kube.schema.model import Schema
from gateway.kube.translate.kinds.model import Representation
from gateway.kube.translate.objects.undo.carried import MOVED, PREFIXES, annotated_field


def relabel(objects: list[Object], old_version: str, new_version: str) -> list[Object]:
    """Move entries to another version, and return their field sets for converting."""
    field_sets = []
    for obj in objects:
        entries = meta.get("managedFields") if type(meta := obj.get("metadata")) is dict else None
        for entry in entries if type(entries) is list else ():
            if type(entry) is dict and entry.get("apiVersion") == old_version:
                entry["apiVersion"] = new_version
                if type(fields := entry.get("fieldsV1")) is dict:
                    field_sets.append(fields)
    return field_sets


def annotations_to_fields(field_sets: list[Object], stored: Representation) -> None:
    """Whoever owns one of our annotations owns the field that it is about."""
    for fields in field_sets:
        if type(metadata := fields.get("f:metadata")) is dict and "f:annotations" in metadata:
            _annotations_to_fields(fields, stored)


def _annotations_to_fields(fields: Object, stored: Representation) -> None:
    owned = child(fields, "f:metadata", "f:annotations")
    ours = [key[2:] for key in owned if key.startswith(PREFIXES, 2)]
    for annotation in ours:
        for name in _with_companions(annotation, stored):
            owned.pop(f"f:{name}", None)
        ensure(fields, *(f"f:{step}" for step in annotated_field(annotation)))
    if ours and owned.keys() <= {"."}:
        del fields["f:metadata"]["f:annotations"]
        if not fields["f:metadata"]:
            del fields["f:metadata"]


def fields_to_annotations(
    fields: Object, annotations: Iterable[str], stored: Representation, schema: Schema
) -> None:
    """The reverse, for callers that write managedFields back."""
    owned = []
    for annotation in annotations:
        keys = [f"f:{step}" for step in annotated_field(annotation)]
        if keys and keys[-1] in child(fields, *keys[:-1]):
            owned.append((annotation, keys))
    for annotation, keys in owned:
        for name in _with_companions(annotation, stored):
            ensure(fields, "f:metadata", "f:annotations", f"f:{name}")
        if not schema.has(*annotated_field(annotation)):
            child(fields, *keys[:-1]).pop(keys[-1], None)


def _with_companions(annotation: str, stored: Representation) -> Iterator[str]:
    """One of our annotations, and the one that its workaround writes."""
    yield annotation
    for workaround in stored.workarounds:
        if workaround.annotation and annotation == MOVED + workaround.field:
            yield workaround.annotation
