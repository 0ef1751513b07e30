"""Who owns which field of a stored object.

A member that has apply keeps that in managedFields. It credits the gateway's write to a manager of
its own, so a second write moves those fields to the caller's. They count as the caller's already.

On any other member an annotation for each manager lists its fields, each with a digest that shows
whether somebody has changed the value since. A Secret's values have none, as a digest would confirm
a guess.
"""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from gateway.kube.codec.documents import Object, child, copied, dump, dump_sorted, elements, ensure
from gateway.kube.translate.objects import undo
from gateway.kube.translate.objects.undo.record import Restored, value_in
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.quirks.apply import fields
from gateway.kube.translate.quirks.apply.fields import Node, Path

PREFIX = "applied.skewgate.io/"
BEFORE_APPLY = "before-first-apply"  # owns all of an object whose owners were never recorded
HAS_APPLY_FROM = 16  # the minor release

_APPLIES_API_SERVICES_FROM = 20
_SECRET_VALUES = (".data.", ".stringData.")
# Fields that a server fills in by itself inside the elements of a list.
_DEFAULTED = re.compile(
    "f:(apiVersion|cachingMode|defaultMode|divisor|expirationSeconds|failureThreshold|fsType"
    "|iscsiInterface|keyring|kind|path|periodSeconds|pool|port|procMount|protocol|readOnly|scheme"
    "|storageMode|successThreshold|timeoutSeconds|type|user)"
)
_SECOND_KEY = re.compile(r',(protocol="TCP"|whenUnsatisfiable="\w+")(?=\])')


@dataclass(slots=True)
class Owners:
    manager: str
    own: set[Path] = field(default_factory=set)
    others: dict[str, set[Path]] = field(default_factory=dict)  # by how a conflict names them
    maybe_defaults: set[Path] = field(default_factory=set)  # that nobody is recorded to own
    is_ours: bool = False  # some of it is recorded in a way that only the gateway reads


def member_applies(view: View) -> bool:
    is_api_service = view.kind.name == "APIService"
    return view.facts.minor >= (_APPLIES_API_SERVICES_FROM if is_api_service else HAS_APPLY_FROM)


def writing_for(manager: str) -> str:
    """The manager that the gateway's own write names."""
    return f"{manager[:100]} (skewgate)"


def read(
    view: View,
    stored: Object,
    meant: Object,
    restored: list[Restored],
    manager: str,
    *,
    to_status: bool,
) -> Owners:
    """The paths are those of `meant`, which is `stored` with `restored` undone."""
    nodes, owners = fields.nodes_of(stored, view.served_schema), Owners(manager)
    claims: dict[str | None, set[Path]] = {}  # None is the manager itself
    entries = _entries(stored) if member_applies(view) else []
    for entry in entries:
        owners.is_ours |= entry.get("manager") == writing_for(manager)
        claims.setdefault(_label(entry, manager, to_status), set()).update(_paths(entry, nodes))
    for key, record in _records(stored):
        owners.is_ours = True
        claims.setdefault(_record_label(key, manager), set()).update(_recorded_paths(record, nodes))
    if not entries:
        unclaimed = fields.owned_by_applying(nodes).difference(*claims.values())
        own = claims.get(None, set())
        in_own = (p for p in unclaimed if own.intersection(_elements_in(p)[-1:]))
        owners.maybe_defaults = {p for p in in_own if _DEFAULTED.fullmatch(p[-1])}
        claims[f'"{BEFORE_APPLY}"'] = {p for p in unclaimed if nodes[p].value != {}}

    present = fields.nodes_of(meant, view.served_schema) if restored else nodes
    reach = claims
    if entries and restored:  # they may list only the parts of a stand-in
        reach = {label: fields.with_prefixes(each) for label, each in claims.items()}
    for paths, holders in _restored_paths(view, meant, present, restored):
        # A pod's profile has a holder for each container, also for one that an update has added.
        partly = {label: each for label, each in claims.items() if reach[label] & holders}
        appliers = [each for label, each in partly.items() if " using " not in str(label)]
        whole = [each for each in partly.values() if each >= holders]
        if not entries:  # a record gains no holder that another manager's write has added
            whole = [each for label, each in partly.items() if label != f'"{BEFORE_APPLY}"']
        holds_others = all(holder[-1].startswith(undo.PREFIXES, 2) for holder in holders)
        for each in whole or appliers or partly.values():
            takes_all = not holds_others or (not entries and each is claims[f'"{BEFORE_APPLY}"'])
            each |= {path for path in paths if takes_all or _shares_element(path, each, claims)}
    for key, record in _records(stored) if restored else ():
        claims[_record_label(key, manager)].update(_recorded_paths(record, present))
    for label, paths in claims.items():
        paths = {path for path in paths if path in present and PREFIX not in path[-1]}
        if label is None:  # old members keep one entry for the object and its status
            owners.own = {path for path in paths if (path[0] == "f:status") == to_status}
        else:
            owners.others[label] = paths
    return owners


