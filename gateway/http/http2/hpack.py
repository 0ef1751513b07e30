"""Header blocks on the wire (RFC 7541).

jh2's decoder takes time quadratic in the number of fields, and on a block that is cut short it
panics, which writes to stderr past our log. So we first walk the lengths, and decode nothing.

We send every field as a plain literal. That costs less CPU than compressing it, and callers that
share a connection to a member cannot probe each other's fields through a table (section 7.1).
"""

import operator
from typing import Any

from jh2.connection import HPACKError, OversizedHeaderListError
from jh2.exceptions import DenialOfServiceError, ProtocolError

from gateway.http.messages import Header, Headers

MAX_SIZE_UPDATES = 2  # section 4.2
MAX_INTEGER_SHIFT = 21
MAX_RECALLED_FIELDS = 10  # no more than any limit on their number allows
NO_TABLE = b"\x20"  # sets its size to 0, which suits every SETTINGS_HEADER_TABLE_SIZE

_INDEXED = bytes(range(0x80, 0xFF))  # one byte for a whole field, as all are in a repeated request
_NAME_AND_VALUE = operator.itemgetter(0, 1)
_SECRET = frozenset({b"authorization", b"cookie", b"set-cookie"})
_NOT_INDEXED, _NEVER_INDEXED = 0x00, 0x10  # the second binds the next proxy too


def encode(fields: Headers) -> bytes:
    parts = []
    for name, value in fields:
        name, value = name.lower(), value.strip(b" \t")
        kind = _NEVER_INDEXED if name in _SECRET else _NOT_INDEXED
        if len(name) < 0x7F and len(value) < 0x7F:
            parts.append(b"%c%c%b%c%b" % (kind, len(name), name, len(value), value))
        else:
            parts.append(b"%c%b%b%b%b" % (kind, _length(name), name, _length(value), value))
    return b"".join(parts)


class GuardedDecoder:
    def __init__(self, decoder: Any, max_fields: int) -> None:
        self._decoder = decoder
        self._max_fields = max_fields
        self._by_index: dict[int, Header] = {}  # those seen since the table last changed

    def decode(self, block: bytes, raw: bool) -> Any:
        """As jh2 calls it."""
        if len(block) > self._max_fields or block.translate(None, _INDEXED):
            self._by_index.clear()
            try:
                _walk(block, self._max_fields)
            except IndexError:
                raise ProtocolError("a header block is cut short") from None
        return self._decoder.decode(block, raw=raw)

    def fields(self, block: bytes) -> Headers:
        """Raises ProtocolError."""
        is_short = len(block) <= MAX_RECALLED_FIELDS
        if is_short and all(recalled := list(map(self._by_index.get, block))):
            return recalled  # type: ignore[return-value]
        try:
            fields = list(map(_NAME_AND_VALUE, self.decode(block, True)))
        except OversizedHeaderListError:
            raise DenialOfServiceError("a header block is too large") from None
        except HPACKError:
            raise ProtocolError("a header block is not valid HPACK") from None
        if is_short and len(fields) == len(block):  # so each byte is an index
            self._by_index.update(zip(block, fields, strict=True))
        return fields


def _walk(block: bytes, max_fields: int) -> None:
    position, end = 0, len(block)
    for number in range(max_fields + 1):
        if position >= end:
            if position > end:
                raise IndexError
            return
        first = block[position]
        if 0x80 <= first < 0xFF:  # indexed, as most fields are
            position += 1
        elif first == 0xFF:
            position = _integer(block, position, 0x7F)[1]
        elif first & 0xE0 == 0x20:
            if number >= MAX_SIZE_UPDATES:
                raise ProtocolError("a table size update is out of place")
            position = _integer(block, position, 0x1F)[1]
        else:
            index, position = _integer(block, position, 0x3F if first & 0x40 else 0x0F)
            for _string in range(1 if index else 2):
                length, position = _integer(block, position, 0x7F)
                position += length
    raise DenialOfServiceError("a header block has too many fields")


def _length(text: bytes) -> bytes:
    """As an integer with a prefix of 7 bits (section 5.1)."""
    if (rest := len(text) - 0x7F) < 0:
        return bytes([len(text)])
    encoded = [0x7F]
    while rest >= 0x80:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def _integer(block: bytes, position: int, mask: int) -> tuple[int, int]:
    """The integer at this position, and the position after it (section 5.1)."""
    value = block[position] & mask
    if value < mask:
        return value, position + 1
    for shift in range(0, MAX_INTEGER_SHIFT + 1, 7):
        position += 1
        value += (block[position] & 0x7F) << shift
        if block[position] < 0x80:
            return value, position + 1
    raise ProtocolError("an integer in a header block is too large")
