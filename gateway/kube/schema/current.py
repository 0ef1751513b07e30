"""The kinds and fields of current Kubernetes, and of the beta versions that it has removed."""

import functools
import threading
from typing import NamedTuple

from gateway.kube.schema import table
from gateway.kube.schema.model import Linker, Schema

_linker = Linker(table.fields_of)
_linking = threading.Lock()  # large bodies are checked in threads


class BuiltIn(NamedTuple):
    api_version: str
    kind: str
    resource: str
    namespaced: bool

    @property
    def schema(self) -> Schema:
        return _linked(f"{self.api_version}.{self.kind}")


def schema(api_version: str, kind: str) -> Schema | None:
    """Of a resource, or of a body such as Scale, Eviction or DeleteOptions."""
    key = table.type_key(api_version, kind)
    return _linked(key) if key else None


def resource(api_version: str, plural: str) -> BuiltIn | None:
    return _by_path().get((api_version, plural))


def resources() -> list[BuiltIn]:
    return list(_by_path().values())


@functools.cache
def groups() -> frozenset[str]:
    return frozenset(each.api_version.rpartition("/")[0] for each in resources())


@functools.cache
def _linked(key: str) -> Schema:
    with _linking:
        return _linker.schema(key)


@functools.cache
def _by_path() -> dict[tuple[str, str], BuiltIn]:
    return {
        (api_version, plural): BuiltIn(api_version, kind, plural, scope == "Namespaced")
        for api_version, kind, plural, scope in table.resources()
    }
