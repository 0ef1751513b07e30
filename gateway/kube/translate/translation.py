"""One kind, between the version that a caller asks for and the one that a member serves."""

import re
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

from gateway.kube.codec.documents import Object, child, drop_if_empty, elements, ensure
from gateway.kube.schema import field_types
from gateway.kube.schema.member import Schema
from gateway.kube.translate import carry, managed_fields
from gateway.kube.translate.carry import UnsupportedField
from gateway.kube.translate.kinds.model import Conversion, Kind, Problem, Shape

_NOTE_IN_PATH = re.compile(rf"metadata\.annotations\.({'|'.join(map(re.escape, carry.NOTES))})")


@dataclass(frozen=True, slots=True)
class Loss:
    """A field whose value the member will not act on."""

    gap: UnsupportedField
    field: str  # in the caller's version
    consequence: str = ""  # empty unless the kind tolerates this loss
    essential: bool = False  # the write is refused whatever `lossy` says
    gate: str = ""  # the value is stored, and is lost only if this feature gate is off


@dataclass(frozen=True)
class Translation:
    kind: Kind
    asked: str  # the caller's apiVersion
    served: str  # the member's

    @cached_property
    def asked_shape(self) -> Shape:
        return self.kind.shape(self.asked)

    @cached_property
    def served_shape(self) -> Shape:
        return self.kind.shape(self.served)

    @cached_property
    def _to_member(self) -> tuple[Conversion, ...]:
        return _conversions(self.asked_shape, self.served_shape)

    @cached_property
    def _to_caller(self) -> tuple[Conversion, ...]:
        return _conversions(self.served_shape, self.asked_shape)

    # From the caller to the member.

    def problems(self, obj: Object) -> list[Problem]:
        type_mismatches = field_types.type_mismatches(obj, self.kind.name, self.asked)
        wrong = [
            Problem(mismatch.path, "the value has the wrong type") for mismatch in type_mismatches
        ]
        return wrong or list(self.asked_shape.check(obj))

    def for_member(self, written: Object, schema: Schema) -> tuple[Object, list[Loss]]:
        """The object to store, and what of it the member will only keep and not act on."""
        obj = deepcopy(written)
        obj["apiVersion"] = self.served
        carry.take_notes(obj)  # copied from another cluster, they would describe another object
        for conversion in self._to_member:
            conversion.body(obj)

        schema = schema.without(self.served_shape.unwritable)
        for stand_in in self.served_shape.stand_ins:
            if stand_in.put(obj, schema):
                ensure(obj, "metadata", "annotations")[carry.MOVED + stand_in.field] = (
                    stand_in.place
                )
        gaps = carry.remove_unsupported(obj, schema)
        carry.carry(obj, [gap for gap in gaps if self._needs_carrying(gap)])

        notes = [
            key for key in child(obj, "metadata", "annotations") if key.startswith(carry.NOTES)
        ]
        for fields in managed_fields.relabel(obj, self.asked, self.served):
            for conversion in self._to_member:
                conversion.field_set(fields)
            managed_fields.fields_to_notes(fields, notes, self.served_shape, schema)

        losses = [self._loss(gap) for gap in gaps if not self._is_harmless(gap, obj)]
        return obj, [*losses, *self._doubts(obj)]

    def _loss(self, gap: UnsupportedField) -> Loss:
        essential = gap.pattern in self.kind.essential or not carry.can_carry(gap)
        consequence = self.kind.tolerated.get(gap.pattern, "")
        return Loss(gap, self.rename_paths(gap.path), consequence, essential)

    def _doubts(self, obj: Object) -> Iterator[Loss]:
        for path, gate in self.served_shape.undetectable_gates.items():
            steps = tuple(path.split("."))
            if (value := child(obj, *steps[:-1]).get(steps[-1])) is not None:
                yield Loss(UnsupportedField(path, steps, value), self.rename_paths(path), gate=gate)

    def _needs_carrying(self, gap: UnsupportedField) -> bool:
        return carry.can_carry(gap) and gap.value != self.asked_shape.defaults.get(gap.pattern)

    def _is_harmless(self, gap: UnsupportedField, obj: Object) -> bool:
        test = self.kind.harmless.get(gap.pattern)
        return gap.value in ("", [], {}) or (test is not None and test(obj, gap.value))

    # From the member to the caller. These edit in place, as they run once for each item of a list.

    def for_caller(self, answer: Object) -> None:
        """Convert whatever a member answers: an object, a list, a Table or a Status."""
        if answer.get("kind") == "Status":
            self._status_for_caller(answer)
            return
        for item in elements(answer, "items"):
            self._object_for_caller(item)
        for row in elements(answer, "rows"):
            self._object_for_caller(child(row, "object"))
        self._object_for_caller(answer)

    def event_for_caller(self, event: Object) -> None:
        self.for_caller(child(event, "object"))

    def _object_for_caller(self, obj: Object) -> None:
        if obj.get("apiVersion") == self.served:
            obj["apiVersion"] = self.asked
        metadata = child(obj, "metadata")
        if isinstance(link := metadata.get("selfLink"), str):
            metadata["selfLink"] = link.replace(f"/apis/{self.served}/", f"/apis/{self.asked}/", 1)

        if notes := carry.take_notes(obj):
            carry.restore(obj, notes)
            for stand_in in self.served_shape.stand_ins:
                if carry.MOVED + stand_in.field in notes:
                    stand_in.take(obj)
            drop_if_empty(metadata, "annotations")
        for conversion in self._to_caller:
            conversion.body(obj)
        if notes:  # anybody who can annotate the object can write those
            for mismatch in field_types.type_mismatches(obj, self.kind.name, self.asked):
                del mismatch.parent[mismatch.name]
        self.asked_shape.add_defaults(obj)

        for fields in managed_fields.relabel(obj, self.served, self.asked):
            managed_fields.notes_to_fields(fields, self.served_shape)
            for conversion in self._to_caller:
                conversion.field_set(fields)

    def _status_for_caller(self, status: Object) -> None:
        details = child(status, "details")
        for part in (status, *elements(details, "causes")):
            for name in ("message", "field"):
                if isinstance(part.get(name), str):
                    part[name] = self.rename_paths(part[name])
        # A refusal keeps the member's group, as that is the one to grant rights in.
        if "group" in details and status.get("code") != 403:
            details["group"] = group_of(self.asked)

    def rename_paths(self, text: str) -> str:
        """Put the field paths in a member's message into the caller's version."""
        text = _NOTE_IN_PATH.sub("", text)
        for conversion in self._to_caller:
            for pattern, replacement in conversion.paths:
                text = re.sub(pattern, replacement, text)
        return text


def group_of(api_version: str) -> str:
    return api_version.partition("/")[0]


def _conversions(source: Shape, target: Shape) -> tuple[Conversion, ...]:
    return () if source is target else (source.to_newest, target.from_newest)
