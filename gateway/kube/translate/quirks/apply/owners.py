"""Who owns which field of a stored object.

A member that has apply keeps that in managedFields. It credits the gateway's write to a manager of
its own, so a second write moves those fields to the caller's. They count as the caller's already.

On any other member the gateway keeps `records`. One that has been upgraded since may have both.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from gateway.kube.codec.documents import Object, child, copied, elements
from gateway.kube.translate.objects import undo
from gateway.kube.translate.objects.undo.record import Restored
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.quirks.apply import fields, records
from gateway.kube.translate.quirks.apply.fields import Node, Path

BEFORE_APPLY = "before-first-apply"  # owns all of an object whose owners were never recorded
HAS_APPLY_FROM = 16  # the minor release

_NOBODY = f'"{BEFORE_APPLY}"'  # as a conflict names that owner
_APPLIES_API_SERVICES_FROM = 20
# Fields that a server fills in by itself inside the elements of a list.
_DEFAULTED = re.compile(
    "f:(apiVersion|cachingMode|defaultMode|divisor|expirationSeconds|failureThreshold|fsType"
    "|iscsiInterface|keyring|kind|path|periodSeconds|pool|port|procMount|protocol|readOnly|scheme"
    "|storageMode|successThreshold|timeoutSeconds|type|user)"
)


@dataclass(slots=True)
class Owners:
    manager: str
    own: set[Path] = field(default_factory=set)
    others: dict[str, set[Path]] = field(default_factory=dict)  # by how a conflict names them
    maybe_defaults: set[Path] = field(default_factory=set)  # that nobody is recorded to own
    taken: set[Path] = field(default_factory=set)  # from the others, by force
    is_ours: bool = False  # some of it is recorded in a way that only the gateway reads

    def take(self, paths: set[Path]) -> None:
        """The member cannot tell, where a value differs only by defaults that it fills in again."""
        self.taken = paths
        self.others = {label: owned - paths for label, owned in self.others.items()}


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
    for who, paths in records.claims(stored, nodes, manager):
        owners.is_ours = True
        claims.setdefault(who, set()).update(paths)
    if not entries:
        unclaimed = fields.owned_by_applying(nodes).difference(*claims.values())
        own = claims.get(None, set())
        in_own = (p for p in unclaimed if own.intersection(_elements_in(p)[-1:]))
        owners.maybe_defaults = {p for p in in_own if _DEFAULTED.fullmatch(p[-1])}
        claims[_NOBODY] = {p for p in unclaimed if nodes[p].value != {}}

    present = fields.nodes_of(meant, view.served_schema) if restored else nodes
    reach = claims
    if entries and restored:  # they may list only the parts of a stand-in
        reach = {label: fields.with_prefixes(each) for label, each in claims.items()}
    for paths, holders in _restored_paths(view, meant, present, restored):
        # A pod's profile has a holder for each container, also for one that an update has added.
        partly = [label for label in claims if reach[label] & holders]
        appliers = [label for label in partly if " using " not in str(label)]
        whole = [
            label for label in partly if (reach if label in appliers else claims)[label] >= holders
        ]
        if not entries:  # a record gains no holder that another manager's write has added
            whole = [label for label in partly if label != _NOBODY]
        holds_others = all(holder[-1].startswith(undo.PREFIXES, 2) for holder in holders)
        gains = {}  # for all first, as one owner's gain must not count against the next
        for label in whole or appliers or partly:
            takes_all = not holds_others or (not entries and label == _NOBODY)
            gains[label] = {p for p in paths if takes_all or _shares_element(p, label, claims)}
        for label, gained in gains.items():
            claims[label] |= gained
    for who, paths in records.claims(stored, present, manager) if restored else ():
        claims[who].update(paths)
    for label, paths in claims.items():
        paths = {path for path in paths if path in present and records.PREFIX not in path[-1]}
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
    if not member_applies(view):
        listed = {path: nodes[path] for path in owned}
        # A stand-in in another field has no annotation to hold it.
        listed |= {p: node for p, node in only_meant.items() if _has_field_for_stand_in(p, held)}
        old = fields.nodes_of(before, view.served_schema)
        changed = {path for path in owned if path in old and old[path] != nodes[path]}
        return records.recording(view.kind.name, written, manager, listed, changed | owners.taken)

    key, annotations = records.key_of(manager), child(written, "metadata", "annotations")
    entries = _entries(written)
    ours = [entry for entry in entries if _label(entry, manager, to_status) is None]
    had = set().union(*(_paths(entry, nodes) for entry in ours))
    owned |= {path for path in had if (path[0] == "f:status") != to_status and not to_status}
    is_settled = all(entry.get("manager") == manager for entry in ours) and key not in annotations
    taken = with_holders(owners.taken)

    def mended(entry: Object) -> set[Path]:
        """Without what was taken, and with the annotations that our change has taken from it."""
        paths = _paths(entry, nodes)
        left = with_holders(owners.others.get(str(_label(entry, manager, to_status)), set()))
        lost = {p for p in paths - left if fields.with_prefixes({p}) & (taken - left)}
        return paths - lost | {path for path in left if path[-1][2:].startswith(undo.PREFIXES)}

    theirs = [(entry, _paths(entry, nodes)) for entry in entries if entry not in ours]
    is_shared = bool(taken) and any(paths - mended(entry) for entry, paths in theirs)
    if is_settled and not is_shared and _essential(had, nodes) == _essential(owned, nodes):
        return None
    others = []
    for entry, paths in theirs:
        if (kept := mended(entry)) == paths:
            others.append(entry)
        elif kept:
            others.append(entry | {"fieldsV1": fields.as_fields(kept)})
    if not _entries(before) and (unowned := owners.others.get(_NOBODY)):
        old = fields.nodes_of(before, view.served_schema)
        same = {p for p in with_holders(unowned) if not nodes[p].is_leaf or old.get(p) == nodes[p]}
        others.append(_entry(view, BEFORE_APPLY, "Update", same))
    own = _entry(view, manager, "Apply", owned) | ({"subresource": "status"} if to_status else {})
    return {"managedFields": [own, *others]} | (
        {"annotations": {key: None}} if key in annotations else {}
    )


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


def _has_field_for_stand_in(path: Path, held: list[tuple[set[Path], set[Path]]]) -> bool:
    holders = (holder for inner, holders in held if path in inner for holder in holders)
    return any("f:annotations" not in holder for holder in holders)


def _shares_element(path: Path, label: str | None, claims: dict[str | None, set[Path]]) -> bool:
    """One annotation can hold fields of several elements, each of which has its own owner."""
    claimed = [
        each for each in _elements_in(path) if any(each in paths for paths in claims.values())
    ]
    return not claimed or claimed[-1] in claims[label]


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
