"""Who owns which field of a stored object.

A member that has apply keeps that in managedFields. It credits the gateway's write to a manager of
its own, so a second write moves those fields to the caller's. They count as the caller's already.
That write also lists the fields that are carried for a list's elements, which the member ignores.

On any other member the gateway keeps `records`. One that has been upgraded since may have both.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from gateway.kube.codec.documents import Malformed, Object, child, elements
from gateway.kube.schema import field_sets
from gateway.kube.schema.field_sets import (
    Node,
    Path,
    elements_in,
    nearest,
    nodes_of,
    parents_of,
    with_prefixes,
)
from gateway.kube.translate.objects import undo
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.quirks.apply import records
from gateway.kube.translate.quirks.apply.holders import StoredFields

BEFORE_APPLY = "before-first-apply"  # owns all of an object whose owners were never recorded
HAS_APPLY_FROM = 16  # the minor release
MAX_OWNERS = 100  # of an object with held fields, each of which is compared with each owner

_NOBODY = f'"{BEFORE_APPLY}"'  # as a conflict names that owner
_APPLIES_API_SERVICES_FROM = 20
_WIDENS_CLAIMS_IN = (20, 21)
# Fields that a server fills in by itself inside the elements of a list.
_DEFAULTED = re.compile(
    "f:(apiVersion|cachingMode|defaultMode|divisor|expirationSeconds|failureThreshold|fsType"
    "|iscsiInterface|keyring|kind|path|periodSeconds|pool|port|procMount|protocol|readOnly|scheme"
    "|storageMode|successThreshold|timeoutSeconds|type|user)"
)

# The paths of each owner, by how a conflict names it. None is the manager that applies.
_Claims = dict[str | None, set[Path]]


@dataclass(slots=True)
class Owners:
    manager: str
    own: set[Path] = field(default_factory=set)
    others: dict[str, set[Path]] = field(default_factory=dict)  # by how a conflict names them
    maybe_defaults: set[Path] = field(default_factory=set)  # that nobody is recorded to own
    taken: set[Path] = field(default_factory=set)  # from the others, by force
    needs_gateway: bool = False  # some of it is recorded in a way that only the gateway reads

    def take(self, paths: set[Path]) -> None:
        """The member cannot tell, where a value differs only by defaults that it fills in again."""
        self.taken = paths
        self.others = {label: owned - paths for label, owned in self.others.items()}


def member_applies(view: View) -> bool:
    is_api_service = view.kind.name == "APIService"
    return view.facts.minor >= (_APPLIES_API_SERVICES_FROM if is_api_service else HAS_APPLY_FROM)


def widening(view: View, present: Iterable[Path]) -> Callable[[set[Path]], set[Path]]:
    """Finds the objects claimed without any of their fields, all of which the member would add."""
    parents = parents_of(present) if view.facts.minor in _WIDENS_CLAIMS_IN else set()
    return lambda claim: (claim & parents) - parents_of(claim) if parents else set()


def writing_for(manager: str) -> str:
    """The manager that the gateway's own write names."""
    return f"{manager[:100]} (skewgate)"


def read(view: View, stored: StoredFields, manager: str, *, to_status: bool) -> Owners:
    """The paths in the result are those of the object as it was meant."""
    nodes, present, owners = stored.nodes, stored.meant_nodes, Owners(manager)
    claims: _Claims = {}
    entries = _entries(stored.obj) if member_applies(view) else []
    for entry in entries:
        owners.needs_gateway |= entry.get("manager") == writing_for(manager)
        claims.setdefault(_label(entry, manager, to_status), set()).update(_paths(entry, nodes))
    for who, paths in records.claims(stored.obj, nodes, manager):
        owners.needs_gateway = True
        claims.setdefault(who, set()).update(paths)
    if not entries:
        unclaimed = field_sets.owned_by_applying(nodes).difference(*claims.values())
        own = claims.get(None, set())
        in_own = (p for p in unclaimed if own.intersection(elements_in(p)[-1:]))
        owners.maybe_defaults = {p for p in in_own if _DEFAULTED.fullmatch(p[-1])}
        claims[_NOBODY] = {p for p in unclaimed if nodes[p].value != {}}
    if stored.held:
        named: _Claims = {}  # carried fields that an entry lists, beside their annotation
        for entry in entries:
            listed = _listed(entry) - nodes.keys()
            named.setdefault(_label(entry, manager, to_status), set()).update(listed)
        _claim_held_fields(claims, stored, named)
        for who, paths in records.claims(stored.obj, present, manager):
            claims[who].update(paths)
    for label, paths in claims.items():
        paths = {path for path in paths if path in present and records.PREFIX not in path[-1]}
        if label is None:  # old members keep one entry for the object and its status
            owners.own = {path for path in paths if (path[0] == "f:status") == to_status}
        else:
            owners.others[label] = paths
    return owners


