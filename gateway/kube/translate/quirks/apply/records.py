"""Who owns which field, on a member that has no managedFields.

An annotation for each manager lists its fields, each with a digest that shows whether somebody has
changed the value since. A Secret's values have none, as a digest would confirm a guess.
"""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from gateway.kube.codec.documents import Object, child, dump, dump_sorted, ensure
from gateway.kube.schema.field_sets import Node, Path, path_text
from gateway.kube.translate.objects.undo.record import value_in

PREFIX = "applied.skewgate.io/"

_SECRET_VALUES = (".data.", ".stringData.")
_SECOND_KEY = re.compile(r',(protocol="TCP"|whenUnsatisfiable="\w+")(?=\])')


def claims(
    obj: Object, nodes: dict[Path, Node], manager: str
) -> Iterator[tuple[str | None, set[Path]]]:
    """For each record: how a conflict names its owner, or None for `manager`, and what it owns."""
    found = dict(_records(obj))
    leaves = _leaves_by_text(nodes) if found else {}
    digests: dict[int, str] = {}  # by the id of each value, which many records may name
    for key, record in found.items():
        who = None if key == key_of(manager) else f'the manager of "{key}"'
        named = dict(leaf for text in record for leaf in leaves.get(text, ()))
        yield who, set(_recorded_paths(record, named, digests))


def recording(
    kind: str, written: Object, manager: str, owned: dict[Path, Node], changed: set[Path]
) -> Object | None:
    """The metadata that gives `owned` to the manager, and takes `changed` from all others."""
    record = {_record_text(p): _digest(node.value) for p, node in owned.items() if node.is_leaf}
    texts = dict(_without_taken(written, record, set(map(_record_text, changed))))
    texts[key_of(manager)] = _record_for(kind, record) if record else None
    annotations = child(written, "metadata", "annotations")
    texts = {key: text for key, text in texts.items() if annotations.get(key) != text}
    return {"annotations": texts} if texts else None


def keep(obj: Object, stored: Object, *, overwrite: bool = False) -> None:
    """A write that leaves them out does not end anybody's ownership, as with managedFields."""
    for key, text in child(stored, "metadata", "annotations").items():
        if key.startswith(PREFIX):
            annotations = ensure(obj, "metadata", "annotations")
            annotations[key] = text if overwrite else annotations.get(key, text)


def remove_secret_digests(secret: Object) -> None:
    """Release 0.2.0 recorded them."""
    for key, record in _records(secret):
        if any(text.startswith(_SECRET_VALUES) and digest for text, digest in record.items()):
            secret["metadata"]["annotations"][key] = _record_for("Secret", record)


def _records(obj: Object) -> Iterator[tuple[str, Object]]:
    for key, text in list(child(obj, "metadata", "annotations").items()):
        if key.startswith(PREFIX) and isinstance(record := value_in(text), dict):
            yield key, record


def _leaves_by_text(nodes: dict[Path, Node]) -> dict[str, list[tuple[Path, Node]]]:
    """A record that owns a leaf has one of its texts: its own, or that of its first part."""
    leaves = defaultdict(list)
    for path, node in nodes.items():
        text, value = _record_text(path) if node.is_leaf else "", node.value
        while text:
            leaves[text].append((path, node))
            name, value = next(iter(value.items() if isinstance(value, dict) else ()), (None, None))
            text = "" if name is None else f"{text}.{name}"
    return leaves


def _recorded_paths(
    record: Object, leaves: dict[Path, Node], digests: dict[int, str]
) -> Iterator[Path]:
    def is_recorded(text: str, value: Any) -> bool:
        if isinstance(value, dict) and text not in record:  # 0.2.0 divided all objects
            return bool(value) and all(is_recorded(f"{text}.{k}", v) for k, v in value.items())
        digest = digests[id(value)] = digests.get(id(value)) or _digest(value)
        return record.get(text) in ("", digest)

    for path, node in leaves.items():
        if is_recorded(_record_text(path), node.value):
            yield path
            if len(path) > 1 and path[-2][0] == "k" and f'"{path[-1][2:]}":' in path[-2]:
                yield path[:-1]  # an element goes with its key


def key_of(manager: str) -> str:
    return PREFIX + _digest(manager)


def _without_taken(obj: Object, own: Object, changed: set[str]) -> Iterator[tuple[str, str | None]]:
    """The records that still list a field to which a forced apply has given another value."""
    for key, record in _records(obj):
        kept = {t: d for t, d in record.items() if t not in changed and d in ("", own.get(t, d))}
        if kept != record:
            yield key, dump_sorted(kept) if kept else None


def _record_for(kind: str, record: Object) -> str:
    hidden = (text for text in record if kind == "Secret" and text.startswith(_SECRET_VALUES))
    return dump_sorted(record | dict.fromkeys(hidden, ""))


def _record_text(path: Path) -> str:
    return _SECOND_KEY.sub("", path_text(path))


def _digest(value: Any) -> str:
    return hashlib.sha256(dump(value)).hexdigest()[:12]
