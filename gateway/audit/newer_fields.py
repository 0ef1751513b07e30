"""The fields of an object that some member lacks, and what a member fills in once it has them.

An upgraded member gives each new field its default whenever it reads an object that it stored
without one. Such a default is not anybody's choice, so it must not hide the value that was meant.
"""

import functools
from dataclasses import replace
from typing import Any

from gateway.kube.codec.documents import Object
from gateway.kube.schema import history
from gateway.kube.schema.field_types import fits
from gateway.kube.schema.model import Schema, types_in
from gateway.kube.translate.objects.places import find_places
from gateway.kube.translate.objects.review import field_rule, is_done_anyway
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules import RULES
from gateway.kube.translate.rules.place import Place, field_key

# Defaults that an upgraded member fills in, where no rule calls that value done anyway.
_FILLED_IN: dict[str, Any] = {
    "Webhook.admissionReviewVersions": ["v1beta1"],
    "Webhook.sideEffects": "Unknown",
}


def newer_fields(obj: Object, view: View) -> list[Place]:
    """Those of its content that have the right types. `obj` is in the member's version."""
    schema = view.served_schema
    return [
        place
        for place in find_places(obj, schema, schema, _newer_keys(schema))
        if place.section not in ("metadata", "status")
        and place.schema
        and fits(place.value, place.schema)
    ]


def is_default(place: Place, value: Any) -> bool:
    """Whether this value of the field asks for no more than a member does without the field."""
    other = replace(place, value=value)
    is_valid = place.schema is not None and fits(value, place.schema)
    return is_valid and (is_filled_in(other) or is_done_anyway(other, field_rule(other)))


def is_filled_in(place: Place) -> bool:
    return place.key in _FILLED_IN and place.value == _FILLED_IN[place.key]


@functools.cache
def _newer_keys(kind: Schema) -> frozenset[str]:
    """Of the fields that have a rule or a gate, or that came later than their type."""
    keys = {key for key, rules in RULES.items() if any(rule.releases is None for rule in rules)}
    for each in types_in([kind]):
        since = {name: history.since(each.type_name, name) for name in each.fields}
        first = min(since.values(), default=0)
        keys |= {field_key(each.type_name, name) for name in since if since[name] > first}
    return frozenset((*keys, *history.gated_fields()))
