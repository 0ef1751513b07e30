"""Which fields a member's built-in kinds have, from the definitions in its OpenAPI v2 document."""

import hashlib
import re
from dataclasses import dataclass

from gateway.kube.codec.documents import (
    MAX_DEPTH,
    Malformed,
    Object,
    child,
    dump,
    dump_compactly,
    elements,
)
from gateway.kube.schema import current
from gateway.kube.schema.model import SCALARS, Field, Linker, Schema

MAX_FIELDS = 20_000  # of built-in kinds; Kubernetes has about 3,000
MAX_DEFINITION_BYTES = 16 * 1024 * 1024  # of the same; Kubernetes has about 1 MB
MAX_NAME_LENGTH = 256
BYTES_PER_FIELD = 400  # of a linked schema, rounded up

GROUP_VERSION_KIND = "x-kubernetes-group-version-kind"
_DELETE_OPTIONS = "io.k8s.apimachinery.pkg.apis.meta.v1.DeleteOptions"
_MENTIONS_GATE = re.compile(r"feature[ -]?(gate|flag)|alpha|beta[- ](field|level|feature)", re.I)
_TYPES = {"boolean": "bool", "integer": "int64", "number": "number", "string": "string"}
_FORMATS = {"byte": "bytes", "int32": "int32"}


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Schemas:
    by_kind: dict[tuple[str, str], Schema]  # by apiVersion and kind
    dry_run: bool  # a member without it would take a dry run for a real write
    definitions: dict[str, bytes]  # the member's own JSON for all this, with its descriptions


class Definitions:
    """Takes definitions one at a time, and keeps those of built-in kinds."""

    def __init__(self) -> None:
        self._types: dict[str, list[Field]] = {}
        self._kinds: dict[tuple[str, str], str] = {}
        self._json: dict[str, bytes] = {}
        self._digest = hashlib.sha256()
        self._count = self._bytes = 0

    def add(self, name: str, definition: Object) -> None:
        kinds = [each for each in kinds_of(definition) if is_built_in(each[0])]
        if not kinds and (GROUP_VERSION_KIND in definition or not name.startswith("io.k8s.")):
            return
        self._json[name] = dump_compactly(definition)
        self._bytes += len(name) + len(self._json[name])
        if self._bytes > MAX_DEFINITION_BYTES:
            raise Malformed(f"its built-in kinds take over {MAX_DEFINITION_BYTES} bytes")
        self._kinds |= dict.fromkeys(kinds, self._add_type(name, definition, 0))
        self._digest.update(dump(name) + self._json[name])

    @property
    def digest(self) -> bytes:
        """The same for members whose built-in kinds are the same, whatever CRDs they have."""
        return self._digest.digest()

    @property
    def size(self) -> int:
        """About how many bytes the schemas take."""
        return self._bytes + self._count * BYTES_PER_FIELD

    def link(self) -> Schemas:
        linker = Linker(lambda key: self._types.get(key, ()))
        return Schemas(
            {kind: linker.schema(key) for kind, key in self._kinds.items()},
            dry_run=linker.schema(_DELETE_OPTIONS).fields.get("dryRun") is not None,
            definitions=self._json,
        )

    def _add_type(self, name: str, definition: Object, depth: int) -> str:
        properties = child(definition, "properties")
        self._count += 1 + len(properties) + len(elements(definition, GROUP_VERSION_KIND))
        if self._count > MAX_FIELDS or depth > MAX_DEPTH:
            raise Malformed(f"its built-in kinds have over {MAX_FIELDS} fields, or nest too deeply")
        key = _short(name)
        self._types[key] = [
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
        elif child(inner, "properties"):
            type_name = self._add_type(f"{self._count}.object", inner, depth + 1)
        else:
            basic = _TYPES.get(str(inner.get("type")), "any")
            type_name = _FORMATS.get(str(inner.get("format")), basic)
        return Field(
            name,
            mark,
            type_name,
            patch_strategy=_short(node.get("x-kubernetes-patch-strategy", "")),
            merge_key=_short(node.get("x-kubernetes-patch-merge-key", "")),
            mentions_gate=_MENTIONS_GATE.search(str(node.get("description"))) is not None,
        )


def read_schemas(openapi: Object) -> Schemas:
    """From a document that is already in memory."""
    definitions = Definitions()
    for name in child(openapi, "definitions"):
        definitions.add(name, child(openapi, "definitions", name))
    return definitions.link()


def kinds_of(definition: Object) -> list[tuple[str, str]]:
    """The apiVersion and kind of all that a definition describes."""
    return [
        (_short(f"{each.get('group')}/{each.get('version')}".lstrip("/")), _short(each.get("kind")))
        for each in elements(definition, GROUP_VERSION_KIND)
    ]


def is_built_in(api_version: str) -> bool:
    return api_version.rpartition("/")[0] in current.groups()


def referenced(node: Object) -> str:
    return str(node.get("$ref", "")).removeprefix("#/definitions/")


def _short(value: object) -> str:
    return str(value)[:MAX_NAME_LENGTH]
