"""Stand-ins, and the notes that tell them from the same thing written by hand.

A note is an annotation of the pod template, so that it follows the template through a rollback, or
else of the object:

    adapted.skewgate.io/grpc: [{"at":["spec","containers","db","livenessProbe"],"value":{"port":9}}]

Its entries and their keys are sorted, so that equal objects give equal templates. A note says which
values were stored, but only the field's rule says where, so a forged one cannot reach other fields.
"""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

from gateway.kube.codec.documents import (
    Malformed,
    Object,
    child,
    dump,
    dump_sorted,
    elements,
    ensure,
    load,
)
from gateway.kube.schema.field_types import fits
from gateway.kube.schema.model import ANYTHING, Schema
from gateway.kube.translate.objects.undo import variables
from gateway.kube.translate.objects.undo.record import Locator, Restored, annotation_steps, value_in
from gateway.kube.translate.rules import RULES
from gateway.kube.translate.rules.in_cluster import containers_in, deciding_annotation
from gateway.kube.translate.rules.model import Adaptation, StandIn
from gateway.kube.translate.rules.place import CONTAINER_LISTS, Place, Steps, field_key, follow

PREFIX = "adapted.skewgate.io/"
MAX_STAND_INS = 500  # in one object

# Where pod templates are, and last the object itself.
TEMPLATES: tuple[Steps, ...] = (
    ("spec", "jobTemplate", "spec", "template"),
    ("spec", "template"),
    ("template",),
    (),
)

_ADAPTATIONS = [rule.adaptation for rules in RULES.values() for rule in rules if rule.adaptation]
_BY_FIELD_SET = {each.sets: each for each in _ADAPTATIONS if each.sets}
_ADDING_VARIABLES = {each.adds_variables: each for each in _ADAPTATIONS if each.adds_variables}


