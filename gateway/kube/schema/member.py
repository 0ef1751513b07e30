"""Which fields a member's built-in kinds have, from the definitions in its OpenAPI v2 document."""

import hashlib
from dataclasses import dataclass

from gateway.kube.codec.documents import (
    MAX_DEPTH,
    Malformed,
    Object,
    child,
    dump,
    dump_compactly,
    elements,
    load,
)
from gateway.kube.schema import current
from gateway.kube.schema.model import SCALARS, Field, Linker, Schema

MAX_FIELDS = 20_000  # of built-in kinds; Kubernetes has about 3,000
MAX_DEFINITION_BYTES = 16 * 1024 * 1024  # of the same; Kubernetes has about 1 MB
MAX_NAME_LENGTH = 256
BYTES_PER_DEFINITION = 200  # beside its text
BYTES_PER_FIELD = 400  # of a linked schema, rounded up

GROUP_VERSION_KIND = "x-kubernetes-group-version-kind"
_BUILT_IN_PREFIX = "io.k8s."
_DELETE_OPTIONS = "io.k8s.apimachinery.pkg.apis.meta.v1.DeleteOptions"
_FREE_FORM = ("JSON", "RawExtension")  # up to 1.15, described as objects with one field, Raw
_TYPES = {"boolean": "bool", "integer": "int64", "number": "number", "string": "string"}
_FORMATS = {"byte": "bytes", "int32": "int32"}


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Schemas:
    by_kind: dict[tuple[str, str], Schema]  # by apiVersion and kind
    dry_run: bool  # a member without it would take a dry run for a real write
    definitions: dict[str, bytes]  # the member's own JSON for all this, with its descriptions
    size: int  # about how many bytes it takes


class Definitions:
    """Takes definitions one at a time, and keeps those of built-in kinds."""

    def __init__(self) -> None:
        self._json: dict[str, bytes] = {}
        self._digest = hashlib.sha256()
        self.size = 0  # in bytes

    def add(self, name: str, definition: Object) -> None:
        is_part = GROUP_VERSION_KIND not in definition and name.startswith(_BUILT_IN_PREFIX)
        if not (is_part or _built_in_kinds(definition)):
            return
        self._json[name] = dump_compactly(definition)
        self._digest.update(dump(name) + self._json[name])
        self.size += len(name) + len(self._json[name]) + BYTES_PER_DEFINITION
        if self.size > MAX_DEFINITION_BYTES:
            raise Malformed(f"its built-in kinds take over {MAX_DEFINITION_BYTES} bytes")

    @property
    def digest(self) -> bytes:
        """The same for members whose built-in kinds are the same, whatever CRDs they have."""
        return self._digest.digest()

    def link(self) -> Schemas:
        reader = _TypeReader()
        for name, text in self._json.items():
            reader.read(name, load(text))
        linker = Linker(lambda key: reader.types.get(key, ()))
        return Schemas(
            {kind: linker.schema(key) for kind, key in reader.kinds.items()},
            dry_run="dryRun" in linker.schema(_DELETE_OPTIONS).fields,
            definitions=self._json,
            size=self.size + reader.count * BYTES_PER_FIELD,
        )


class _TypeReader:
    def __init__(self) -> None:
        self.types: dict[str, list[Field]] = {}
        self.kinds: dict[tuple[str, str], str] = {}
        self.count = 0  # of types, fields and kinds

    def read(self, name: str, definition: Object) -> None:
        key = self._add_type(name, definition, 0)
        self.kinds |= dict.fromkeys(_built_in_kinds(definition), key)

    def _add_type(self, name: str, definition: Object, depth: int) -> str:
        properties = child(definition, "properties")
        self.count += 1 + len(properties) + len(elements(definition, GROUP_VERSION_KIND))
        if self.count > MAX_FIELDS or depth > MAX_DEPTH:
            raise Malformed(f"its built-in kinds have over {MAX_FIELDS} fields, or nest too deeply")
        key = _short(name)
        self.types[key] = [
            self._field(_short(field), child(properties, field), depth)
            for field in properties
            if field
        ]
        return key

    def _field(self, name: str, node: Object, depth: int) -> Field:
        mark, inner = "", node
        if values := child(node, "additionalProperties"):
            mark, inner = "{}", values
        elif items := child(node, "items"):
            mark, inner = "[]", items
        if reference := referenced(inner):
            type_name = _short(reference)
            if (last_word := type_name.rpartition(".")[2]) in SCALARS:
                type_name = last_word
            elif last_word in _FREE_FORM:
                type_name = "any"
        elif child(inner, "properties"):
            type_name = self._add_type(f"{self.count}.object", inner, depth + 1)
        else:
            basic = _TYPES.get(str(inner.get("type")), "any")
            type_name = _FORMATS.get(str(inner.get("format")), basic)
        return Field(
            name,
            mark,
            type_name,
            patch_strategy=_short(node.get("x-kubernetes-patch-strategy", "")),
            merge_key=_short(node.get("x-kubernetes-patch-merge-key", "")),
        )


def read_schemas(openapi: Object) -> Schemas:
    """From a document that is already in memory."""
    definitions = Definitions()
    for name in child(openapi, "definitions"):
        definitions.add(name, child(openapi, "definitions", name))
    return definitions.link()


def may_be_built_in(definition_name: str) -> bool:
    """The name of a custom kind's definition starts with its group, reversed."""
    return definition_name.startswith(_BUILT_IN_PREFIX) or "." not in definition_name


def _built_in_kinds(definition: Object) -> list[tuple[str, str]]:
    """The apiVersion and kind of all that a definition describes."""
    kinds = (
        (_short(api_version_in(each)), _short(each.get("kind")))
        for each in elements(definition, GROUP_VERSION_KIND)
    )
    return [kind for kind in kinds if is_built_in(kind[0])]


def api_version_in(group_version_kind: Object) -> str:
    return f"{group_version_kind.get('group')}/{group_version_kind.get('version')}".lstrip("/")


def is_built_in(api_version: str) -> bool:
    return api_version.rpartition("/")[0] in current.groups()


def referenced(node: Object) -> str:
    return str(node.get("$ref", "")).removeprefix("#/definitions/")


def _short(value: object) -> str:
    return str(value)[:MAX_NAME_LENGTH]