def recording(
    view: View,
    written: Object,
    before: Object,
    owners: Owners,
    owned: set[Path],
    *,
    to_status: bool,
) -> Object | None:
    """The metadata that gives `owned` to the manager in `written`. None if it has them already."""
    nodes, meant = fields.nodes_of(written, view.served_schema), copied(written)
    restored = undo.restore(meant, view)
    present = fields.nodes_of(meant, view.served_schema) if restored else nodes
    held = list(_restored_paths(view, meant, present, restored))

    def with_holders(paths: set[Path]) -> set[Path]:
        holders = (holders for inner, holders in held if inner & paths)
        return paths.union(*holders) & nodes.keys()

    only_meant = {path: present[path] for path in owned & present.keys() - nodes.keys()}
    manager, owned = owners.manager, with_holders(owned)
    key, annotations = _record_key(manager), child(written, "metadata", "annotations")
    if not member_applies(view):
        listed = {path: nodes[path] for path in owned}
        # A stand-in in another field has no annotation to hold it.
        listed |= {p: node for p, node in only_meant.items() if _has_field_for_stand_in(p, held)}
        record = {_record_text(p): _digest(n.value) for p, n in listed.items() if n.is_leaf}
        text = _record_for(view.kind.name, record) if record else None
        old = fields.nodes_of(before, view.served_schema)
        changed = {_record_text(p) for p in owned if p in old and old[p] != nodes[p]}
        texts = dict(_without_taken(written, record, changed)) | {key: text}
        texts = {each: text for each, text in texts.items() if annotations.get(each) != text}
        return {"annotations": texts} if texts else None

    entries = _entries(written)
    ours = [entry for entry in entries if _label(entry, manager, to_status) is None]
    had = set().union(*(_paths(entry, nodes) for entry in ours))
    owned |= {path for path in had if (path[0] == "f:status") != to_status and not to_status}
    is_settled = all(entry.get("manager") == manager for entry in ours) and key not in annotations
    if is_settled and _essential(had, nodes) == _essential(owned, nodes):
        return None
    others = []
    for entry in (entry for entry in entries if entry not in ours):
        # A change to one of our annotations has taken it from the others whose fields it holds.
        paths = _paths(entry, nodes)
        missing = with_holders(owners.others.get(str(_label(entry, manager, to_status)), set()))
        missing = {path for path in missing - paths if path[-1][2:].startswith(undo.PREFIXES)}
        others.append(entry | {"fieldsV1": fields.as_fields(paths | missing)} if missing else entry)
    if not _entries(before) and (unowned := owners.others.get(f'"{BEFORE_APPLY}"')):
        old = fields.nodes_of(before, view.served_schema)
        same = {p for p in with_holders(unowned) if not nodes[p].is_leaf or old.get(p) == nodes[p]}
        others.append(_entry(view, BEFORE_APPLY, "Update", same))
    own = _entry(view, manager, "Apply", owned) | ({"subresource": "status"} if to_status else {})
    return {"managedFields": [own, *others]} | (
        {"annotations": {key: None}} if key in annotations else {}
    )


def keep_records(obj: Object, stored: Object) -> None:
    """A write that leaves them out does not end anybody's ownership, as with managedFields."""
    for key, text in child(stored, "metadata", "annotations").items():
        if key.startswith(PREFIX):
            ensure(obj, "metadata", "annotations").setdefault(key, text)


def remove_secret_digests(secret: Object) -> None:
    """Release 0.2.0 recorded them."""
    for key, record in _records(secret):
        if any(text.startswith(_SECRET_VALUES) and digest for text, digest in record.items()):
            secret["metadata"]["annotations"][key] = _record_for("Secret", record)


