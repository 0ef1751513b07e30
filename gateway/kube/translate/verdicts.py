"""Telling a caller that a write is invalid, or will not mean all that it says."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from gateway.config.translate import Translate
from gateway.http.messages import Header, Response
from gateway.kube.api.status import status_response, warning
from gateway.kube.api.subrequests import Refusal, succeeded
from gateway.kube.codec.documents import Object, child
from gateway.kube.translate.fields.findings import Finding, Outcome

ALLOW_ANNOTATION = "skewgate/allow-lossy"

MAX_CAUSES = 100
MAX_WARNINGS = 20  # each in a header of its own. One more names all other fields
MAX_FIELD_LENGTH = 256


@dataclass(frozen=True, slots=True)
class Subject:
    """The object that a write is about."""

    api_version: str
    kind: str
    name: str = ""

    def named_by(self, obj: Any) -> "Subject":
        """A create has the name only in its body."""
        if self.name or not isinstance(obj, dict):
            return self
        metadata = child(obj, "metadata")
        name = metadata.get("name") or metadata.get("generateName") or ""
        return replace(self, name=str(name)[:253])


class Refused(Refusal):
    """The gateway's own refusal of a write, which the member has not seen."""

    def __init__(self, response: Response) -> None:
        super().__init__(replace(response, verdict="refused"))


@dataclass(frozen=True, slots=True)
class Policy:
    """What one cluster's settings make of findings."""

    cluster: str
    settings: Translate

    def enforce(self, subject: Subject, obj: Object, findings: list[Finding]) -> None:
        """Raises Refused, with all the fields that stand in the way."""
        allowed = tuple(map(_names, (*self.settings.allow, *_allowed_by(obj))))
        refused = _distinct(each for each in findings if self._refuses(each, allowed))
        if refused:
            causes = [(each.path, self._refusal(each)) for each in refused]
            response = invalid(subject.named_by(obj), causes)
            raise Refused(replace(response, fields=_patterns(refused)))

    def report(self, response: Response, subject: Subject, findings: list[Finding]) -> Response:
        """Add Warnings to the member's answer. They may also be what explains its 422."""
        if not findings or not (succeeded(response) or response.status == 422):
            return response
        distinct = _distinct(findings)
        headers = [self._warning(each, succeeded(response)) for each in distinct[:MAX_WARNINGS]]
        if others := distinct[MAX_WARNINGS:]:
            names = sorted({each.name for each in others})[:MAX_CAUSES]
            headers.append(warning(f"cluster {self.cluster} also lacks {', '.join(names)}"))
        response = replace(response, headers=[*response.headers, *headers])
        if not succeeded(response):
            return response
        lost = [each for each in distinct if each.outcome is not Outcome.ADAPTED]
        verdict, fields = "lossy" if lost else "adapted", _patterns(lost or distinct)
        return replace(response, verdict=verdict, fields=fields, object_name=subject.name)

    def _refuses(self, finding: Finding, allowed: tuple[str, ...]) -> bool:
        """An entry of `allowed` is a field's name, or the end of its path."""
        if _names(finding.path).endswith(allowed):
            return False
        is_lossy = finding.outcome is Outcome.LOSSY and self.settings.lossy == "reject"
        return is_lossy or finding.outcome is Outcome.UNSAFE

    def _refusal(self, finding: Finding) -> str:
        text = self._cannot_honour("this field", finding)
        if finding.outcome is Outcome.UNSAFE and not finding.detail:
            return f"{text}; do without it"  # the rest is invalid alone, so allowing it is no help
        if finding.is_unknown:
            text += "; check its spelling, as the gateway does not know it either"
        elif finding.detail:
            text += f", so {finding.detail}"
        setting = "add it to translate.allow"
        if finding.outcome is Outcome.LOSSY:
            setting += " or set translate.lossy: warn"
        annotation = f"annotate the object with {ALLOW_ANNOTATION}: {finding.name}"
        return f"{text}; do without it, or {annotation}, or {setting} in the gateway"

    def _warning(self, finding: Finding, stored: bool) -> Header:
        path = finding.path[-MAX_FIELD_LENGTH:]
        if finding.outcome is Outcome.ADAPTED:
            return warning(f"adapted {path} for cluster {self.cluster}: {finding.detail}")
        if finding.is_unknown and not finding.carried:
            return servers_warning(unknown_field(path))
        if not stored:
            outcome = "it judged the object without this field"
        elif finding.carried:
            outcome = finding.detail or "the value is kept, but has no effect"
        else:
            outcome = finding.detail or "the value is dropped"
        return warning(f"{self._cannot_honour(path, finding)}: {outcome}")

    def _cannot_honour(self, what: str, finding: Finding) -> str:
        unless = f" unless its feature gate {finding.gate} is on" if finding.gate else ""
        return f"cluster {self.cluster} cannot honour {what}{unless}"


def invalid(subject: Subject, causes: list[tuple[str, str]]) -> Response:
    """The 422 that an API server makes of these fields and messages."""
    kind, group = subject.kind, subject.api_version.rpartition("/")[0]
    shown = [(path[:MAX_FIELD_LENGTH], message) for path, message in causes[:MAX_CAUSES]]
    listed = ", ".join(f"{path}: {message}" for path, message in shown)
    details: dict[str, object] = {
        "name": subject.name,
        "group": group,
        "kind": kind,
        "causes": [{"reason": "FieldValueInvalid", "field": f, "message": m} for f, m in shown],
    }
    qualified = f"{kind}.{group}" if group else kind
    response = status_response(422, f'{qualified} "{subject.name}" is invalid: {listed}', details)
    return replace(response, object_name=subject.name)


def unknown_field(path: str) -> str:
    return f'unknown field "{path[:MAX_FIELD_LENGTH]}"'


def servers_warning(text: str) -> Header:
    """A Warning in the very words of a current server, so without the gateway's name."""
    name, value = warning(text[: 2 * MAX_FIELD_LENGTH])
    return name, value.replace(b"skewgate: ", b"", 1)


def _allowed_by(obj: Object) -> list[str]:
    listed = child(obj, "metadata", "annotations").get(ALLOW_ANNOTATION)
    return re.findall(r"[^,\s]+", listed)[:MAX_CAUSES] if isinstance(listed, str) else []


def _names(path: str) -> str:
    return "." + re.sub(r"\[\d*\]", "", path)


def _distinct(findings: Iterable[Finding]) -> list[Finding]:
    """A field that many elements of a list have is reported for the first of them."""
    firsts: dict[tuple[str, Outcome], Finding] = {}
    for finding in findings:
        key = re.sub(r"\[\d+\]", "[]", finding.path) if finding.is_unknown else finding.pattern
        firsts.setdefault((key, finding.outcome), finding)
    return list(firsts.values())


def _patterns(findings: list[Finding]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(finding.pattern for finding in findings))
