"""Request bodies in Kubernetes' protobuf encoding, read into what their JSON would have been."""

import base64
import functools
import math
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from gateway.kube.codec import wire
from gateway.kube.codec.documents import (
    MAX_DEPTH,
    MAX_VALUES,
    Malformed,
    Object,
    load,
    too_deep,
    too_many_values,
)
from gateway.kube.codec.wire import Raw, as_bytes, as_integer, as_text
from gateway.kube.schema import table
from gateway.kube.schema.model import Field

MAGIC = b"k8s\x00"

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class UnknownField(Malformed):
    """The caller knows a newer API than our table does. Dropping its field would lose meaning."""


def decode(body: bytes, kind: str, api_version: str = "") -> Object:
    """`api_version` is the URL's, for a body that names none."""
    if not body.startswith(MAGIC):
        raise Malformed("it does not start like Kubernetes protobuf")
    reader = _Reader()
    envelope = reader.message("Envelope", body[len(MAGIC) :])
    type_meta = envelope.get("typeMeta", {})
    if type_meta.get("kind", kind) != kind:
        raise Malformed(f"it does not hold a {kind}")
    key = table.type_key(type_meta.get("apiVersion", api_version), kind)
    if key is None:
        raise UnknownField(f"this version of {kind} is unknown to this gateway")
    return {**type_meta, **reader.message(key, envelope.get("raw", b""))}


class _Reader:
    def __init__(self) -> None:
        self._fields_left = MAX_VALUES
        self._depth = 0

    def message(self, key: str, data: bytes) -> Object:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise too_deep()
        fields = _by_number(key)
        obj: Object = {}
        for number, raw in self._split(data):
            if number in fields:
                self._set(obj, fields[number], raw)
            elif raw != b"":  # Go writes every empty string, but a 0 or false may have been set
                name = key.rpartition(".")[2]
                raise UnknownField(f"field {number} of {name} is unknown to this gateway")
        self._depth -= 1
        return obj

    def _set(self, obj: Object, field: Field, raw: Raw) -> None:
        if field.mark == "{}":
            entry = dict(self._split(as_bytes(raw)))
            value = self._value(field.type, entry.get(2, b""))
            obj.setdefault(field.name, {})[as_text(entry.get(1, b""))] = value
            return
        value = self._value(field.type, raw)
        if field.mark == "[]":
            obj.setdefault(field.name, []).append(value)
        elif not field.name:
            obj.update(value)
        elif value or value == {} or field.mark == "*":
            obj[field.name] = value

    def _value(self, key: str, raw: Raw) -> Any:
        if key in _SCALARS:
            return _SCALARS[key](raw)
        message = self.message(key, as_bytes(raw))
        as_json = _AS_JSON.get(key.rpartition(".")[2])
        return as_json(message) if as_json else message

    def _split(self, data: bytes) -> Iterator[tuple[int, Raw]]:
        for field in wire.split(data):
            self._fields_left -= 1
            if self._fields_left < 0:
                raise too_many_values()
            yield field


@functools.cache
def _by_number(key: str) -> dict[int, Field]:
    if key in _WRAPPERS:
        return {number: Field(*field) for number, field in enumerate(_WRAPPERS[key], 1)}
    return {field.number: field for field in table.fields_of(key) if field.number}


def _number(raw: Raw) -> float:
    if not isinstance(raw, float) or not math.isfinite(raw):
        raise Malformed("a protobuf field holds something else where a finite number belongs")
    return int(raw) if raw.is_integer() and abs(raw) < 2**53 else raw


def _timestamp(time: Object, precision: str = "seconds") -> str | None:
    if not time:
        return None
    try:
        moment = _EPOCH + timedelta(0, time.get("seconds", 0), time.get("nanos", 0) // 1000)
    except OverflowError:
        raise Malformed("a timestamp is out of range") from None
    return moment.isoformat(timespec=precision).replace("+00:00", "Z")


_SCALARS: dict[str, Callable[[Raw], object]] = {
    "bool": lambda raw: bool(as_integer(raw)),
    "bytes": lambda raw: base64.b64encode(as_bytes(raw)).decode(),
    "int32": as_integer,
    "int64": as_integer,
    "number": _number,
    "raw": as_bytes,
    "string": as_text,
}

# The envelope, and the messages that wrap what JSON writes as one value. Fields count from 1.
_TIME = (("seconds", "*", "int64"), ("nanos", "", "int32"))
_WRAPPERS: dict[str, tuple[tuple[str, str, str], ...]] = {
    "Envelope": (
        ("typeMeta", "", "TypeMeta"),
        ("raw", "", "raw"),
        ("contentEncoding", "", "string"),
        ("contentType", "", "string"),
    ),
    "TypeMeta": (("apiVersion", "", "string"), ("kind", "", "string")),
    "any": (("raw", "", "raw"),),
    "Duration": (("nanos", "", "int64"),),
    "IntOrString": (("type", "", "int64"), ("intVal", "", "int32"), ("strVal", "", "string")),
    "MicroTime": _TIME,
    "Quantity": (("string", "", "string"),),
    "Strings": (("items", "[]", "string"),),
    "Time": _TIME,
}

_AS_JSON: dict[str, Callable[[Object], object]] = {
    "any": lambda it: load(it.get("raw", b"null")),
    "Duration": lambda it: f"{Decimal(it.get('nanos', 0)) / 10**9:f}s",
    "IntOrString": lambda it: it.get("strVal", "") if it.get("type") else it.get("intVal", 0),
    "JSONSchemaPropsOrArray": lambda it: it.get("jSONSchemas") or it.get("schema"),
    "JSONSchemaPropsOrBool": lambda it: it.get("schema", it.get("allows", False)),
    "JSONSchemaPropsOrStringArray": lambda it: it.get("property") or it.get("schema"),
    "MicroTime": functools.partial(_timestamp, precision="microseconds"),
    "Quantity": lambda it: it.get("string", "0"),
    "Strings": lambda it: it.get("items", []),
    "Time": _timestamp,
}
