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
from gateway.kube.codec.protobuf import Field, message_name, messages

_QUANTITY = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,9}|[KMGTPE]i|[numkMGTPE])?", re.A)
_TIME = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:[0-5]\d)", re.A)


class TypeMismatch(NamedTuple):
    parent: Object
    name: str
    path: str


def type_mismatches(obj: Object, kind: str, api_version: str) -> list[TypeMismatch]:
    """Passes over unknown fields, as clients do, and over metadata, which is never carried."""
    fields = _fields(message_name(kind, api_version))
    return list(_within(obj, {name: f for name, f in fields.items() if name != "metadata"}, ""))


def _within(obj: Object, fields: dict[str, Field], prefix: str) -> Iterator[TypeMismatch]:
    for name, value in obj.items():
        field = fields.get(name)
        if field is None or value is None:
            continue
        path = prefix + name
        if field.mark == "{}" and isinstance(value, dict):
            yield from _within(value, dict.fromkeys(value, field._replace(mark="")), f"{path}.")
        elif not _has_type(value, field):
            yield TypeMismatch(obj, name, path)
        elif field.type in _SCALARS:
            continue
        elif isinstance(value, list):
            for index, element in enumerate(value):
                yield from _within(element or {}, _fields(field.type), f"{path}[{index}].")
        else:
            yield from _within(value, _fields(field.type), f"{path}.")


def _has_type(value: Any, field: Field) -> bool:
    test = _SCALARS.get(field.type, _is_object)
    if field.mark == "[]":
        return isinstance(value, list) and all(each is None or test(each) for each in value)
    return field.mark != "{}" and test(value)


@functools.cache
def _fields(message: str) -> dict[str, Field]:
    by_name: dict[str, Field] = {}
    for field in messages()[message].values():
        by_name |= {field.name: field} if field.name else _fields(field.type)
    return by_name


def _is_object(value: Any) -> bool:
    return isinstance(value, dict)


def _is_integer(value: Any, bits: int = 32) -> bool:
    return type(value) is int and -(2 ** (bits - 1)) <= value < 2 ** (bits - 1)


def _is_quantity(value: Any) -> bool:
    return type(value) in (int, float, str) and _QUANTITY.fullmatch(str(value).strip()) is not None


def _is_time(value: Any) -> bool:
    try:
        return bool(_TIME.fullmatch(value) and datetime.fromisoformat(value))
    except (TypeError, ValueError):
        return False


_SCALARS: dict[str, Callable[[Any], bool]] = {
    "bool": lambda value: isinstance(value, bool),
    "int": _is_integer,
    "int64": functools.partial(_is_integer, bits=64),
    "string": lambda value: isinstance(value, str),
    "FieldsV1": _is_object,
    "IntOrString": lambda value: isinstance(value, str) or _is_integer(value),
    "Quantity": _is_quantity,
    "Time": _is_time,
}
