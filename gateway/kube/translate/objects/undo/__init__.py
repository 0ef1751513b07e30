"""Undo records: the annotations from which the gateway tells what a stored object was meant to say.

`carried.` keeps a field that the member lacks, `moved.` marks a workaround of a kind's version, and
`adapted.` describes a rule's stand-in. Anybody who can annotate an object can write one, so each
counts only while what it describes is really there, and a broken one is ignored.
"""

from collections.abc import Iterable
from typing import Any

from gateway.kube.codec.documents import Object, child, drop_if_empty
from gateway.kube.schema.model import Schema
from gateway.kube.translate.objects.undo import adapted, carried
from gateway.kube.translate.objects.undo.record import Locator, Restored, UndoRecord
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.place import follow

PREFIXES = (adapted.PREFIX, *carried.PREFIXES)
DOMAIN = ".skewgate.io/"  # each prefix ends in it

_ANNOTATIONS = [(*steps, "metadata", "annotations") for steps in adapted.TEMPLATES]


def annotations_of(obj: object) -> Object:
    """Those of ours, on the object and on its pod template."""
    ours: Object = {}
    for steps in _ANNOTATIONS:
        found: Any = obj
        for step in steps:
            if type(found) is not dict or not (found := found.get(step)):
                break
        else:
            pairs = found.items() if type(found) is dict else ()
            ours |= {key: text for key, text in pairs if key.startswith(PREFIXES)}
    return ours


def annotated(objects: list[Object], kind: Schema) -> list[Object]:
    """Those that may have records, among objects that the member has stored."""
    if any(kind.has(*map(str, steps)) for steps in adapted.TEMPLATES if steps):
        return objects
    return [o for o in objects if type(meta := o.get("metadata")) is dict and "annotations" in meta]


def take_records(obj: Object, view: View) -> list[UndoRecord]:
    """Remove from an object of the member's version the records that this view undoes."""
    return [*carried.take(obj, view), *adapted.take(obj, view.served_schema)]


def undo(obj: Object, records: Iterable[UndoRecord]) -> list[Restored]:
    locator = Locator(obj)
    return [restored for record in records for restored in record.undo(locator)]


def restore(obj: Object, view: View) -> list[Restored]:
    """Make the object say what was meant, as a current server would show it."""
    if not annotations_of(obj):
        return []
    restored = undo(obj, take_records(obj, view))
    drop_empty_annotations(obj)
    return restored


def restore_stand_ins(obj: Object, view: View) -> list[adapted.Adapted]:
    """Undo only the `adapted.` records. Returns those that were intact."""
    if not annotations_of(obj):
        return []
    locator = Locator(obj)
    records = [each for each in adapted.take(obj, view.served_schema) if each.undo(locator)]
    drop_empty_annotations(obj)
    return records


def drop_empty_annotations(obj: Object) -> None:
    for steps in adapted.TEMPLATES:
        if isinstance(unit := follow(obj, steps), dict):
            drop_if_empty(child(unit, "metadata"), "annotations")
