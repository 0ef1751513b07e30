"""What is reported about a field that a member will not get as it was written."""

import enum
import re
from dataclasses import dataclass
from typing import Any

from gateway.kube.codec.documents import dump
from gateway.kube.schema.model import Schema

UNKNOWN_FIELD = "(unknown)"


class Outcome(enum.Enum):
    ADAPTED = enum.auto()
    TOLERATED = enum.auto()  # lost, but never a reason to refuse the write
    LOSSY = enum.auto()
    UNSAFE = enum.auto()


@dataclass(frozen=True, slots=True)
class Finding:
    path: str  # as Kubernetes writes it: spec.ports[0].appProtocol
    pattern: str  # see `pattern_of`
    value: Any
    outcome: Outcome
    detail: str = ""  # how it was adapted, or what happens without it
    gate: str = ""  # that is off, where the member has the field
    replaced: bool = False  # by a stand-in
    carried: bool = False  # in an annotation, so that it reads back

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2][:64]

    @property
    def is_unknown(self) -> bool:
        return self.pattern == UNKNOWN_FIELD


def pattern_of(path: str, kind: Schema) -> str:
    """The path with [] for any index, and * for keys of the caller's choice and for nested schemas.

    It has only names from the Kubernetes API, so metrics can use it.
    """
    steps = re.sub(r"\[\d+\]", "[]", path).split(".")
    schema = kind
    for position, step in enumerate(steps):
        if schema.values or (schema.type_name == "JSONSchemaProps" and schema.fields):
            is_known = steps[-1] in (schema.values or schema).fields
            return ".".join([*steps[:position], "*", steps[-1]]) if is_known else UNKNOWN_FIELD
        inner = schema.fields.get(step.removesuffix("[]"))
        if inner is None:
            return UNKNOWN_FIELD
        schema = inner
    return ".".join(steps)


def newly_lost(findings: list[Finding], old: list[Finding], patch: bytes) -> list[Finding]:
    """Those that a patch brings or names. Otherwise an object with a loss could not be labelled."""
    known = set(map(_identity, old))
    return [
        each
        for each in findings
        if _identity(each) not in known or (each.replaced and each.name.encode() in patch)
    ]


def _identity(finding: Finding) -> bytes:
    return dump([finding.path, finding.value])
