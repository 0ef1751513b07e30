"""Merge, strategic and JSON patches: which need the stored object, and what they make of it.

In a version that the member serves, a read shows stand-ins and not the fields that they stand for.
A patch may come from such a read or from a manifest. So each stand-in is undone before the patch,
unless the patch could be addressing it as it was read, and then it is undone afterwards.
"""

import functools
from typing import Any

from gateway.kube.codec.documents import Object, as_object, child, copied, dump
from gateway.kube.codec.media_types import JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH
from gateway.kube.codec.patches import json_patch, merge_patch
from gateway.kube.schema import history
from gateway.kube.schema.model import ANYTHING, Schema, types_in
from gateway.kube.schema.strategic import strategic_patch
from gateway.kube.translate.objects import undo
from gateway.kube.translate.objects.convert import as_meant
from gateway.kube.translate.objects.review import FieldReview, applies_to, review
from gateway.kube.translate.objects.undo import adapted
from gateway.kube.translate.objects.undo.record import Locator
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules import RULES
from gateway.kube.translate.rules.model import Rule
from gateway.kube.translate.rules.place import CONTAINER_LISTS, field_key, follow

# From this minor release on, members have every field that has a stand-in.
NO_STAND_INS_FROM = 30

# A server fills it in and manifests leave it out, so containers that have it come from a read.
SERVERS_DEFAULT = "terminationMessagePath"
_ORDER = "$setElementOrder/"  # before the name of a list, in a strategic patch


def review_patch(patch: Any, sent_as: str, view: View, *, to_status: bool) -> FieldReview:
    """Of the fields that the patch names, without the object."""
    result = FieldReview()
    for part in _parts(patch, view.asked_schema) if sent_as == JSON_PATCH else [patch]:
        review(part, view, to_status=to_status, result=result)
    result.lost = [place for place in result.lost if not place.name.startswith("$")]
    result.findings = [each for each in result.findings if not each.name.startswith("$")]
    return result


def may_affect_stand_ins(patch: Any, sent_as: str, view: View) -> bool:
    """False for a patch that only sets single values, or edits the object's own labels."""
    if sent_as == JSON_PATCH and any(
        op.get("op") in ("copy", "move") for op in operations_in(patch)
    ):
        return True
    if not can_have_stand_ins(view):
        return False
    if sent_as != JSON_PATCH:
        return not _is_plain_edit(patch)
    replaces_objects = any(isinstance(op.get("value"), dict) for op in operations_in(patch))
    return replaces_objects or not all(map(_is_plain_edit, _parts(patch, view.asked_schema)))


def only_sets_values(patch: Any, stored: Object, view: View) -> bool:
    """Whether a strategic patch, such as that of `kubectl set image`, needs no help after all.

    It only sets single values, also in containers that exist, and no stand-in is outgrown.
    """
    notes = (key.removeprefix(adapted.PREFIX) for key in undo.annotations_of(stored))
    still_lacking = _lacking_names(view.served_schema, view.facts.minor).issuperset(notes)
    return still_lacking and not view.facts.emulates_legacy and _is_plain_edit(patch, stored)


def can_have_stand_ins(view: View) -> bool:
    facts = view.facts
    return any(
        applies_to(rule, facts) if rule.releases else facts.minor < NO_STAND_INS_FROM
        for rule in _rules_with_stand_ins(view.served_schema)
    )


def apply_patch(view: View, stored: Object, patch: Any, sent_as: str) -> Object:
    """The object that the caller means to have, in its own version. It shares no parts."""
    patch = copied(patch)
    if view.is_added:
        seen, replaced = as_meant(view, stored), view.caller_side.replaced
        return patched(seen, patch, sent_as, view.asked_schema, replaced)
    seen, text = copied(stored), dump(patch).replace(b"~1", b"/")
    records = [] if adapted.PREFIX.encode() in text else adapted.take(seen, view.served_schema)
    later: list[adapted.Adapted] = []
    first: list[adapted.Adapted] = []
    for record in records:
        (later if _is_addressed_as_read(record, text, sent_as) else first).append(record)
    undo.undo(seen, first)
    if sent_as == JSON_PATCH:
        patch = _with_nulls_for_lacking_fields(patch, view)
    result = patched(seen, patch, sent_as, view.asked_schema)
    locator = Locator(result)
    removed = [locator.numbered(each.at) for each in later if locator.find(each.at) is None]
    undo.undo(result, later)
    for steps in removed:  # the patch has removed the field's parent, and so the field
        if isinstance(owner := follow(result, steps[:-1]), dict):
            owner.pop(steps[-1], None)
    undo.drop_empty_annotations(result)
    return result


