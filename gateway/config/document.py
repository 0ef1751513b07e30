"""YAML and JSON, read into plain values that remember their lines.

Scalars stay text, and the schema decides what they mean. So `1.10`, `no` and `0755` reach it as
they were typed, not as YAML would guess them.

We read the parser's events, since its own tree builder has no bounds: it recurses in C, where deep
nesting ends the process. An alias shares its anchor's value, and counts as a copy of it.
"""

import contextlib
import functools
import itertools
import json
import operator
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

import yaml

from gateway.config.problems import MAX_PROBLEMS, ConfigError, KeyPath, Problem

MAX_DEPTH = 32
MAX_ITEMS = 20_000  # of one list or section
MAX_CHARACTERS = 2**20  # of one value
MAX_VALUES = 200_000  # with aliases expanded
CHARACTERS_PER_VALUE = 256  # a longer text counts as several values

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_NULLS = ("", "~", "null", "Null", "NULL")
_PLAIN_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|map|seq)")
_TOO_DEEP = f"it nests deeper than {MAX_DEPTH} levels; flatten it"
_SYNTAX_FIXES = {
    r"\t": "indent with spaces, not tabs",
    r"\[[0-9A-Fa-f:]+\]:\d": "put quotes around an IPv6 address",
    r"[\u2018-\u201d]": "retype its curly quotes",
    r"^```": "remove the Markdown fence",
    r"(^|\s)(//|/\*)": "start comments with #",
    r"": "check the indentation and the quotes",
}

# For each key or index, its line and the same for what is inside it.
Lines: TypeAlias = dict[str | int, tuple[int, "Lines"]]


@dataclass
class ConfigDocument:
    name: str
    data: dict[str, Any] = field(default_factory=dict, repr=False)
    lines: Lines = field(default_factory=dict, repr=False)
    problems: list[Problem] = field(default_factory=list)
    text: str = field(default="", repr=False)

    def typed(self, key: KeyPath) -> object:
        """A value with YAML's own numbers and booleans, for handing on to another program."""
        value = next(filter(None, yaml.load_all(self.text, _Loader)))  # read once, so within bounds
        return functools.reduce(operator.getitem, key, value)

    def has(self, key: KeyPath) -> bool:
        return len(self._lines_along(key)) == len(key)

    def locate(self, problem: Problem) -> Problem:
        """The problem with the line of its key, or of the nearest section around that key."""
        lines = self._lines_along(problem.key)
        return replace(problem, place=f"{self.name}:{lines[-1]}" if lines else self.name)

    def _lines_along(self, key: KeyPath) -> list[int]:
        found, inside = [], self.lines
        for part in key:
            if part not in inside:
                break
            line, inside = inside[part]
            found.append(line)
        return found


def parse_document(text: str, name: str, *, like_kubectl: bool = False) -> ConfigDocument:
    """Raises ConfigError, unless reading can go on: then the problem is in the document.

    kubectl reads only a file's first document, and takes the last value of a repeated key.
    """
    if text.lstrip().startswith("{"):
        text = _json_as_yaml(text)
    try:
        text = _without_no_break_spaces(text)
        return _Reader(text, name, like_kubectl).read()
    except yaml.MarkedYAMLError as error:
        problem = _syntax_problem(error, text, name)
    except yaml.YAMLError:
        message = "it holds control characters; save it as plain UTF-8 text"
        problem = Problem((), message, place=name)
    raise ConfigError([problem])


def _without_no_break_spaces(text: str) -> str:
    """Text copied from a web page is indented with them. Inside quotes they are meant."""
    if "\u00a0" not in text:
        return text
    plain, pieces, done = text.replace("\u00a0", " "), list[str](), 0
    with contextlib.suppress(yaml.YAMLError):  # the reader reports it
        # Past these bounds the reader refuses the file too.
        for token in itertools.islice(yaml.scan(plain, _Loader), 8 * MAX_VALUES):
            if isinstance(token, yaml.ScalarToken) and token.style in ("'", '"'):
                start, end = token.start_mark.index, token.end_mark.index
                pieces += plain[done:start], text[start:end]
                done = end
    return "".join(pieces) + plain[done:]


def _json_as_yaml(text: str) -> str:
    """JSON is YAML, but for tabs as indentation and for escaped surrogate pairs."""
    escape = r"\\\\|\\u(?i:d[89ab][0-9a-f]{2})\\u(?i:d[c-f][0-9a-f]{2})"
    text = re.sub(escape, lambda m: m[0] if m[0] == r"\\" else json.loads(f'"{m[0]}"'), text)
    return text.replace("\t", " ")


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, name: str) -> Problem:
    # str(error) would quote the line, which in a kubeconfig may be a token.
    number = error.problem_mark.line if error.problem_mark else 0
    # The parser may notice a fault only on the next line.
    near = "\n".join(text.split("\n", number + 1)[max(number - 1, 0) : number + 1])[:2000]
    fix = next(fix for sign, fix in _SYNTAX_FIXES.items() if re.search(sign, near, re.MULTILINE))
    too_deep = "nesting depth" in str(error.problem)  # libyaml's own bound, met as it looks ahead
    message = _TOO_DEEP if too_deep else f"not valid YAML ({error.problem}); {fix}"
    return Problem((), message, place=f"{name}:{number + 1}")


