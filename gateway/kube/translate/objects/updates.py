"""Translating a write to an object that exists, so that it changes only what it asks for.

What is stored may be spelled otherwise than `to_member` would spell it today: another release of
the gateway wrote it, the member has been upgraded since, or somebody wrote it directly. Spelling it
anew would roll a workload's pods, and is refused where a template is immutable.
"""

import functools
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any

from gateway.kube.codec.documents import (
    Object,
    child,
    contains,
    content_of,
    copied,
    drop_if_empty,
    dump,
    elements,
    ensure,
)
from gateway.kube.codec.patches import merge_patch, merge_patch_between
from gateway.kube.translate.objects import findings, patches, undo
from gateway.kube.translate.objects.convert import Translated, as_meant, to_member
from gateway.kube.translate.objects.review import GateQuestion
from gateway.kube.translate.objects.undo import adapted, carried
from gateway.kube.translate.objects.undo.adapted import Adapted
from gateway.kube.translate.objects.undo.record import Locator, value_in
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.model import Outcome
from gateway.kube.translate.rules.place import CONTAINER_LISTS, Steps, follow

IMMUTABLE_PODS = ("Job", "Pod")

# What a current server fills in, by the field that holds it.
_DEFAULTS: dict[str, Object] = {
    "grpc": {"service": ""},
    "httpGet": {"path": "/", "scheme": "HTTP"},
    "startupProbe": {
        "failureThreshold": 3,
        "periodSeconds": 10,
        "successThreshold": 1,
        "timeoutSeconds": 1,
    },
}


def to_member_over(
    view: View,
    written: Object,
    stored: Object,
    states: Callable[[str], bool],
    *,
    to_status: bool,
    direct: Object | None = None,
) -> Translated:
    """`to_member` for a write over `stored`. `states` tells whether the body names a field.

    `direct` is what the member would make of that body without help, where that is known.
    """
    view = _with_gated_fields_in_use(view, stored)
    seen = as_meant(view, stored) if view.is_added or to_status else None
    whole = _with_other_section(written, seen or stored, to_status)
    after = to_member(view, whole, to_status=to_status)
    review = after.review
    if direct and not seen and _needs_no_help(after, direct, stored):
        review.findings = findings.new_or_restated(review.findings, review.findings, states)
        return after
    before = to_member(view, seen or as_meant(view, stored), to_status=to_status)
    review.questions |= before.review.questions
    review.findings = findings.new_or_restated(review.findings, before.review.findings, states)

    is_immutable = to_status or view.kind.name in IMMUTABLE_PODS
    restored = copied(stored)
    old = undo.restore_stand_ins(restored, view)
    still_needed = {Adapted.of(*each).name for each in review.stand_ins}
    outgrown = (each for each in old if each.name not in still_needed and states(each.name))
    if is_immutable or not any(_falls_short(each, view) for each in outgrown):
        after.obj = _with_only_the_changes(stored, before.obj, after.obj)
        _keep_stand_ins(after.obj, stored, restored, old, view, is_immutable=is_immutable)
        _keep_carried_text(after.obj, stored)
    if view.is_added and seen and _owners(seen) and _owners(seen) == _owners(written):
        # A read shows who owns a field, and not who owns the annotation that carries a part of it.
        after.obj["metadata"]["managedFields"] = _owners(stored)
    return after


def _with_gated_fields_in_use(view: View, stored: Object) -> View:
    """A member keeps a field that the object holds already, even where it takes no new one.

    That does not help in a template, as the objects that are made from it are new.
    """
    in_use: dict[Hashable, bool] = {
        question: True
        for question, is_kept in view.facts.answers.items()
        if isinstance(question, GateQuestion) and not (is_kept or question.kind)
        if any("template" not in place.steps for place in question.places_in(stored, view))
    }
    if not in_use:
        return view
    return replace(view, facts=replace(view.facts, answers={**view.facts.answers, **in_use}))


def _owners(obj: Object) -> Any:
    return child(obj, "metadata").get("managedFields")


def follow_renames(view: View, written: Object, stored: Object) -> None:
    """Stand-ins go by their container's name. Give a renamed one the fields that they stand for."""
    if not undo.annotations_of(stored):
        return
    meant = functools.cache(lambda key: _containers(as_meant(view, stored), key))
    for key in CONTAINER_LISTS:
        new, old = _containers(written, key), _containers(stored, key)
        in_both = {each.get("name") for each in old} & {str(each.get("name")) for each in new}
        for index, (now, was) in enumerate(zip(new, old, strict=False)):
            is_renamed = in_both.isdisjoint((str(now.get("name")), was.get("name")))
            if is_renamed and patches.SERVERS_DEFAULT in now:
                renamed = copied(merge_patch(meant(key)[index], merge_patch_between(was, now)))
                now.clear()
                now.update(renamed)


def _containers(obj: Object, key: str) -> list[Object]:
    return elements(child(follow(obj, _template_in(obj)), "spec"), key)


def _needs_no_help(after: Translated, direct: Object, stored: Object) -> bool:
    """Whether the write leaves every stand-in as it is stored, and nothing else is amiss."""
    return (
        all(each.outcome is Outcome.ADAPTED for each in after.review.findings)
        and not after.review.questions
        and undo.annotations_of(after.obj) == undo.annotations_of(stored)
        and after.obj == _with_other_section(direct, stored, to_status=False)
    )


