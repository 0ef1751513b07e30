"""Telling in one call of a C parser that the rules would find nothing in a JSON body.

The parser gets a type that is compiled from the member's fields and the rules, and that refuses
whatever a rule could concern. A body that passes needs nothing. Another may need nothing too.

For an old member the type lists all other fields, since an unknown or repeated key needs a Warning.
A current member warns by itself, so there the parser skips all but the ways to refused fields.
"""

import functools
import re
from collections.abc import Callable
from typing import Annotated, Any

import msgspec

from gateway.kube.schema.model import Schema
from gateway.kube.translate.objects import undo
from gateway.kube.translate.objects.repeated_keys import may_have_lost_keys
from gateway.kube.translate.objects.review import (
    NO_RULE,
    VALIDATES_FIELDS_FROM,
    applies_to,
    gate_of,
)
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules import RULES
from gateway.kube.translate.rules.metadata import ANNOTATIONS
from gateway.kube.translate.rules.model import ALWAYS, Adaptation
from gateway.kube.translate.rules.place import CURRENT_MINOR, Place

# With a list around each type, and a free-form value in the last, they stay below MAX_DEPTH.
_DEEPEST_TYPE = 14
_DEEPEST_FREE_FORM = 20

_dict: Any = dict  # for types that are made at run time
_list: Any = list

_NOTHING: Any = Annotated[str, msgspec.Meta(pattern="(?!)")]
_SKIPPED: Any = msgspec.Raw
_SCALAR: Any = str | float | bool | None
_FLAT: Any = _SCALAR | _list[_SCALAR]
_FREE_FORM: Any = functools.reduce(
    lambda inner, _: _FLAT | _dict[str, inner], range(_DEEPEST_FREE_FORM), _FLAT
)


class Sieve:
    __slots__ = ("_decode", "_refuses_repeats")

    def __init__(self, view: View, may_be_stored: Callable[[Adaptation], bool]) -> None:
        """`may_be_stored` tells whether a stand-in from before an upgrade could matter."""
        root = _Compiler(view, may_be_stored).struct(view.member, view.served_schema, 0)
        self._decode = msgspec.json.Decoder(root).decode
        self._refuses_repeats = view.facts.minor < VALIDATES_FIELDS_FROM

    def passes(self, body: bytes) -> bool:
        try:
            kept = self._decode(body)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return False
        return not (self._refuses_repeats and may_have_lost_keys(body, msgspec.json.encode(kept)))


class _Compiler:
    """Its methods give the type of the values that pass."""

    def __init__(self, view: View, may_be_stored: Callable[[Adaptation], bool]) -> None:
        self._facts, self._may_be_stored = view.facts, may_be_stored
        self._is_old = view.facts.minor < CURRENT_MINOR
        self._structs: dict[tuple[int, int, int], Any] = {}

    def struct(self, member: Schema, current: Schema, depth: int) -> Any:
        key = id(member.fields), id(current.fields), depth
        if key not in self._structs:
            unlisted = _NOTHING if self._is_old else _SKIPPED
            types = ((name, self._field(member, current, name, depth)) for name in current.fields)
            listed = tuple(pair for pair in types if pair[1] is not unlisted)
            self._structs[key] = _struct(listed, self._is_old) if listed else unlisted
        return self._structs[key]

    def _field(self, member: Schema, current: Schema, name: str, depth: int) -> Any:
        schema = current.fields[name]
        place = Place({}, (), {}, name, None, current.type_name, schema, True, self._facts)
        if name not in member.fields or self._may_be_dropped(place):
            return _NOTHING
        rules = [rule for rule in RULES.get(place.key, ()) if applies_to(rule, self._facts)]
        words = [(rule.key,) if rule.key else rule.when.words for rule in rules]
        if place.key == ANNOTATIONS:
            words.append(undo.PREFIXES)
        if not words:
            return self._value(member.fields[name], schema, depth)
        if not all(words):
            return _NOTHING
        text = _text_without(frozenset(word for each in words for word in each))
        return (_dict[text, _SCALAR] if schema.values else text) | None

    def _may_be_dropped(self, place: Place) -> bool:
        """Behind a feature gate, or by a former release whose stand-in is still stored."""
        for rule in (rule for rule in RULES.get(place.key, ()) if rule.releases is None):
            how = rule.adaptation
            if gate_of(place, rule) or (how and how.is_recorded and self._may_be_stored(how)):
                return True
            if rule.when is ALWAYS:
                return False
        return gate_of(place, NO_RULE) is not None

    def _value(self, member: Schema, current: Schema, depth: int) -> Any:
        if not (current.values or current).fields:
            return self._without_fields(member, current)
        if depth >= _DEEPEST_TYPE or bool(member.values) != bool(current.values):
            return _NOTHING
        struct = self.struct(member.values or member, current.values or current, depth + 1)
        if struct is _NOTHING or struct is _SKIPPED:
            return struct
        if current.values:
            return _dict[str, struct] | None
        return (_list[struct] if current.is_list else struct) | None

    def _without_fields(self, member: Schema, current: Schema) -> Any:
        if (member.values or member).fields:
            return _FLAT
        if not self._is_old:
            return _SKIPPED
        if current.type_name == "any":
            return _FREE_FORM
        return _dict[str, _FLAT] | None if current.values else _FLAT


@functools.lru_cache(4096)
def _struct(fields: tuple[tuple[str, Any], ...], refuses_others: bool) -> Any:
    """Kinds and members share the types that are alike. Encoding gives the keys that were read."""
    return msgspec.defstruct(
        "Passing",
        [(f"f{number}", type_, msgspec.UNSET) for number, (_, type_) in enumerate(fields)],
        rename={f"f{number}": name for number, (name, _) in enumerate(fields)},
        forbid_unknown_fields=refuses_others,
        gc=False,
    )


@functools.cache
def _text_without(words: frozenset[str]) -> Any:
    any_word = "|".join(map(re.escape, words))
    return Annotated[str, msgspec.Meta(pattern=rf"(?s)\A(?!.*(?:{any_word}))")]
