"""Parts of an OpenAPI v2 document, from JSON to the protobuf form that kubectl asks for.

The numbers are those of the messages in gnostic's openapi.v2 package. Only what built-in kinds use
is encoded. Protobuf messages merge when they are joined, so each result here is a Document that can
stand before or after the member's.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from gateway.kube.codec.documents import Object, child, dump, elements
from gateway.kube.codec.wire import text_field as field


def paths(by_name: Mapping[str, Object]) -> bytes:
    """Of each path, the PATCH operation."""
    items = (
        field(2, _named(name, field(8, *_operation(item["patch"]))))
        for name, item in by_name.items()
    )
    return field(8, *items)


def definitions(by_name: Mapping[str, Object]) -> bytes:
    return field(9, *_named_schemas(by_name))


def _operation(operation: Object) -> Iterator[bytes]:
    yield from _texts(7, operation.get("consumes"))
    for parameter in elements(operation, "parameters"):
        query = field(3, *_texts(2, parameter["in"]), *_texts(4, parameter["name"]))
        yield field(8, field(1, field(2, query)))
    yield from _extensions(13, operation)


def _schema(node: Object) -> Iterator[bytes]:
    for number, name in ((1, "$ref"), (2, "format"), (4, "description"), (19, "required")):
        yield from _texts(number, node.get(name))
    if isinstance(values := node.get("additionalProperties"), dict):
        yield field(21, field(1, *_schema(values)))
    if "type" in node:
        yield field(22, *_texts(1, node["type"]))
    if "items" in node:
        yield field(23, field(1, *_schema(child(node, "items"))))
    if "properties" in node:
        yield field(25, *_named_schemas(child(node, "properties")))
    yield from _extensions(31, node)


def _named_schemas(by_name: Mapping[str, Any]) -> Iterator[bytes]:
    for name, node in by_name.items():
        yield field(1, _named(name, *_schema(node if isinstance(node, dict) else {})))


def _extensions(number: int, node: Object) -> Iterator[bytes]:
    for name, value in node.items():
        if name.startswith("x-"):
            yield field(number, _named(name, field(2, dump(value))))  # as YAML, which JSON is


def _named(name: str, *value: bytes) -> bytes:
    return field(1, name.encode()) + field(2, *value)


def _texts(number: int, value: Any) -> Iterator[bytes]:
    for each in value if isinstance(value, list) else [value]:
        if isinstance(each, str):
            yield field(number, each.encode())
