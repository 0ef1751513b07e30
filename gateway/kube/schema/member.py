"""Which fields a member has for a kind, and how it merges lists, from its OpenAPI v2 document."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from gateway.kube.codec.documents import Object, child, elements


@dataclass(frozen=True, slots=True, repr=False)
class Schema:
    """One place in a kind's schema. A list stands for its elements as well."""

    node: Object
    definitions: Object
    hidden: frozenset[str] = frozenset()

    def field(self, name: str) -> "Schema | None":
        """The schema of this field, or None if the member has no such field."""
        shape = self._shape()
        properties = child(shape, "properties")
        if not properties:  # a map, or something that the member does not look into
            return Schema(child(shape, "additionalProperties"), self.definitions, self.hidden)
        if name not in properties or name in self.hidden:
            return None
        return Schema(child(properties, name), self.definitions, self.hidden)

    def has(self, *names: str) -> bool:
        inner = self.field(names[0])
        return inner is not None and (len(names) == 1 or inner.has(*names[1:]))

    def without(self, names: Iterable[str]) -> "Schema":
        """The same, less every field that has one of these names."""
        return replace(self, hidden=self.hidden.union(names))

    @property
    def merges(self) -> bool:
        """Whether a strategic patch merges this list, instead of replacing it."""
        return "merge" in str(self.node.get("x-kubernetes-patch-strategy"))

    @property
    def merge_key(self) -> str:
        return str(self.node.get("x-kubernetes-patch-merge-key", ""))

    def _shape(self) -> Object:
        node = child(self.node, "items") or self.node
        return child(self.definitions, _referenced(node)) or node


ANYTHING = Schema({}, {})


@dataclass(frozen=True, slots=True)
class Schemas:
    by_kind: dict[tuple[str, str], Schema]  # by apiVersion and kind
    dry_run: bool  # a member without it would take a dry run for a real write


def read_schemas(openapi: Object, kinds: Iterable[str]) -> Schemas:
    """Keep the little of an OpenAPI document that describes these kinds."""
    definitions = child(openapi, "definitions")
    wanted = list(kinds)
    kept: Object = {}
    by_kind = {}
    for name in definitions:
        for each in elements(child(definitions, name), "x-kubernetes-group-version-kind"):
            if each.get("kind") in wanted:
                api_version = f"{each.get('group')}/{each.get('version')}"
                by_kind[api_version, each["kind"]] = Schema(definitions[name], kept)
                _keep_with_references(name, definitions, kept)
    delete_options = child(definitions, "io.k8s.apimachinery.pkg.apis.meta.v1.DeleteOptions")
    return Schemas(by_kind, dry_run="dryRun" in child(delete_options, "properties"))


def _keep_with_references(root: str, definitions: Object, kept: Object) -> None:
    names = [root]
    while names:
        name = names.pop()
        if name not in kept:
            kept[name] = child(definitions, name)
            properties = child(kept[name], "properties")
            for key in properties:
                field = child(properties, key)
                inner = child(field, "items") or child(field, "additionalProperties") or field
                names.append(_referenced(inner))


def _referenced(node: Object) -> str:
    return str(node.get("$ref", "")).removeprefix("#/definitions/")
