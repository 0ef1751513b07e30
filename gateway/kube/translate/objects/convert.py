"""`to_member` and `to_caller`: one object between the caller's view of it and what is stored."""

from dataclasses import dataclass

from gateway.kube.codec.documents import Object, child, copied, elements, ensure
from gateway.kube.schema import field_types
from gateway.kube.translate.kinds import scale
from gateway.kube.translate.kinds.model import Conversion, Edit, unchanged
from gateway.kube.translate.objects import managed_fields, undo
from gateway.kube.translate.objects.findings import Finding, finding_at
from gateway.kube.translate.objects.review import FieldReview, review
from gateway.kube.translate.objects.undo import adapted, carried
from gateway.kube.translate.objects.view import View, group_of
from gateway.kube.translate.rules.model import Outcome
from gateway.kube.translate.rules.place import Steps, follow, path_of


@dataclass(slots=True)
class Translated:
    obj: Object  # for the member
    review: FieldReview


def to_member(
    view: View, written: Object, *, to_status: bool = False, reviewed: FieldReview | None = None
) -> Translated:
    """The object to store. It is not final while the review has questions.

    `reviewed` is the review of `written` as it stands, where there is one. It may save another.
    """
    if view.is_added or undo.annotations_of(written):
        reviewed = None
    obj = in_served_version(view, written)
    findings: list[Finding] = []
    if view.is_added:
        carried.take(obj, view)  # if copied from another cluster, they describe another object
    if view.is_added or not to_status:
        undo.restore(obj, view)
    if view.is_added:
        findings = _work_around(obj, view)
    unheld = list(view.member_side.inexpressible(obj)) if view.is_added else []
    for steps, outcome, detail in ((v.location, v.outcome, v.consequence) for v in unheld):
        if outcome:
            findings.append(finding_at(view, path_of(steps), follow(obj, steps), outcome, detail))

    result = reviewed or review(obj, view, to_status=to_status)
    result.findings += [] if to_status else findings
    stand_ins = [adapted.Adapted.of(*each) for each in result.stand_ins]
    if view.is_added:
        lost = [(*place.steps, place.name) for place in result.lost]
        carried.carry(obj, _outermost([*(each.location for each in unheld), *lost]), view)
        _managed_fields_to_member(obj, view)
    else:
        for place in result.lost:
            del follow(obj, place.steps)[place.name]
    adapted.put(obj, stand_ins)
    return Translated(obj, result)


def in_served_version(view: View, written: Object) -> Object:
    """A copy in the shape of the member's version, whatever fields the member has."""
    obj = copied(written)
    if view.is_added:
        obj["apiVersion"] = view.served
        _convert([obj], view.conversions_to_member, view.asked, view.served)
    return obj


def in_asked_version(view: View, obj: Object) -> None:
    """The reverse, in place."""
    if view.is_added:
        _convert([obj], view.conversions_to_caller, view.served, view.asked)


def to_caller(view: View, answer: Object) -> None:
    """Convert whatever a member answers: an object, a list, a Table, a Scale or a Status.

    It edits in place, as a list may be large.
    """
    if answer.get("kind") == "Status":
        _status_to_caller(view, answer)
    elif answer.get("kind") == "Scale":
        _relink([answer], view.served, view.asked)
        in_asked_version(View(scale.KIND, view.asked, "autoscaling/v1"), answer)
    else:
        rows = [child(row, "object") for row in elements(answer, "rows")]
        _objects_to_caller(view, [*elements(answer, "items"), *rows, answer])


def as_meant(view: View, stored: Object) -> Object:
    """A copy of a stored object, as a current server would show it in the caller's version."""
    obj = copied(stored)
    if view.is_added:
        _objects_to_caller(view, [obj])
    else:
        undo.restore(obj, view)
    return obj


def _objects_to_caller(view: View, objects: list[Object]) -> None:
    """Each step takes all the objects, which saves most calls in a long list."""
    annotated = undo.annotated(objects, view.served_schema)
    restored = [obj for obj in annotated if undo.restore(obj, view)]
    if view.is_added:
        _convert(objects, view.conversions_to_caller, view.served, view.asked)
    for obj in restored:  # anybody who can edit the object can put any value in an annotation
        for mismatch in field_types.type_mismatches(obj, view.kind.name, view.asked):
            del mismatch.parent[mismatch.name]
    _edit_each(objects, view.caller_side.fill_on_read)
    field_sets = managed_fields.relabel(objects, view.served, view.asked)
    managed_fields.annotations_to_fields(field_sets, view.member_side)
    for conversion in view.conversions_to_caller:
        _edit_each(field_sets, conversion.field_set)


def _status_to_caller(view: View, status: Object) -> None:
    details = child(status, "details")
    for part in (status, *elements(details, "causes")):
        for name in ("message", "field"):
            if isinstance(part.get(name), str):
                part[name] = view.rename_paths(part[name])
    # A 403 keeps the member's group, because that is the group that RBAC rules must name.
    if "group" in details and status.get("code") != 403:
        details["group"] = group_of(view.asked)


def _convert(
    objects: list[Object], conversions: tuple[Conversion, ...], old: str, new: str
) -> None:
    for obj in objects:
        if obj.get("apiVersion") == old:
            obj["apiVersion"] = new
    _relink(objects, old, new)
    for conversion in conversions:
        _edit_each(objects, conversion.body)


def _relink(objects: list[Object], old: str, new: str) -> None:
    old, new = f"/apis/{old}/", f"/apis/{new}/"
    for obj in objects:
        metadata = obj.get("metadata")
        if type(metadata) is dict and type(link := metadata.get("selfLink")) is str:
            metadata["selfLink"] = link.replace(old, new, 1)


def _edit_each(objects: list[Object], edit: Edit) -> None:
    if edit is not unchanged:
        for obj in objects:
            edit(obj)


def _work_around(obj: Object, view: View) -> list[Finding]:
    findings = []
    for each in view.member_side.workarounds:
        value = follow(obj, tuple(each.field.split(".")))
        if each.apply(obj, view.member):
            ensure(obj, "metadata", "annotations")[carried.MOVED + each.field] = each.description
            if each.warning:
                findings.append(finding_at(view, each.field, value, Outcome.ADAPTED, each.warning))
    return findings


def _outermost(fields: list[Steps]) -> list[Steps]:
    """Without those that are inside another, which takes them along."""
    known = set(fields)
    return [f for f in dict.fromkeys(fields) if not any(f[:n] in known for n in range(len(f)))]


def _managed_fields_to_member(obj: Object, view: View) -> None:
    ours = [k for k in child(obj, "metadata", "annotations") if k.startswith(carried.PREFIXES)]
    for fields in managed_fields.relabel([obj], view.asked, view.served):
        for conversion in view.conversions_to_member:
            conversion.field_set(fields)
        managed_fields.fields_to_annotations(fields, ours, view.member_side, view.member)
