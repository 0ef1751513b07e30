"""Server-side apply, where the member's own would not end as it does on a current server.

- Up to 1.15 there is none, and up to 1.19 applying an APIService closes the connection.
- Up to 1.18 a field that its manager has dropped stays, and up to 1.23 new elements go last.
- 1.20 and 1.21 give all of an object's fields to a manager that owned it while it had none.
- Up to 1.28 it still ignores an apply that only reorders a list.
- 1.16 reports a conflict with `before-first-apply` for an object that does not exist.
- On any release, managers would conflict over our undo records, and own the defaults that we send.

So the gateway works out the result itself, with `schema/server_side_apply.py`. Where the member
would reach the same, the member applies. Otherwise the result is written like any patch, and
`owners` then records who owns its fields.
"""

from dataclasses import dataclass
from typing import Any

from gateway.http.messages import Response
from gateway.kube.api.status import status_response
from gateway.kube.api.subrequests import causes_in
from gateway.kube.codec.documents import Object, child, contains, copied
from gateway.kube.schema.field_sets import Path, nodes_of, path_text, with_prefixes
from gateway.kube.schema.model import Schema
from gateway.kube.schema.server_side_apply import Merged, merge
from gateway.kube.translate.objects import undo
from gateway.kube.translate.objects.convert import in_asked_version, in_served_version
from gateway.kube.translate.objects.refusals import MAX_CAUSES
from gateway.kube.translate.objects.undo.record import value_in
from gateway.kube.translate.objects.updates import is_taken
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.quirks.apply import owners, records
from gateway.kube.translate.quirks.apply.holders import StoredFields

AS_TODAY_FROM = 24  # the minor release
_APPLIES_A_NEW_ORDER_FROM = 29
_TAKES_ANY_SPELLING_FROM = 21
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(slots=True)
class Apply:
    """One apply, worked out for one stored object, or for none."""

    view: View
    stored: Object | None
    owners: owners.Owners
    merged: Merged  # with the object in the caller's version
    conflicts: list[tuple[str, Path]]  # the other manager, and the field

    def suits_member(self, translated: Object) -> bool:
        """Whether the member's own apply ends in `translated`, with the right owners."""
        view, stored, merged = self.view, self.stored, self.merged
        if not owners.member_applies(view) or (view.is_added and view.caller_side.fill_on_write):
            return False
        if stored is None:
            return True
        if self.owners.needs_gateway or any(map(undo.annotations_of, (stored, translated))):
            return False
        if view.facts.minor >= AS_TODAY_FROM:
            return not merged.moves or view.facts.minor >= _APPLIES_A_NEW_ORDER_FROM
        if any(map(owners.widening(view, merged.owned), self.owners.others.values())):
            return False
        # Old members also record an apply that changes nothing.
        is_plain = not (self.conflicts or merged.drops or merged.moves or self._gives_up_a_field)
        return is_plain and not contains(stored, translated)

    @property
    def _gives_up_a_field(self) -> bool:
        """An old member may then remove it, although another manager owns it too."""
        return not self.owners.own <= with_prefixes(self.merged.owned)

    def recording(self, written: Object, *, to_status: bool) -> Object | None:
        """The metadata that gives the manager its fields in `written`. None if it has them."""
        before = self.stored or {}
        recording = owners.Recording(self.view, written, before, self.owners, to_status=to_status)
        return recording.giving(self.merged.owned)

    def conflict(self) -> Response:
        causes = [
            {"reason": "FieldManagerConflict", "message": f"conflict with {who}", "field": field}
            for who, field in sorted((who, path_text(path)) for who, path in self.conflicts)
        ]
        listed = ", ".join(f"{each['message']}: {each['field']}" for each in causes[:MAX_CAUSES])
        count = f"{len(causes)} conflict{'s' * (len(causes) > 1)}"
        details: Object = {"causes": causes[:MAX_CAUSES]}
        return status_response(409, f"Apply failed with {count}: {listed}", details)


def work_out(
    view: View,
    stored: Object | None,
    applied: Object,
    manager: str,
    *,
    force: bool,
    to_status: bool,
) -> Apply:
    """Raises Unkeyed."""
    schema, before = view.served_schema, StoredFields(view, stored or {})
    live, known = before.meant, owners.read(view, before, manager, to_status=to_status)
    taken = {name: value for name, value in applied.items() if is_taken(name, to_status)}
    merged = merge(
        live, in_served_version(view, taken), schema, known.own, known.others, known.maybe_defaults
    )
    conflicts = [] if force else merged.conflicts
    if force:
        known.take({path for _, path in merged.conflicts})
    records.keep(merged.obj, live, overwrite=True)
    annotations = child(merged.obj, "metadata", "annotations")
    if manager == "kubectl" and _LAST_APPLIED in annotations:  # it moves from client-side apply
        last = value_in(annotations[_LAST_APPLIED])
        last = nodes_of(in_served_version(view, last), schema) if isinstance(last, dict) else {}
        present = before.meant_nodes
        conflicts = [(who, path) for who, path in conflicts if last.get(path) != present[path]]
    in_asked_version(view, merged.obj)
    return Apply(view, stored, known, merged, conflicts)


def may_be_ignored(view: View, applied: Any) -> bool:
    """Whether it has a list whose order may be all that changes, which the member would miss."""
    if view.facts.minor >= _APPLIES_A_NEW_ORDER_FROM:
        return False
    nodes = nodes_of(applied, view.served_schema).values()
    return any(isinstance(value, list) and len(value) > 1 and not leaf for value, leaf in nodes)


def is_false_conflict(response: Response) -> bool:
    """Whether no real manager has a part in it."""
    messages = [str(cause.get("message")) for cause in causes_in(response)]
    is_false = (each.startswith(f'conflict with "{owners.BEFORE_APPLY}"') for each in messages)
    return response.status == 409 and bool(messages) and all(is_false)


def spelled_for(view: View, applied: Object) -> Object:
    """Old members answer 500 for a port with no protocol, and for a number of the other type."""
    if view.facts.minor >= _TAKES_ANY_SPELLING_FROM:
        return applied
    spelled: Object = _spell_out(copied(applied), view.served_schema)
    return spelled


def _spell_out(value: Any, schema: Schema) -> Any:
    """Edits `value`, and returns it or what replaces it."""
    if isinstance(value, list):
        value[:] = [_spell_out(element, schema) for element in value]
    elif isinstance(value, dict):
        if "protocol" in schema.list_keys:
            value["protocol"] = value.get("protocol") or "TCP"
        for name, inner in value.items():
            if inner_schema := schema.fields.get(name) or schema.values:
                value[name] = _spell_out(inner, inner_schema)
    elif schema.type_name == "Quantity" and type(value) in (int, float):
        return str(value)
    elif schema.type_name == "number" and type(value) is int:
        return float(value)
    return value
