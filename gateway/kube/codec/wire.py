"""The wire format of protobuf, without any knowledge of messages."""

import struct
from collections.abc import Iterator

from gateway.kube.codec.documents import Malformed

Raw = int | float | bytes

_VARINT, _DOUBLE, _LENGTH_DELIMITED = 0, 1, 2


def split(data: bytes) -> Iterator[tuple[int, Raw]]:
    """The number and the value of each field of a message."""
    position = 0
    while position < len(data):
        tag, position = _read_varint(data, position)
        if tag & 7 == _DOUBLE and position + 8 <= len(data):
            yield tag >> 3, struct.unpack_from("<d", data, position)[0]
            position += 8
            continue
        value, position = _read_varint(data, position)
        if tag & 7 == _VARINT:
            yield tag >> 3, value
        elif tag & 7 == _LENGTH_DELIMITED and position + value <= len(data):
            yield tag >> 3, data[position : position + value]
            position += value
        else:
            raise Malformed("a protobuf field is cut short or has an unexpected wire type")


def text_field(number: int, *parts: bytes) -> bytes:
    """Encode a string, or a message made of these fields."""
    value = b"".join(parts)
    return _varint(number << 3 | _LENGTH_DELIMITED) + _varint(len(value)) + value


def _read_varint(data: bytes, position: int) -> tuple[int, int]:
    """The number at this position, and the position after it."""
    if position < len(data) and data[position] < 0x80:
        return data[position], position + 1
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value & (1 << 64) - 1, position + index + 1
    raise Malformed("a protobuf number is cut short or too long")


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])


def as_bytes(raw: Raw) -> bytes:
    if not isinstance(raw, bytes):
        raise Malformed("a protobuf field holds a number where text or a message belongs")
    return raw


def as_text(raw: Raw) -> str:
    return as_bytes(raw).decode(errors="replace")


def as_integer(raw: Raw) -> int:
    if not isinstance(raw, int):
        raise Malformed("a protobuf field holds something else where an integer belongs")
    return raw - (1 << 64) if raw >> 63 else raw
