"""Bodies that are rewritten as they pass: gzip, watch events and lists of any length.

Each rewriter holds one event or item at a time, so memory does not grow with the body.
"""

import codecs
import json
import re
import zlib
from collections.abc import Callable, Generator, Iterator
from typing import Any, NoReturn, Protocol, TypeVar

from gateway.kube.codec.documents import (
    MAX_OBJECT_BYTES,
    Malformed,
    Object,
    as_object,
    dump,
    load,
)

PIECE_BYTES = 64 * 1024  # how much is converted before other requests get a turn
GZIP = 16 + zlib.MAX_WBITS

T = TypeVar("T")
_Parsing = Generator[None, None, T]  # yields when it needs more input


class Rewriter(Protocol):
    def feed(self, data: bytes) -> bytes:
        """Take more input and return the output that it completes."""

    def close(self) -> bytes:
        """Return the rest. Raises Malformed if the input stopped halfway."""


class Pieces:
    """Cuts a body into small pieces, however well it was compressed."""

    def __init__(self, *, gzipped: bool) -> None:
        self._inflater = zlib.decompressobj(GZIP) if gzipped else None

    def split(self, data: bytes) -> Iterator[bytes]:
        if self._inflater is None:
            yield from (data[at : at + PIECE_BYTES] for at in range(0, len(data), PIECE_BYTES))
            return
        try:
            while piece := self._inflater.decompress(data, PIECE_BYTES):
                yield piece
                data = self._inflater.unconsumed_tail
        except zlib.error:
            raise Malformed("its gzip encoding is corrupt") from None
        if self._inflater.unused_data:
            raise Malformed("more follows the end of its gzip encoding")

    def close(self) -> None:
        if self._inflater and not self._inflater.eof:
            raise Malformed("its gzip encoding is cut short")


class Gzipped:
    """Compresses another rewriter's output, holding none of it back."""

    def __init__(self, inner: Rewriter) -> None:
        self._inner = inner
        self._deflater = zlib.compressobj(1, wbits=GZIP)

    def feed(self, data: bytes) -> bytes:
        output = self._inner.feed(data)
        return output and self._deflater.compress(output) + self._deflater.flush(zlib.Z_SYNC_FLUSH)

    def close(self) -> bytes:
        return self._deflater.compress(self._inner.close()) + self._deflater.flush()


class WatchRewriter:
    """An API server ends each JSON event with a newline, and has none inside it."""

    def __init__(self, edit: Callable[[Object], None]) -> None:
        self._edit = edit
        self._partial = bytearray()

    def feed(self, data: bytes) -> bytes:
        *line_ends, rest = data.split(b"\n")
        events = []
        for line_end in line_ends:
            self._hold(line_end)
            events.append(self.close())
        self._hold(rest)
        return b"".join(events)

    def close(self) -> bytes:
        line, self._partial = bytes(self._partial), bytearray()
        if not line.strip():
            return b""
        event = as_object(load(line))
        self._edit(event)
        return dump(event) + b"\n"

    def _hold(self, data: bytes) -> None:
        self._partial += data
        if len(self._partial) > MAX_OBJECT_BYTES:
            raise Malformed(f"an event is larger than {MAX_OBJECT_BYTES} bytes")


def _no_constants(name: str) -> NoReturn:
    raise ValueError(name)


_DECODER = json.JSONDecoder(parse_constant=_no_constants)
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_AFTER_VALUE = frozenset(" \t\r\n,:]}")


class ListRewriter:
    """Edits a JSON object as a series of fragments, each an object with one field.

    A fragment for `items` or `rows` has a list of just one element.
    """

    def __init__(self, edit: Callable[[Object], None]) -> None:
        self._edit = edit
        self._utf8 = codecs.getincrementaldecoder("utf-8")()
        self._text = ""
        self._position = 0
        self._input_ended = False
        self._complete = False
        self._output: list[bytes] = []
        self._parser = self._document()

    def feed(self, data: bytes) -> bytes:
        try:
            more = self._utf8.decode(data, self._input_ended)
        except UnicodeDecodeError:
            raise Malformed("it is not UTF-8") from None
        self._text, self._position = self._text[self._position :] + more, 0
        next(self._parser)
        output, self._output = self._output, []
        return b"".join(output)

    def close(self) -> bytes:
        self._input_ended = True
        output = self.feed(b"")
        if not self._complete:
            raise Malformed("the list is cut short")
        return output

    def _document(self) -> _Parsing[None]:
        yield from self._sequence("{", self._field, "}")
        self._output.append(b"\n")
        self._complete = True
        yield from self._peek()
        raise Malformed("more follows the end of the list")

    def _sequence(
        self, opening: str, element: Callable[[], _Parsing[None]], closing: str
    ) -> _Parsing[None]:
        yield from self._copy(opening)
        if (yield from self._peek()) != closing:
            yield from element()
            while (yield from self._peek()) == ",":
                yield from self._copy(",")
                yield from element()
        yield from self._copy(closing)

    def _field(self) -> _Parsing[None]:
        name = yield from self._value()
        if not isinstance(name, str):
            raise Malformed("a field's name is not a string")
        self._output.append(dump(name))
        yield from self._copy(":")
        if name in ("items", "rows") and (yield from self._peek()) == "[":
            yield from self._sequence("[", lambda: self._element(name), "]")
        else:
            fragment = {name: (yield from self._value())}
            self._edit(fragment)
            self._output.append(dump(fragment[name]))

    def _element(self, name: str) -> _Parsing[None]:
        element = yield from self._value()
        self._edit({name: [element]})
        self._output.append(dump(element))

    def _value(self) -> _Parsing[Any]:
        yield from self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
                if self._text[end : end + 1] in _AFTER_VALUE:  # or a number might go on
                    self._position = end
                    return value
            except RecursionError:
                raise Malformed("an item is nested too deeply") from None
            except ValueError:
                pass  # incomplete or invalid: only more input can tell
            yield from self._wait_for_twice_as_much()

    def _wait_for_twice_as_much(self) -> _Parsing[None]:
        """Doubling keeps the repeated attempts at one large item linear in its size."""
        tried = len(self._text) - self._position
        if self._input_ended:
            raise Malformed("the list is cut short, or is not valid JSON")
        if tried > MAX_OBJECT_BYTES:
            raise Malformed(f"an item is not valid JSON, or larger than {MAX_OBJECT_BYTES} bytes")
        wanted = min(2 * tried, MAX_OBJECT_BYTES + 1)
        while len(self._text) - self._position < wanted and not self._input_ended:
            yield

    def _peek(self) -> _Parsing[str]:
        while not (found := _NOT_SPACE.search(self._text, self._position)):
            self._position = len(self._text)
            yield
        self._position = found.start()
        return found[0]

    def _copy(self, punctuation: str) -> _Parsing[None]:
        if (yield from self._peek()) != punctuation:
            raise Malformed(f"the list is not valid JSON: {punctuation!r} is missing")
        self._position += 1
        self._output.append(punctuation.encode())
