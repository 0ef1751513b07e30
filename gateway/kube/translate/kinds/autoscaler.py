"""HorizontalPodAutoscaler: v2 leaves out two empty status fields that v2beta2 requires."""

from gateway.kube.codec.documents import Object, child
from gateway.kube.translate.kinds.model import Conversion, Kind, Representation

_EMPTY_STATUS = {"currentReplicas": 0, "conditions": None}


def _to_v2(autoscaler: Object) -> None:
    status = child(autoscaler, "status")
    for name, empty in _EMPTY_STATUS.items():
        if status.get(name) == empty:
            status.pop(name, None)


def _from_v2(autoscaler: Object) -> None:
    status = child(autoscaler, "status")
    if {"desiredReplicas", "currentMetrics"} <= status.keys():  # whole, and not a part to apply
        for name, empty in _EMPTY_STATUS.items():
            status.setdefault(name, empty)


V2 = Representation(("autoscaling/v2",))
V2BETA2 = Representation(
    ("autoscaling/v2beta2",), to_newest=Conversion(_to_v2), from_newest=Conversion(_from_v2)
)

KIND = Kind(
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
    (V2, V2BETA2),
    essential=frozenset({"spec.metrics[].containerResource"}),
)
