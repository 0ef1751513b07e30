"""Bodies that are rewritten as they pass: watch events, and lists and documents of any length.

Each rewriter holds one event or piece of input at a time, so memory does not grow with the body.
"""

import codecs
import gc
import json
import re
from collections.abc import Callable, Generator
from typing import Any, NoReturn, TypeVar

from gateway.kube.codec.documents import (
    MAX_OBJECT_BYTES,
    Malformed,
    Object,
    as_object,
    dump,
    load,
)

T = TypeVar("T")
_Parsing = Generator[None, None, T]  # yields when it needs more input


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
_TO_NEXT_BRACE = re.compile(r'(?:[^"{}]++|"(?:[^"\\]++|\\.)*+")*+([{}])')
_FIRST_KEY = re.compile(r'\{"\w+":')
_BATCH_SIZE = 16 * 1024  # as Python objects, this much stays in the CPU's cache
_AFTER_VALUE = frozenset(" \t\r\n,:]}")


class _ObjectRewriter:
    """Parses a JSON object as it arrives. A subclass reads and writes each of its fields."""

    def __init__(self) -> None:
        self._utf8 = codecs.getincrementaldecoder("utf-8")()
        self._text = ""
        self._position = self._value_start = 0
        self._input_ended = False
        self._complete = False
        self._output: list[bytes | memoryview] = []
        self._parser = self._document()

    @property
    def held(self) -> int:
        """About how many bytes wait for the rest of their value."""
        return len(self._text)

    def feed(self, data: bytes) -> bytes:
        try:
            more = self._utf8.decode(data, self._input_ended)
        except UnicodeDecodeError:
            raise Malformed("it is not UTF-8") from None
        self._text, self._position = self._text[self._position :] + more, 0
        next(self._parser)
        output = b"".join(self._output)
        self._output.clear()
        return output

    def close(self) -> bytes:
        self._input_ended = True
        output = self.feed(b"")
        if not self._complete:
            raise Malformed("it is cut short")
        return output

    def _document(self) -> _Parsing[None]:
        yield from self._sequence("{", self._field, "}")
        self._output.append(b"\n")
        self._complete = True
        yield from self._peek()
        raise Malformed("more follows its end")

    def _sequence(
        self,
        opening: str,
        element: Callable[[], _Parsing[None]],
        closing: str,
        more: Callable[[], bytes] = bytes,
    ) -> _Parsing[None]:
        """`more` gives the elements to add at the end."""
        yield from self._copy(opening)
        separator = b""
        if (yield from self._peek()) != closing:
            separator = b","
            yield from element()
            while (yield from self._peek()) == ",":
                yield from self._copy(",")
                yield from element()
        if added := more():
            self._output += separator, added
        yield from self._copy(closing)

    def _field(self) -> _Parsing[None]:
        raise NotImplementedError

    def _name(self) -> _Parsing[str]:
        name = yield from self._value()
        if not isinstance(name, str):
            raise Malformed("a field's name is not a string")
        self._output.append(dump(name))
        yield from self._copy(":")
        return name

    def _value(self) -> _Parsing[Any]:
        yield from self._peek()
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._position)
                if self._text[end : end + 1] in _AFTER_VALUE:  # or a number might go on
                    self._value_start, self._position = self._position, end
                    return value
            except RecursionError:
                raise Malformed("an item is nested too deeply") from None
            except ValueError:
                pass  # incomplete or invalid: only more input can tell
            yield from self._wait_for_twice_as_much()

    def _copy_object(self) -> _Parsing[None]:
        depth = 0
        while True:
            start = self._position
            while found := _TO_NEXT_BRACE.match(self._text, self._position):
                self._position = found.end()
                depth += 1 if found[1] == "{" else -1
                if not depth:
                    break
            self._output.append(self._text[start : self._position].encode())
            if not depth:
                return
            yield from self._wait_for_twice_as_much()

    def _last_value_text(self) -> bytes:
        return self._text[self._value_start : self._position].encode()

    def _wait_for_twice_as_much(self) -> _Parsing[None]:
        """Doubling keeps the repeated attempts at one large item linear in its size."""
        tried = len(self._text) - self._position
        if self._input_ended:
            raise Malformed("it is cut short, or is not valid JSON")
        if tried > MAX_OBJECT_BYTES:
            raise Malformed(f"an item is not valid JSON, or larger than {MAX_OBJECT_BYTES} bytes")
        wanted = min(2 * tried or 1, MAX_OBJECT_BYTES + 1)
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
            raise Malformed(f"it is not valid JSON: {punctuation!r} is missing")
        self._position += 1
        self._output.append(punctuation.encode())