def _restored_paths(
    view: View, meant: Object, present: dict[Path, Node], restored: list[Restored]
) -> Iterator[tuple[set[Path], set[Path]]]:
    """For each restored field: the paths in it, and those of what the member stores for it."""
    schema = view.served_schema
    at = [fields.path_at(meant, schema, each.field) for each in restored]
    at = [fields.nearest(path, present) or path for path in at]
    inside: dict[Path, set[Path]] = {path: set() for path in at}
    for path in fields.owned_by_applying(present) if restored else ():
        for length in range(1, len(path) + 1):
            inside.get(path[:length], set()).add(path)
    for path, each in zip(at, restored, strict=True):
        if each.holders[0][-2:-1] == ("annotations",):
            yield inside[path], {fields.path_by_names(schema, steps) for steps in each.holders}
        else:
            holder = fields.path_at(meant, schema, each.holders[0])
            yield inside[path], {fields.nearest(holder, present) or holder}


def _without_taken(obj: Object, own: Object, changed: set[str]) -> Iterator[tuple[str, str | None]]:
    """The records that still list a field to which a forced apply has given another value."""
    for key, record in _records(obj):
        kept = {t: d for t, d in record.items() if t not in changed and d in ("", own.get(t, d))}
        if kept != record:
            yield key, dump_sorted(kept) if kept else None


def _has_field_for_stand_in(path: Path, held: list[tuple[set[Path], set[Path]]]) -> bool:
    holders = (holder for inner, holders in held if path in inner for holder in holders)
    return any("f:annotations" not in holder for holder in holders)


def _shares_element(path: Path, owned: set[Path], claims: dict[str | None, set[Path]]) -> bool:
    """One annotation can hold fields of several elements, each of which has its own owner."""
    claimed = [
        each for each in _elements_in(path) if any(each in paths for paths in claims.values())
    ]
    return not claimed or claimed[-1] in owned


def _elements_in(path: Path) -> list[Path]:
    return [path[: n + 1] for n, step in enumerate(path) if step[0] == "k"]


def _essential(paths: set[Path], nodes: dict[Path, Node]) -> set[Path]:
    """Releases differ in whether they record the owner of an object whose fields have owners."""
    is_note = f"f:{undo.adapted.PREFIX}"
    return {p for p in paths if nodes[p].is_leaf and not p[-1].startswith(is_note)}


def _entries(obj: Object) -> list[Object]:
    return elements(child(obj, "metadata"), "managedFields")


def _label(entry: Object, manager: str, to_status: bool) -> str | None:
    name, is_apply = entry.get("manager"), entry.get("operation") == "Apply"
    is_own = (name == manager and is_apply) or name == writing_for(manager)
    if is_own and (to_status or not entry.get("subresource")):
        return None
    return f'"{name}"' if is_apply else f'"{name}" using {entry.get("apiVersion")}'


def _paths(entry: Object, nodes: dict[Path, Node]) -> set[Path]:
    found = (fields.nearest(path, nodes) for path in fields.paths_in(child(entry, "fieldsV1")))
    return set(filter(None, found))


def _entry(view: View, manager: str, operation: str, paths: set[Path]) -> Object:
    return {
        "manager": manager,
        "operation": operation,
        "apiVersion": view.served,
        "time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "fieldsType": "FieldsV1",
        "fieldsV1": fields.as_fields(paths),
    }


def _records(obj: Object) -> Iterator[tuple[str, Object]]:
    for key, text in list(child(obj, "metadata", "annotations").items()):
        if key.startswith(PREFIX) and isinstance(record := value_in(text), dict):
            yield key, record


def _recorded_paths(record: Object, nodes: dict[Path, Node]) -> Iterator[Path]:
    def is_recorded(text: str, value: Any) -> bool:
        if isinstance(value, dict) and text not in record:  # 0.2.0 divided all objects
            return bool(value) and all(is_recorded(f"{text}.{k}", v) for k, v in value.items())
        return record.get(text) in ("", _digest(value))

    for path, node in nodes.items():
        if node.is_leaf and is_recorded(_record_text(path), node.value):
            yield path
            if len(path) > 1 and path[-2][0] == "k" and f'"{path[-1][2:]}":' in path[-2]:
                yield path[:-1]  # an element goes with its key


def _record_for(kind: str, record: Object) -> str:
    hidden = (text for text in record if kind == "Secret" and text.startswith(_SECRET_VALUES))
    return dump_sorted(record | dict.fromkeys(hidden, ""))


def _record_text(path: Path) -> str:
    return _SECOND_KEY.sub("", fields.path_text(path))


def _record_label(key: str, manager: str) -> str | None:
    return None if key == _record_key(manager) else f'the manager of "{key}"'


def _record_key(manager: str) -> str:
    return PREFIX + _digest(manager)


def _digest(value: Any) -> str:
    return hashlib.sha256(dump(value)).hexdigest()[:12]
