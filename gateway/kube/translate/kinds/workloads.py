"""Deployments and the other workloads: their beta versions have other defaults.

Two of their fields became annotations, which current controllers still read. A delete that names no
policy orphans the dependents in every beta version.
"""

import re

from gateway.kube.codec.documents import Object, child, drop_if_empty, ensure
from gateway.kube.translate.kinds.model import Conversion, Edit, Kind, Representation, set_defaults

ROLLBACK_TO = "deprecated.deployment.rollback.to"
TEMPLATE_GENERATION = "deprecated.daemonset.template.generation"
UNLIMITED = 2**31 - 1
# The kinds that have a pod template, and a controller that makes pods or Jobs from it.
WORKLOAD_KINDS = (
    *("CronJob", "DaemonSet", "Deployment", "Job"),
    *("ReplicaSet", "ReplicationController", "StatefulSet"),
)


def _selector_and_labels(workload: Object) -> None:
    if labels := child(workload, "spec", "template", "metadata", "labels"):
        set_defaults(workload["spec"], selector={"matchLabels": dict(labels)})
        if not child(workload, "metadata").get("labels"):
            ensure(workload, "metadata")["labels"] = dict(labels)


def _extensions_deployment(deployment: Object) -> None:
    _selector_and_labels(deployment)
    spec = child(deployment, "spec")
    set_defaults(spec, revisionHistoryLimit=UNLIMITED, progressDeadlineSeconds=UNLIMITED)
    if child(spec, "strategy").get("type") in (None, "", "RollingUpdate"):
        set_defaults(ensure(spec, "strategy", "rollingUpdate"), maxUnavailable=1, maxSurge=1)


def _v1beta1_deployment(deployment: Object) -> None:
    _selector_and_labels(deployment)
    set_defaults(child(deployment, "spec"), revisionHistoryLimit=2)


def _updated_on_delete(workload: Object) -> None:
    _selector_and_labels(workload)
    set_defaults(ensure(child(workload, "spec"), "updateStrategy"), type="OnDelete")


def _pop_number(workload: Object, annotation: str) -> int | None:
    """An annotation that holds no number stays."""
    text = child(workload, "metadata", "annotations").get(annotation)
    if "spec" not in workload or not re.fullmatch(r"-?[0-9]{1,18}", str(text)):
        return None
    number = int(workload["metadata"]["annotations"].pop(annotation))
    drop_if_empty(workload["metadata"], "annotations")
    return number


def _rollback_to_annotation(deployment: Object) -> None:
    if isinstance(child(deployment, "spec").get("rollbackTo"), dict):
        revision = deployment["spec"].pop("rollbackTo").get("revision") or 0
        ensure(deployment, "metadata", "annotations")[ROLLBACK_TO] = str(revision)


def _rollback_from_annotation(deployment: Object) -> None:
    if (revision := _pop_number(deployment, ROLLBACK_TO)) is not None:
        child(deployment, "spec")["rollbackTo"] = {"revision": revision} if revision else {}


def _generation_to_annotation(daemon_set: Object) -> None:
    if generation := child(daemon_set, "spec").pop("templateGeneration", None):
        ensure(daemon_set, "metadata", "annotations")[TEMPLATE_GENERATION] = str(generation)


def _generation_from_annotation(daemon_set: Object) -> None:
    if generation := _pop_number(daemon_set, TEMPLATE_GENERATION):
        child(daemon_set, "spec")["templateGeneration"] = generation


_UNCHANGED = (Conversion(), Conversion())
_ROLLBACK = (Conversion(_rollback_to_annotation), Conversion(_rollback_from_annotation))
_GENERATION = (Conversion(_generation_to_annotation), Conversion(_generation_from_annotation))


def _v1beta1(
    group: str, defaults: Edit, conversions: tuple[Conversion, Conversion] = _UNCHANGED
) -> Representation:
    return Representation(
        (f"{group}/v1beta1",),
        *conversions,
        propagation="Orphan",
        fill_on_write=defaults,
        immutable=("selector",),
    )


V1 = Representation(("apps/v1",))
V1BETA2 = Representation(("apps/v1beta2",), propagation="Orphan")
_SCALABLE = ("status", "scale")

DEPLOYMENT = Kind(
    "Deployment",
    "deployments",
    (
        V1,
        V1BETA2,
        _v1beta1("apps", _v1beta1_deployment, _ROLLBACK),
        _v1beta1("extensions", _extensions_deployment, _ROLLBACK),
    ),
    subresources=_SCALABLE,
)
DAEMON_SET = Kind(
    "DaemonSet",
    "daemonsets",
    (V1, V1BETA2, _v1beta1("extensions", _updated_on_delete, _GENERATION)),
)
REPLICA_SET = Kind(
    "ReplicaSet",
    "replicasets",
    (V1, V1BETA2, _v1beta1("extensions", _selector_and_labels)),
    subresources=_SCALABLE,
)
STATEFUL_SET = Kind(
    "StatefulSet",
    "statefulsets",
    (V1, V1BETA2, _v1beta1("apps", _updated_on_delete)),
    subresources=_SCALABLE,
)
CRON_JOB = Kind(
    "CronJob",
    "cronjobs",
    (Representation(("batch/v1",)), Representation(("batch/v1beta1",), propagation="Orphan")),
)
