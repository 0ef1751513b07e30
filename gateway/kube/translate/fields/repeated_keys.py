"""Keys that occur twice in one object of a body. Decoding keeps the last, and does not tell."""

import json
from collections.abc import Iterator
from typing import Any

import yaml

from gateway.kube.codec.documents import too_deep


class _Pairs(list[tuple[str, Any]]):
    """A JSON object with all of its keys."""


class _Repeated(Exception):
    pass


def json_repeats_keys(body: bytes) -> bool:
    """Raises ValueError if the body is not JSON."""
    try:
        json.loads(body, object_pairs_hook=_check_unique)
    except _Repeated:
        return True
    except RecursionError:
        raise too_deep() from None
    return False


def json_paths(body: bytes) -> list[tuple[str, bool]]:
    """The path of every key, in order, and whether it repeats an earlier one."""
    try:
        return list(_paths(json.loads(body, object_pairs_hook=_Pairs), ""))
    except RecursionError:
        raise too_deep() from None


def repeated_yaml_keys(body: bytes) -> list[str]:
    """In an API server's words. The body has been loaded already, so its size is within limits."""
    found: list[tuple[int, str]] = []
    pending = [next(yaml.compose_all(body, yaml.CSafeLoader), None)]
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


def _check_unique(pairs: list[tuple[str, Any]]) -> None:
    if len(pairs) > 1 and len(dict(pairs)) < len(pairs):
        raise _Repeated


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
