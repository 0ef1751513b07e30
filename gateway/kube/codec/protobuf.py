"""Request bodies in Kubernetes' protobuf encoding, read into what their JSON would have been."""

import functools
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from importlib import resources
from typing import Any, NamedTuple

from gateway.kube.codec.documents import MAX_VALUES, Malformed, Object, load, too_many_values

MAGIC = b"k8s\x00"

_VARINT, _LENGTH_DELIMITED = 0, 2
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class UnknownField(Malformed):
    """The caller knows a newer API than our table does. Dropping its field would lose meaning."""


class Field(NamedTuple):
    name: str
    mark: str  # "[]", "{}", "*" or none
    type: str


def decode(body: bytes, kind: str) -> Object:
    if not body.startswith(MAGIC):
        raise Malformed("it does not start like Kubernetes protobuf")
    reader = _Reader()
    envelope = reader.message("Envelope", body[len(MAGIC) :])
    type_meta = envelope.get("typeMeta", {})
    if type_meta.get("kind") != kind:
        raise Malformed(f"it does not hold a {kind}")
    name = message_name(kind, type_meta.get("apiVersion", ""))
    return {**type_meta, **reader.message(name, envelope.get("raw", b""))}


def message_name(kind: str, api_version: str) -> str:
    own = f"{api_version.rpartition('/')[2]}.{kind}"
    return own if own in messages() else kind


def text_field(number: int, *parts: bytes) -> bytes:
    """Encode a string, or a message made of these fields."""
    value = b"".join(parts)
    return _encode_varint(number << 3 | _LENGTH_DELIMITED) + _encode_varint(len(value)) + value


class _Reader:
    """No message in the table contains itself, so the table bounds the recursion."""

    def __init__(self) -> None:
        self._fields_left = MAX_VALUES

    def message(self, name: str, data: bytes) -> Object:
        fields = messages()[name]
        obj: Object = {}
        for number, raw in self._split(data):
            if number in fields:
                self._set(obj, fields[number], raw)
            elif raw:
                raise UnknownField(f"field {number} of {name} is unknown to this gateway")
        return obj

    def _set(self, obj: Object, field: Field, raw: int | bytes) -> None:
        if field.mark == "{}":
            entry = dict(self._split(_bytes(raw)))
            value = self._value(field.type, entry.get(2, b""))
            obj.setdefault(field.name, {})[_text(entry.get(1, b""))] = value
            return
        value = self._value(field.type, raw)
        if field.mark == "[]":
            obj.setdefault(field.name, []).append(value)
        elif not field.name:
            obj.update(value)
        elif value or value == {} or field.mark == "*":
            obj[field.name] = value

    def _value(self, type_name: str, raw: int | bytes) -> Any:
        if type_name in _SCALARS:
            return _SCALARS[type_name](raw)
        message = self.message(type_name, _bytes(raw))
        return _AS_JSON[type_name](message) if type_name in _AS_JSON else message

    def _split(self, data: bytes) -> Iterator[tuple[int, int | bytes]]:
        position = 0
        while position < len(data):
            self._fields_left -= 1
            if self._fields_left < 0:
                raise too_many_values()
            tag, position = _decode_varint(data, position)
            value, position = _decode_varint(data, position)
            if tag & 7 == _VARINT:
                yield tag >> 3, value
            elif tag & 7 == _LENGTH_DELIMITED and position + value <= len(data):
                yield tag >> 3, data[position : position + value]
                position += value
            else:
                raise Malformed("a protobuf field is cut short or has an unexpected wire type")


@functools.cache
def messages() -> dict[str, dict[int, Field]]:
    table = resources.files(__package__).joinpath("protobuf_fields.txt").read_text()
    return {
        name: {
            int(number): Field(field, mark, type_name or "string")
            for number, field, mark, type_name in re.findall(
                r"(\d+)=(\w*):?(\[\]|\{\}|\*|)(\S*)", fields
            )
        }
        for name, fields in re.findall(r"(?m)^(\w\S*)(.*(?:\n .*)*)", table)
    }


def _decode_varint(data: bytes, position: int) -> tuple[int, int]:
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value & (1 << 64) - 1, position + index + 1
    raise Malformed("a protobuf number is cut short or too long")


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def _bytes(raw: int | bytes) -> bytes:
    if isinstance(raw, int):
        raise Malformed("a protobuf field holds a number where text or a message belongs")
    return raw


def _text(raw: int | bytes) -> str:
    try:
        return _bytes(raw).decode()
    except UnicodeDecodeError:
        raise Malformed("a protobuf string is not UTF-8") from None


def _integer(raw: int | bytes) -> int:
    if not isinstance(raw, int):
        raise Malformed("a protobuf field holds text where a number belongs")
    return raw - (1 << 64) if raw >> 63 else raw


def _timestamp(time: Object) -> str | None:
    if not time:
        return None
    try:
        moment = _EPOCH + timedelta(seconds=time.get("seconds", 0))
    except OverflowError:
        raise Malformed("a timestamp is out of range") from None
    return moment.isoformat().replace("+00:00", "Z")


_SCALARS: dict[str, Callable[[int | bytes], object]] = {
    "bool": lambda raw: bool(_integer(raw)),
    "bytes": _bytes,
    "int": _integer,
    "int64": _integer,
    "string": _text,
}

# Messages whose JSON form is not an object of their fields.
_AS_JSON: dict[str, Callable[[Object], object]] = {
    "FieldsV1": lambda fields: load(fields.get("raw", b"{}")),
    "IntOrString": lambda it: it.get("strVal", "") if it.get("type") else it.get("intVal", 0),
    "Quantity": lambda quantity: quantity.get("string", "0"),
    "Time": _timestamp,
}
