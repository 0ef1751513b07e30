"""Applying the rules to one object that is about to be written to one member. It edits nothing."""

import functools
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from gateway.kube.codec.documents import Malformed
from gateway.kube.schema import history
from gateway.kube.schema.field_types import fits, mismatches_in
from gateway.kube.schema.model import Schema, types_in
from gateway.kube.translate.kinds.model import Kind, plain
from gateway.kube.translate.objects.findings import Finding, finding_at, pattern_of
from gateway.kube.translate.objects.places import find_places
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules import RULES
from gateway.kube.translate.rules.model import Adaptation, Gate, Outcome, Rule, StandIn, lossy
from gateway.kube.translate.rules.place import (
    CURRENT_MINOR,
    MemberFacts,
    Place,
    Steps,
    Unanswered,
    path_of,
)

MAX_FINDINGS = 20_000  # a large CRD has a few thousand

VALIDATES_FIELDS_FROM = 27  # from this minor release on, a member reports unknown fields itself

_LONGEST_BETA = 6  # in releases: for how long a gate with no rule may still be switched off

NO_RULE = lossy("", "")

_WITH_ONLY_VALUE_RULES = {key for key, rules in RULES.items() if all(r.releases for r in rules)}

_CLAIM = plain("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
_UNCHECKED_TEMPLATES = {
    ("CronJob", "JobSpec"): plain("batch/v1", "Job", "jobs"),
    ("StatefulSet", "WindowsSecurityContextOptions"): plain("v1", "Pod", "pods"),
}


class GateQuestion(NamedTuple):
    """Does the member keep this field?"""

    field: str
    rule: Rule
    gate: Gate
    kind: Kind | None = None  # the one to ask about, if it is not the one that is written

    def places_in(self, obj: Any, view: View) -> Iterator[Place]:
        """Where the object has the field, with a value that needs the gate."""
        for place in find_places(obj, view.member, view.served_schema, watched_fields()):
            is_gated = place.key == self.field and field_rule(place).gate == self.rule.gate
            if is_gated and not is_done_anyway(place, self.rule):
                yield place


@dataclass(slots=True)
class FieldReview:
    """What the rules make of the fields of one object."""

    findings: list[Finding] = field(default_factory=list)
    lost: list[Place] = field(default_factory=list)  # to be taken out of the object
    stand_ins: list[tuple[Place, Adaptation, StandIn]] = field(default_factory=list)
    questions: dict[Hashable, None] = field(default_factory=dict)  # to answer, and review again
    wrong_types: list[str] = field(default_factory=list)  # paths that the member would never see
    has_unknown: bool = False  # it may have a field that neither the member nor Kubernetes knows
    # The adaptations of fields that the member keeps now. One may be stored from before an upgrade.
    outgrown: list[Adaptation] = field(default_factory=list)

    @property
    def may_lose(self) -> bool:
        return bool(self.findings or self.questions or self.wrong_types)


def review(
    obj: Any, view: View, *, to_status: bool = False, result: FieldReview | None = None
) -> FieldReview:
    """Only the status counts in a write to it, and only the rest in any other."""
    result = result or FieldReview()
    summaries: dict[Hashable, Any] = {}
    dropped: Steps | None = None  # the last field that the member will not get
    for place in find_places(obj, view.member, view.served_schema, watched_fields()):
        if not (place.in_member or result.has_unknown):
            known = place.schema
            result.has_unknown = not known or bool(find_places(place.value, known, known))
        if dropped and place.steps[: len(dropped)] == dropped:
            continue
        if not (place.schema or view.is_added) and view.facts.minor >= VALIDATES_FIELDS_FROM:
            continue
        place.facts, place.summaries = view.facts, summaries
        is_stored = place.section == "metadata" or (place.section == "status") == to_status
        if not (is_stored or place.in_member):
            result.lost.append(place)
        try:
            if is_stored and _judge(place, view, result):
                dropped = place.location
        except Unanswered as unanswered:
            result.questions[unanswered.question] = None
    if len(result.findings) > MAX_FINDINGS:
        raise Malformed(f"it has more than {MAX_FINDINGS} fields that the member lacks")
    return result


@functools.cache
def watched_fields() -> frozenset[str]:
    """Those that need a look even where a member's OpenAPI has them."""
    rules = (rule for each in RULES.values() for rule in each)
    ruled = (rule.field for rule in rules if rule.gate or rule.releases or rule.adaptation)
    return frozenset((*ruled, *history.gated_fields()))


def has_nothing_to_lose(view: View) -> bool:
    """Whether a current member keeps every field of this kind, whatever its feature gates."""
    return not _has_new_fields(view.served_schema) and not view.facts.emulates_legacy


@functools.cache
def _has_new_fields(kind: Schema) -> bool:
    fields = ((t.type_name, *pair) for t in types_in([kind]) for pair in t.fields.items())
    return any(inner.gate or history.since(t, name) >= CURRENT_MINOR for t, name, inner in fields)


def is_done_anyway(place: Place, rule: Rule) -> bool:
    if place.value is None or (place.value in ("", [], {}) and not rule.empty_matters):
        return True
    return rule.done_anyway is not None and rule.done_anyway.holds(place)


def field_rule(place: Place) -> Rule:
    """The rule for a member that lacks this field."""
    for rule in RULES.get(place.key, ()):
        if rule.releases is None and (place.value is None or rule.when.holds(place)):
            return rule
    return NO_RULE


def gate_of(place: Place, rule: Rule) -> Gate | None:
    """The gate that could be off for this field in the member's release."""
    minor = place.facts.minor
    if gate := rule.gate:
        return gate if gate.locked_from is None or minor < gate.locked_from else None
    name = place.schema.gate if place.schema else ""
    last_dropped = history.last_dropped_in(place.key)
    if name or (last_dropped and minor <= last_dropped + _LONGEST_BETA):
        return Gate(name, (last_dropped or 0) + 1)
    return None


def _judge(place: Place, view: View, result: FieldReview) -> bool:
    """Add to the result. Returns whether the member will not get this field."""
    if place.in_member and _is_only_about_values(place):
        _judge_value(place, view, result)
        return False
    if place.schema and not fits(place.value, place.schema):
        if not place.in_member:  # otherwise the member refuses it
            result.wrong_types += mismatches_in(place.value, place.schema, place.path)
        return True
    rule = field_rule(place)
    gate = gate_of(place, rule) if place.in_member else None
    is_honoured = not gate or is_done_anyway(place, rule) or _keeps(place, view, rule, gate)
    if place.in_member and is_honoured:
        if rule.adaptation and rule.adaptation.is_recorded:
            result.outgrown.append(rule.adaptation)
        _judge_value(place, view, result)
        return False
    if not is_done_anyway(place, rule) and _report(place, view, rule, result, gate):
        return True
    if not (gate and _made_from(place, view)):
        result.lost.append(place)
    return True


def _is_only_about_values(place: Place) -> bool:
    return place.key in _WITH_ONLY_VALUE_RULES and not gate_of(place, NO_RULE)


def _keeps(place: Place, view: View, rule: Rule, gate: Gate) -> bool:
    if place.section == "status" or place.facts.minor == gate.hidden_in:
        return gate.is_on_by_default(place.facts.minor)
    return bool(place.facts.answer(GateQuestion(place.key, rule, gate, _made_from(place, view))))


def _made_from(place: Place, view: View) -> Kind | None:
    """The kind to ask about, for a field in a template that a member stores whatever its gates say.

    It drops or refuses such a field only in the objects that it makes from the template.
    """
    if place.parent_type == "PersistentVolumeClaimSpec" and view.kind.name != _CLAIM.name:
        return _CLAIM
    return _UNCHECKED_TEMPLATES.get((view.kind.name, place.parent_type))


def applies_to(rule: Rule, facts: MemberFacts) -> bool:
    """For a rule about values. Until the release is known, any later one is possible too."""
    is_enabled = facts.emulates_legacy if rule.for_legacy else facts.emulates_current
    if not (rule.releases and is_enabled):
        return False
    return facts.minor in rule.releases if facts.has_release else facts.minor < rule.releases.stop


@functools.lru_cache(4096)
def _value_rules(field: str, *settings: Any) -> tuple[list[Rule], tuple[str, ...]]:
    """Those that apply to such a member, and the labels or annotations that they are about."""
    facts = MemberFacts(*settings)
    rules = [rule for rule in RULES.get(field, ()) if applies_to(rule, facts)]
    return rules, tuple(rule.key for rule in rules)


def _judge_value(place: Place, view: View, result: FieldReview) -> None:
    """A field, and each of its labels or annotations, is judged by the first rule that holds."""
    facts = place.facts
    settings = facts.minor, facts.has_release, facts.emulates_current, facts.emulates_legacy
    rules, keys = _value_rules(place.key, *settings)
    parts = [place] if rules and place.value is not None else []
    if parts and rules[0].key:
        steps = place.location
        pairs = place.value.items() if isinstance(place.value, dict) else ()
        named = ((k, v) for k, v in pairs if k.startswith(keys) and v is not None)
        parts = [replace(place, steps=steps, parent=place.value, name=k, value=v) for k, v in named]
    if parts and place.schema and not fits(place.value, place.schema):
        return  # the member refuses it
    for part in parts:
        about = (r for r in rules if r.key in ("", part.name, part.name.rpartition("/")[0] + "/"))
        if rule := next((rule for rule in about if rule.when.holds(part)), None):
            _report(part, view, rule, result)


def _report(
    place: Place, view: View, rule: Rule, result: FieldReview, gate: Gate | None = None
) -> bool:
    """Returns whether the field gets a stand-in."""
    adaptation = rule.adaptation
    stand_in = adaptation.make(place) if adaptation else None
    outcome, detail = rule.outcome, rule.consequence
    if adaptation and stand_in:
        result.stand_ins.append((place, adaptation, stand_in))
        if adaptation.is_exact:
            outcome, detail = Outcome.ADAPTED, adaptation.how
    names = rule.names(place) if rule.names else ""
    finding = finding_at(view, place.path, place.value, outcome, detail.replace("{}", names))
    if rule.key:
        finding.pattern = f"{pattern_of(path_of(place.steps), view.served_schema)}.{rule.key}"
    if stand_in and stand_in.prerequisite:
        finding.prerequisite = stand_in.prerequisite, rule.consequence.replace("{}", names)
    finding.gate, finding.is_about_value = gate and gate.name, rule.releases is not None
    result.findings.append(finding)
    return stand_in is not None
