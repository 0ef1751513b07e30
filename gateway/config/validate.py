"""From plain values to settings, with every problem found in one pass."""

import typing
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import ErrorDetails

from gateway.config.fields import Section, is_blank
from gateway.config.problems import MAX_PROBLEMS, KeyPath, Problem
from gateway.config.schema import Cluster, ClusterDefaults
from gateway.text import nearest

S = TypeVar("S", bound=Section)

_FLAG = TypeAdapter(bool)
_CA_KEYS = ("caFile", "caData", "insecureSkipVerify")
_CREDENTIAL_KEYS = ("tokenFile", "certFile", "keyFile", "kubeconfig")
_EXPECTED = {
    "model_type": "expected a section of `key: value` lines",
    "dict_type": "expected a section of `key: value` lines",
    "tuple_type": "expected a list; start each item with `- `",
    "bool_parsing": "expected true or false",
    "bool_type": "expected true or false",
    "int_parsing": "expected a whole number",
    "int_parsing_size": "expected a whole number",
    "int_type": "expected a whole number",
    "string_type": "expected one value here, not a list or a section",
    "missing": "this key is required; add it",
    "too_short": "this list is empty; add an item, or remove the key",
}


def validate(model: type[S], data: object, folder: Path) -> tuple[S | None, list[Problem]]:
    try:
        return model.model_validate(data, context={"folder": folder}), []
    except ValidationError as error:
        found = error.errors(include_input=False, include_url=False)[: MAX_PROBLEMS + 2]
        # A list whose items are all wrong is also reported as empty.
        parents = {details["loc"][:n] for details in found for n in range(len(details["loc"]))}
        return None, [_problem(model, d) for d in found if d["loc"] not in parents]


def _problem(model: type[Section], details: ErrorDetails) -> Problem:
    key = tuple(part for part in details["loc"] if part != "[key]")
    if details["type"] == "extra_forbidden":
        return Problem(key, _unknown(str(key[-1]), _section_at(model, key[:-1])))
    message = details["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
    return Problem(key, _EXPECTED.get(details["type"], message))


def _unknown(name: str, section: type[Section]) -> str:
    keys = _keys(section)
    homes = [key for key, inner in keys.items() if inner and name in _keys(inner)]
    if homes:
        return f"unknown key here; it belongs under {' or '.join(homes)}"
    if section is ClusterDefaults and name in _keys(Cluster):
        return "each cluster has its own; move it under clusters"
    return f"unknown key; the nearest valid one is {nearest(name[:64], keys, cutoff=0)}"


def _keys(section: type[Section]) -> dict[str, type[Section] | None]:
    """Each key, with the section that it holds, alone or in a list."""
    fields = section.model_fields.values()
    return {str(field.alias): section_in(field.annotation) for field in fields}


def is_key(section: type[Section] | None, path: Sequence[str]) -> bool:
    for part in path:
        if section is None or part not in _keys(section):
            return False
        section = _keys(section)[part]
    return True


def section_in(annotation: object) -> type[Section] | None:
    kinds = (annotation, *typing.get_args(annotation))
    return next((k for k in kinds if isinstance(k, type) and issubclass(k, Section)), None)


def _section_at(section: type[Section], path: KeyPath) -> type[Section]:
    for part in path:
        if isinstance(part, str):
            section = _keys(section)[part] or section
    return section


def over_defaults(entry: object, defaults: dict[str, Any]) -> object:
    """A cluster's entry laid over clusterDefaults, key by key within each section."""
    if not isinstance(entry, dict):
        return entry
    proxies = entry.get("proxyURL"), defaults.get("proxyURL")
    if all(proxies) and proxies[0] != proxies[1]:  # one proxy's password is not for another
        defaults = {key: value for key, value in defaults.items() if key != "proxyHeaders"}
    merged = dict(defaults)
    for key, value in entry.items():
        inherited = defaults.get(key)
        if isinstance(value, dict) and isinstance(inherited, dict):
            own = {k: v for k, v in value.items() if not (is_blank(v) and k in inherited)}
            merged[key] = {k: v for k, v in inherited.items() if not _is_replaced(k, own)} | own
        elif not (is_blank(value) and key in defaults):
            merged[key] = value
    return merged


def _is_replaced(key: str, own: dict[str, Any]) -> bool:
    """Whether a cluster's own CA or credential takes the place of this inherited key."""
    if str(own.get("mode")).strip().lower() == "passthrough":
        return True
    if key in _CA_KEYS:
        return bool(own.get("caFile") or own.get("caData") or _is_on(own.get("insecureSkipVerify")))
    return key in (*_CREDENTIAL_KEYS, "context") and any(map(own.get, _CREDENTIAL_KEYS))


def _is_on(flag: object) -> bool:
    try:
        return _FLAG.validate_python(flag)
    except ValidationError:
        return False