@dataclass(slots=True)
class Adapted:
    adaptation: Adaptation
    at: Steps  # from the root to the field's parent, with containers by name
    name: str
    value: Any
    stand_in: StandIn
    replaced: Any = None  # what was at the adaptation's `into`
    template: Steps = field(init=False)

    def __post_init__(self) -> None:
        self.template = template_of(self.at)

    @classmethod
    def of(cls, place: Place, adaptation: Adaptation, stand_in: StandIn) -> "Adapted":
        steps = stand_in.at or place.steps
        at = list(steps)
        for position, step in enumerate(steps[:-1], 1):  # patches reorder containers
            name = step in CONTAINER_LISTS and follow(place.root, (*steps[: position + 1], "name"))
            if isinstance(name, str):
                at[position] = name
        if adaptation.adds_variables:
            return cls(adaptation, steps, adaptation.adds_variables, None, stand_in)
        if adaptation.sets:
            return cls.derived(adaptation, tuple(at), stand_in)
        replaced = follow(place.parent, adaptation.into) if len(adaptation.into) > 1 else None
        return cls(adaptation, tuple(at), place.name, place.value, stand_in, replaced)

    @classmethod
    def derived(cls, adaptation: Adaptation, at: Steps, stand_in: StandIn) -> "Adapted":
        """A field that the gateway sets because of an annotation. The caller gave it no value."""
        name = adaptation.sets.partition(".")[2]
        return cls(replace(adaptation, into=(name,)), at, name, None, stand_in)

    @property
    def location(self) -> Steps:
        return *self.at, self.name

    @property
    def replaces_value(self) -> bool:
        """Whether the field stays, with another value."""
        return self.adaptation.into == (self.name,)

    @property
    def adds_elements(self) -> bool:
        is_in_a_list = not self.adaptation.into and bool(self.at) and isinstance(self.at[-1], int)
        return is_in_a_list or bool(self.adaptation.adds_variables)

    def basis_in(self, locator: Locator) -> object:
        """What the rest of this restored object makes of the stand-in, to compare with another's.

        A pod's profile depends on its containers, and a startup probe on the liveness probe.
        """
        steps, into = locator.numbered(self.at), self.adaptation.into
        if not isinstance(parent := follow(locator.root, steps), dict):
            return None
        if self.adaptation.adds_variables:
            return containers_in(parent, with_own_address=False)
        if self.value is None or self.replaces_value:
            return None
        made = self.adaptation.make(Place(locator.root, steps, parent, self.name, self.value))
        return made, follow(parent, into) if into else None

    def undo(self, locator: Locator) -> list[Restored]:
        if self.adaptation.adds_variables:
            return self._take_out_variables(locator.root)
        steps = locator.numbered(self.at)
        if self.stand_in.annotations:
            holders = self._take_out_annotations(locator.root, steps)
        else:
            holders = self._take_out_values(locator.root, steps)
        if holders and self.adaptation.restore:
            self.adaptation.restore(follow(locator.root, steps), self.value)
        elif holders and self.value is not None:
            follow(locator.root, steps).setdefault(self.name, self.value)
        return [Restored((*steps, self.name), holders)] if holders else []

    def _take_out_variables(self, root: Object) -> list[Restored]:
        """They belong to whoever owns the annotation that asks for them."""
        spec = follow(root, self.at)
        removed = variables.take_out(spec, self.stand_in.value) if isinstance(spec, dict) else []
        note = annotation_steps(PREFIX + self.name, self.template)
        asking = deciding_annotation(root, self.template)
        holders = [note, *((*self.at, *steps) for steps in removed)]
        return [Restored(asking or self.location, holders)] if removed else []

    def _take_out_annotations(self, root: Object, steps: Steps) -> list[Steps]:
        written, owner = self.stand_in.annotations, follow(root, steps[:-1])
        annotations = child(root, *map(str, self.template), "metadata", "annotations")
        edited = {key for key, text in written.items() if annotations.get(key) != text}
        if edited and self.adaptation.is_per_container and isinstance(owner, dict):
            names = {str(c.get("name")) for key in CONTAINER_LISTS for c in elements(owner, key)}
            edited = {key for key in edited if key.partition("/")[2] in names}
        is_intact = not edited
        if is_intact or owner is None:  # an annotation for a container that is gone is invalid
            for key in written:
                annotations.pop(key, None)
        if not (is_intact and isinstance(owner, dict)):
            return []
        ensure(owner, str(steps[-1]))  # some clients leave out an empty securityContext
        is_object = isinstance(follow(root, steps), dict)
        return [annotation_steps(key, self.template) for key in written if is_object]

    def _take_out_values(self, root: Object, steps: Steps) -> list[Steps]:
        parent, into = follow(root, steps), self.adaptation.into
        if not isinstance(parent, dict):
            return []
        # The note leaves out what follows from the field's value.
        if self.stand_in.value is None and not self.adaptation.is_per_container:
            bare = {name: value for name, value in parent.items() if name not in into}
            made = self.adaptation.make(Place(root, steps, bare, self.name, self.value))
            if made is None or made.annotations:
                return []
            self.stand_in = made
        if into and follow(parent, into) != self.stand_in.value:
            return []
        if added := self.stand_in.elements:
            siblings, after = follow(root, steps[:-1]), int(steps[-1]) + 1
            if siblings[after : after + len(added)] != added:
                return []
            del siblings[after : after + len(added)]
            return [steps[:-1]]
        if into:
            _set(parent, into, self.replaced)
        if into and not self.adaptation.is_one_for_all:
            return [(*steps, *into)]
        return [annotation_steps(PREFIX + self.name, self.template)]

    def entry(self) -> Object:
        entry = {"at": self.at[len(self.template) :], "value": load(dump_sorted(self.value))}
        if self.stand_in.annotations:
            entry["annotations"] = dict(sorted(self.stand_in.annotations.items()))
        if self.replaces_value or len(self.adaptation.into) > 1 or self.adaptation.adds_variables:
            entry["stored"] = load(dump_sorted(self.stand_in.value))
        return entry if self.replaced is None else entry | {"replaced": self.replaced}