def _claim_held_fields(claims: _Claims, stored: StoredFields, named: _Claims) -> None:
    """Give each field to those who own all its holders, or else to those who own some."""
    if len(claims) > MAX_OWNERS:
        raise Malformed(f"the object has adapted fields and more than {MAX_OWNERS} field managers")
    reach, claimed, has_entries = claims, set().union(*claims.values()), bool(named)
    if has_entries:  # they may list only the parts of a stand-in
        reach = {label: with_prefixes(each) for label, each in claims.items()}
    for paths, holders in ((each.paths, each.holders_of_value) for each in stored.held):
        # A pod's profile has a holder for each container, also for one that an update has added.
        partly = [label for label in claims if reach[label] & holders]
        appliers = [label for label in partly if " using " not in str(label)]
        if any(paths & named.get(label, set()) for label in appliers):
            partly = [p for p in partly if p in appliers or paths & named.get(p, set())]
        if has_entries:
            whole = [
                w
                for w in partly
                if (reach[w] >= holders if w in appliers else stored.covers(claims[w], holders))
            ]
        else:  # a record gains no holder that another manager's write has added
            whole = [label for label in partly if label != _NOBODY]
        is_annotation = all(holder[-1].startswith(undo.PREFIXES, 2) for holder in holders)
        gains = {}  # for all first, as one owner's gain must not count against the next
        for label in whole or appliers or partly:
            takes_all = not is_annotation or (not has_entries and label == _NOBODY)
            own = claims[label]
            gains[label] = {p for p in paths if takes_all or _shares_element(p, own, claimed)}
        for label, gained in gains.items():
            claims[label] |= gained
            claimed |= gained


