"""IngressClass: both versions have the same fields."""

from gateway.kube.translate.kinds.model import Kind, Representation, one_of

KIND = Kind(
    "IngressClass",
    "ingressclasses",
    (Representation(("networking.k8s.io/v1", "networking.k8s.io/v1beta1")),),
    harmless={"spec.parameters.scope": one_of("Cluster")},
)
