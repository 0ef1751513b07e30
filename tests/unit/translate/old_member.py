"""A made-up old member: today's schema, less every field that has a rule."""

import functools
from dataclasses import replace

from gateway.kube.schema import current
from gateway.kube.schema.model import types_in
from gateway.kube.translate.kinds.model import Kind, Representation
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules import RULES
from gateway.kube.translate.rules.place import MemberFacts, field_key

NEWER = {key for key, rules in RULES.items() if any(rule.releases is None for rule in rules)}
FACTS = MemberFacts(17, has_release=True, emulates_current=True)


def old_view(obj, keeps=""):
    """For the kind of this object. `keeps` names one newer field that the member has."""
    version = obj["apiVersion"]
    kind = Kind(obj["kind"], "", (Representation((version,)),))
    return View(kind, version, version, _older(current.schema(version, kind.name), keeps), FACTS)


@functools.cache
def _older(root, keeps):
    copies = {}

    def copy(schema):
        is_new = id(schema.fields) not in copies
        fields, memo = copies.setdefault(id(schema.fields), ({}, {}))
        for name, inner in schema.fields.items() if is_new else ():
            if name == keeps or field_key(schema.type_name, name) not in NEWER:
                fields[name] = copy(inner)
        values = schema.values and copy(schema.values)
        return replace(schema, fields=fields, values=values, memo=memo)

    return copy(root)


def keys_in(schemas):
    """The key of every field that these schemas have, at any depth."""
    return {field_key(each.type_name, name) for each in types_in(schemas) for name in each.fields}
