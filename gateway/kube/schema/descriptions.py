"""A member's OpenAPI definitions, extended with the fields and versions that the gateway adds.

Clients explain, validate and make patches by these. Every description is either the member's own
or one of the three below.
"""

from collections.abc import Mapping

from gateway.kube.codec.documents import Object, child, load
from gateway.kube.schema import table
from gateway.kube.schema.member import GROUP_VERSION_KIND, referenced
from gateway.kube.schema.model import SCALARS, UNION, Field

LACKED = (
    "This cluster lacks this field. The gateway adapts it, warns about it or refuses the write; "
    "a server-side dry run shows which."
)
CONVERTED = (
    "This cluster stores {served}, which has no field of this name. "
    "The gateway converts it, and reports any value that cannot be converted."
)
ADDED = "This cluster lacks {asked}. The gateway serves it, and stores the objects as {served}."

_PACKAGES = {
    "": "api.core",
    "apiextensions.k8s.io": "apiextensions-apiserver.pkg.apis.apiextensions",
    "apiregistration.k8s.io": "kube-aggregator.pkg.apis.apiregistration",
    "internal.apiserver.k8s.io": "api.apiserverinternal",
    "meta.k8s.io": "apimachinery.pkg.apis.meta",
}
_STRING: Object = {"type": "string"}
_SCALARS: dict[str, Object] = {
    "any": {},
    "bool": {"type": "boolean"},
    "bytes": {"type": "string", "format": "byte"},
    "int32": {"type": "integer", "format": "int32"},
    "int64": {"type": "integer", "format": "int64"},
    "number": {"type": "number", "format": "double"},
    "IntOrString": {"type": "string", "format": "int-or-string"},
    "MicroTime": {"type": "string", "format": "date-time"},
    "Strings": {"type": "array", "items": _STRING},
    "Time": {"type": "string", "format": "date-time"},
}


class Describer:
    """`changed` collects the definitions that are new, or differ from the member's."""

    def __init__(self, definitions: Mapping[str, bytes]) -> None:
        self.changed: dict[str, Object] = {}
        self._definitions = definitions
        self._extended: set[tuple[str, str]] = set()

    def add_fields(self, api_version: str, kind: str) -> None:
        """Give a kind that the member serves the fields that current Kubernetes has."""
        if key := table.type_key(api_version, kind):
            self._extend(definition_name(key), key)

    def add_version(self, asked: str, served: str, kind: str, *, with_fields: bool) -> None:
        """`with_fields` also extends the definitions that it shares with the member's kinds."""
        key, served_key = table.type_key(asked, kind), table.type_key(served, kind)
        if key is None or served_key is None:
            return
        stored_as = _StoredAs(served, served_key, definition_name(served_key))
        definition = self._define(key, stored_as, with_fields)
        group, _, version = asked.rpartition("/")
        own = definition.get("description", "")
        definition["description"] = f"{own} {ADDED.format(asked=asked, served=served)}".strip()
        definition[GROUP_VERSION_KIND] = [{"group": group, "kind": kind, "version": version}]

    def _extend(self, name: str, key: str) -> None:
        """Add the fields of a current type to the member's definition in the same place."""
        if (name, key) in self._extended or not _is_struct(key):
            return
        self._extended.add((name, key))
        definition = self.changed.get(name) or self._members(name)
        properties = child(definition, "properties")
        if not properties:
            return
        fields = table.named_fields(key)
        lacked = [field for field in fields.values() if field.name not in properties]
        optional = {field.name for field in fields.values() if not field.required}
        required = definition.get("required")
        if isinstance(required, list) and optional.intersection(map(str, required)):
            _set_required(definition, [each for each in required if str(each) not in optional])
            self.changed[name] = definition
        if lacked:
            self.changed[name] = definition
        for field in fields.values():
            if field.name in properties:
                self._extend(_inner_name(child(properties, field.name)), field.type)
        for field in lacked:
            properties[field.name] = self._property(field, LACKED, None, with_fields=True)

    def _define(self, key: str, stored_as: "_StoredAs | None", with_fields: bool) -> Object:
        """Make the definition of a type that the member lacks."""
        counterpart = self._members(stored_as.name) if stored_as else {}
        definition = self.changed[definition_name(key)] = {"type": "object"}
        if "description" in counterpart:
            definition["description"] = counterpart["description"]
        fields = table.named_fields(key).values()
        _set_required(definition, [field.name for field in fields if field.required])
        for field in fields:
            members = child(counterpart, "properties", field.name)
            if members:
                description = str(members.get("description", ""))
            elif stored_as and stored_as.is_renamed(field):
                description = CONVERTED.format(served=stored_as.api_version)
            else:
                description = LACKED
            inner = stored_as and stored_as.inside(field, members)
            node = self._property(field, description, inner, with_fields)
            definition.setdefault("properties", {})[field.name] = node
        return definition

    def _property(
        self, field: Field, description: str, stored_as: "_StoredAs | None", with_fields: bool
    ) -> Object:
        if _is_struct(field.type):
            name = definition_name(field.type)
            node: Object = {"$ref": f"#/definitions/{name}"}
            if name in self._definitions:
                if with_fields:
                    self._extend(name, field.type)
            elif name not in self.changed:
                self._define(field.type, stored_as, with_fields)
        else:
            node = dict(_SCALARS.get(field.type, _STRING if field.type in SCALARS else {}))
        if field.mark == "[]":
            node = {"type": "array", "items": node}
        elif field.mark == "{}":
            node = {"type": "object", "additionalProperties": node}
        details = {
            "description": description,
            "x-kubernetes-patch-strategy": field.patch_strategy,
            "x-kubernetes-patch-merge-key": field.merge_key,
            "x-kubernetes-list-type": field.list_keys and "map",
            "x-kubernetes-list-map-keys": list(field.list_keys),
        }
        return node | {name: value for name, value in details.items() if value}

    def _members(self, name: str) -> Object:
        definition: Object = load(self._definitions.get(name, b"{}"))
        return definition


class _StoredAs:
    """The place in the member's version that corresponds to a place in an added version."""

    def __init__(self, api_version: str, key: str, name: str) -> None:
        self.api_version = api_version
        self.name = name  # of the member's definition
        self._fields = table.named_fields(key) if _is_struct(key) else {}

    def is_renamed(self, field: Field) -> bool:
        """Whether the member's version never had this field, in any release."""
        return field.name not in self._fields

    def inside(self, field: Field, members: Object) -> "_StoredAs":
        key = "any" if self.is_renamed(field) else self._fields[field.name].type
        return _StoredAs(self.api_version, key, _inner_name(members))


def definition_name(key: str) -> str:
    """What an API server calls the type that has this key in our table."""
    group, _, version_and_name = key.rpartition("/")
    package = _PACKAGES.get(group, f"api.{group.partition('.')[0]}")
    return f"io.k8s.{package}.{version_and_name}"


def _is_struct(key: str) -> bool:
    return key not in SCALARS and UNION not in key


def _inner_name(node: Object) -> str:
    return referenced(child(node, "items") or child(node, "additionalProperties") or node)


def _set_required(definition: Object, names: list[str]) -> None:
    definition["required"] = names
    if not names:
        del definition["required"]
