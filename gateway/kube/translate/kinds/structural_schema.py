"""Turns the schema of a v1beta1 CRD into one that v1 accepts, and that prunes nothing.

v1 requires a structural schema: each value has a type or is marked as free-form, and anyOf, oneOf,
allOf and not only add constraints to fields that are declared outside them. Marking a value also
keeps its unknown fields, but not those of the fields that it declares, so every level is marked.
"""

import re
from collections.abc import Iterator
from typing import Any

from gateway.kube.codec.documents import Object, child, drop_if_empty, ensure, names_in_use
from gateway.kube.translate.kinds.model import Inexpressible, set_defaults
from gateway.kube.translate.rules.model import Outcome
from gateway.kube.translate.rules.place import Steps

PRESERVE = "x-kubernetes-preserve-unknown-fields"
INT_OR_STRING = "x-kubernetes-int-or-string"
LIST_TYPE = "x-kubernetes-list-type"
LIST_KEYS = "x-kubernetes-list-map-keys"

_TYPES = ("array", "boolean", "integer", "number", "object", "string")
_COMBINATORS = ("anyOf", "oneOf", "allOf", "not")
_NOT_IN_COMBINATORS = (
    "type",
    "additionalProperties",
    "default",
    "title",
    "description",
    "nullable",
)
_INTEGER_THEN_STRING = [{"type": "integer"}, {"type": "string"}]
_ENVELOPE_TYPES = {"apiVersion": "string", "kind": "string", "metadata": "object"}
_CONSTRAINTS = frozenset(
    {"enum", "pattern", "minLength", "maxLength", "minProperties", "maxProperties", "maxItems"}
)
_NAME_FIELDS = ("name", "generateName")

# The parts of a regular expression. The group has those that other dialects have and Go's lacks:
# lookarounds, atomic groups and back-references. The escapes that it lacks follow.
_PATTERN_PARTS = re.compile(r"(\(\?(?:<?[=!]|>)|\\[1-9](?![0-7]))|\\.|\[(?:\\.|[^]\\])*]?")
_FOREIGN_ESCAPES = frozenset("ehuGHKRZ")


def preserve_unknown_fields(root: Object) -> None:
    for name, type_name in _ENVELOPE_TYPES.items():
        set_defaults(child(root, "properties", name), type=type_name)
    for name in _NAME_FIELDS:
        set_defaults(child(root, "properties", "metadata", "properties", name), type="string")
    for _, node in _nodes(root, ()):
        if node.get("additionalProperties") is True:  # v1 would keep the keys, and empty the values
            del node["additionalProperties"]
        if node.get("type") == "array":
            ensure(node, "items")
        elif not node.get("type") and _int_or_string_keyword(node):
            node[INT_OR_STRING] = True
        elif (node.get("type") == "object" or not _has_type(node)) and not node.get(INT_OR_STRING):
            node[PRESERVE] = True


def remove_markers(root: Object) -> None:
    """Undoes `preserve_unknown_fields`, as far as the result tells."""
    nodes = [node for _, node in _nodes(root, ())]
    for node in reversed(nodes):
        node.pop(PRESERVE, None)
        drop_if_empty(node, "items")
        if _int_or_string_keyword(node):
            node.pop(INT_OR_STRING, None)


def refused_keywords(root: Object, location: Steps) -> Iterator[Inexpressible]:
    """The keywords that a structural schema cannot have. Without them it only accepts more."""
    if "additionalProperties" in root:
        yield _left_out((*location, "additionalProperties"))
    metadata = child(root, "properties", "metadata")
    yield from _refused_in_metadata(metadata, (*location, "properties", "metadata"))
    for steps, node in _nodes(root, ()):
        if steps[:1] == ("additionalProperties",):
            continue  # removed as a whole
        yield from _refused_in_node(node, (*location, *steps))
        for keyword in _COMBINATORS:
            if node.get(keyword) and not _is_structural(keyword, node[keyword], node):
                is_marked = node.get(INT_OR_STRING) and keyword == _int_or_string_keyword(node)
                yield _left_out((*location, *steps, keyword), checks=not is_marked)


def _left_out(location: Steps, *, checks: bool = True) -> Inexpressible:
    return Inexpressible(location, Outcome.ADVISORY if checks else None, "it is not enforced")


