"""Whether values have the types that Kubernetes gives their fields.

The member never checks a value that is only carried, and a typed client that meets one wrong type
fails on the whole list. So one object could stop every controller of its kind.
"""

import functools
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any, NamedTuple

from gateway.kube.codec.documents import Object
from gateway.kube.schema import current
from gateway.kube.schema.model import Schema

MAX_PATH_LENGTH = 1024  # one long key would otherwise be copied for each field below it

_QUANTITY = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,9}|[KMGTPE]i|[numkMGTPE])?", re.A)
_DURATION = re.compile(r"[+-]?(0|((\d+(\.\d*)?|\.\d+)(ns|[uµμm]s|[smh]))+)", re.A)
_BASE64 = re.compile(r"[A-Za-z0-9+/]*={0,2}")
_TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d%s(Z|[+-]\d\d:[0-5]\d)"


class TypeMismatch(NamedTuple):
    parent: Object
    name: str
    path: str


def type_mismatches(obj: Object, kind: str, api_version: str) -> list[TypeMismatch]:
    """Passes over unknown fields, as clients do, and over metadata, which is never carried."""
    schema = current.schema(api_version, kind)
    if schema is None:
        return []
    return list(_within(obj, schema, "", skipped="metadata"))


def mismatches_in(value: Any, schema: Schema, path: str) -> list[str]:
    """The paths of all that has a wrong type in the value of the field at `path`."""
    return [each.path for each in _within({path: value}, Schema(values=schema), "")]


def fits(value: Any, schema: Schema) -> bool:
    """Whether `mismatches_in` would find nothing. It makes no paths, so it is cheaper."""
    if value is None:
        return True
    if not _has_type(value, schema):
        return False
    for obj in value if isinstance(value, list) and schema.fields else (value,):
        for name, inner in obj.items() if isinstance(obj, dict) else ():
            if (known := schema.fields.get(name) or schema.values) and not fits(inner, known):
                return False
    return True


def _within(
    obj: Object, schema: Schema, prefix: str, skipped: str | None = None
) -> Iterator[TypeMismatch]:
    for name, value in obj.items():
        inner = schema.fields.get(name) or schema.values
        if inner is None or value is None or name == skipped:
            continue
        path = (prefix + name)[:MAX_PATH_LENGTH]
        if not _has_type(value, inner):
            yield TypeMismatch(obj, name, path)
        elif isinstance(value, dict):
            yield from _within(value, inner, f"{path}.")
        elif isinstance(value, list) and inner.fields:
            for index, element in enumerate(value):
                if isinstance(element, dict):
                    yield from _within(element, inner, f"{path}[{index}].")


def _has_type(value: Any, schema: Schema) -> bool:
    if schema.values:
        return _is_object(value)
    test = _SCALARS.get(schema.type_name, _is_object)
    if schema.is_list:
        return _is_list_of(test, value)
    return test(value) or (bool(schema.alternative) and _ALTERNATIVES[schema.alternative](value))


def _is_list_of(test: Callable[[Any], bool], value: Any) -> bool:
    return isinstance(value, list) and all(each is None or test(each) for each in value)


def _is_object(value: Any) -> bool:
    return isinstance(value, dict)


def _is_string(value: Any) -> bool:
    return isinstance(value, str)


def _is_integer(value: Any, bits: int = 32) -> bool:
    return type(value) is int and -(2 ** (bits - 1)) <= value < 2 ** (bits - 1)


def _is_bytes(value: Any) -> bool:
    """Go takes base64, in which it skips line breaks, or a list of the bytes."""
    if not isinstance(value, str):
        return _is_list_of(lambda byte: type(byte) is int and 0 <= byte < 256, value)
    text = value.replace("\r", "").replace("\n", "")
    return len(text) % 4 == 0 and _BASE64.fullmatch(text) is not None


def is_quantity(value: Any) -> bool:
    return type(value) in (int, float, str) and _QUANTITY.fullmatch(str(value).strip()) is not None


def _is_time(value: Any, fraction: str = r"(\.\d+)?") -> bool:
    try:
        return bool(re.fullmatch(_TIME % fraction, value, re.A) and datetime.fromisoformat(value))
    except (TypeError, ValueError):
        return False


_SCALARS: dict[str, Callable[[Any], bool]] = {
    "any": lambda value: True,
    "bool": lambda value: isinstance(value, bool),
    "bytes": _is_bytes,
    "int32": _is_integer,
    "int64": functools.partial(_is_integer, bits=64),
    "number": lambda value: type(value) in (int, float),
    "string": _is_string,
    "Duration": lambda value: _is_string(value) and _DURATION.fullmatch(value) is not None,
    "IntOrString": lambda value: _is_string(value) or _is_integer(value),
    "MicroTime": functools.partial(_is_time, fraction=r"\.\d{6}"),
    "Quantity": is_quantity,
    "Strings": functools.partial(_is_list_of, _is_string),
    "Time": _is_time,
}

_ALTERNATIVES: dict[str, Callable[[Any], bool]] = {
    "Array": functools.partial(_is_list_of, _is_object),
    "Bool": _SCALARS["bool"],
    "StringArray": _SCALARS["Strings"],
}