class ListRewriter(_ObjectRewriter):
    """Edits a JSON object as a series of fragments, each an object with one field.

    A fragment for `items` or `rows` has a list of the elements that have arrived. `edit_text` may
    save decoding `items`: it gets text that may be a JSON array of some, and returns that or None.
    """

    def __init__(
        self,
        edit: Callable[[Object], None],
        edit_text: Callable[[str], bytes | None] = lambda array: None,
    ) -> None:
        super().__init__()
        self._edit, self._edit_text = edit, edit_text
        self._may_guess, self._is_at_last = True, False  # for this piece of input

    def feed(self, data: bytes) -> bytes:
        """The elements have no cycles and are gone at the end, so collecting would find nothing."""
        self._may_guess, self._is_at_last = True, False
        collects = gc.isenabled()
        gc.disable()
        try:
            return super().feed(data)
        finally:
            if collects:
                gc.enable()

    def _field(self) -> _Parsing[None]:
        name = yield from self._name()
        if name in ("items", "rows") and (yield from self._peek()) == "[":
            yield from self._sequence("[", lambda: self._elements(name), "]")
        else:
            fragment = {name: (yield from self._value())}
            self._edit(fragment)
            self._output.append(dump(fragment[name]))

    def _elements(self, name: str) -> _Parsing[None]:
        if self._is_at_last and not self._input_ended:
            yield  # the rest of this piece is about one element, which can go with the next ones
        array = self._batch(name) or self._edited(name, [(yield from self._value())])
        self._output.append(memoryview(array)[1:-1])

    def _edited(self, name: str, elements: list[Any]) -> bytes:
        self._edit({name: elements})
        return dump(elements)

    def _batch(self, name: str) -> bytes | None:
        """Many whole elements, in one parse. It guesses their end, and a wrong guess is not JSON.

        The elements of a server's list all start with the same key.
        """
        text, start = self._text, self._position
        first_key = self._may_guess and _FIRST_KEY.match(text, start)
        self._may_guess = False
        if not first_key:
            return None
        boundary = f"}},{first_key[0]}"
        end_of_batch = text.find(boundary, start + _BATCH_SIZE) + 1
        if not (end := end_of_batch or text.rfind(boundary, start) + 1):
            return None
        array = f"[{text[start:end]}]"
        if not (edited := name == "items" and self._edit_text(array)):
            try:
                elements = load(array)
            except Malformed:
                return None
            edited = self._edited(name, elements)
        self._position, self._may_guess, self._is_at_last = end, True, not end_of_batch
        return edited


class SectionRewriter(_ObjectRewriter):
    """Edits a JSON object whose fields are large objects, such as OpenAPI, an entry at a time.

    `edit` takes a section's name, and an entry's name and value. It returns the JSON to write, or
    None to leave the entry as it is. `add` gives the entries that a section ends with. An object
    whose names `wanted` rejects is only scanned for its end: it is not parsed, checked or held.
    """

    def __init__(
        self,
        edit: Callable[[str, str, Any], bytes | None],
        add: Callable[[str], Object] = lambda section: {},
        wanted: Callable[[str, str], bool] = lambda section, name: True,
    ) -> None:
        super().__init__()
        self._edit = edit
        self._add = add
        self._wanted = wanted

    def _field(self) -> _Parsing[None]:
        section = yield from self._name()
        if (yield from self._peek()) == "{":
            yield from self._sequence(
                "{", lambda: self._entry(section), "}", lambda: dump(self._add(section))[1:-1]
            )
        else:
            self._output.append(dump((yield from self._value())))

    def _entry(self, section: str) -> _Parsing[None]:
        name = yield from self._name()
        if (yield from self._peek()) == "{" and not self._wanted(section, name):
            yield from self._copy_object()
            return
        value = yield from self._value()
        edited = self._edit(section, name, value)
        self._output.append(self._last_value_text() if edited is None else edited)
