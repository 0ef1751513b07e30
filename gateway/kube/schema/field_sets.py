"""The parts of an object that can have owners of their own, named as managedFields names them."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from gateway.kube.codec.documents import Malformed, Object, dump_sorted, ensure, load
from gateway.kube.schema.model import ANYTHING, Schema

# Such as ("f:spec", "f:containers", 'k:{"name":"app"}', "f:image").
Path = tuple[str, ...]

MAX_REPEATS = 100  # of one key in one list

# Objects that have one owner and are replaced whole. So are lists that have no keys.
ATOMIC_TYPES = {
    *("ConfigMapKeySelector", "EndpointAddress", "EndpointPort", "FileKeySelector"),
    *("JSONSchemaProps", "LabelSelector", "LocalObjectReference", "NodeSelector"),
    *("NodeSelectorTerm", "ObjectFieldSelector", "ObjectReference", "OwnerReference"),
    *("ResourceFieldSelector", "RoleRef", "ScopeSelector", "SecretKeySelector", "SecretReference"),
    *("ServiceBackendPort", "Subject", "TopologySelectorTerm", "TypedLocalObjectReference"),
}
ATOMIC_MAPS = ("f:nodeSelector", "f:selector")

NEVER_OWNED = {("f:apiVersion",), ("f:kind",), ("f:metadata",)} | {
    ("f:metadata", f"f:{name}")
    for name in (
        *("creationTimestamp", "generation", "managedFields", "name", "namespace"),
        *("resourceVersion", "selfLink", "uid"),
    )
}


class Node(NamedTuple):
    value: Any
    is_leaf: bool


def parts_of(value: Any, schema: Schema, step: str = "") -> dict[str, tuple[Any, Schema]] | None:
    """By step, in order. None if the value, which `step` leads to, has one owner."""
    if isinstance(value, dict):
        if schema.type_name in ATOMIC_TYPES or (schema.values and step in ATOMIC_MAPS):
            return None
        return {f"f:{k}": (v, schema.field(k) or ANYTHING) for k, v in value.items()}
    if not isinstance(value, list) or not (schema.list_keys or schema.merges):
        return None
    parts, seen = {}, dict[str, int]()
    for element in value:
        key = _key_of(element, schema)
        repeats = seen[key] = seen.get(key, -1) + 1  # a create or an update may store a key twice
        if repeats >= MAX_REPEATS:
            raise Malformed(f"a list has more than {MAX_REPEATS} elements with the same key")
        parts[key + " " * repeats] = element, schema
    return parts


def nodes_of(obj: Object, schema: Schema) -> dict[Path, Node]:
    def walk(value: Any, schema: Schema, path: Path) -> Iterator[tuple[Path, Node]]:
        parts = parts_of(value, schema, path[-1] if path else "")
        if path and path not in NEVER_OWNED:
            yield path, Node(value, parts is None)
        if len(path) < 2 or path not in NEVER_OWNED:
            for step, (inner, inner_schema) in (parts or {}).items():
                if inner is not None:
                    yield from walk(inner, inner_schema, (*path, step))

    return dict(walk(obj, schema, ()))


def owned_by_applying(nodes: dict[Path, Node]) -> set[Path]:
    """Leaves, elements of lists, and empty objects."""
    return {p for p, node in nodes.items() if node.is_leaf or node.value == {} or p[-1][0] == "k"}


def nearest(path: Path, nodes: dict[Path, Node]) -> Path | None:
    """The node itself, or the leaf that it is inside. Old members divide more values than we do."""
    for length in range(len(path), 0, -1):
        if node := nodes.get(path[:length]):
            return path[:length] if node.is_leaf or length == len(path) else None
    return None


def with_prefixes(paths: set[Path]) -> set[Path]:
    return {path[:length] for path in paths for length in range(1, len(path) + 1)}


def elements_in(path: Path) -> list[Path]:
    return [path[: n + 1] for n, step in enumerate(path) if step[0] == "k"]


def parents_of(paths: Iterable[Path]) -> set[Path]:
    return with_prefixes({path[:-1] for path in paths})


def path_at(obj: Any, schema: Schema, steps: Iterable[str | int]) -> Path:
    path: Path = ()
    for step in steps:
        is_element = isinstance(step, int)
        if is_element and not (schema.list_keys or schema.merges):
            break
        obj = obj[step] if is_element else obj.get(step, {})
        path += (_key_of(obj, schema) if is_element else f"f:{step}",)
        schema = schema if is_element else schema.field(str(step)) or ANYTHING
    return path


def path_by_names(schema: Schema, steps: Iterable[str | int]) -> Path:
    """For steps that select the elements of lists by name, so that no object is needed."""
    path: Path = ()
    for step in steps:
        if schema.is_list and path[-1][0] == "f":
            path += (_key_of({"name": step}, schema),)
        else:
            path += (f"f:{step}",)
            schema = schema.field(str(step)) or ANYTHING
    return path


def paths_in(fields: Object, path: Path = ()) -> Iterator[Path]:
    """From an entry's fieldsV1."""
    if path and (not fields or "." in fields):
        yield path
    for step, inner in fields.items():
        if step != "." and isinstance(inner, dict):
            yield from paths_in(inner, (*path, step))


def as_fields(paths: Iterable[Path]) -> Object:
    """The reverse."""
    fields: Object = {}
    for path in sorted(paths, reverse=True):
        if inner := ensure(fields, *path):
            inner["."] = {}
    return fields


def path_text(path: Path) -> str:
    """As a conflict names it: .spec.containers[name="app"].image"""
    return "".join(map(_step_text, path))


def _step_text(step: str) -> str:
    if step[0] == "k":
        return f"[{','.join(f'{k}={dump_sorted(v)}' for k, v in load(step[2:]).items())}]"
    return f".{step[2:]}" if step[0] == "f" else f"[={step[2:]}]"


def _key_of(element: Any, schema: Schema) -> str:
    if not isinstance(element, dict):
        return f"v:{dump_sorted(element)}"
    key = {name: element.get(name) for name in schema.list_keys or (schema.merge_key,)}
    if "protocol" in key:
        key["protocol"] = key["protocol"] or "TCP"
    return f"k:{dump_sorted(key)}"
