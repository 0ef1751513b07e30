"""Keys that occur twice in one object of a body. Decoding keeps the last, and does not tell."""

import json
from collections.abc import Iterator
from typing import Any

import yaml

from gateway.kube.codec.documents import dump, too_deep

_BACKSLASH = ord("\\")


class _Pairs(list[tuple[str, Any]]):
    """A JSON object with all of its keys."""


def may_repeat_keys(body: bytes, document: Any) -> bool:
    return body.lstrip()[:1] not in (b"{", b"[") or may_have_lost_keys(body, dump(document))


def may_have_lost_keys(body: bytes, written_again: bytes) -> bool:
    """A quick test for JSON: each key has a colon, so one that was dropped shows in their count."""
    has_escaped_colons = _BACKSLASH in body and (b"\\u003a" in body or b"\\u003A" in body)
    return has_escaped_colons or body.count(b":") != written_again.count(b":")


def json_paths(body: bytes) -> list[tuple[str, bool]]:
    """The path of every key, in order, and whether it repeats an earlier one."""
    try:
        return list(_paths(json.loads(body.decode(errors="replace"), object_pairs_hook=_Pairs), ""))
    except RecursionError:
        raise too_deep() from None


def repeated_yaml_keys(body: bytes) -> list[str]:
    """In an API server's words. The body has been loaded already, so its size is within limits."""
    found: list[tuple[int, str]] = []
    try:
        pending = [next(yaml.compose_all(body, yaml.CSafeLoader), None)]
    except yaml.YAMLError:  # it was loaded as JSON, which takes a few things that YAML does not
        return []
    while pending:
        node = pending.pop()
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if (name := str(key.value)) in seen and name != "<<":
                    found.append((value.start_mark.line + 1, name))
                seen.add(name)
                pending.append(value)
    return [f'line {line}: key "{name}" already set in map' for line, name in sorted(set(found))]


def _paths(value: Any, path: str) -> Iterator[tuple[str, bool]]:
    if isinstance(value, _Pairs):
        seen = set()
        for name, inner in value:
            inner_path = f"{path}.{name}"[:1024] if path else name
            yield inner_path, name in seen
            seen.add(name)
            yield from _paths(inner, inner_path)
    elif isinstance(value, list):
        for index, element in enumerate(value):
            yield from _paths(element, f"{path}[{index}]")
