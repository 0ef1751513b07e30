"""A file's documents, split as kubectl splits them (YAMLOrJSONDecoder in k8s.io/apimachinery).

Where kubectl would leave out a part of the file with no word, this gives an error.
"""

import json
import re
from collections.abc import Iterator
from typing import Any

import yaml

from gateway.kube.codec.documents import Malformed, dump, load
from gateway.kube.codec.yaml_bodies import load_yaml

_SPACE = re.compile(r"[ \t\n]*")
_REST_OF_LINE = re.compile(r"[^\S\n]*\n?")
_SEPARATOR = re.compile(r"^---(.*)\n?", re.MULTILINE)


class Unreadable(ValueError):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def read_documents(text: str) -> Iterator[tuple[int, Any]]:
    """Each document that is not empty, with the number of its first line."""
    for line, document in _documents(text):
        try:
            as_sent = json.loads(dump(document), parse_float=_number)
        except Malformed as error:
            raise Unreadable(line, str(error)) from None
        if as_sent is not None:
            yield line, as_sent


def _documents(text: str) -> Iterator[tuple[int, Any]]:
    """A file may start with JSON values, as jq prints them. YAML may follow only one of them."""
    position, line, count = 0, 1, 0
    is_json = text.lstrip().startswith("{")
    while is_json and (start := _skip(_SPACE, text, position)) < len(text):
        first_line = line + text.count("\n", position, start)
        try:
            end = json.JSONDecoder().raw_decode(text, start)[1]
            document = load(text[start:end])
        except (ValueError, RecursionError, Malformed):
            if count > 1:
                fix = "check that it is whole, and put `---` between all documents or between none"
                raise Unreadable(first_line, f"it is not valid JSON; {fix}") from None
            start = _skip(_REST_OF_LINE, text, position)
            yield from _yaml_documents(text[start:], line + text.count("\n", position, start))
            return
        yield first_line, document
        position, line, count = end, first_line + text.count("\n", start, end), count + 1
    if not is_json:
        yield from _yaml_documents(text, line)


def _skip(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position


def _yaml_documents(text: str, line: int) -> Iterator[tuple[int, Any]]:
    text = text.removesuffix("\n") + "\n"  # as in kubectl; a block scalar at the end keeps it
    start = 0
    for separator in _SEPARATOR.finditer(text):
        if separator[1].strip()[:1] not in ("", "#"):
            at = line + text.count("\n", start, separator.start())
            raise Unreadable(at, "only a comment may follow `---`; move the rest to the next line")
        if separator.start() > start:  # or it stays a part of the document that it opens
            yield _yaml_document(text[start : separator.start()], line)
            line += text.count("\n", start, separator.end())
            start = separator.end()
    yield _yaml_document(text[start:], line)


def _yaml_document(text: str, line: int) -> tuple[int, Any]:
    if (mark := text.find("\n\ufeff")) >= 0:  # kubectl reads it as text, and our library skips it
        why = "a byte order mark is inside a document; save the file without it"
        raise Unreadable(line + text.count("\n", 0, mark + 1), why)
    body = text.encode()
    try:
        document = load_yaml(body)
    except Malformed as error:
        why = re.sub(r"(?<=at line )\d+", lambda n: str(int(n[0]) + line - 1), str(error))
        fix = "render the chart first: helm template | skewgate preflight -f -"
        if "{{" not in text:
            fix = "check its indentation and quotes"
        raise Unreadable(line, f"{why}; {fix}") from None
    if (rest := _line_after_first_document(body)) is not None:
        fix = "check the syntax here and just above, or put `---` between two documents"
        raise Unreadable(line + rest, f"kubectl would ignore or refuse the text from here; {fix}")
    blank_lines = text[: len(text) - len(text.removeprefix("---").lstrip())].count("\n")
    return line + blank_lines, document


def _line_after_first_document(body: bytes) -> int | None:
    """Counted from 0. None if nothing follows."""
    try:
        events = yaml.parse(body, yaml.CSafeLoader)
        starts = [each.start_mark for each in events if isinstance(each, yaml.DocumentStartEvent)]
    except yaml.YAMLError as error:
        return int(mark.line) if (mark := getattr(error, "problem_mark", None)) else 0
    return next((int(each.line) for each in starts[1:] if each), None)


def _number(text: str) -> float:
    """kubectl sends 80.0 as 80."""
    number = float(text)
    return int(number) if number.is_integer() and abs(number) < 2**63 else number