def patched(
    obj: Object, patch: Any, sent_as: str, schema: Schema, replaced: frozenset[str] = frozenset()
) -> Object:
    """The result may share parts with `obj` and `patch`, which are left as they are."""
    if sent_as == JSON_PATCH:
        return as_object(json_patch(obj, patch))
    if sent_as == MERGE_PATCH:
        return as_object(merge_patch(obj, patch))
    return strategic_patch(obj, patch, schema, replaced)


def echoes_a_read(patch: bytes, sent_as: str) -> bool:
    """Whether it replaces containers with ones that were read, and so lack the adapted fields."""
    return sent_as != STRATEGIC_PATCH and SERVERS_DEFAULT.encode() in patch


def _is_addressed_as_read(record: adapted.Adapted, patch: bytes, sent_as: str) -> bool:
    into = record.adaptation.into
    shows_in_its_place = record.replaces_value or record.adds_elements
    if sent_as == JSON_PATCH and shows_in_its_place:
        return True  # its indexes and tests refer to what was read
    if record.name.encode() in patch:
        return False
    if echoes_a_read(patch, sent_as):
        return True
    shown = (*record.stand_in.annotations, *(into if len(into) == 1 else ()))
    return any(name.encode() in patch for name in shown)


def _with_nulls_for_lacking_fields(patch: Any, view: View) -> Any:
    """Removing a field that the member never stored would fail, so it is set to null."""

    def is_lacking(operation: Object) -> bool:
        name = str(operation.get("path")).rpartition("/")[2]
        (part,) = _parts([operation], view.asked_schema)
        return any(each.name == name for each in review(part, view).lost if each.schema)

    removals = {
        id(op) for op in operations_in(patch) if op.get("op") == "remove" and is_lacking(op)
    }
    if not removals:
        return patch
    return [op | {"op": "add", "value": None} if id(op) in removals else op for op in patch]


def operations_in(patch: Any) -> list[Object]:
    return [each for each in patch if isinstance(each, dict)] if isinstance(patch, list) else []


def _parts(patch: Any, root: Schema) -> list[Any]:
    """For each operation of a JSON patch, an object with nothing but the part that it writes."""
    parts = []
    for operation in operations_in(patch):
        schema = root
        names: list[str | None] = []  # None for an element of a list
        for token in str(operation.get("path")).split("/", 64)[1:]:
            if schema.is_list and names[-1] is not None:
                names.append(None)
            else:
                names.append(token.replace("~1", "/").replace("~0", "~"))
                schema = schema.field(str(names[-1])) or ANYTHING
        part = operation.get("value")
        for name in reversed(names):
            part = [part] if name is None else {name: part}
        parts.append(part)
    return parts


def _is_plain_edit(patch: Any, stored: Object | None = None) -> bool:
    if not isinstance(patch, dict):
        return False
    annotations = child(patch, "metadata").get("annotations", {})
    return _only_sets({**patch, "metadata": annotations}, stored)


def _only_sets(value: Any, stored: Any) -> bool:
    """Whether it removes nothing, and has no list besides containers that `stored` has."""
    if not isinstance(value, dict):
        return value is not None and not isinstance(value, list)
    return all(
        _only_sets_in_containers(each, stored.get(key))
        if (key := name.removeprefix(_ORDER)) in CONTAINER_LISTS and isinstance(stored, dict)
        else not name.startswith("$") and _only_sets(each, follow(stored, (name,)))
        for name, each in value.items()
    )


def _only_sets_in_containers(changes: Any, stored: Any) -> bool:
    """Stand-ins lie deeper in a container than its own single values, and a new one needs some."""
    if not (isinstance(changes, list) and isinstance(stored, list)):
        return False
    names = {str(follow(each, ("name",))) for each in stored}
    return all(
        isinstance(each, dict)
        and all(type(v) in (str, bool) and not k.startswith("$") for k, v in each.items())
        and each.get("name") in names
        for each in changes
    )


@functools.lru_cache(1024)
def _lacking_names(kind: Schema, minor: int) -> frozenset[str]:
    """Of the fields with stand-ins that this release does not have."""
    rules = (rule for rule in _rules_with_stand_ins(kind) if not rule.releases)
    return frozenset(r.name for r in rules if history.since(r.type_name, r.name) > minor)


@functools.cache
def _rules_with_stand_ins(kind: Schema) -> list[Rule]:
    """Outside the object's own metadata, where a patch can affect only what it names."""
    sections = (schema for name, schema in kind.fields.items() if name != "metadata")
    types = (each for each in types_in(sections) if each.type_name != "OwnerReference")
    keys = {field_key(each.type_name, name) for each in types for name in each.fields}
    adapting = ((r, r.adaptation) for rules in RULES.values() for r in rules if r.adaptation)
    return [rule for rule, how in adapting if how.is_recorded and (how.sets or rule.field) in keys]
