"""RuntimeClass: both versions are spelled alike."""

from gateway.kube.translate.kinds.model import Kind, Shape

V1 = Shape(("node.k8s.io/v1",))
V1BETA1 = Shape(("node.k8s.io/v1beta1",), gated=frozenset({"overhead"}))

KIND = Kind("RuntimeClass", "runtimeclasses", (V1, V1BETA1))
