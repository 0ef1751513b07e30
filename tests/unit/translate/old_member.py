"""The schema of a made-up old member: today's, less every field that has a rule."""

import functools
from dataclasses import replace

from gateway.kube.schema import current
from gateway.kube.translate.fields import rules
from gateway.kube.translate.fields.places import field_key
from gateway.kube.translate.fields.review import Target

_NEWER = {*rules.DONE_ANYWAY, *rules.ADAPTED, *rules.UNSAFE, *rules.LOSSY}


def old_target(obj, keeps=""):
    """For the kind of this object. `keeps` names one newer field that the member has."""
    schema = current.schema(obj["apiVersion"], obj["kind"])
    return Target(obj["kind"], _older(schema, keeps), schema, 17)


@functools.cache
def _older(root, keeps):
    copies = {}

    def copy(schema):
        is_new = id(schema.fields) not in copies
        fields = copies.setdefault(id(schema.fields), {})
        for name, inner in schema.fields.items() if is_new else ():
            if name == keeps or field_key(schema.type_name, name) not in _NEWER:
                fields[name] = copy(inner)
        return replace(schema, fields=fields, values=schema.values and copy(schema.values))

    return copy(root)


def keys_in(schemas):
    """The key of every field that these schemas have, at any depth."""
    keys, seen, pending = set(), set(), list(schemas)
    while pending:
        schema = pending.pop()
        schema = schema.values or schema
        if id(schema.fields) not in seen:
            seen.add(id(schema.fields))
            keys |= {field_key(schema.type_name, name) for name in schema.fields}
            pending += schema.fields.values()
    return keys
