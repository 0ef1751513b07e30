"""When each field came to Kubernetes, from a table that is generated from real API servers.

    type PodSpec 9=containers,volumes 23=os
    gated PodSpec.os 23

The first line gives the oldest release that was seen to list each field. The second gives the last
that listed a field and still dropped it by default. A field with no entry is newer than them all.
"""

import functools
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

from gateway.kube.schema import table
from gateway.kube.schema.model import Field, Linker, Schema, types_in

HISTORY = Path(__file__).with_name("field_history.txt")
OLDEST_MINOR = 9

_NEVER = 10**6
_linking = threading.Lock()  # large bodies are checked in threads


def since(type_name: str, name: str) -> int:
    return _history()[0].get(type_name, {}).get(name, _NEVER)


def last_dropped_in(field: str) -> int | None:
    return _history()[1].get(field)


def gated_fields() -> list[str]:
    return list(_history()[1])


def least_release(schemas: Iterable[Schema]) -> int:
    """The oldest minor release that has all the fields of these kinds."""
    seen = {since(each.type_name, name) for each in types_in(schemas) for name in each.fields}
    return max(seen - {_NEVER}, default=OLDEST_MINOR)


@functools.lru_cache(1024)
def presumed_schema(api_version: str, kind: str, minor: int) -> Schema | None:
    """The fields that a member of this release has at least, if it has the kind at all."""
    key = table.type_key(api_version, kind)
    if key is None:
        return None
    first = min(_history()[0].get(kind, {}).values(), default=minor)
    with _linking:
        return _linker(max(minor, first)).schema(key)


@functools.lru_cache(64)
def _linker(minor: int) -> Linker:
    def fields_of(key: str) -> Iterator[Field]:
        type_name, fields = key.rpartition(".")[2], table.named_fields(key).values()
        return (field for field in fields if since(type_name, field.name) <= minor)

    return Linker(fields_of)


@functools.cache
def _history() -> tuple[dict[str, dict[str, int]], dict[str, int]]:
    first, dropped = {}, {}
    for word, subject, *rest in map(str.split, HISTORY.read_text().splitlines()):
        if word == "type":
            groups = (each.split("=") for each in rest)
            first[subject] = {n: int(minor) for minor, names in groups for n in names.split(",")}
        elif word == "gated":
            dropped[subject] = int(rest[0])
    return first, dropped
