"""The stand-ins that `adapted.` annotations describe, and values that the member does not honour.

A stand-in is compared with the one that the rules would make of the same field today.
"""

from dataclasses import replace

from gateway.audit import kinds
from gateway.audit.abilities import reviewed
from gateway.audit.examination import HONOURED_NOW, Examination, is_within
from gateway.kube.codec.documents import Object, contains, copied
from gateway.kube.translate.objects import undo
from gateway.kube.translate.objects.review import FieldReview, GateQuestion, review
from gateway.kube.translate.objects.undo import adapted
from gateway.kube.translate.objects.undo.adapted import Adapted
from gateway.kube.translate.objects.undo.record import Locator
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.in_cluster import deciding_annotation
from gateway.kube.translate.rules.model import Outcome
from gateway.kube.translate.rules.place import Steps, follow, path_of

IGNORED_NOW = "the member no longer honours its stand-in"

_OTHER_NOW = "the member needs another stand-in by now"
_NO_GATEWAY = "its containers are pointed at a gateway inside the member that is gone or not needed"
_AWAITS_NODES = "the member has the field, but not all of its nodes are known to have it"


def examine(exam: Examination, oldest_node: int | None) -> None:
    """`oldest_node` is the minor release of the oldest kubelet, if that is behind the member's."""
    obj = copied(exam.repaired) if undo.annotations_of(exam.repaired) else exam.repaired
    old = undo.restore_stand_ins(obj, exam.view)
    if old:
        exam.meant = copied(exam.meant)
        undo.restore_stand_ins(exam.meant, exam.view)
    found = reviewed(obj, exam.view)
    exam.relied_on += [each for each in found.findings if each.prerequisite]
    if old:
        lacking = _lacking_on_nodes(obj, exam.view, oldest_node) if oldest_node else []
        _examine_records(exam, obj, old, found, lacking)

    # A field that is stored is one that the member keeps, whatever a question about it has found.
    dropped = {place.path for place in found.lost}
    unrecorded = {place.path for place, how, _ in found.stand_ins if not how.is_recorded}
    dropped |= {place.path for place, _, _ in found.stand_ins}
    for finding in found.findings:
        if finding.is_about_value or finding.path not in dropped:
            has_stand_in = bool(finding.prerequisite) and finding.path in unrecorded
            exam.add_finding(finding, has_stand_in=has_stand_in)


def is_ignored(record: Adapted, view: View) -> bool:
    ignored_from = record.adaptation.ignored_from
    return ignored_from is not None and view.facts.minor >= ignored_from


def _examine_records(
    exam: Examination, meant: Object, old: list[Adapted], found: FieldReview, nodes_lack: list[str]
) -> None:
    locator, by_path = Locator(meant), {each.path: each for each in found.findings}
    today = [(Adapted.of(*each), each[0].path) for each in found.stand_ins]
    by_place = {(record.at, record.name): (record, path) for record, path in today}
    losses = [f.path for f in found.findings if f.outcome is not Outcome.ADAPTED]
    losses = [path for path in losses if path not in {path for _, path in today}]
    wanted, changed = [], set[Steps]()
    for record in old:
        steps = (*locator.numbered(record.at), record.name)
        new, path = by_place.get((record.at, record.name), (None, path_of(steps)))
        if new and _is_same(record, new):
            exam.add_finding(by_path[path], has_stand_in=True)
        elif not new and (lost := [each for each in losses if is_within(each, path)]):
            exam.add_lost(path, by_path[lost[0]].detail)  # without the record it would be gone
        elif any(is_within(each, path) for each in nodes_lack) and not is_ignored(
            record, exam.view
        ):
            exam.add_adapted(path, _AWAITS_NODES)
        else:
            is_urgent = is_ignored(record, exam.view)
            cause = IGNORED_NOW if is_urgent else _OTHER_NOW if new else HONOURED_NOW
            if record.adaptation.adds_variables and not new:
                cause, path = (
                    _NO_GATEWAY,
                    path_of(deciding_annotation(meant, record.template) or steps),
                )
            if exam.add_stale(steps, cause, is_urgent=is_urgent, path=path):
                changed.add(record.template)
                if record.value in (None, follow(meant, steps)):  # or else it may be forged
                    wanted += [each for each, inner in today if is_within(inner, path)]
                continue
        wanted.append(record)
    if changed:
        exam.repaired = _respelled(exam.repaired, meant, wanted, changed)


def _is_same(old: Adapted, new: Adapted) -> bool:
    """A record leaves out the annotations that were there already."""
    before, now = old.stand_in, new.stand_in
    return (
        before.annotations.items() <= now.annotations.items()
        and contains(before.value, now.value)
        and before.elements == now.elements
    )


def _respelled(stored: Object, meant: Object, wanted: list[Adapted], changed: set[Steps]) -> Object:
    """A pod template with nothing stale in it stays byte for byte."""
    obj = copied(meant)
    adapted.put(obj, list({(each.at, each.name): each for each in wanted}.values()))
    for steps in adapted.TEMPLATES:
        if steps and steps not in changed and (template := follow(stored, steps)):
            follow(obj, steps[:-1])[steps[-1]] = copied(template)
    return obj


def _lacking_on_nodes(obj: Object, view: View, minor: int) -> list[str]:
    """The paths of the fields in its pods that a kubelet of this release would not know."""
    answers = dict(view.facts.answers)
    older = kinds.presumed_view(view.kind, view.served, replace(view.facts, minor=minor))
    older = replace(older, facts=replace(older.facts, answers=answers))
    while gates := [q for q in review(obj, older).questions if isinstance(q, GateQuestion)]:
        answers |= {each: each.gate.is_on_by_default(minor) for each in gates}
    findings = review(obj, older).findings
    in_pods = (f for f in findings if view.kind.name == "Pod" or ".template." in f.path)
    return [each.path for each in in_pods if not each.is_about_value]
