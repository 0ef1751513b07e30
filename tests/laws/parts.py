"""All that an object of a kind can say, from the table of types and from the rules.

A field gets its samples, or else values made up from its type. A real current server then says
which of these are valid, so a new field or rule is drawn with no change here.
"""

import functools
from typing import Any, NamedTuple

from gateway.kube.schema import table
from gateway.kube.schema.model import SCALARS
from gateway.kube.translate.rules import RULES
from tests.laws.documents import container, field_of, get, leaves, put
from tests.laws.samples import SAMPLES

_MADE_UP = {
    "bool": [True],
    "int32": [2, 3],
    "int64": [2, 3],
    "IntOrString": [2, 3],
    "Quantity": ["2"],
    "string": ["one", "two"],
}
_DRAWN_ELSEWHERE = ("metadata", "status", "initContainers")
# To server-side apply, a selector is one value in some releases and a map of labels in others.
_FIXED = ("apiVersion", "kind", "selector", "podSelector")
_OTHER_CONTAINERS = ("containers/name=side", "initContainers/name=init", "initContainers/name=wait")


class Part(NamedTuple):
    key: str  # "Type.field"
    path: str
    value: Any

    def into(self, obj):
        return put(obj, self.path, self.value)

    @property
    def says(self):
        """Its fields and their values."""
        return said_by(self.into({}))


def said_by(obj):
    return {(field_of(steps), value) for steps, value in leaves(obj).items()}


@functools.cache
def ruled_fields():
    """The "Type.field" of each rule: all that the judge knows of the gateway's translation."""
    return frozenset(RULES)


def rules_not_in(parts):
    """Those whose field's name is in none of the parts."""
    names = {name for part in parts for field, _ in part.says for name in field.split(".")}
    return sorted(key for key in ruled_fields() if key.partition(".")[2] not in names)


def valid_parts(kind, dry_run):
    """The parts that a current server accepts and keeps, and that differ from its defaults."""
    manifest = kind.manifest("sample")
    usual = said_by(dry_run(manifest))
    return [
        part
        for part in _candidates(kind)
        if not part.says <= usual and part.says <= said_by(dry_run(part.into(manifest)))
    ]


def _candidates(kind):
    for owner in filter(None, ("metadata", kind.template and f"{kind.template}/metadata")):
        for name in ("labels", "annotations"):
            for value in _MADE_UP["string"]:
                yield Part(f"ObjectMeta.{name}", f"{owner}/{name}/tier", value)
    yield from _parts_of(table.type_key(kind.api_version, kind.name), kind.body)


def _parts_of(type_key, present, *, only_ruled=False):
    """`present` is what the object has there already. Far from that, only rules are followed."""
    type_name = type_key.rpartition(".")[2].replace("MutatingWebhook", "Webhook")
    for name, field in table.named_fields(type_key).items():
        key, inner = f"{type_name}.{name}", get(present, name)
        if name in _DRAWN_ELSEWHERE or name in _FIXED:
            continue
        is_ruled, is_object = key in ruled_fields(), field.type not in SCALARS
        if key == "PodSpec.containers":
            yield from _container_parts(field.type)
        elif key in SAMPLES or is_ruled or not is_object or (inner and field.mark == "[]"):
            if is_ruled or not only_ruled or (key in SAMPLES and present is None):
                values = SAMPLES.get(key, [inner] if inner and is_object else _made_up(field))
                yield from (Part(key, name, value) for value in values)
                if is_object and values and (key in SAMPLES or inner):
                    yield from _enriched(field, values[0])
        elif field.mark in ("", "*"):
            is_near = not only_ruled and (inner or name == "securityContext")
            yield from _below(name, _parts_of(field.type, inner, only_ruled=not is_near))


def _container_parts(type_key):
    yield from _below("containers/name=main", _parts_of(type_key, container("main")))
    for path in _OTHER_CONTAINERS:
        yield Part("PodSpec.containers", path, container(path.partition("=")[2]))
    for path in _OTHER_CONTAINERS[:2]:
        yield from _below(path, _parts_of(type_key, None, only_ruled=True))


def _enriched(field, sample):
    """The sample again with each ruled field that it can hold. In a list, the last element does."""
    is_list = field.mark == "[]"
    host = sample[-1] if is_list else sample
    for part in _parts_of(field.type, host, only_ruled=True):
        value = [*sample[:-1], part.into(host)] if is_list else part.into(host)
        yield Part(part.key, field.name, value)


def _below(path, parts):
    return (part._replace(path=f"{path}/{part.path}") for part in parts)


def _made_up(field):
    if field.type in SCALARS:
        values = _MADE_UP.get(field.type, [])
    else:
        required = [each for each in table.named_fields(field.type).values() if each.required]
        values = [{each.name: value for each in required for value in _made_up(each)[:1]}]
        values = list(filter(None, values))
    wrap = {"[]": lambda value: [value], "{}": lambda value: {"cpu": value}}.get(field.mark)
    return list(map(wrap, values)) if wrap else values
