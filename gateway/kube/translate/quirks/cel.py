"""CEL rules of a CRD that an old member cannot compile, as each release adds to the language.

Only the member can tell which those are. Its refusal names them, and the CRD goes again without.
"""

import re

from gateway.kube.codec.documents import Object, child, elements
from gateway.kube.translate.objects.findings import Finding, finding_at
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.model import Outcome
from gateway.kube.translate.rules.place import CURRENT_MINOR, Steps, follow, path_of

RULES = "x-kubernetes-validations"

_RULE = re.compile(
    rf"spec\.(?:validation|versions\[(\d+)\]\.schema)\.(openAPIV3Schema.*?)\.{RULES}\[(\d+)\]"
    r"\.(?:rule|messageExpression)"
)
_STEP = re.compile(r"\[([^\]]*)\]|([^.\[]+)")
_TOO_NEW = re.compile(
    r"undeclared reference|undefined field|reserved identifier|no matching overload"
    r"|unsupported syntax|Syntax error: .*'\.?\?'|estimated .*cost"
)


def may_be_refused(view: View, body: bytes) -> bool:
    is_old_crd = view.kind.name == "CustomResourceDefinition" and view.facts.minor < CURRENT_MINOR
    return is_old_crd and RULES.encode() in body


def remove_refused(view: View, definition: Object, causes: list[Object]) -> list[Finding]:
    """Take out the rules that a 422 names."""
    refused: dict[Steps, None] = {}
    for cause in causes:
        match = _RULE.fullmatch(str(cause.get("field")))
        if match and _TOO_NEW.search(str(cause.get("message"))):
            within = [key or name for key, name in _STEP.findall(match[2])]
            count = len(elements(child(definition, "spec"), "versions"))
            for version in [int(match[1])] if match[1] else range(count):  # equal ones share a path
                refused["spec", "versions", version, "schema", *within, RULES, int(match[3])] = None
    findings = []
    for steps in sorted(refused, key=lambda steps: steps[-1], reverse=True):
        if rule := follow(definition, steps):
            del follow(definition, steps[:-1])[steps[-1]]
            detail = "it cannot compile this rule, which is left out and not enforced"
            findings.append(finding_at(view, path_of(steps[:-1]), rule, Outcome.ADVISORY, detail))
    return findings
