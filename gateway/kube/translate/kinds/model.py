"""What a kind's module says about it. Only `api_versions` is needed where nothing changed."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

from gateway.kube.codec.documents import Object
from gateway.kube.schema.member import Schema

# Edits its argument, which may be partial or invalid, and raises nothing.
Edit = Callable[[Object], None]

# Pairs of a regular expression and its replacement.
Renames = tuple[tuple[str, str], ...]

# Takes a whole object and the value of one field in it.
ValueTest = Callable[[Object, object], bool]


def one_of(*values: object) -> ValueTest:
    return lambda obj, value: value in values


@dataclass(frozen=True, slots=True)
class Problem:
    field: str
    detail: str


def foreign(obj: Object, path: str, *names: str) -> list[Problem]:
    """Fields of another version, which the member would accept although the caller's has none."""
    return [
        Problem(f"{path}.{name}", "this API version has no such field")
        for name in names
        if obj.get(name) is not None
    ]


def _unchanged(obj: Object) -> None:
    pass


@dataclass(frozen=True, slots=True)
class StandIn:
    """Another way to say the same, for a member that cannot take it as it was written."""

    field: str
    place: str  # where the value is instead, for people who read the object on the member
    put: Callable[[Object, Schema], bool]  # true if reading must call `take`
    take: Edit
    annotation: str = ""  # if that is the place


@dataclass(frozen=True, slots=True)
class Conversion:
    """One direction between a shape and the newest shape of its kind."""

    body: Edit = _unchanged
    field_set: Edit = _unchanged  # a managedFields entry's fieldsV1
    paths: Renames = ()  # field paths in messages


@dataclass(frozen=True, slots=True, eq=False)
class Shape:
    """How one or more API versions spell a kind. Paths write any index as []."""

    api_versions: tuple[str, ...]
    to_newest: Conversion = Conversion()
    from_newest: Conversion = Conversion()
    propagation: str = "Background"  # of a delete that names no policy

    # Where the caller uses this shape:
    check: Callable[[Object], Iterable[Problem]] = lambda obj: ()  # what converting would hide
    add_defaults: Edit = _unchanged  # to what is read, for fields that only this shape requires
    defaults: Mapping[str, object] = field(default_factory=dict)  # those values, never carried
    replaced: frozenset[str] = frozenset()  # objects that a strategic patch replaces whole

    # Where the member stores this shape:
    stand_ins: tuple[StandIn, ...] = ()
    unwritable: frozenset[str] = frozenset()  # names in its schema that writes cannot set
    gated: frozenset[str] = frozenset()  # names in its schema that a feature gate may drop
    # Fields that it keeps whether or not their gate is on, so that no dry run tells. With the gate.
    undetectable_gates: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, eq=False)
class Kind:
    name: str
    resource: str
    shapes: tuple[Shape, ...]  # newest first
    # Values that ask for what a member without the field does anyway.
    harmless: Mapping[str, ValueTest] = field(default_factory=dict)
    # Fields that are never refused, with what happens where the member lacks them.
    tolerated: Mapping[str, str] = field(default_factory=dict)
    # Fields that are always refused where the member lacks them, as the rest is invalid alone.
    essential: frozenset[str] = frozenset()

    @property
    def api_versions(self) -> list[str]:
        return [version for shape in self.shapes for version in shape.api_versions]

    def shape(self, api_version: str) -> Shape:
        return next(shape for shape in self.shapes if api_version in shape.api_versions)
