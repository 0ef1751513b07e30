"""What server-side apply makes of an object on a current server: merge, conflicts, then pruning."""

from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from gateway.kube.codec.documents import Object
from gateway.kube.schema.field_sets import (
    NEVER_OWNED,
    Path,
    nodes_of,
    owned_by_applying,
    parts_of,
    path_text,
    with_prefixes,
)
from gateway.kube.schema.model import Schema


class Unkeyed(Exception):
    """An applied list has an element without its key, or two with the same."""


@dataclass(slots=True)
class Merged:
    owned: set[Path]  # by the manager, from now on
    obj: Object = field(default_factory=dict)
    conflicts: list[tuple[str, Path]] = field(default_factory=list)
    drops: bool = False  # it removes a field
    moves: bool = False  # a list's order differs from that of appending the new elements


def merge(
    live: Object,
    applied: Object,
    schema: Schema,
    own: set[Path],
    others: Mapping[str, set[Path]],
    maybe_defaults: set[Path],
) -> Merged:
    """The others' `maybe_defaults` can conflict, but keep nothing from being pruned."""
    result = Merged(owned_by_applying(nodes_of(applied, schema)))
    kept = _with_parents(result.owned | (set().union(*others.values()) - maybe_defaults))
    dropped = _with_parents(own) - kept - NEVER_OWNED
    changed: set[Path] = set()

    def merged(old: Any, new: Any, schema: Schema, path: Path) -> Any:
        """`new` is None for a part that the manager does not name."""
        step, value = path[-1] if path else "", old if new is None else new
        parts = parts_of(value, schema, step)
        if parts is None or (path in NEVER_OWNED and len(path) > 1):
            if old is not None and value != old:
                changed.add(path)
                result.drops |= isinstance(old, dict)
            return value
        named = {} if new is None else parts
        present = parts_of(old, schema, step) or {} if type(old) is type(value) else {}
        order = [*(present | named)]
        if isinstance(value, list):
            _check_keys(named, path)
            appended, order = order, _in_order([*present], [*named])
            result.moves |= order != appended
        values = {}
        for each in order:
            was, inner_schema = present.get(each) or (None, named[each][1])
            now = named[each][0] if each in named else None
            if (*path, each) in dropped:
                result.drops = True
            elif (inner := merged(was, now, inner_schema, (*path, each))) is not None:
                values[each] = inner
        if isinstance(value, list):
            return list(values.values())
        return {each.removeprefix("f:"): inner for each, inner in values.items()}

    result.obj = merged(live, applied, schema, ())
    result.conflicts = [(who, path) for who, owns in others.items() for path in owns & changed]
    return result


def _with_parents(paths: set[Path]) -> set[Path]:
    """A field belongs to whoever owns anything inside it. An element of a list does not."""
    return paths | {path for path in with_prefixes(paths) if path[-1][0] == "f"}


def _in_order(present: list[str], named: list[str]) -> list[str]:
    """The manager's elements come in its order, and the others stay where they were among them."""
    waiting, ours, order = deque(named), set(named), []
    shared = deque(filter(set(present).__contains__, named))
    for step in present:
        if step not in ours:
            order.append(step)
        elif shared and step == shared[0]:
            shared.popleft()
            while not order or order[-1] != step:
                order.append(waiting.popleft())
    return [*order, *waiting]


def _check_keys(parts: Mapping[str, object], path: Path) -> None:
    for step in parts:
        if step.endswith(" "):
            raise Unkeyed(f"{path_text(path)}: duplicate entries for key {path_text((step,))}")
        if step[0] == "k" and ":null" in step:
            raise Unkeyed(f"{path_text(path)}: an element omits its key field")
