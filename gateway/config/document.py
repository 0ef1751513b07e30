"""YAML and JSON, read into plain values that remember their lines.

Scalars stay text, and the schema decides what they mean. So `1.10`, `no` and `0755` reach it as
they were typed, not as YAML would guess them.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from gateway.config.problems import ConfigError, KeyPath, Problem

MAX_DEPTH = 32
MAX_VALUES = 1_000_000  # counted with aliases expanded

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_TAG = "tag:yaml.org,2002:"


@dataclass
class Document:
    name: str
    data: dict[str, Any] = field(default_factory=dict)
    lines: dict[KeyPath, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def locate(self, problem: Problem) -> Problem:
        """The problem with the line of its key, or of the nearest section around that key."""
        key = problem.key
        while key and key not in self.lines:
            key = key[:-1]
        return replace(problem, place=f"{self.name}:{self.lines[key]}" if key else self.name)


def parse_document(text: str, name: str) -> Document:
    def refuse(message: str, line: int | None = None) -> ConfigError:
        return ConfigError([Problem((), message, place=f"{name}:{line + 1}" if line else name)])

    if text.lstrip().startswith("{"):
        text = text.replace("\t", " ")  # JSON may be indented with tabs; YAML may not
    document = Document(name)
    try:
        _check_depth(text)
        roots = [node for node in yaml.compose_all(text, _Loader) if node.tag != _TAG + "null"]
        if len(roots) > 1:
            raise refuse("there is a second YAML document; keep one", roots[1].start_mark.line)
        if roots and not isinstance(roots[0], yaml.MappingNode):
            raise refuse("expected `key: value` lines at the top; check that it is the right file")
        if roots:
            document.data = _Builder(document).build(roots[0], ())
    except yaml.MarkedYAMLError as error:
        # str(error) would quote the line, which in a kubeconfig may be a token.
        line = error.problem_mark.line if error.problem_mark else 0
        raise ConfigError([_syntax_problem(error, text, name, line)]) from None
    except yaml.YAMLError:
        raise refuse("it holds control characters; save it as plain UTF-8 text") from None
    except _TooLarge as error:
        raise refuse(str(error)) from None
    return document


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, name: str, line: int) -> Problem:
    lines = text.split("\n")
    has_tab = line < len(lines) and "\t" in lines[line]
    mend = "indent with spaces, not tabs" if has_tab else "check the indentation and the quotes"
    return Problem((), f"not valid YAML ({error.problem}); {mend}", place=f"{name}:{line + 1}")


class _TooLarge(Exception):
    pass


_TOO_DEEP = f"it nests deeper than {MAX_DEPTH} levels; flatten it, or remove a circular alias"


def _check_depth(text: str) -> None:
    # libyaml's composer recurses in C, where deep nesting ends the process.
    depth = 0
    for event in yaml.parse(text, _Loader):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if depth > MAX_DEPTH:
            raise _TooLarge(_TOO_DEEP)


class _Builder:
    def __init__(self, document: Document) -> None:
        self._document = document
        self._values = 0

    def build(self, node: yaml.Node, path: KeyPath, depth: int = 0) -> Any:
        self._values += 1
        if self._values > MAX_VALUES:
            raise _TooLarge(f"its aliases expand to over {MAX_VALUES:,} values; use fewer")
        if depth > MAX_DEPTH:
            raise _TooLarge(_TOO_DEEP)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path, depth + 1)
        if isinstance(node, yaml.SequenceNode):
            for index, item in enumerate(node.value):
                self._document.lines[(*path, index)] = item.start_mark.line + 1
            return [self.build(item, (*path, i), depth + 1) for i, item in enumerate(node.value)]
        return None if node.tag == _TAG + "null" else node.value

    def _mapping(self, node: yaml.MappingNode, path: KeyPath, depth: int) -> dict[str, Any]:
        merged: dict[str, Any] = {}
        for key_node, value in node.value:
            if key_node.tag == _TAG + "merge":
                sources = value.value if isinstance(value, yaml.SequenceNode) else [value]
                for source in reversed(sources):
                    if isinstance(source, yaml.MappingNode):
                        merged |= self._mapping(source, path, depth + 1)
                    else:
                        self._complain(key_node, path, "`<<` takes the alias of a section")

        seen: dict[str, int] = {}
        for key_node, value in node.value:
            key = key_node.value
            if not isinstance(key_node, yaml.ScalarNode):
                self._complain(key_node, path, "a key must be a word; is this a {{ template }}?")
            elif key in seen:
                self._complain(key_node, (*path, key), f"already set on line {seen[key]}; keep one")
            elif key_node.tag != _TAG + "merge":
                seen[key] = self._document.lines[(*path, key)] = key_node.start_mark.line + 1
                merged[key] = self.build(value, (*path, key), depth)
        return merged

    def _complain(self, node: yaml.Node, path: KeyPath, message: str) -> None:
        place = f"{self._document.name}:{node.start_mark.line + 1}"
        self._document.problems.append(Problem(path, message, place=place))
