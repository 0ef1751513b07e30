"""Comparing a stored object with the manifest that it was made from.

A field that a member dropped leaves no trace on the object. Only the manifest still has it: the one
in Karmada's Work, or else the one that `kubectl apply` keeps in an annotation.
"""

from dataclasses import replace
from typing import Any

from gateway.audit import kinds
from gateway.audit.abilities import reviewed
from gateway.audit.examination import Examination, is_within
from gateway.audit.results import State
from gateway.kube.codec.documents import Object, child, contains
from gateway.kube.schema.client_side_apply import LAST_APPLIED
from gateway.kube.translate.objects.convert import in_served_version
from gateway.kube.translate.objects.places import find_places
from gateway.kube.translate.objects.review import field_rule, is_done_anyway, watched_fields
from gateway.kube.translate.objects.undo.adapted import template_of
from gateway.kube.translate.objects.undo.record import value_in
from gateway.kube.translate.rules.place import NO_FACTS, Place, Steps, follow, path_of

_DROPPED = "it was dropped when the object was written, and the member can honour it by now"


def last_applied(stored: Object) -> Object | None:
    """Not of a Pod, whose fields may have been removed by a controller."""
    manifest = value_in(child(stored, "metadata", "annotations").get(LAST_APPLIED))
    return manifest if isinstance(manifest, dict) and stored["kind"] != "Pod" else None


def examine(exam: Examination, manifest: Object, *, is_from_work: bool) -> None:
    view = exam.view
    if manifest.get("apiVersion") not in view.kind.api_versions:
        return
    wanted = in_served_version(replace(view, asked=manifest["apiVersion"]), manifest)
    oldest = kinds.presumed_view(view.kind, view.served, NO_FACTS)
    places = find_places(wanted, oldest.member, view.served_schema, watched_fields())
    missing = [
        (place, steps)
        for place in places
        if _can_be_dropped(place) and (steps := _missing_at(place, exam.meant))
    ]
    if not missing:
        return
    found = reviewed(wanted, view)
    stand_ins = {place.path: (how, stand_in) for place, how, stand_in in found.stand_ins}
    lacking = {place.path for place in found.lost}
    for place, steps in missing:
        findings = [each for each in found.findings if is_within(each.path, place.path)]
        for finding in findings:
            how, stand_in = stand_ins.get(finding.path, (None, None))
            written = follow(exam.stored, (*template_of(steps), "metadata", "annotations")) or {}
            is_by_hand = (
                stand_in and stand_in.annotations and contains(written, stand_in.annotations)
            )
            exam.add_finding(
                finding, has_stand_in=bool(is_by_hand or (how and not how.is_recorded))
            )
        if findings or place.path in lacking:
            continue
        if not is_from_work:  # somebody may have removed it on purpose since
            exam.add(path_of(steps), State.STALE, _DROPPED, "apply the manifest again")
        elif (at := _missing_at(place, exam.repaired)) and exam.add_stale(steps, _DROPPED):
            follow(exam.edit(), at[:-1])[place.name] = place.value


def _can_be_dropped(place: Place) -> bool:
    """Whether some member lacks this field, and its value is more than a default."""
    rule = field_rule(place)
    is_newer = place.schema and (rule.gate or place.schema.gate or not place.in_member)
    is_content = place.section not in ("metadata", "status")
    is_set = place.value not in (False, 0) or rule.done_anyway is not None  # a server omits those
    return bool(is_newer and is_content and is_set and not is_done_anyway(place, rule))


def _missing_at(place: Place, stored: Object) -> Steps | None:
    """Where the stored object lacks this field, if it has the field's parent."""
    wanted: Any = place.root
    value: Any = stored
    steps: list[str | int] = []
    for step in place.steps:
        wanted = wanted[step]
        if isinstance(step, int):
            step = _index_of(wanted, step, value if isinstance(value, list) else [])
        value = follow(value, (step,))
        steps.append(step)
    is_missing = isinstance(value, dict) and value.get(place.name) is None
    return (*steps, place.name) if is_missing else None


def _index_of(element: Any, index: int, stored: list[Any]) -> int:
    """Admission may have added elements. -1 if none is surely the same."""
    if name := follow(element, ("name",)):
        return next((i for i, each in enumerate(stored) if follow(each, ("name",)) == name), -1)
    other = follow(stored, (index,))
    if not (isinstance(element, dict) and isinstance(other, dict)):
        return index
    scalars = (name for name, value in element.items() if not isinstance(value, dict | list))
    return index if all(other.get(name, element[name]) == element[name] for name in scalars) else -1
