"""Fields that `carried.` and `moved.` annotations hold for a member that lacked them.

An annotation describes the version that the member served when it was written, which the member
may have given up since. So it is tried on the object in each version of its kind.

A repair writes with an administrator's rights, and anybody who may annotate an object can write
such an annotation. So only a field that some member lacks is ever restored.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from gateway.audit.abilities import HasIngressClass, reviewed
from gateway.audit.examination import HONOURED_NOW, REPAIR, Examination, is_within
from gateway.audit.newer_fields import is_default, is_filled_in, newer_fields
from gateway.audit.results import State
from gateway.kube.codec.documents import Object, child, copied
from gateway.kube.codec.patches import merge_patch, merge_patch_between
from gateway.kube.translate.kinds import KINDS
from gateway.kube.translate.kinds.model import Workaround
from gateway.kube.translate.objects import undo
from gateway.kube.translate.objects.convert import in_asked_version, in_served_version
from gateway.kube.translate.objects.places import find_places
from gateway.kube.translate.objects.undo import carried
from gateway.kube.translate.objects.undo.record import Locator, annotation_steps
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.place import Steps, follow, path_of

_LEFT_OVER = "the gateway's annotation no longer describes anything"
_NOT_OURS = "the annotation holds a value that the gateway would not have put there"


def examine(exam: Examination) -> None:
    if exam.view.kind not in KINDS:  # a controller may have copied the annotations to it
        return
    annotations = child(exam.stored, "metadata", "annotations")
    for key in sorted(key for key in annotations if key.startswith(carried.PREFIXES)):
        exam.meant = _undone(exam.meant, key, exam.view)
        if key.startswith(carried.MOVED):
            _examine_moved(exam, key)
        elif carried.annotated_field(key)[:1] != ["status"]:  # its writer keeps that up
            _examine_carried(exam, key)


def _examine_moved(exam: Examination, key: str) -> None:
    view, before = exam.view, exam.repaired
    after = _undone(before, key, view)
    own = _workaround(before, key, view.member_side.workarounds)
    if own and own.apply(copied(after), view.member):
        if own.warning:
            exam.add_adapted(own.field, own.warning)
    elif name := _missing_ingress_class(before, after, view):
        cause = "the member has the field, but a controller may ignore a class that does not exist"
        fix = f"create the IngressClass {name}, and {REPAIR}"
        exam.add("spec.ingressClassName", State.STALE, cause, fix)
    elif exam.add_stale(tuple(carried.annotated_field(key)), HONOURED_NOW):
        exam.repaired = after


def _missing_ingress_class(before: Object, after: Object, view: View) -> str:
    """The class that an Ingress in service would gain, if that has no IngressClass.

    The annotation that stands in for the field needs none, so the repair could take a site down.
    """
    had, name = (child(each, "spec").get("ingressClassName") for each in (before, after))
    is_in_service = child(before, "status", "loadBalancer").get("ingress")
    if is_in_service and name and name != had and not view.facts.answer(HasIngressClass(name)):
        return str(name)
    return ""


def _examine_carried(exam: Examination, key: str) -> None:
    view, before = exam.view, exam.repaired
    after = _undone(before, key, view)
    fields = [each for each in _differences(before, after, ()) if each[0] != "metadata"]
    lacking = _lacking(after, view)
    kept = [each for each in lacking if any(is_within(path_of(each), path_of(f)) for f in fields)]
    for steps in kept:
        exam.add_lost(path_of(steps), lacking[steps])
    honoured = [each for each in fields if each not in kept]
    if not _can_be_carried(honoured, after, view):
        exam.add(path_of(annotation_steps(key)), State.STALE, _NOT_OURS, "remove the annotation")
        return
    stale = dict.fromkeys(honoured, HONOURED_NOW) if fields else {annotation_steps(key): _LEFT_OVER}
    for steps, cause in stale.items():
        exam.add_stale(steps, cause)
    if stale and all(map(exam.can_change, stale)):
        carried.carry(after, kept, view)
        exam.repaired = after


def _can_be_carried(fields: list[Steps], obj: Object, view: View) -> bool:
    newer = {(*place.steps, place.name) for place in newer_fields(obj, view)}
    substituted = {name for side in view.kind.representations for name in side.substitutes}
    return all(
        steps[-1] in substituted or any(steps[:n] in newer for n in range(1, len(steps) + 1))
        for steps in fields
    )


def _lacking(obj: Object, view: View) -> dict[Steps, str]:
    """The outermost fields that the member would not honour, and what follows from that."""
    found = reviewed(obj, view)
    unknown = (p for p in find_places(obj, view.member, view.served_schema) if not p.in_member)
    about_fields = (place for place, _, _ in found.stand_ins if not place.in_member)
    details = {each.path: each.detail for each in found.findings}
    lacking = {
        (*place.steps, place.name): details.get(place.path, "")
        for place in (*found.lost, *about_fields, *unknown)
    }
    lacking |= {each.location: each.consequence for each in view.member_side.inexpressible(obj)}
    return {
        s: why for s, why in lacking.items() if not any(s[:n] in lacking for n in range(len(s)))
    }


def _undone(obj: Object, key: str, view: View) -> Object:
    """A copy without this annotation, and with what it held."""
    results = (merge_patch(obj, change) for change in _changes(obj, key, view) if change)
    result: Object = copied(min(results, key=lambda each: _count_unknown(each, view), default=obj))
    child(result, "metadata", "annotations").pop(key, None)
    undo.drop_empty_annotations(result)
    return result


def _count_unknown(obj: Object, view: View) -> int:
    """Fields that its version does not have show that a value came from another version."""
    schema = view.served_schema
    return sum(not place.schema for place in find_places(obj, schema, schema))


def _changes(obj: Object, key: str, view: View) -> Iterator[Object]:
    """The merge patch that undoing the annotation comes to, for each version that it may be of."""
    text = obj["metadata"]["annotations"][key]
    newer = newer_fields(obj, view)
    defaults = {p.name: p.value for p in newer if is_default(p, p.value)}
    filled_in = {p.name: p.value for p in newer if is_filled_in(p)}
    older = (side.api_versions[0] for side in view.kind.representations)
    for version in (view.served, *older):
        then = replace(view, served=version)
        converted = in_served_version(then, obj)
        edited = copied(converted)
        if key.startswith(carried.MOVED):
            if workaround := _workaround(obj, key, then.member_side.workarounds):
                carried.Moved(workaround).undo(Locator(edited))
        elif carried.annotated_field(key):
            unset = defaults | carried.placeholders(then) | filled_in
            carried.Carried(key, text, unset).undo(Locator(edited))
        if edited != converted:
            for each in (converted, edited):
                in_asked_version(then, each)
            yield merge_patch_between(converted, edited)


def _workaround(obj: Object, key: str, workarounds: tuple[Workaround, ...]) -> Workaround | None:
    text = obj["metadata"]["annotations"][key]
    named = (each for each in workarounds if carried.MOVED + each.field == key)
    return next((each for each in named if each.description == text), None)


def _differences(old: Any, new: Any, steps: Steps) -> Iterator[Steps]:
    if isinstance(old, dict) and isinstance(new, dict):
        inner: list[str] | range = list(new)
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        inner = range(len(new))
    else:
        if old != new:
            yield steps
        return
    for step in inner:
        yield from _differences(follow(old, (step,)), follow(new, (step,)), (*steps, step))
