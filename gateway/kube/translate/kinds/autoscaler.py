"""HorizontalPodAutoscaler: v2 is v2beta2 under a new name."""

from gateway.kube.translate.kinds.model import Kind, Shape

KIND = Kind(
    "HorizontalPodAutoscaler",
    "horizontalpodautoscalers",
    (Shape(("autoscaling/v2", "autoscaling/v2beta2")),),
)
