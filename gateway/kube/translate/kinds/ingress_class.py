"""IngressClass: both versions are spelled alike."""

from gateway.kube.translate.kinds.model import Kind, Shape, one_of

KIND = Kind(
    "IngressClass",
    "ingressclasses",
    (Shape(("networking.k8s.io/v1", "networking.k8s.io/v1beta1")),),
    harmless={"spec.parameters.scope": one_of("Cluster")},
)
