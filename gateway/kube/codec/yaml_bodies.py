"""YAML request bodies, read as an API server reads them.

Its library differs from PyYAML: it reads only the first document, `y` and `n` are booleans, `0o644`
and `1e3` are numbers, `12:30` and dates are text, and a merge key overrides the keys before it.
"""

import base64
import math
import re
from collections.abc import Iterator
from typing import Any

import yaml

from gateway.kube.codec.documents import (
    MAX_DEPTH,
    MAX_VALUES,
    Malformed,
    Object,
    bounded,
    dump,
    load,
    load_as_server,
    too_deep,
)

_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"bool": (bool,), "float": (int, float), "int": (int,), "null": (type(None),)}


def _cases(value: object, *words: str) -> dict[str, object]:
    return {form: value for word in words for form in (word, word.title(), word.upper())}


_WORDS = {
    **_cases(True, "y", "yes", "true", "on"),
    **_cases(False, "n", "no", "false", "off"),
    **_cases(None, "", "~", "null"),
}
_NOT_FINITE = re.compile(r"[+-]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_INTEGER = re.compile(r"([+-]?)(?:0x([\da-f]+)|0b([01]+)|0o?([0-7]+)|([1-9]\d{0,19}))", re.A | re.I)
_FLOAT = re.compile(r"[+-]?(\.\d+|\d+(\.\d*)?)([eE][+-]?\d+)?", re.A)


def load_yaml(body: bytes) -> Any:
    """Most clients send JSON even where the media type says YAML."""
    try:
        return load_as_server(body)
    except Malformed:
        pass
    try:
        value = _Builder(yaml.parse(body, yaml.CSafeLoader)).first_document()
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise Malformed(
            "it is not valid YAML" + (f" at line {mark.line + 1}" if mark else "")
        ) from None
    return load(dump(bounded(value)))  # so that aliases become copies


class _Builder:
    """Counts what it builds, as aliases can make a small document enormous."""

    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self._events = events
        self._size = 0
        self._anchors: dict[str | None, tuple[Any, int]] = {}  # the value and its size

    def first_document(self) -> Any:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                return self._node(event, 0)
        return None

    def _node(self, event: Any, depth: int) -> Any:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise Malformed("a YAML alias has no anchor before it, or is inside its own")
            value, size = self._anchors[event.anchor]
            self._count(size)
            return value
        size_before = self._size
        if isinstance(event, yaml.ScalarEvent):
            self._count(1 + len(event.value) // 32)
            value = _scalar(event)
        else:
            self._count(1)
            value = self._collection(event, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - size_before
        return value

    def _collection(self, start: Any, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise too_deep()
        if start.tag not in (None, f"{_TAG}map", f"{_TAG}seq"):
            raise Malformed("a YAML list or map has a tag that JSON has no type for")
        if isinstance(start, yaml.SequenceStartEvent):
            return [self._node(event, depth) for event in self._until_end()]
        mapping: Object = {}
        for event in self._until_end():
            key, value = self._node(event, depth), self._node(next(self._events), depth)
            if key == "<<" and isinstance(event, yaml.ScalarEvent) and not event.style:
                for merged in reversed(value) if isinstance(value, list) else [value]:
                    if not isinstance(merged, dict):
                        raise Malformed("a YAML merge key takes a map or a list of maps")
                    mapping.update(merged)
            else:
                mapping[_key(key)] = value
        return mapping

    def _until_end(self) -> Iterator[yaml.Event]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event

    def _count(self, size: int) -> None:
        self._size += size
        if self._size > MAX_VALUES:
            raise Malformed("it is too large as YAML; send it as JSON")


def _scalar(event: yaml.ScalarEvent) -> Any:
    if event.tag is None:
        return event.value if event.style else _plain(event.value)
    tag = event.tag.removeprefix(_TAG)
    if tag == "binary":
        try:
            return base64.b64decode(event.value).decode(errors="replace")
        except ValueError:
            raise Malformed("a YAML value that is tagged as binary is not base64") from None
    if tag not in _TAGGED_TYPES:
        return event.value
    value = _plain(event.value)
    if type(value) not in _TAGGED_TYPES[tag]:
        raise Malformed(f"a YAML value that is tagged as {tag} is something else")
    return value


def _plain(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        raise Malformed(f"JSON has no number {text}")
    digits = text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        sign, *forms = match.groups()
        base, form = next(each for each in zip((16, 2, 8, 10), forms, strict=True) if each[1])
        if -(2**63) <= (integer := int(sign + form, base)) < 2**64:
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def _key(key: Any) -> str:
    if key is None or isinstance(key, list | dict):
        raise Malformed("a YAML key is null, a list or a map")
    return key if isinstance(key, str) else dump(key).decode()
