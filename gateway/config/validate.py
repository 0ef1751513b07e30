"""From plain values to settings, with every problem found in one pass."""

import typing
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gateway.config.fields import Section, is_blank
from gateway.config.problems import KeyPath, Problem
from gateway.text import nearest

S = TypeVar("S", bound=Section)

_CA_KEYS = ("caFile", "caData", "insecureSkipVerify")
_CREDENTIAL_KEYS = ("tokenFile", "certFile", "keyFile", "kubeconfig")
_EXPECTED = {
    "model_type": "expected a section of `key: value` lines",
    "dict_type": "expected a section of `key: value` lines",
    "tuple_type": "expected a list; start each item with `- `",
    "bool_parsing": "expected true or false",
    "bool_type": "expected true or false",
    "int_parsing": "expected a whole number",
    "int_type": "expected a whole number",
    "string_type": "expected one value here, not a list or a section",
    "missing": "this key is required; add it",
    "too_short": "this list is empty; add an item, or remove the key",
}


def validate(model: type[S], data: object, folder: Path) -> tuple[S | None, list[Problem]]:
    try:
        return model.model_validate(data, context={"folder": folder}), []
    except ValidationError as error:
        found = error.errors(include_input=False)
        # A list whose items are all wrong is also reported as empty.
        parents = {details["loc"][:n] for details in found for n in range(len(details["loc"]))}
        return None, [_problem(model, d) for d in found if d["loc"] not in parents]


def _problem(model: type[Section], details: ErrorDetails) -> Problem:
    key = tuple(part for part in details["loc"] if part != "[key]")
    if details["type"] == "extra_forbidden":
        guess = nearest(str(key[-1]), _keys_at(model, key[:-1]), cutoff=0)
        return Problem(key, f"unknown key; the nearest valid one is {guess}")
    message = details["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
    return Problem(key, _EXPECTED.get(details["type"], message))


def _keys_at(model: type[Section], path: KeyPath) -> list[str]:
    fields = {str(field.alias): field.annotation for field in model.model_fields.values()}
    if not path:
        return list(fields)
    if isinstance(path[0], int):
        return _keys_at(model, path[1:])
    kinds = (fields[path[0]], *typing.get_args(fields[path[0]]))
    inner = next(kind for kind in kinds if isinstance(kind, type) and issubclass(kind, Section))
    return _keys_at(inner, path[1:])


def over_defaults(entry: object, defaults: dict[str, Any]) -> object:
    """A cluster's entry laid over clusterDefaults, key by key within each section."""
    if not isinstance(entry, dict):
        return entry
    merged = dict(defaults)
    for key, value in entry.items():
        inherited = defaults.get(key)
        if isinstance(value, dict) and isinstance(inherited, dict):
            own = {k: v for k, v in value.items() if not (is_blank(v) and k in inherited)}
            merged[key] = {k: v for k, v in inherited.items() if not _displaced(k, own)} | own
        elif not (is_blank(value) and key in defaults):
            merged[key] = value
    return merged


def _displaced(key: str, own: dict[str, Any]) -> bool:
    """Whether a cluster's own CA or credential takes the place of this inherited key."""
    if str(own.get("mode")).lower() == "passthrough":
        return True
    if key in _CA_KEYS:
        return bool(own.get("caFile") or own.get("caData"))
    return key in (*_CREDENTIAL_KEYS, "context") and any(map(own.get, _CREDENTIAL_KEYS))