def put(obj: Object, records: list[Adapted]) -> None:
    """Replace these fields with their stand-ins, and write the notes."""
    if len(records) > MAX_STAND_INS:
        raise Malformed(f"it has more than {MAX_STAND_INS} fields that need adapting")
    locator, notes = Locator(obj), defaultdict[tuple[Steps, str], list[Object]](list)
    records = sorted(records, key=lambda each: [(type(step) is int, step) for step in each.at])
    for record in records:
        parent, template = locator.find(record.at), follow(obj, record.template)
        if parent is None and isinstance(owner := locator.find(record.at[:-1]), dict):
            parent = ensure(owner, str(record.at[-1]))  # of a field that is derived
        if not (isinstance(parent, dict) and isinstance(template, dict)):
            continue  # a wrong type, or two containers of one name, which the member refuses
        if not record.adaptation.keeps_field:
            parent.pop(record.name, None)
        if record.adaptation.into:
            _set(parent, record.adaptation.into, record.stand_in.value)
        if record.adaptation.adds_variables:
            variables.add(parent, record.stand_in.value)
        if wanted := record.stand_in.annotations:
            annotations = ensure(template, "metadata", "annotations")
            missing = {key: text for key, text in wanted.items() if annotations.get(key) != text}
            if not missing:
                continue  # they are written by hand, and stay when the field goes
            annotations.update(missing)
            record.stand_in = StandIn(missing)
        if record.adaptation.is_recorded:
            notes[record.template, PREFIX + record.name].append(record.entry())
    for (steps, key), entries in notes.items():
        ensure(follow(obj, steps), "metadata", "annotations")[key] = dump(entries).decode()
    for record in reversed(records):  # an insertion moves the places after it
        if record.stand_in.elements:
            after = int(record.at[-1]) + 1
            locator.find(record.at[:-1])[after:after] = record.stand_in.elements


def take(obj: Object, schema: Schema) -> list[Adapted]:
    records = []
    for template in TEMPLATES:
        annotations = follow(obj, (*template, "metadata", "annotations"))
        for key in list(annotations) if isinstance(annotations, dict) else ():
            if key.startswith(PREFIX):
                name, entries = key.removeprefix(PREFIX), _entries(annotations.pop(key))
                records += [r for e in entries if (r := _record(schema, template, name, e))]
    return records


def template_of(steps: Steps) -> Steps:
    for template in TEMPLATES:
        if steps[: len(template)] == template:
            break
    return template


def _entries(note: Any) -> list[Object]:
    """One for each place, since undoing one can take a walk through the whole pod."""
    entries = value_in(note)
    listed = entries[:MAX_STAND_INS] if isinstance(entries, list) else []
    return [*{str(each.get("at")): each for each in listed if isinstance(each, dict)}.values()]


def _record(schema: Schema, template: Steps, name: str, entry: Object) -> Adapted | None:
    """From one entry of a note. None unless a rule could have written it."""
    at, value, replaced = entry.get("at"), entry.get("value"), entry.get("replaced")
    if not isinstance(at, list) or not all(type(step) in (str, int) for step in at):
        return None
    steps = (*template, *at)
    parent = _schema_at(schema, steps)
    key = field_key(parent.type_name, name)
    stand_in = StandIn(child(entry, "annotations"), entry.get("stored"))
    if template_of(steps) != template:
        return None
    if name in _ADDING_VARIABLES:
        is_valid = parent.type_name == "PodSpec" and variables.is_valid(stand_in.value)
        stored = StandIn(value=stand_in.value)
        return Adapted(_ADDING_VARIABLES[name], steps, name, None, stored) if is_valid else None
    if value is None:
        is_valid = key in _BY_FIELD_SET and bool(stand_in.value) and not stand_in.annotations
        return Adapted.derived(_BY_FIELD_SET[key], steps, stand_in) if is_valid else None
    adaptation = next((rule.adaptation for rule in RULES.get(key, ()) if rule.adaptation), None)
    if not adaptation or adaptation.sets or adaptation.adds_variables:
        return None
    if not fits(value, parent.fields[name]) or type(replaced) in (dict, list):
        return None
    return Adapted(adaptation, steps, name, value, stand_in, replaced)


def _schema_at(schema: Schema, steps: Steps) -> Schema:
    selects_element = False
    for step in steps:
        if not selects_element:
            schema = schema.fields.get(str(step), ANYTHING)
        selects_element = schema.is_list and not selects_element
    return ANYTHING if selects_element else schema


def _set(parent: Object, names: tuple[str, ...], value: Any) -> None:
    """None removes the field."""
    holder = ensure(parent, *names[:-1])
    holder[names[-1]] = value
    if value is None:
        del holder[names[-1]]
