"""What is reported about a field that a member will not get as it was written."""

import functools
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from gateway.kube.codec.documents import dump_sorted
from gateway.kube.schema.model import Schema
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.model import Outcome
from gateway.kube.translate.rules.questions import Prerequisite

UNKNOWN_FIELD = "(unknown)"

_INDEX = re.compile(r"\[\d+\]")


@dataclass(slots=True)
class Finding:
    path: str  # in the caller's version, as Kubernetes writes it: spec.ports[0].appProtocol
    pattern: str  # see `pattern_of`
    value: Any
    outcome: Outcome
    detail: str  # how it was adapted, or what happens without it
    gate: str | None = None  # the feature gate that is off, if that is the cause
    is_about_value: bool = False  # the member has the field, and does not honour this value
    prerequisite: tuple[Prerequisite, str] | None = None  # and what happens without it
    is_tolerated: bool = False  # it is no reason to refuse this write, whatever its outcome

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2].rpartition("/")[2][:64]


def finding_at(view: View, path: str, value: Any, outcome: Outcome, detail: str) -> Finding:
    """`path` is in the member's version."""
    path = view.rename_paths(path) if view.is_added else path
    return Finding(path, pattern_of(path, view.asked_schema), value, outcome, detail)


def pattern_of(path: str, kind: Schema) -> str:
    """The path with [] for any index, and * for keys of the caller's choice and for nested schemas.

    It has only names from the Kubernetes API, so metrics can use it.
    """
    path = _INDEX.sub("[]", path)
    return (_remembered_pattern if len(path) < 200 else _pattern)(path, kind)


def _pattern(path: str, kind: Schema) -> str:
    steps = path.split(".")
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


_remembered_pattern = functools.lru_cache(1024)(_pattern)


def new_or_restated(
    findings: list[Finding], stored: list[Finding], states: Callable[[str], bool]
) -> list[Finding]:
    """Those that a write brings or states again. Only new ones can be a reason to refuse it."""
    known = Counter(map(_identity, stored))
    for finding in findings:
        if known[identity := _identity(finding)]:
            known[identity] -= 1
            finding.is_tolerated = True
    return [each for each in findings if not each.is_tolerated or states(each.name)]


def _identity(finding: Finding) -> tuple[str, str]:
    return finding.pattern, dump_sorted(finding.value)
