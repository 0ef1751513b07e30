"""What a rule can say. A rule is one record with all that is known about one field."""

import enum
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from gateway.kube.codec.documents import Object
from gateway.kube.schema.history import OLDEST_MINOR
from gateway.kube.translate.rules.place import Place, Steps
from gateway.kube.translate.rules.questions import Prerequisite


class Outcome(enum.Enum):
    """What a write comes to on a member that does not honour one of its fields."""

    ADAPTED = enum.auto()  # it is said in an older way
    ADVISORY = enum.auto()  # the same things run, with the same access and data
    LOSSY = enum.auto()  # timing, placement or a guarantee differs
    UNSAFE = enum.auto()  # the object does something else, or gives more access


class Gate(NamedTuple):
    """A feature gate. While it is off, a member drops or refuses a field that its OpenAPI lists."""

    name: str
    on_from: int | None  # the minor release that switches it on by default
    locked_from: int | None = None  # from this one on, it cannot be switched off
    hidden_in: int | None = None  # in this one only the kubelet checks it, so its default counts

    def is_on_by_default(self, minor: int) -> bool:
        return self.on_from is not None and minor >= self.on_from


@dataclass(frozen=True, slots=True)
class When:
    """A test of a field whose value has the right types."""

    description: str
    holds: Callable[[Place], bool]
    # If given, the test is false and asks nothing unless the text or a map's key has one of these.
    words: tuple[str, ...] = ()


ALWAYS = When("any value", lambda place: True)


def before(minor: int) -> range:
    return range(OLDEST_MINOR, minor)


def is_(*values: object) -> When:
    description = " or ".join(f"`{json.dumps(value)}`" for value in values)
    return When(description, lambda place: place.value in values)


def only(description: str, **defaults: object) -> When:
    """For an object whose fields are unset or have these values."""
    return When(
        description,
        lambda place: all(v in (None, "", defaults.get(k)) for k, v in place.value.items()),
    )


def repeats(older: str, wrapped: Callable[[Any], Any] = lambda value: value) -> When:
    """For a field that says no more than an older one beside it."""
    return When(
        f"the same as `{older}`",
        lambda place: bool(place.value == wrapped(place.parent.get(older))),
    )


@dataclass(frozen=True, slots=True)
class StandIn:
    """What the member stores in place of a field that it cannot honour."""

    annotations: Object = field(default_factory=dict)  # of the pod, or else of the object
    value: Any = None  # for the field at the adaptation's `into`
    elements: list[Object] = field(default_factory=list)  # after the field's parent, in its list
    at: Steps | None = None  # the parent of the field that the adaptation `sets`
    prerequisite: Prerequisite | None = None


def with_renamed_keys(selector: Object, names: dict[str, str]) -> StandIn | None:
    """None if two keys with different values would get the same name."""
    renamed = {names.get(key, key): value for key, value in selector.items()}
    is_whole = all(renamed[names.get(key, key)] == value for key, value in selector.items())
    return StandIn(value=renamed) if is_whole else None


@dataclass(frozen=True, slots=True)
class Adaptation:
    """An older way to say a field. The gateway records it, and undoes it at the next write.

    Of a container's own single values, such as its image, it may depend on the name alone.
    """

    how: str
    make: Callable[[Place], StandIn | None]  # changes nothing. None: this value has no stand-in
    into: tuple[str, ...] = ()  # from the field's parent to where the stand-in's value goes
    sets: str = ""  # in place of `into`, for an annotation: the Type.field that says it today
    adds_variables: str = ""  # in place of both, for a pod's environment: its undo record's name
    # Puts the value back into the field's parent, where that takes more than setting it.
    restore: Callable[[Object, Any], None] | None = None
    keeps_field: bool = False  # the stand-in comes in addition
    is_per_container: bool = False  # it is an annotation for each container that needs one, if any
    is_exact: bool = True  # if not, it only keeps the object valid, and the rule's outcome stands
    is_one_for_all: bool = False  # each value gets the same stand-in, so only its record changes
    is_recorded: bool = True  # if not, the object reads back as it is stored
    ignored_from: int | None = None  # the minor release from which the stand-in has no effect


@dataclass(frozen=True, slots=True, eq=False)
class Rule:
    outcome: Outcome  # unless the value is done anyway, or adapted
    field: str  # a type of the Kubernetes API and one of its fields, such as PodSpec.hostUsers
    consequence: str  # what happens without the field, in words that its owner can judge
    gate: Gate | None = None
    also: Sequence[str] = ()  # other fields for which all of this record holds
    when: When = ALWAYS  # a field may have several rules. The first that holds counts
    # For a rule about values: the minor releases that have the field and do not honour the value.
    releases: range | None = None
    key: str = ""  # for labels or annotations: the key that it is about, or a prefix up to "/"
    # What in the value is at fault. It replaces {} in the consequence and in the adaptation's text.
    names: Callable[[Place], str] | None = None
    for_legacy: bool = False  # it applies under `emulate: legacy`, and not under `current`
    done_anyway: When | None = None  # values that ask for what the member does without the field
    empty_matters: bool = False  # otherwise "", [] and {} are done anyway, like null
    adaptation: Adaptation | None = None
    # A value that matters, where the field's type does not suggest one. Questions about the gate
    # use it, and so do the tests.
    example: Any = None
    beside: Object | None = None  # other fields without which a member drops the example
    under: str = ""  # a field that the example must be inside, where its type has several places

    @property
    def type_name(self) -> str:
        return self.field.partition(".")[0]

    @property
    def name(self) -> str:
        return self.field.partition(".")[2]


advisory = partial(Rule, Outcome.ADVISORY)
lossy = partial(Rule, Outcome.LOSSY)
unsafe = partial(Rule, Outcome.UNSAFE)