def _refused_in_node(node: Object, location: Steps) -> Iterator[Inexpressible]:
    if node.get("$schema"):
        yield _left_out((*location, "$schema"), checks=False)
    if node.get("type") not in (None, "", "null") and not _has_type(node) and node.get(PRESERVE):
        yield _left_out((*location, "type"))
    if _is_foreign_pattern(node.get("pattern")):
        yield _left_out((*location, "pattern"))
    if _lacks_identities(node):
        consequence = "duplicates are accepted, and server-side apply replaces the list whole"
        yield Inexpressible((*location, LIST_TYPE), Outcome.ADVISORY, consequence)
        if LIST_KEYS in node:
            yield _left_out((*location, LIST_KEYS), checks=False)


def _has_type(node: Object) -> bool:
    """v1beta1 takes any word for a type, such as `int`."""
    return node.get("type") in _TYPES


def _is_foreign_pattern(pattern: object) -> bool:
    if not isinstance(pattern, str):
        return False
    escapes = re.findall(r"\\(.)", pattern)
    return any(_PATTERN_PARTS.findall(pattern)) or not _FOREIGN_ESCAPES.isdisjoint(escapes)


def _lacks_identities(node: Object) -> bool:
    """Whether it is a set or a map that v1 refuses, as an element could be null or lack a key."""
    items = child(node, "items")
    if node.get(LIST_TYPE) == "set":
        return bool(items.get("nullable"))
    keys, required = node.get(LIST_KEYS), items.get("required")
    if node.get(LIST_TYPE) != "map" or not isinstance(keys, list):
        return False
    names = set(map(str, required)) if isinstance(required, list) else set()

    def is_always_set(key: str) -> bool:
        field = child(items, "properties", key)
        return (key in names or field.get("default") is not None) and not field.get("nullable")

    return bool(items.get("nullable")) or not all(is_always_set(str(key)) for key in keys)


def _refused_in_metadata(metadata: Object, location: Steps) -> Iterator[Inexpressible]:
    """v1 lets a schema restrict only the name. Generators used to copy in all of ObjectMeta."""
    for keyword, value in metadata.items():
        if keyword not in ("type", "properties") and value is not None:
            yield _left_out((*location, keyword), checks=keyword not in ("description", "title"))
    for name, value in child(metadata, "properties").items():
        if name in _NAME_FIELDS:
            yield from _refused_in_node(
                child(metadata, "properties", name), (*location, "properties", name)
            )
        else:
            restricts = isinstance(value, dict) and (
                "required" in value or not _CONSTRAINTS.isdisjoint(names_in_use(value))
            )
            yield _left_out((*location, "properties", name), checks=restricts)


def _nodes(node: Object, steps: Steps) -> Iterator[tuple[Steps, Object]]:
    """Every schema outside combinators and the root's metadata. A node may be edited when seen."""
    yield steps, node
    for name, inner in child(node, "properties").items():
        if isinstance(inner, dict) and (steps or name != "metadata"):
            yield from _nodes(inner, (*steps, "properties", name))
    for keyword in ("items", "additionalProperties"):
        if isinstance(node.get(keyword), dict):
            yield from _nodes(node[keyword], (*steps, keyword))


def _int_or_string_keyword(node: Object) -> str | None:
    either_order = (_INTEGER_THEN_STRING, _INTEGER_THEN_STRING[::-1])
    return next((name for name in ("anyOf", "oneOf") if node.get(name) in either_order), None)


def _is_structural(keyword: str, value: Any, outer: Object) -> bool:
    branches = value if isinstance(value, list) else [value]
    if keyword == "anyOf" and branches == _INTEGER_THEN_STRING:
        return True
    if keyword == "allOf" and branches[0] == {"anyOf": _INTEGER_THEN_STRING}:
        branches = branches[1:]
    return all(_only_constrains(branch, outer) for branch in branches)


def _only_constrains(branch: Any, outer: Object) -> bool:
    if not isinstance(branch, dict):
        return True  # invalid in any version, so the member refuses it
    if branch.get("$schema") or _is_foreign_pattern(branch.get("pattern")):
        return False
    for keyword, value in branch.items():
        if keyword == "additionalProperties" or (
            value and (keyword in _NOT_IN_COMBINATORS or keyword.startswith("x-kubernetes-"))
        ):
            return False
        inner = value if isinstance(value, list) else [value]
        if keyword in _COMBINATORS and not all(_only_constrains(each, outer) for each in inner):
            return False
    if "items" in branch and not (
        "items" in outer and _only_constrains(branch["items"], child(outer, "items"))
    ):
        return False
    declared = child(outer, "properties")
    return all(
        name in declared and name != "metadata" and _only_constrains(inner, child(declared, name))
        for name, inner in child(branch, "properties").items()
    )
