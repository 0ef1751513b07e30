"""Comparing a stored object with the manifest that it was made from.

A field that a member dropped leaves no trace on the object. Only the manifest still has it: the one
in Karmada's Work, or else the one that `kubectl apply` keeps in an annotation.
"""

from dataclasses import replace
from typing import Any

from gateway.audit.abilities import reviewed
from gateway.audit.examination import Examination, is_within
from gateway.audit.newer_fields import is_default, newer_fields
from gateway.audit.results import State
from gateway.kube.codec.documents import Object, child, contains, copied, dump
from gateway.kube.schema.client_side_apply import LAST_APPLIED
from gateway.kube.translate.objects.convert import in_served_version
from gateway.kube.translate.objects.review import field_rule
from gateway.kube.translate.objects.undo.adapted import template_of
from gateway.kube.translate.objects.undo.record import value_in
from gateway.kube.translate.rules.place import Place, Steps, follow, path_of

_DROPPED = "it was dropped when the object was written, and the member can honour it by now"
_KEPT_ZEROS = ("backoffLimitPerIndex", "maxFailedIndexes", "ttlSecondsAfterFinished")


def last_applied(stored: Object) -> Object | None:
    """Not of a Pod, whose fields may have been removed by a controller."""
    manifest = value_in(child(stored, "metadata", "annotations").get(LAST_APPLIED))
    is_its_own = isinstance(manifest, dict) and manifest.get("kind") == stored["kind"]
    return manifest if is_its_own and stored["kind"] != "Pod" else None


def examine(exam: Examination, manifest: Object, *, is_from_work: bool) -> None:
    view = exam.view
    if manifest.get("apiVersion") not in view.kind.api_versions:
        return
    wanted = in_served_version(replace(view, asked=manifest["apiVersion"]), manifest)
    missing = [
        (place, steps)
        for place in newer_fields(wanted, view)
        if _matters(place) and (steps := _missing_at(place, exam.meant))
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
        if place.path in lacking or any(each.path not in lacking for each in findings):
            continue
        if is_default(place, value := _without(found.lost, place)):
            continue
        if not is_from_work:  # somebody may have removed it on purpose since
            exam.add(path_of(steps), State.STALE, _DROPPED, "apply the manifest again")
        elif (at := _missing_at(place, exam.repaired)) and exam.add_stale(steps, _DROPPED):
            follow(exam.edit(), at[:-1])[place.name] = value


def _without(lost: list[Place], place: Place) -> Any:
    """The field's value, less the fields inside it that the member still lacks."""
    value, at = copied(place.value), (*place.steps, place.name)
    for inner in (each for each in lost if each.steps[: len(at)] == at):
        del follow(value, inner.steps[len(at) :])[inner.name]
    return value


def _matters(place: Place) -> bool:
    """Whether the value is more than a default, and is not a zero that every server omits."""
    rule = field_rule(place)
    is_kept = place.value not in (False, 0) or rule.done_anyway or rule.name in _KEPT_ZEROS
    return bool(is_kept) and not is_default(place, place.value)


def _missing_at(place: Place, stored: Object) -> Steps | None:
    """Where the stored object lacks this field, or has only a default that nobody has written."""
    wanted: Any = place.root
    value: Any = stored
    steps: list[str | int] = []
    for step in place.steps:
        wanted = wanted[step]
        if isinstance(step, int):
            # The field itself tells no elements apart, as the member may have given it a default.
            element = _other_fields(place) if wanted is place.parent else wanted
            step = _index_of(element, step, value if isinstance(value, list) else [])
        value = follow(value, (step,))
        steps.append(step)
    if not isinstance(value, dict):
        return None
    held = value.get(place.name)
    is_missing = held is None or (is_default(place, held) and not _has_manager(stored, place.name))
    return (*steps, place.name) if is_missing else None


def _other_fields(place: Place) -> Object:
    return {name: value for name, value in place.parent.items() if name != place.name}


def _has_manager(stored: Object, name: str) -> bool:
    return dump(f"f:{name}") in dump(child(stored, "metadata").get("managedFields"))


def _index_of(element: Any, index: int, stored: list[Any]) -> int:
    """Admission may have added elements. -1 if none is surely the same."""
    if name := follow(element, ("name",)):
        return next((i for i, each in enumerate(stored) if follow(each, ("name",)) == name), -1)
    other = follow(stored, (index,))
    if not (isinstance(element, dict) and isinstance(other, dict)):
        return index
    scalars = (name for name, value in element.items() if not isinstance(value, dict | list))
    return index if all(other.get(name, element[name]) == element[name] for name in scalars) else -1
