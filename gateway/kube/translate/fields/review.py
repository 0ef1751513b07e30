"""Applying the rules to one object that is about to be written to one member."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from gateway.kube.codec.documents import Malformed, Object
from gateway.kube.schema.field_types import mismatches_in
from gateway.kube.schema.model import Schema
from gateway.kube.translate.fields import notes, rules
from gateway.kube.translate.fields.findings import Finding, Outcome, pattern_of
from gateway.kube.translate.fields.gates import GATES, UNCHECKED_TEMPLATES, Gate, gate_key, gate_of
from gateway.kube.translate.fields.places import Place, Steps, find_places
from gateway.kube.translate.fields.stand_ins import StandIn

MAX_FINDINGS = 20_000  # a large CRD has a few thousand

_WATCHED = frozenset(key.partition(".")[2] for key in (*GATES, *rules.NEEDS, *notes.STAND_INS))


@dataclass(frozen=True, slots=True)
class Target:
    """One kind on one member."""

    kind: str
    member: Schema
    current: Schema
    minor: int  # of the member's release
    gates: Mapping[str, bool] = field(default_factory=dict)  # by `gate_key`: whether it is kept

    def places(self, obj: object) -> list[Place]:
        return find_places(obj, self.member, self.current, _WATCHED)

    def finding(self, place: Place, outcome: Outcome, detail: str = "") -> Finding:
        path = place.path
        return Finding(path, pattern_of(path, self.current), place.value, outcome, detail)


@dataclass(slots=True)
class Review:
    findings: list[Finding] = field(default_factory=list)
    unsupported: list[Place] = field(default_factory=list)  # still to be removed from the object
    undecided: dict[str, Gate] = field(default_factory=dict)  # by `gate_key`: a dry run has to tell
    wrong_types: list[str] = field(default_factory=list)  # paths that the member would never see

    def remove_unsupported(self) -> None:
        for place in self.unsupported:
            place.parent.pop(place.name, None)


def review(obj: Object, target: Target, is_stored: Callable[[Place], bool]) -> Review:
    """Put stand-ins into `obj`, in place of their fields, and report on all that the member lacks.

    `is_stored` is false for the parts that this write does not change on any server, such as the
    status in a write to the object.
    """
    result = Review()
    stand_ins: list[tuple[Place, StandIn]] = []
    lost: Steps | None = None
    for place in target.places(obj):
        if lost and place.steps[: len(lost)] == lost:
            continue
        gate = None
        if place.in_member:
            if not is_stored(place):
                continue
            _add_needed_value(place, target, result)
            if not (gate := _gate_if_off(place, target, result)):
                continue
        lost = (*place.steps, place.name)
        if _is_valid(place, target, result) and is_stored(place) and not is_done_anyway(place):
            outcome, detail, stand_in = _judge(place)
            finding = target.finding(place, outcome, detail)
            gate_name = gate.name if gate else ""
            result.findings.append(replace(finding, gate=gate_name, replaced=bool(stand_in)))
            if stand_in:
                stand_ins.append((place, stand_in))
                continue
        if not (gate and (target.kind, place.parent_type) in UNCHECKED_TEMPLATES):
            result.unsupported.append(place)
    if len(result.findings) > MAX_FINDINGS:
        raise Malformed(f"it has more than {MAX_FINDINGS} fields that the member lacks")
    notes.put_all(stand_ins)
    return result


def suits(obj: object, places: list[Place], target: Target) -> bool:
    """Whether `review` would have nothing to do. `places` are the target's for `obj`."""
    return not (any(concerns_member(place, target) for place in places) or notes.has_notes(obj))


def concerns_member(place: Place, target: Target) -> bool:
    """Whether this member might not take the field as it is."""
    if not place.in_member:
        return True
    if place.key in notes.STAND_INS:
        return True  # a stand-in from before the member's upgrade would contradict it
    if needs := rules.NEEDS.get(place.key):
        return target.minor == needs.minor
    return gate_of(place, target.minor) is not None and not target.gates.get(gate_key(place))


def stored_by(kind: str, verb: str, subresource: str) -> Callable[[Place], bool]:
    """Which parts of an object such a write changes."""
    if subresource in ("status", "approval"):
        return lambda place: place.section != "spec"
    keeps_status = (kind, verb) == ("Node", "create")
    return lambda place: keeps_status or place.section != "status"


def is_done_anyway(place: Place) -> bool:
    if place.value is None:
        return True
    if place.value in ("", [], {}):
        return place.key not in rules.EMPTY_MATTERS and place.schema is not None
    rule = rules.DONE_ANYWAY.get(place.key)
    if rule is None or place.schema is None or mismatches_in(place.value, place.schema, ""):
        return False
    return rule.holds(place)


def _is_valid(place: Place, target: Target, result: Review) -> bool:
    """Do the checks of the decoder that the field will never reach."""
    if place.schema is None:
        return True
    inside = find_places(place.value, place.schema, place.schema)
    for unknown in (each for each in inside if not each.in_member):
        unknown.steps = (*place.steps, place.name, *unknown.steps)
        result.findings.append(target.finding(unknown, Outcome.LOSSY))
        del unknown.parent[unknown.name]
    wrong = mismatches_in(place.value, place.schema, place.path)
    result.wrong_types += wrong
    return not wrong


def _gate_if_off(place: Place, target: Target, result: Review) -> Gate | None:
    gate = gate_of(place, target.minor)
    if gate is None or is_done_anyway(place):
        return None
    if (target.kind, place.parent_type) in UNCHECKED_TEMPLATES:
        return None if gate.is_on_by_default(target.minor) else gate
    key = gate_key(place)
    if key not in target.gates:
        result.undecided[key] = gate
    return None if target.gates.get(key, True) else gate


def _add_needed_value(place: Place, target: Target, result: Review) -> None:
    needs = rules.NEEDS.get(place.key)
    if needs is None or target.minor != needs.minor or not isinstance(place.value, list):
        return
    if place.value and needs.value not in place.value:
        place.parent[place.name] = [*place.value, needs.value]
        result.findings.append(target.finding(place, Outcome.ADAPTED, needs.how))


def _judge(place: Place) -> tuple[Outcome, str, StandIn | None]:
    key = place.key if place.schema else ""
    if (adapted := rules.ADAPTED.get(key)) and (stand_in := adapted.make(place)):
        return Outcome.ADAPTED, adapted.how, stand_in
    if consequence := rules.UNSAFE.get(key):
        return Outcome.UNSAFE, consequence, None
    if (judge_value := rules.UNSAFE_VALUES.get(key)) and (consequence := judge_value(place)):
        return Outcome.UNSAFE, consequence, None
    lossy = rules.LOSSY.get(key, rules.Lossy(""))
    return Outcome.LOSSY, lossy.consequence, lossy.fallback(place) if lossy.fallback else None
