"""RuntimeClass: both versions have the same fields."""

from gateway.kube.translate.kinds.model import Kind, Representation

V1 = Representation(("node.k8s.io/v1",))
V1BETA1 = Representation(("node.k8s.io/v1beta1",), gated=frozenset({"overhead"}))

KIND = Kind("RuntimeClass", "runtimeclasses", (V1, V1BETA1))
