"""The field rules for a write whose API version is translated.

The translation reports each field that it could only carry. Under `emulate` the rules see the
object first, in the member's version, and say what such a loss means. Where a kind declares that
itself, the kind wins.
"""

from dataclasses import replace

from gateway.kube.codec.documents import Object
from gateway.kube.schema import current
from gateway.kube.schema.model import ANYTHING, Schema
from gateway.kube.translate.bodies import callers_fault
from gateway.kube.translate.fields import notes
from gateway.kube.translate.fields.findings import Finding, Outcome, pattern_of
from gateway.kube.translate.fields.review import Review, Target, review, stored_by
from gateway.kube.translate.kinds.model import Location
from gateway.kube.translate.versions.translation import Loss, Translation


def for_member(
    translation: Translation,
    written: Object,
    schema: Schema,
    target: Target | None,
    subresource: str,
) -> tuple[Object, Review]:
    """The object to store, and findings in the caller's version. No target: no rules apply."""
    result = Review()

    def apply_rules(obj: Object) -> list[Location]:
        nonlocal result
        if target is None:
            return []
        notes.restore(obj, target.current)
        with callers_fault():
            result = review(obj, target, stored_by(target.kind, "", subresource))
        for place in result.unsupported:
            if place.section == "metadata":  # which is never carried
                del place.parent[place.name]
        gated = [p for p in result.unsupported if p.in_member and p.section != "metadata"]
        return [(*place.steps, place.name) for place in gated]

    obj, losses = translation.for_member(written, schema, apply_rules)
    in_status = bool(subresource)
    losses = [loss for loss in losses if (loss.unsupported.steps[0] == "status") == in_status]
    result.findings = _merged(translation, losses, result)
    return obj, result


def _merged(translation: Translation, losses: list[Loss], by_rules: Review) -> list[Finding]:
    kind = current.schema(translation.asked, translation.kind.name) or ANYTHING
    lost = {loss.unsupported.path: loss for loss in losses}
    carried = {place.path for place in by_rules.unsupported if place.section != "metadata"}
    findings = []
    for finding in by_rules.findings:
        loss = lost.pop(finding.path, None)
        if loss and (loss.consequence or (loss.essential and finding.outcome is Outcome.LOSSY)):
            findings.append(_as_finding(loss, kind))
        elif loss or finding.path not in carried:  # otherwise the kind calls it harmless
            path = translation.rename_paths(finding.path)
            findings.append(
                replace(finding, path=path, pattern=pattern_of(path, kind), carried=bool(loss))
            )
    return findings + [
        _as_finding(loss, kind) for path, loss in lost.items() if path not in carried
    ]


def _as_finding(loss: Loss, kind: Schema) -> Finding:
    outcome, detail = Outcome.LOSSY, loss.consequence
    if loss.essential:
        outcome = Outcome.UNSAFE
    elif loss.consequence:
        outcome = Outcome.TOLERATED
    pattern, value = pattern_of(loss.field, kind), loss.unsupported.value
    return Finding(loss.field, pattern, value, outcome, detail, loss.gate, carried=True)
