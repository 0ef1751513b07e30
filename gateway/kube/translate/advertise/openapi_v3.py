"""/openapi/v3 with our additions, on members that have it. On others, clients use v2."""

from collections.abc import Iterator
from typing import Any

from gateway.http.messages import Request, Response
from gateway.http.stream import Handler
from gateway.kube.api.paths import version_path
from gateway.kube.api.subrequests import ask, subrequest, with_new_body
from gateway.kube.codec.documents import Object, as_object, child, dump, elements, ensure, load
from gateway.kube.codec.media_types import JSON
from gateway.kube.schema import current
from gateway.kube.schema.descriptions import definition_name
from gateway.kube.schema.member import referenced
from gateway.kube.translate.advertise import etags
from gateway.kube.translate.advertise.additions import (
    FIELD_VALIDATION,
    Additions,
    paths,
    query_parameter,
)
from gateway.net.threads import run_in_thread

ROOT = "/openapi/v3"
PARSED_SIZE_FACTOR = 8


def changed_versions(additions: Additions) -> dict[str, str]:
    """The apiVersions whose documents we extend, by their names in the index."""
    kinds = [each.asked for each in additions.added]
    if additions.checks_fields:
        kinds += current.resources()
    return {version_path(kind.api_version): kind.api_version for kind in kinds}


def extended_index(response: Response, additions: Additions) -> Response:
    """Our documents are listed without the member's hash, for which clients cache them for good."""
    index = as_object(load(response.body))
    listed = ensure(index, "paths")
    added = {each.asked.api_version for each in additions.added}
    for name, api_version in changed_versions(additions).items():
        if name in listed or api_version in added:
            listed[name] = {"serverRelativeURL": f"{ROOT}/{name}"}
    return etags.marked(with_new_body(response, dump(index)), additions.digest)


async def extended_document(
    member: Handler, request: Request, api_version: str, additions: Additions
) -> Response:
    target = f"{ROOT}/{version_path(api_version)}".encode()
    condition = etags.members_condition(request, additions.digest)
    response = await ask(member, subrequest(request, b"GET", target, *condition))
    if response.status == 404 and any(api_version == a.asked.api_version for a in additions.added):
        empty = {"openapi": "3.0.0", "info": {"title": "Kubernetes", "version": "unversioned"}}
        headers = [(b"Content-Type", JSON.encode()), (b"Cache-Control", b"no-cache, private")]
        response = Response(200, headers, dump(empty))
    if response.status == 200:
        size, account = len(response.body), request.account
        with account.holding(size):
            async with account.reserve(size * PARSED_SIZE_FACTOR):
                body = await run_in_thread(
                    account.name, _extend, response.body, api_version, additions, size=size
                )
        response = with_new_body(response, body)
    return etags.marked(response, additions.digest)


def _extend(body: bytes, api_version: str, additions: Additions) -> bytes:
    document = as_object(load(body))
    items = ensure(document, "paths")
    for name in items:
        if additions.lacks_field_validation(child(items, name)):
            patch = items[name]["patch"]
            validation = _parameter(query_parameter(FIELD_VALIDATION))
            patch["parameters"] = [*elements(patch, "parameters"), validation]
    added = [each.asked for each in additions.added if each.asked.api_version == api_version]
    for name, item in paths(added, additions.parameters).items():
        items.setdefault(name, _path_item(item))
    roots = [definition_name(f"{api_version}.{kind.kind}") for kind in added]
    _extend_schemas(ensure(document, "components", "schemas"), roots, additions)
    return dump(document)


def _extend_schemas(schemas: Object, roots: list[str], additions: Additions) -> None:
    """The member's own schemas only gain fields, as they say more than those of v2."""
    wanted = list(roots)
    for name in schemas.keys() & additions.definitions.keys():
        properties = child(schemas, name, "properties")
        for field, node in child(load(additions.definitions[name]), "properties").items():
            if field not in properties:
                properties[field] = _schema(node)
                wanted += _references(node)
    while wanted:
        name = wanted.pop()
        text = additions.definitions.get(name) or additions.members_definitions.get(name)
        if text and name not in schemas:
            definition = load(text)
            schemas[name] = _schema(definition)
            wanted += _references(definition)


def _references(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        if isinstance(node.get("$ref"), str):
            yield referenced(node)
        for inner in node.values():
            yield from _references(inner)


# From the forms of v2 to those of v3.


def _schema(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    converted = {name: _schema(inner) for name, inner in node.items()}
    if isinstance(node.get("$ref"), str):
        del converted["$ref"]
        converted["allOf"] = [{"$ref": f"#/components/schemas/{referenced(node)}"}]
    return converted


def _path_item(item: Object) -> Object:
    patch = dict(item["patch"])
    patch["requestBody"] = {"content": {media_type: {} for media_type in patch.pop("consumes")}}
    patch["parameters"] = list(map(_parameter, patch["parameters"]))
    return {"parameters": list(map(_parameter, item["parameters"])), "patch": patch}


def _parameter(parameter: Object) -> Object:
    rest = {name: value for name, value in parameter.items() if name != "type"}
    return rest | {"schema": {"type": parameter["type"]}}
