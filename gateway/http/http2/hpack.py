"""A check on HPACK blocks (RFC 7541) before jh2's decoder gets them.

That decoder takes time quadratic in the number of fields, and on a block that is cut short it
panics, which writes to stderr past our log. So we first walk the lengths, and decode nothing.
"""

import operator
import re
from typing import Any

from jh2.connection import HPACKError, OversizedHeaderListError
from jh2.exceptions import DenialOfServiceError, ProtocolError

from gateway.http.messages import Headers

MAX_SIZE_UPDATES = 2  # section 4.2
MAX_INTEGER_SHIFT = 21

_ALL_INDEXED = re.compile(rb"[\x80-\xfe]*")  # one byte for each field, as in a repeated request
_NAME_AND_VALUE = operator.itemgetter(0, 1)


class GuardedDecoder:
    def __init__(self, decoder: Any, max_fields: int) -> None:
        self._decoder = decoder
        self._max_fields = max_fields

    def decode(self, block: bytes, raw: bool) -> Any:
        """As jh2 calls it."""
        if len(block) > self._max_fields or not _ALL_INDEXED.fullmatch(block):
            try:
                _walk(block, self._max_fields)
            except IndexError:
                raise ProtocolError("a header block is cut short") from None
        return self._decoder.decode(block, raw=raw)

    def fields(self, block: bytes) -> Headers:
        """Raises ProtocolError."""
        try:
            return list(map(_NAME_AND_VALUE, self.decode(block, True)))
        except OversizedHeaderListError:
            raise DenialOfServiceError("a header block is too large") from None
        except HPACKError:
            raise ProtocolError("a header block is not valid HPACK") from None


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
