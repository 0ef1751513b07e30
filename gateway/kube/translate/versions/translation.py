"""One kind, between the version that a caller asks for and the one that a member serves."""

import re
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import cached_property

from gateway.kube.codec.documents import Object, child, drop_if_empty, elements, ensure
from gateway.kube.schema import current, field_types
from gateway.kube.schema.model import ANYTHING, Schema
from gateway.kube.translate.fields import notes
from gateway.kube.translate.kinds.model import (
    Conversion,
    Kind,
    Location,
    Problem,
    Representation,
    Workaround,
)
from gateway.kube.translate.versions import carry, managed_fields, scale
from gateway.kube.translate.versions.carry import UnsupportedField

_ANNOTATION_IN_PATH = re.compile(r"metadata\.annotations\.(carried|moved)\.skewgate\.io/")


@dataclass(frozen=True, slots=True)
class Loss:
    """A field whose value the member will not act on."""

    unsupported: UnsupportedField
    field: str  # in the caller's version
    consequence: str = ""  # empty unless the kind tolerates this loss
    essential: bool = False  # the write is refused whatever `lossy` says
    gate: str = ""  # the value is stored, and is lost only if this feature gate is off

    @property
    def pattern(self) -> str:
        return self.unsupported.pattern


@dataclass(frozen=True)
class Translation:
    kind: Kind
    asked: str  # the caller's apiVersion
    served: str  # the member's

    @cached_property
    def caller_side(self) -> Representation:
        return self.kind.representation(self.asked)

    @cached_property
    def member_side(self) -> Representation:
        return self.kind.representation(self.served)

    @cached_property
    def _served_schema(self) -> Schema:
        return current.schema(self.served, self.kind.name) or ANYTHING

    @cached_property
    def _to_member(self) -> tuple[Conversion, ...]:
        return _conversions(self.caller_side, self.member_side)

    @cached_property
    def _to_caller(self) -> tuple[Conversion, ...]:
        return _conversions(self.member_side, self.caller_side)

    # From the caller to the member.

    def problems(self, obj: Object) -> list[Problem]:
        type_mismatches = field_types.type_mismatches(obj, self.kind.name, self.asked)
        wrong = [
            Problem(mismatch.path, "the value has the wrong type") for mismatch in type_mismatches
        ]
        return wrong or list(self.caller_side.check(obj))

    def for_member(
        self,
        written: Object,
        schema: Schema,
        apply_rules: Callable[[Object], list[Location]] = lambda obj: [],
    ) -> tuple[Object, list[Loss]]:
        """The object to store, and the fields of it that the member will not act on.

        `apply_rules` may edit the converted object, and names more fields to take out and carry.
        """
        obj = deepcopy(written)
        obj["apiVersion"] = self.served
        carry.pop_annotations(obj)  # if copied from another cluster, they describe another object
        for conversion in self._to_member:
            conversion.body(obj)

        schema = schema.without(self.member_side.unwritable)
        for workaround in self.member_side.workarounds:
            if workaround.apply(obj, schema):
                annotations = ensure(obj, "metadata", "annotations")
                annotations[carry.MOVED + workaround.field] = workaround.description
        refused, refusal_losses = self._remove_refused_values(obj)
        removed = carry.remove_at(obj, apply_rules(obj), {})
        removed += carry.remove_unsupported(obj, schema)
        carry.carry(obj, [field for field in (*refused, *removed) if self._needs_carrying(field)])
        self._managed_fields_for_member(obj, schema)

        losses = [self._loss(field) for field in removed if not self._is_harmless(field, obj)]
        return obj, [*refusal_losses, *losses, *self._undetectable_losses(obj)]

    def workarounds_in(self, stored: Object) -> list[Workaround]:
        annotations = child(stored, "metadata", "annotations")
        workarounds = self.member_side.workarounds
        return [each for each in workarounds if carry.MOVED + each.field in annotations]

    def _remove_refused_values(self, obj: Object) -> tuple[list[UnsupportedField], list[Loss]]:
        values = list(self.member_side.refused_values(obj))
        locations = [value.location for value in values]
        removed = carry.remove_at(obj, locations, self.member_side.substitutes)
        return removed, [
            Loss(field, self.rename_paths(field.path), value.consequence)
            for value, field in zip(values, removed, strict=True)
            if not value.harmless
        ]

    def _managed_fields_for_member(self, obj: Object, schema: Schema) -> None:
        annotations = child(obj, "metadata", "annotations")
        ours = [name for name in annotations if name.startswith(carry.PREFIXES)]
        for fields in managed_fields.relabel(obj, self.asked, self.served):
            for conversion in self._to_member:
                conversion.field_set(fields)
            managed_fields.fields_to_annotations(fields, ours, self.member_side, schema)

    def _loss(self, field: UnsupportedField) -> Loss:
        essential = field.pattern in self.kind.essential or not carry.can_carry(field)
        consequence = self.kind.tolerated.get(field.pattern, "")
        return Loss(field, self.rename_paths(field.path), consequence, essential)

    def _undetectable_losses(self, obj: Object) -> Iterator[Loss]:
        for path, gate in self.member_side.undetectable_gates.items():
            steps = tuple(path.split("."))
            if (value := child(obj, *steps[:-1]).get(steps[-1])) is not None:
                yield Loss(UnsupportedField(path, steps, value), self.rename_paths(path), gate=gate)

    def _needs_carrying(self, field: UnsupportedField) -> bool:
        is_default = field.value == self.caller_side.defaults.get(field.pattern)
        return carry.can_carry(field) and not is_default

    def _is_harmless(self, field: UnsupportedField, obj: Object) -> bool:
        test = self.kind.harmless.get(field.pattern)
        return field.value in ("", [], {}) or (test is not None and test(obj, field.value))

    # From the member to the caller. These edit in place, as they run once for each item of a list.

    def for_caller(self, answer: Object) -> None:
        """Convert whatever a member answers: an object, a list, a Table, a Scale or a Status."""
        if answer.get("kind") == "Status":
            self._status_for_caller(answer)
            return
        if answer.get("kind") == "Scale":
            scale.for_caller(answer, self.asked)
            self._self_link_for_caller(answer)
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
        self._self_link_for_caller(obj)

        if annotations := carry.pop_annotations(obj):
            carry.restore(obj, annotations, self.member_side.substitutes)
            for workaround in self.member_side.workarounds:
                if carry.MOVED + workaround.field in annotations:
                    workaround.revert(obj)
            drop_if_empty(child(obj, "metadata"), "annotations")
        notes.restore_for_reader(obj, self._served_schema)
        for conversion in self._to_caller:
            conversion.body(obj)
        if annotations:  # anybody who can edit the object can put any value there
            for mismatch in field_types.type_mismatches(obj, self.kind.name, self.asked):
                del mismatch.parent[mismatch.name]
        self.caller_side.fill_on_read(obj)

        for fields in managed_fields.relabel(obj, self.served, self.asked):
            managed_fields.annotations_to_fields(fields, self.member_side)
            for conversion in self._to_caller:
                conversion.field_set(fields)

    def _self_link_for_caller(self, obj: Object) -> None:
        metadata = child(obj, "metadata")
        if isinstance(link := metadata.get("selfLink"), str):
            metadata["selfLink"] = link.replace(f"/apis/{self.served}/", f"/apis/{self.asked}/", 1)

    def _status_for_caller(self, status: Object) -> None:
        details = child(status, "details")
        for part in (status, *elements(details, "causes")):
            for name in ("message", "field"):
                if isinstance(part.get(name), str):
                    part[name] = self.rename_paths(part[name])
        # A 403 keeps the member's group, because that is the group that RBAC rules must name.
        if "group" in details and status.get("code") != 403:
            details["group"] = group_of(self.asked)

    def rename_paths(self, text: str) -> str:
        """Put the field paths in a member's message into the caller's version."""
        text = _ANNOTATION_IN_PATH.sub("", text)
        for conversion in self._to_caller:
            for pattern, replacement in conversion.paths:
                text = re.sub(pattern, replacement, text)
        return text


def group_of(api_version: str) -> str:
    return api_version.partition("/")[0]


def _conversions(source: Representation, target: Representation) -> tuple[Conversion, ...]:
    return () if source is target else (source.to_newest, target.from_newest)
