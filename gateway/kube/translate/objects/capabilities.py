"""What a release can run with its default feature gates, by the rules and the field history."""

import functools
from typing import NamedTuple

from gateway.kube.schema import history, table
from gateway.kube.translate.objects.findings import Finding
from gateway.kube.translate.rules import RULES
from gateway.kube.translate.rules.model import Outcome, Rule
from gateway.kube.translate.rules.place import CURRENT_MINOR

# Not under skewgate/, so that no earlier release takes one for a setting.
LABEL_PREFIX = "runs.skewgate/"

# The features that get a label on a Cluster, by their gates. The rules give fields and releases.
_LABELLED = {
    "SidecarContainers": "native-sidecars",
    "UserNamespacesSupport": "user-namespaces",
    "PodLevelResources": "pod-level-resources",
    "DynamicResourceAllocation": "resource-claims",
    "GenericEphemeralVolume": "ephemeral-volumes",
    "GRPCContainerProbe": "grpc-probes",
    "EvenPodsSpread": "topology-spread",
    "IndexedJob": "indexed-jobs",
    "JobPodFailurePolicy": "job-failure-policies",
    "CronJobTimeZone": "cronjob-time-zones",
}


class DroppedField(NamedTuple):
    field: str  # such as Container.restartPolicy
    is_stable: bool  # no current cluster can switch it off, so manifests take it for granted


@functools.lru_cache(64)
def dropped_fields(minor: int) -> tuple[DroppedField, ...]:
    """The fields that matter, which current Kubernetes honours and this release does not.

    The best examples come first: those with a label, and then the unsafe ones.
    """
    rules = [
        rule
        for rule in _field_rules()
        if rule.outcome is not Outcome.ADVISORY and minor < _honoured_from(rule) <= CURRENT_MINOR
    ]
    rules.sort(key=lambda rule: (not _label_of(rule), rule.outcome is not Outcome.UNSAFE))
    return tuple(dict.fromkeys(DroppedField(rule.field, _is_stable(rule)) for rule in rules))


def labels_of(minor: int) -> dict[str, bool]:
    """Each label, and whether this release has the feature."""
    return {label: minor >= _honoured_from(rule) for rule, label in _labelled_rules()}


def label_for(finding: Finding) -> str | None:
    """The label that marks the members which would not honour this field."""
    found = (
        label
        for rule, label in _labelled_rules()
        if (rule.name, rule.consequence) == (finding.name, finding.detail)
    )
    return next(found, None)


def _field_rules() -> list[Rule]:
    return [rule for rules in RULES.values() for rule in rules if rule.releases is None]


@functools.cache
def _labelled_rules() -> list[tuple[Rule, str]]:
    return [(rule, label) for rule in _field_rules() if (label := _label_of(rule))]


def _label_of(rule: Rule) -> str | None:
    name = _LABELLED.get(rule.gate.name) if rule.gate else None
    return name and LABEL_PREFIX + name


def _honoured_from(rule: Rule) -> int:
    if rule.gate:
        return rule.gate.on_from or CURRENT_MINOR + 1
    listed_from = history.since(rule.type_name, rule.name)
    return max(listed_from, (history.last_dropped_in(rule.field) or 0) + 1)


def _is_stable(rule: Rule) -> bool:
    if rule.gate:
        return rule.gate.locked_from is not None and rule.gate.locked_from <= CURRENT_MINOR
    keys = filter(None, (table.type_key(each, rule.type_name) for each in _api_versions()))
    fields = (table.named_fields(key).get(rule.name) for key in keys)
    return not any(field and field.gate for field in fields)


@functools.cache
def _api_versions() -> set[str]:
    return {version for version, *_ in table.resources()}
