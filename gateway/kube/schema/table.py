"""The generated table of Kubernetes' API types. It is read on first use, a type at a time.

    release 1.37
    resource apps/v1 Deployment deployments Namespaced
    type v1.PodSpec 2=containers:[]Container;patch=merge;mergeKey=name 3=restartPolicy:string

A field is NUMBER=NAME:TYPE and its options. NUMBER is that of protobuf, or 0 if it has none. []T is
a list, {}T a map from strings, and *T a value whose zero differs from its absence. Types of other
API versions have that as a prefix. A field with no name is embedded: its fields are its parent's.
"""

import functools
import re
from pathlib import Path

from gateway.kube.schema.model import SCALARS, Field

TABLE = Path(__file__).with_name("kubernetes_types.txt")
META = "meta.k8s.io/v1"

_FIELD = re.compile(r"(\d+)=([^:]*):(\[\]|\{\}|\*|)([^;]+);?(.*)")


def release() -> str:
    (found,) = _lines()["release"]
    return found


def resources() -> list[list[str]]:
    """The apiVersion, kind, plural and scope of each."""
    return [line.split() for line in _lines()["resource"]]


def type_key(api_version: str, kind: str) -> str | None:
    """None if the table lacks this kind. Every API version has the same DeleteOptions."""
    key = f"{META if kind == 'DeleteOptions' else api_version}.{kind}"
    return key if key in _types() else None


@functools.cache
def fields_of(key: str) -> tuple[Field, ...]:
    api_version = key.rpartition(".")[0]
    fields = []
    for text in _types()[key].split():
        ((number, name, mark, type_name, rest),) = _FIELD.findall(text)
        if type_name not in SCALARS and "." not in type_name:
            type_name = f"{api_version}.{type_name}"
        options = dict(option.partition("=")[::2] for option in rest.split(";") if option)
        fields.append(
            Field(
                name,
                mark,
                type_name,
                int(number),
                patch_strategy=options.get("patch", ""),
                merge_key=options.get("mergeKey", ""),
                list_keys=tuple(options["listKeys"].split(",")) if "listKeys" in options else (),
                gate=options.get("gate", ""),
                required="required" in options,
            )
        )
    return tuple(fields)


@functools.cache
def named_fields(key: str) -> dict[str, Field]:
    """The fields that a type has in JSON."""
    by_name: dict[str, Field] = {}
    for field in fields_of(key):
        by_name |= {field.name: field} if field.name else named_fields(field.type)
    return by_name


@functools.cache
def _types() -> dict[str, str]:
    return {key: rest for key, _, rest in (line.partition(" ") for line in _lines()["type"])}


@functools.cache
def _lines() -> dict[str, list[str]]:
    by_first_word: dict[str, list[str]] = {}
    for line in TABLE.read_text().splitlines():
        word, _, rest = line.partition(" ")
        by_first_word.setdefault(word, []).append(rest)
    return by_first_word
