"""What a kind's module declares. Only `api_versions` is needed where nothing changed."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec import UNSET, Struct

from gateway.kube.codec.documents import Object
from gateway.kube.schema.model import Schema
from gateway.kube.translate.rules.model import Outcome
from gateway.kube.translate.rules.place import Steps

# Edits its argument, which may be partial or invalid, and raises nothing.
Edit = Callable[[Object], None]

# Pairs of a regular expression and its replacement.
Renames = tuple[tuple[str, str], ...]


class InvalidField(NamedTuple):
    field: str
    detail: str


def set_defaults(obj: Object, **defaults: object) -> None:
    """As for an API server, null and the empty string count as unset."""
    for name, value in defaults.items():
        if obj.get(name) in (None, ""):
            obj[name] = value


def unchanged(obj: Object) -> None:
    pass


@dataclass(frozen=True, slots=True)
class Workaround:
    """Another way to store a field, for a member that cannot take it as it was written."""

    field: str
    description: str  # stored in an annotation, for people who read the object on the member
    apply: Callable[[Object, Schema], bool]  # true if reading must call `revert`
    revert: Edit
    annotation: str = ""  # the annotation that it writes, if any
    warning: str = ""  # tells the caller how the field was adapted, if that is worth knowing
    is_for_old_members: bool = False  # once the member has the field, setting it ends this


@dataclass(frozen=True, slots=True)
class Inexpressible:
    """A value that one API version of a kind cannot hold, in any release. It is carried.

    A value that only some releases honour is not a matter of conversion: give it a `Rule`.
    """

    location: Steps
    outcome: Outcome | None  # None if the object means the same without it
    consequence: str


@dataclass(frozen=True, slots=True)
class Conversion:
    """One direction between a representation and the newest one of its kind."""

    body: Edit = unchanged
    field_set: Edit = unchanged  # a managedFields entry's fieldsV1
    paths: Renames = ()  # field paths in messages


ABSENT: Any = UNSET  # the default of a `Strict` field that the JSON may leave out


class Strict(Struct, forbid_unknown_fields=True, gc=False):
    """JSON with any other field does not decode as this, since encoding would lose that field."""


class UsualSpec(Strict):
    """The shape that a kind's spec mostly has. Lists of it convert faster than dictionaries do."""

    def to_newest(self) -> None:
        """What the conversion's `body` does, and then the newest version's `fill_on_read`."""
        raise NotImplementedError


@dataclass(frozen=True, slots=True, eq=False)
class Representation:
    """A kind as one or more API versions have it. Paths write any index as []."""

    api_versions: tuple[str, ...]
    to_newest: Conversion = Conversion()
    from_newest: Conversion = Conversion()
    propagation: str = "Background"  # of a delete that names no policy
    can_grow: bool = False  # `to_newest` may multiply its size, and raises Malformed at a limit

    # Used when this is the caller's version:
    check: Callable[[Object], Iterable[InvalidField]] = lambda obj: ()  # what converting would hide
    fill_on_write: Edit | None = None  # sets the defaults that other versions do not share
    immutable: tuple[str, ...] = ()  # defaulted fields of spec that an update must not change
    fill_on_read: Edit = unchanged  # sets the fields that only this version requires
    defaults: Mapping[str, object] = field(default_factory=dict)  # their values, never carried
    replaced: frozenset[str] = frozenset()  # objects that a strategic patch replaces whole

    # Used when this is the member's version:
    inexpressible: Callable[[Object], Iterable[Inexpressible]] = lambda obj: ()
    substitutes: Mapping[str, object] = field(default_factory=dict)  # for those, by field name
    workarounds: tuple[Workaround, ...] = ()
    usual_spec: type[UsualSpec] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Kind:
    name: str
    resource: str
    representations: tuple[Representation, ...]  # newest first
    subresources: tuple[str, ...] = ("status",)  # that are translated, where the member has them

    @property
    def api_versions(self) -> list[str]:
        """Newest first. Current Kubernetes serves the first, and has removed the others."""
        return [version for each in self.representations for version in each.api_versions]

    def representation(self, api_version: str) -> Representation:
        return next(each for each in self.representations if api_version in each.api_versions)


def plain(api_version: str, name: str, resource: str) -> Kind:
    """A kind with one version."""
    return Kind(name, resource, (Representation((api_version,)),))


def renamed(name: str, resource: str, group: str, beta_group: str = "") -> Kind:
    """A kind whose v1 and v1beta1 differ only in name."""
    api_versions = (f"{group}/v1", f"{beta_group or group}/v1beta1")
    return Kind(name, resource, (Representation(api_versions),))
