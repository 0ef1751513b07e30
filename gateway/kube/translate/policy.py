"""What one cluster's settings make of findings: a refusal, or Warnings on the member's answer."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from gateway.config.translate import Translate
from gateway.http.messages import Header, Response
from gateway.kube.api.status import warning
from gateway.kube.api.subrequests import succeeded
from gateway.kube.codec.documents import Object, child
from gateway.kube.translate.objects.capabilities import label_for
from gateway.kube.translate.objects.findings import Finding
from gateway.kube.translate.objects.refusals import (
    MAX_CAUSES,
    MAX_FIELD_LENGTH,
    WrittenObject,
    invalid,
    refused,
)
from gateway.kube.translate.rules.model import Outcome

ALLOW_ANNOTATION = "skewgate/allow-lossy"
KARMADA_LABEL = "karmada.io/managed"  # on all that Karmada propagates

MAX_WARNINGS = 20  # each in a header of its own. One more names all other fields


@dataclass(frozen=True, slots=True)
class LossPolicy:
    cluster: str
    settings: Translate

    def enforce(self, subject: WrittenObject, obj: Object, findings: list[Finding]) -> None:
        """Raises Refusal, with all the fields that stand in the way."""
        if in_the_way := _distinct(self.refusing(obj, findings)):
            is_propagated = child(obj, "metadata", "labels").get(KARMADA_LABEL) == "true"
            causes = [(each.path, self._refusal(each, is_propagated)) for each in in_the_way]
            response = invalid(subject.named_by(obj), causes)
            raise refused(replace(response, fields=_patterns(in_the_way)))

    def refusing(self, obj: Object, findings: list[Finding]) -> list[Finding]:
        """What is allowed is a field's name, or the end of its path."""
        allowed = tuple(map(_dotted, (*self.settings.allow, *_allowed_by(obj))))
        outcomes = {Outcome.UNSAFE, Outcome.LOSSY if self.settings.lossy == "reject" else None}
        severe = (each for each in findings if each.outcome in outcomes and not each.is_tolerated)
        return [each for each in severe if not _dotted(each.path).endswith(allowed)]

    def report(
        self, response: Response, subject: WrittenObject, findings: list[Finding]
    ) -> Response:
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
        lost = [each for each in distinct if each.outcome in (Outcome.LOSSY, Outcome.UNSAFE)]
        advisory = [each for each in distinct if each.outcome is Outcome.ADVISORY]
        verdict = "lossy" if lost else "advisory" if advisory else "adapted"
        fields = _patterns(lost or distinct)
        return replace(response, verdict=verdict, fields=fields, object_name=subject.name)

    def _refusal(self, finding: Finding, is_propagated: bool) -> str:
        what = "this value" if finding.is_about_value else "this field"
        text = self._cannot_honour(what, finding)
        if finding.detail:
            text += f", so {finding.detail}"
        setting = "add it to translate.allow"
        if finding.outcome is Outcome.LOSSY:
            setting += " or set translate.lossy: warn"
        annotation = f"annotate the object with {ALLOW_ANNOTATION}: {finding.name}"
        steer = f"{self._steering(finding)}, or " if is_propagated else ""
        return f"{text}; {steer}do without it, or {annotation}, or {setting} in the gateway"

    def _steering(self, finding: Finding) -> str:
        """NotIn also matches a Cluster without the label, as a current member may be."""
        place, exclude = "in its PropagationPolicy's clusterAffinity", f"exclude: [{self.cluster}]"
        if not (label := label_for(finding)):
            return f"{place} set {exclude}"
        expression = f"{{key: {label}, operator: NotIn, values: ['false']}}"
        # A label follows the release's default, and the member may have switched the gate off.
        otherwise = "" if finding.gate is None else f" ({exclude} if its label says true)"
        return f"{place} set labelSelector: {{matchExpressions: [{expression}]}}{otherwise}"

    def _warning(self, finding: Finding, is_stored: bool) -> Header:
        path = finding.path[-MAX_FIELD_LENGTH:]
        if finding.outcome is Outcome.ADAPTED:
            return warning(f"adapted {path} for cluster {self.cluster}: {finding.detail}")
        consequence = finding.detail or "the value has no effect"
        if not (is_stored or finding.is_about_value):
            consequence = "it judged the object without this field"
        return warning(f"{self._cannot_honour(path, finding)}: {consequence}")

    def _cannot_honour(self, what: str, finding: Finding) -> str:
        gate = " ".join(filter(None, ("feature gate", finding.gate)))
        unless = "" if finding.gate is None else f" unless its {gate} is on"
        return f"cluster {self.cluster} cannot honour {what}{unless}"


def _allowed_by(obj: Object) -> list[str]:
    listed = child(obj, "metadata", "annotations").get(ALLOW_ANNOTATION)
    return re.findall(r"[^,\s]+", listed)[:MAX_CAUSES] if isinstance(listed, str) else []


def _dotted(path: str) -> str:
    """With a dot before each name and no indexes, so that `endswith` compares whole names."""
    return "." + re.sub(r"\[\d*\]", "", path).replace("/", ".")


def _distinct(findings: Iterable[Finding]) -> list[Finding]:
    """A field that many elements of a list have is reported for the first of them."""
    firsts: dict[tuple[str, str, Outcome], Finding] = {}
    for finding in findings:
        firsts.setdefault((finding.pattern, finding.name, finding.outcome), finding)
    return list(firsts.values())


def _patterns(findings: list[Finding]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(finding.pattern for finding in findings))
