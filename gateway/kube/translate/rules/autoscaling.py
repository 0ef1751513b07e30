"""Autoscalers."""

from gateway.kube.translate.rules.model import Adaptation, Gate, StandIn, When, lossy, unsafe
from gateway.kube.translate.rules.place import LATER, Place, follow


def _disables_scaling(place: Place) -> bool:
    policies = (follow(place.value, (name, "selectPolicy")) for name in ("scaleDown", "scaleUp"))
    return "Disabled" in policies


def _targets_extensions(place: Place) -> bool:
    return place.value == "extensions/v1beta1" and place.steps[-1] == "scaleTargetRef"


RULES = [
    lossy(
        "HPAScalingRules.tolerance",
        "scaling starts at the cluster's own tolerance",
        Gate("HPAConfigurableTolerance", 35),
    ),
    unsafe(
        "HorizontalPodAutoscalerSpec.behavior",
        "the autoscaler also scales in the direction that is disabled",
        when=When("`selectPolicy: Disabled`", _disables_scaling),
        example={"scaleDown": {"selectPolicy": "Disabled"}},
    ),
    lossy(
        "HorizontalPodAutoscalerSpec.behavior",
        "scaling goes at the cluster's default rates",
        example={"scaleDown": {"stabilizationWindowSeconds": 60}},
    ),
    unsafe(
        "MetricSpec.containerResource",
        "the autoscaler has no such metric to scale by",
        Gate("HPAContainerMetrics", 27, 30),
        example={"name": "cpu", "container": "a"},
    ),
    unsafe(
        "CrossVersionObjectReference.apiVersion",
        "the autoscaler never finds its target",
        when=When("`extensions/v1beta1` in `scaleTargetRef`", _targets_extensions),
        releases=range(16, LATER),
        for_legacy=True,
        adaptation=Adaptation(
            "it is stored as apps/v1, the version that the cluster's controllers know",
            lambda place: StandIn(value="apps/v1"),
            into=("apiVersion",),
            is_recorded=False,
        ),
        example="extensions/v1beta1",
    ),
]
