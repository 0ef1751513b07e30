"""`to_caller` for the usual items of a long list, decoding only the values that it changes.

The rest of an item, which is most of it, stays as the member's bytes. That serves a kind whose
versions differ only in name, or one that has a `UsualSpec`. Other items are decoded whole.
"""

import functools
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw

from gateway.kube.codec.documents import dump, load
from gateway.kube.schema import current
from gateway.kube.schema.model import ANYTHING, Schema
from gateway.kube.translate.kinds.model import ABSENT, Strict, UsualSpec, unchanged
from gateway.kube.translate.objects import undo
from gateway.kube.translate.objects.view import View

_list: Any = list  # for types that are made at run time


class ListItems:
    def __init__(self, view: View) -> None:
        conversions = view.conversions_to_caller
        edits = (*(each.body for each in conversions), view.caller_side.fill_on_read)
        is_newest = view.caller_side is view.kind.representations[0]
        self._spec = view.member_side.usual_spec if is_newest else None
        self._is_usable = bool(self._spec) or all(edit is unchanged for edit in edits)
        self._field_set_edits = [c.field_set for c in conversions if c.field_set is not unchanged]
        self._decode = _decoder(view.served, view.kind.name, self._spec)
        self._served, self._asked = view.served, view.asked

    def converted(self, array: str) -> bytes | None:
        """None if this is no JSON array of such items, or if one may have an undo record."""
        if not self._is_usable or undo.DOMAIN in array:
            return None
        try:
            items = self._decode(array)
        except (msgspec.DecodeError, RecursionError):
            return None
        self._convert_field_sets(self._relabel(items))
        if self._spec:
            for item in items:
                item.spec.to_newest()
        return msgspec.json.encode(items)

    def _relabel(self, items: list[Any]) -> list[Any]:
        """Returns the entries of managedFields that have changed their version."""
        served, asked, entries = self._served, self._asked, []
        old_link, new_link = f"/apis/{served}/", f"/apis/{asked}/"
        for item in items:
            if item.apiVersion == served:
                item.apiVersion = asked
            if (metadata := item.metadata).selfLink:
                metadata.selfLink = metadata.selfLink.replace(old_link, new_link, 1)
            for entry in metadata.managedFields or ():
                if entry.apiVersion == served:
                    entry.apiVersion = asked
                    entries.append(entry)
        return entries

    def _convert_field_sets(self, entries: list[Any]) -> None:
        converted: dict[bytes, Raw] = {}  # one manager mostly owns the same fields of each item
        for entry in entries if self._field_set_edits else ():
            if entry.fieldsV1:
                if (text := bytes(entry.fieldsV1)) not in converted:
                    converted[text] = self._field_set(text)
                entry.fieldsV1 = converted[text]

    def _field_set(self, text: bytes) -> Raw:
        if type(fields := load(text)) is dict:
            for edit in self._field_set_edits:
                edit(fields)
        return Raw(dump(fields))


@functools.cache
def _decoder(version: str, kind: str, spec: type[UsualSpec] | None) -> Callable[[str], list[Any]]:
    schema = current.schema(version, kind) or ANYTHING
    metadata = schema.fields.get("metadata", ANYTHING)
    entry = _struct(metadata.fields.get("managedFields", ANYTHING), {"apiVersion": str})
    required = {"metadata": _struct(metadata, {"selfLink": str, "managedFields": _list[entry]})}
    item = _struct(schema, {"apiVersion": str}, required | ({"spec": spec} if spec else {}))
    return msgspec.json.Decoder(_list[item]).decode


def _struct(schema: Schema, decoded: dict[str, Any], required: dict[str, Any] | None = None) -> Any:
    fields: list[Any] = [
        (name, required[name])
        if required and name in required
        else (name, decoded.get(name, Raw), ABSENT)
        for name in schema.fields
    ]
    return msgspec.defstruct("Part", fields, bases=(Strict,), kw_only=True)