class _Node(NamedTuple):
    value: Any
    lines: Lines


class _Anchor(NamedTuple):
    node: _Node
    values: int
    height: int


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1


class _Reader:
    def __init__(self, text: str, name: str, like_kubectl: bool) -> None:
        self._like_kubectl = like_kubectl
        self._events = yaml.parse(text, _Loader)
        self._document = ConfigDocument(name, text=text)
        self._anchors: dict[str | None, _Anchor] = {}
        self._values = 0
        self._deepest = 0

    def read(self) -> ConfigDocument:
        for event in self._events:
            if not isinstance(event, yaml.NodeEvent):
                continue
            root = self._node(event, ())
            if root.value is None:
                continue
            if self._document.data:
                raise self._refusal(event, "there is a second YAML document; keep one")
            if not isinstance(root.value, dict):
                is_comment = isinstance(root.value, str) and root.value.startswith(("//", "/*"))
                fix = "start comments with #" if is_comment else "check that it is the right file"
                raise self._refusal(event, f"expected `key: value` lines at the top; {fix}")
            self._document.data, self._document.lines = root
            if self._like_kubectl:
                break
        return self._document

    def _node(self, event: Any, path: KeyPath) -> _Node:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, len(path))
        if event.tag and not _PLAIN_TAG.fullmatch(event.tag):
            raise self._refusal(event, "YAML tags are not read; quote a value that starts with !")
        values_before, deepest_before, self._deepest = self._values, self._deepest, 0
        if isinstance(event, yaml.ScalarEvent):
            if len(event.value) > MAX_CHARACTERS:
                raise self._refusal(event, "this value is longer than 1 MiB; put it in a file")
            self._count(event, 1 + len(event.value) // CHARACTERS_PER_VALUE, len(path))
            is_null = event.implicit[0] and event.value in _NULLS
            node = _Node(None if is_null else event.value, {})
        else:
            self._count(event, 1, len(path))
            is_list = isinstance(event, yaml.SequenceStartEvent)
            node = self._sequence(path) if is_list else self._mapping(path)
        if event.anchor:
            values, height = self._values - values_before, self._deepest - len(path)
            self._anchors[event.anchor] = _Anchor(node, values, height)
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _alias(self, event: yaml.AliasEvent, depth: int) -> _Node:
        anchor = self._anchors.get(event.anchor)
        if anchor is None:
            message = "this alias follows no finished anchor; quote a value that starts with *"
            raise self._refusal(event, message)
        self._count(event, anchor.values, depth + anchor.height)
        return anchor.node

    def _count(self, event: yaml.Event, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._refusal(event, _TOO_DEEP)
        if self._values > MAX_VALUES:
            message = f"it has over {MAX_VALUES:,} values once aliases are expanded; use fewer"
            raise self._refusal(event, message)

    def _items(self, filling: _Node) -> Iterator[yaml.Event]:
        """The first event of each item, up to the end of this list or section."""
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            if len(filling.value) >= MAX_ITEMS:
                message = f"this list or section has over {MAX_ITEMS:,} items; use fewer"
                raise self._refusal(event, message)
            if len(self._document.problems) > MAX_PROBLEMS:
                raise ConfigError(self._document.problems)
            yield event

    def _sequence(self, path: KeyPath) -> _Node:
        node = _Node([], {})
        for event in self._items(node):
            index = len(node.value)
            item = self._node(event, (*path, index))
            node.value.append(item.value)
            node.lines[index] = _line(event), item.lines
        return node

    def _mapping(self, path: KeyPath) -> _Node:
        node, seen = _Node({}, {}), dict[str, int]()
        for event in self._items(node):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._refusal(event, "a key must be a word; is this a {{ template }}?")
            key, line = event.value, _line(event)
            item = self._node(next(self._events), (*path, key))
            if key == "<<":
                self._merge(event, item, into=node)
            elif key in seen and not self._like_kubectl:
                message = f"already set on line {seen[key]}; keep one"
                self._document.problems.append(self._problem(event, (*path, key), message))
            else:
                seen[key] = line
                node.value[key], node.lines[key] = item.value, (line, item.lines)
        return node

    def _merge(self, event: yaml.Event, item: _Node, *, into: _Node) -> None:
        sources = [item]
        if isinstance(item.value, list):
            sources = [_Node(value, item.lines[i][1]) for i, value in enumerate(item.value)]
        for source in sources:
            if not isinstance(source.value, dict):
                raise self._refusal(event, "`<<` takes the alias of a section, or a list of them")
            for key, value in source.value.items():
                into.value.setdefault(key, value)
                into.lines.setdefault(key, source.lines[key])

    def _problem(self, event: yaml.Event, key: KeyPath, message: str) -> Problem:
        return Problem(key, message, place=f"{self._document.name}:{_line(event)}")

    def _refusal(self, event: yaml.Event, message: str) -> ConfigError:
        return ConfigError([self._problem(event, (), message)])
