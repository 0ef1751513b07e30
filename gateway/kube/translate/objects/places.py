"""Finding the fields of an object that a member lacks, or keeps only behind a feature gate."""

from functools import cached_property
from itertools import filterfalse
from typing import Any, NamedTuple

from gateway.kube.schema.model import ANYTHING, Schema
from gateway.kube.translate.rules.place import Place, Steps, field_key


def find_places(
    obj: Any, member: Schema, current: Schema, watched: frozenset[str] = frozenset()
) -> list[Place]:
    """The fields that `member` lacks, that `current` marks with a gate, or whose key is watched.

    A field comes before the fields inside it. A value of the wrong type is passed over, as the
    member refuses it.
    """
    found: list[Place] = []
    if guide := _guide_to(member, current, watched):
        guide.search(obj, obj, (), found)
    return found


class _Field(NamedTuple):
    is_found: bool
    inside: "_Guide | None" = None


_LACKING = _Field(is_found=True)


class _Guide:
    """Where to look in the values of one type. Most fields are plain, with nothing to find."""

    def __init__(self, member: Schema, current: Schema, watched: frozenset[str]) -> None:
        self._member, self._current, self._watched = member, current, watched
        self._type_name = current.type_name if current.fields else member.type_name
        self.plain = frozenset(
            name
            for name, kept in member.fields.items()
            if not ((kept.values or kept).fields or self._is_marked(name))
        )

    def _is_marked(self, name: str) -> bool:
        gate = self._current.fields.get(name, ANYTHING).gate
        return bool(gate) or field_key(self._type_name, name) in self._watched

    @cached_property
    def _others(self) -> dict[str, _Field]:
        """Made on first use, as a type may contain itself."""
        known = self._current.fields
        return {
            name: _Field(
                self._is_marked(name), _guide_to(kept, known.get(name, ANYTHING), self._watched)
            )
            for name, kept in self._member.fields.items()
            if name not in self.plain
        }

    def search(self, root: Any, value: Any, steps: Steps, found: list[Place]) -> None:
        if type(value) is dict:
            for name in filterfalse(self.plain.__contains__, value):
                is_found, inside = field = self._others.get(name, _LACKING)
                inner = value[name]
                if is_found:
                    known, is_kept = self._current.fields.get(name), field is not _LACKING
                    found.append(
                        Place(root, steps, value, name, inner, self._type_name, known, is_kept)
                    )
                if inside and not (type(inner) is dict and inside.plain.issuperset(inner)):
                    inside.search(root, inner, (*steps, name), found)
        elif type(value) is list:
            is_plain = self.plain.issuperset
            for index, element in enumerate(value):
                if not (type(element) is dict and is_plain(element)):
                    self.search(root, element, (*steps, index), found)


class _MapGuide(_Guide):
    def __init__(self, values: _Guide) -> None:
        self._values, self.plain = values, frozenset()

    def search(self, root: Any, value: Any, steps: Steps, found: list[Place]) -> None:
        for key, inner in value.items() if type(value) is dict else ():
            self._values.search(root, inner, (*steps, key), found)


def _guide_to(member: Schema, current: Schema, watched: frozenset[str]) -> _Guide | None:
    """None where there is nothing to find. The member's type remembers its guides."""
    if member.values:
        values = _guide_to(member.values, current.values or ANYTHING, watched)
        return values and _MapGuide(values)
    # Old OpenAPI documents describe a free-form value as if it had one field, Raw.
    if not member.fields or (current is not ANYTHING and current.type_name == "any"):
        return None
    key = id(current.fields), watched  # the guide keeps those fields alive
    guide: _Guide = member.memo.get(key) or _Guide(member, current, watched)
    member.memo[key] = guide
    return guide
