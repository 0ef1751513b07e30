"""What the gateway adds to a member's OpenAPI, in the form of v2.

kubectl and Helm look at the first PATCH operation of a kind. If it takes `fieldValidation` they
leave validation to the server; if not, they validate against the definitions. Up to 1.25, kubectl
also refuses `diff` and `--dry-run=server` unless that operation takes `dryRun`.
"""

import gzip
import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gateway.kube.codec import openapi_protobuf
from gateway.kube.codec.documents import Object, child, dump_compactly, elements
from gateway.kube.codec.media_types import APPLY_PATCH, JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH
from gateway.kube.schema import current
from gateway.kube.schema.current import BuiltIn
from gateway.kube.schema.descriptions import Describer
from gateway.kube.schema.member import GROUP_VERSION_KIND, Schemas, api_version_in

FIELD_VALIDATION = "fieldValidation"
DRY_RUN = "dryRun"
PATCH_TYPES = (JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, APPLY_PATCH)


class AddedKind(NamedTuple):
    asked: BuiltIn
    served: str  # the member's apiVersion


class Bytes(NamedTuple):
    plain: bytes
    gzipped: bytes  # gzip streams can be joined: RFC 1952, section 2.2


@dataclass(frozen=True, eq=False)
class Additions:
    checks_fields: bool  # of every built-in kind, so its operations take fieldValidation
    added: tuple[AddedKind, ...]
    parameters: tuple[str, ...]  # of the operations that we add
    definitions: Mapping[str, bytes]  # the JSON of those that are new or changed
    members_definitions: Mapping[str, bytes]
    protobuf_before: Bytes  # the member's document, as the first operation of a kind counts
    protobuf_after: Bytes  # as the last definition of a name counts
    digest: bytes

    @property
    def size(self) -> int:
        encoded = (*self.definitions.values(), *self.protobuf_before, *self.protobuf_after)
        return sum(map(len, encoded))

    def lacks_field_validation(self, path_item: Object) -> bool:
        """Whether this is a path of a built-in kind, whose PATCH must say that it validates."""
        operation = child(path_item, "patch")
        kind = child(operation, GROUP_VERSION_KIND)
        api_version = api_version_in(kind)
        names = [parameter.get("name") for parameter in elements(operation, "parameters")]
        return (
            self.checks_fields
            and FIELD_VALIDATION not in names
            and current.schema(api_version, str(kind.get("kind"))) is not None
        )


def describe(schemas: Schemas, added: tuple[AddedKind, ...], checks_fields: bool) -> Additions:
    describer = Describer(schemas.definitions)
    kinds = [each.asked for each in added]
    if checks_fields:
        kinds += (each for each in current.resources() if each[:2] in schemas.by_kind)
        for api_version, kind in schemas.by_kind:
            describer.add_fields(api_version, kind)
    for asked, served in added:
        describer.add_version(asked.api_version, served, asked.kind, with_fields=checks_fields)

    offered = {DRY_RUN: schemas.dry_run, FIELD_VALIDATION: checks_fields}
    parameters = tuple(name for name in offered if offered[name])
    before = openapi_protobuf.paths(paths(kinds, parameters))
    after = openapi_protobuf.definitions(describer.changed)
    return Additions(
        checks_fields,
        added,
        parameters,
        {name: dump_compactly(each) for name, each in describer.changed.items()},
        schemas.definitions,
        _both_ways(before),
        _both_ways(after),
        digest(before + after),
    )


def paths(kinds: Iterable[BuiltIn], parameters: Iterable[str]) -> dict[str, Object]:
    """For each kind, the path of one object with its PATCH operation."""
    query = [query_parameter(name) for name in parameters]
    items = {}
    for kind in kinds:
        group, _, version = kind.api_version.rpartition("/")
        root = f"/apis/{group}/{version}" if group else f"/api/{version}"
        scope = "/namespaces/{namespace}" if kind.namespaced else ""
        in_path = ("name", "namespace") if kind.namespaced else ("name",)
        items[f"{root}{scope}/{kind.resource}/{{name}}"] = {
            "parameters": [
                {"name": name, "in": "path", "required": True, "type": "string"} for name in in_path
            ],
            "patch": {
                "consumes": list(PATCH_TYPES),
                "parameters": query,
                "responses": {"200": {"description": "OK"}},
                GROUP_VERSION_KIND: {"group": group, "kind": kind.kind, "version": version},
            },
        }
    return items


def query_parameter(name: str) -> Object:
    return {"name": name, "in": "query", "type": "string"}


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).hexdigest()[:32].encode()


def _both_ways(data: bytes) -> Bytes:
    return Bytes(data, gzip.compress(data, 6, mtime=0))