def is_spelled_as_in(obj: Object, stored: bytes) -> bool:
    """Whether the JSON of the stored object has the same undo records. It need not be parsed."""
    ours = undo.annotations_of(obj)
    count = sum(stored.count(f'"{prefix}'.encode()) for prefix in undo.PREFIXES)
    return count == len(ours) and all(dump({k: v})[1:-1] in stored for k, v in ours.items())


def may_be_spelled_otherwise(obj: Object) -> bool:
    """Whether the undo records of this translated object could be stored in another order."""
    for key, text in undo.annotations_of(obj).items():
        if key.startswith(adapted.PREFIX):
            entries = value_in(text)  # in a write to the status, the caller's own
            parts = (follow(entries, (0, name)) for name in ("value", "annotations"))
            if follow(entries, (1,)) or any(
                isinstance(part, dict) and len(part) > 1 for part in parts
            ):
                return True
        elif key.startswith(carried.CARRIED) and ("," in str(text) or "/status." in key):
            return True
    return False


def is_taken(section: str, to_status: bool) -> bool:
    """Whether a member takes this top-level field from a write, or keeps the stored one."""
    return section in carried.ENVELOPE or (section == "status") == to_status


def _with_other_section(written: Object, seen: Object, to_status: bool) -> Object:
    """A member takes only one section of a write, but the annotations that describe both."""
    kept = {name: value for name, value in seen.items() if not is_taken(name, to_status)}
    return kept | {name: value for name, value in written.items() if is_taken(name, to_status)}


def _falls_short(record: Adapted, view: View) -> bool:
    """Whether the member would do better with the field itself."""
    ignored_from = record.adaptation.ignored_from
    return bool(record.adaptation.into or (ignored_from and view.facts.minor >= ignored_from))


def _with_only_the_changes(stored: Object, before: Object, after: Object) -> Object:
    """`before` and `after` are today's spelling of the stored object and of the written one."""
    steps = _template_in(after)
    if steps and follow(before, steps) == follow(after, steps):
        for obj in (before, after):
            follow(obj, steps[:-1])[steps[-1]] = copied(follow(stored, steps))
    if content_of(before) != content_of(after):
        return after
    for obj in (before, after):  # so that removing all others leaves ours
        ensure(obj, "metadata", "annotations")
    result: Object = copied(merge_patch(stored, merge_patch_between(before, after)))
    drop_if_empty(child(result, "metadata"), "annotations")
    return result


def _keep_stand_ins(
    obj: Object,
    stored: Object,
    restored: Object,
    old: list[Adapted],
    view: View,
    *,
    is_immutable: bool,
) -> None:
    """For a manifest, which lacks the stored defaults: give its template the stored stand-ins.

    `restored` is the stored object with its records, `old`, undone.
    """
    steps = _template_in(obj)
    if not (old or undo.annotations_of(obj)) or follow(obj, steps) == follow(stored, steps):
        return
    candidate = copied(obj)
    new = undo.restore_stand_ins(candidate, view)
    in_candidate, in_stored, in_restored = map(Locator, (candidate, stored, restored))

    def has_value(record: Adapted, locator: Locator) -> bool:
        found = locator.find(record.location)
        return record.template == steps and _mean_the_same(found, record.value, record.name)

    def must_stay_unadapted(record: Adapted) -> bool:
        return is_immutable and has_value(record, in_stored) and record.at[:1] != ("metadata",)

    derived = {r.location for r in new if r.value is None}
    still_meant = (r for r in old if r.location in derived or r.value is not None or is_immutable)
    kept = {r.location: r for r in still_meant if has_value(r, in_candidate)}
    is_outdated = (r.basis_in(in_candidate) != r.basis_in(in_restored) for r in kept.values())
    if not is_immutable and any(is_outdated):
        return
    added = [r for r in new if r.location not in kept and not must_stay_unadapted(r)]
    adapted.put(candidate, [*kept.values(), *added])

    template, stored_template = follow(candidate, steps), follow(stored, steps) or {}
    changed = {r.name for r in (*added, *old) if r.location not in kept}
    unchanged = {r.name for r in kept.values()} - changed
    for key, text in child(stored_template, "metadata", "annotations").items():
        if key.removeprefix(adapted.PREFIX) in unchanged:
            ensure(template, "metadata", "annotations")[key] = text
    if is_immutable or contains(stored_template, template if steps else content_of(template)):
        follow(obj, steps).clear()
        follow(obj, steps).update(template)


def _mean_the_same(one: Any, other: Any, name: str = "") -> bool:
    """For two values of a field that the member lacks, and so fills in no defaults for."""
    return bool(_without_defaults(one, name) == _without_defaults(other, name))


def _without_defaults(value: Any, name: str) -> Any:
    if isinstance(value, list):
        return [_without_defaults(each, name) for each in value]
    if not isinstance(value, dict):
        return value
    defaults = _DEFAULTS.get(name, {})
    said = {k: v for k, v in value.items() if v is not None and v != defaults.get(k)}
    return {k: _without_defaults(v, k) for k, v in said.items()}


def _keep_carried_text(obj: Object, stored: Object) -> None:
    """Neither the order of the keys in a carried value nor a default is a change."""
    annotations = child(obj, "metadata", "annotations")
    for key, text in child(stored, "metadata", "annotations").items():
        is_in_both = key.startswith(carried.CARRIED) and key in annotations
        if is_in_both and _mean_the_same(value_in(text), value_in(annotations[key])):
            annotations[key] = text


def _template_in(obj: Object) -> Steps:
    return next(steps for steps in adapted.TEMPLATES if isinstance(follow(obj, steps), dict))