class Recording:
    """The owners of `written`, which the gateway has stored over `before` for an apply."""

    def __init__(
        self, view: View, written: Object, before: Object, owners: Owners, *, to_status: bool
    ) -> None:
        self._view, self._written, self._before = view, written, before
        self._owners, self._to_status = owners, to_status
        self._stored = StoredFields(view, written)
        self._to_name = self._stored.carried_in_elements()

    def giving(self, owned: set[Path]) -> Object | None:
        """The metadata that gives these fields to the manager. None if it has them already."""
        return self._in_entries(owned) if member_applies(self._view) else self._in_records(owned)

    def _label(self, entry: Object) -> str | None:
        return _label(entry, self._owners.manager, self._to_status)

    def _in_records(self, owned: set[Path]) -> Object | None:
        view, nodes, owners = self._view, self._stored.nodes, self._owners
        listed = {path: nodes[path] for path in self._stored.with_holders(owned)}
        old = nodes_of(self._before, view.served_schema)
        changed = {path for path, node in listed.items() if old.get(path) != node}
        for path in (owned & self._stored.held_outside_annotations()) - nodes.keys():
            listed[path] = self._stored.meant_nodes[path]  # no annotation tells who owns it
        return records.recording(
            view.kind.name, self._written, owners.manager, listed, changed | owners.taken
        )

    def _in_entries(self, owned: set[Path]) -> Object | None:
        manager, nodes, entries = self._owners.manager, self._stored.nodes, _entries(self._written)
        ours = [entry for entry in entries if self._label(entry) is None]
        theirs = [entry for entry in entries if entry not in ours]
        had = set().union(*(_paths(each, nodes) for each in ours))
        named, owned = owned & self._to_name, self._stored.with_holders(owned)
        if not self._to_status:
            owned |= {path for path in had if path[0] == "f:status"}
        others, key = self._other_entries(), records.key_of(manager)
        has_record = key in child(self._written, "metadata", "annotations")
        if (
            all(entry.get("manager") == manager for entry in ours)
            and _essential(had, self._stored) == _essential(owned, self._stored)
            and not (has_record or (self._owners.taken and others != theirs))
        ):
            return None
        if not _entries(self._before) and (unowned := self._owners.others.get(_NOBODY)):
            old, kept = nodes_of(self._before, self._view.served_schema), set()
            for path in self._stored.with_holders(unowned):
                if not nodes[path].is_leaf or old.get(path) == nodes[path]:
                    kept.add(path)
            others.append(
                _entry(self._view, BEFORE_APPLY, "Update", kept | (unowned & self._to_name))
            )
        own = _entry(self._view, manager, "Apply", owned | named)
        metadata: Object = {"annotations": {key: None}} if has_record else {}
        status = {"subresource": "status"} if self._to_status else {}
        return metadata | {"managedFields": [own | status, *others]}

    def _other_entries(self) -> list[Object]:
        """Without the fields that were taken, and with the annotations that hold the rest.

        Our change to an annotation has taken it from them, and the member drops an empty entry.
        """
        entries, taken = _entries(self._written), self._stored.with_holders(self._owners.taken)
        labels = set(map(self._label, entries))
        dropped = (each for each in _entries(self._before) if self._label(each) not in labels)
        others, would_widen = [], widening(self._view, self._stored.nodes)
        for entry in (*entries, *(each | {"fieldsV1": {}} for each in dropped)):
            if (label := self._label(entry)) is None:
                continue
            paths = _paths(entry, self._stored.nodes)
            meant = self._owners.others.get(label, set())
            left = self._stored.with_holders(meant)
            lost = taken - left
            kept = {p for p in paths if p in left or not with_prefixes({p}) & lost}
            holders = left - self._stored.meant_nodes.keys()
            kept |= {p for p in holders if p[-2:-1] == ("f:annotations",)}
            kept = (kept - would_widen(kept)) | (meant & self._to_name)
            if kept == paths | (_listed(entry) & self._to_name) and entry.get("fieldsV1"):
                others.append(entry)
            elif kept:
                others.append(entry | {"fieldsV1": field_sets.as_fields(kept)})
        return others


def _shares_element(path: Path, own: set[Path], claimed: set[Path]) -> bool:
    """One annotation can hold fields of several elements, each of which has its own owner."""
    with_owners = [each for each in elements_in(path) if each in claimed]
    return not with_owners or with_owners[-1] in own


def _essential(paths: set[Path], stored: StoredFields) -> set[Path]:
    """Releases differ in whether they record the owner of an object whose fields have owners.

    A stand-in that is an object counts all the same, since a claim may name none of its fields.
    """
    stand_ins = with_prefixes(paths) & set().union(*(each.holders for each in stored.held))
    leaves, note = {p for p in paths if stored.nodes[p].is_leaf}, f"f:{undo.adapted.PREFIX}"
    return {p for p in leaves | stand_ins if not p[-1].startswith(note)}


def _entries(obj: Object) -> list[Object]:
    return elements(child(obj, "metadata"), "managedFields")


def _label(entry: Object, manager: str, to_status: bool) -> str | None:
    """How a conflict names an entry's owner. None for `manager` itself."""
    name, is_apply = entry.get("manager"), entry.get("operation") == "Apply"
    is_own = (name == manager and is_apply) or name == writing_for(manager)
    if is_own and (to_status or not entry.get("subresource")):
        return None
    return f'"{name}"' if is_apply else f'"{name}" using {entry.get("apiVersion")}'


def _listed(entry: Object) -> set[Path]:
    return set(field_sets.paths_in(child(entry, "fieldsV1")))


def _paths(entry: Object, nodes: dict[Path, Node]) -> set[Path]:
    return {found for path in _listed(entry) if (found := nearest(path, nodes))}


def _entry(view: View, manager: str, operation: str, paths: set[Path]) -> Object:
    return {
        "manager": manager,
        "operation": operation,
        "apiVersion": view.served,
        "time": datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        "fieldsType": "FieldsV1",
        "fieldsV1": field_sets.as_fields(paths),
    }
