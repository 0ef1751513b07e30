"""Ingresses, NetworkPolicies and EndpointSlices."""

from gateway.kube.codec.documents import child
from gateway.kube.translate.rules.model import (
    ALWAYS,
    Adaptation,
    Gate,
    StandIn,
    When,
    advisory,
    is_,
    lossy,
    repeats,
    unsafe,
)
from gateway.kube.translate.rules.place import Place

MAX_PORTS_IN_RANGE = 128
CLASS_ANNOTATION = "kubernetes.io/ingress.class"

_REPEATS_CLASS = When(
    f"the same as the annotation `{CLASS_ANNOTATION}`",
    lambda place: place.value == child(place.root, "metadata", "annotations").get(CLASS_ANNOTATION),
)


def _single_ports(place: Place) -> StandIn | None:
    first, last = place.parent.get("port"), place.value
    in_list = isinstance(place.steps[-1], int)
    if not in_list or type(first) is not int or not 0 <= last - first < MAX_PORTS_IN_RANGE:
        return None
    protocol = {"protocol": place.parent["protocol"]} if place.parent.get("protocol") else {}
    return StandIn(elements=[{**protocol, "port": port} for port in range(first + 1, last + 1)])


RULES = [
    advisory(
        "Endpoint.hints",
        "traffic goes to the endpoints of all zones alike",
        Gate("TopologyAwareHints", 24, 33),
        example={"forZones": [{"name": "a"}]},
    ),
    lossy(
        "Endpoint.nodeName",
        "proxies do not know the endpoint's node",
        Gate("EndpointSliceNodeName", 21, 21),
    ),
    advisory(
        "EndpointConditions.serving",
        "it counts as serving only while it is ready",
        Gate("EndpointSliceTerminatingCondition", 22, 26),
        done_anyway=ALWAYS,
    ),
    lossy(
        "EndpointConditions.terminating",
        "proxies cannot tell that the endpoint is terminating",
        Gate("EndpointSliceTerminatingCondition", 22, 26),
        done_anyway=is_(False),
    ),
    lossy(
        "HTTPIngressPath.pathType",
        "longer paths that start with this one match too",
        when=is_("Exact"),
        example="Exact",
    ),
    advisory(
        "HTTPIngressPath.pathType",
        "its ingress controller decides how paths match",
        done_anyway=is_("ImplementationSpecific"),
        example="Prefix",
    ),
    unsafe("IngressBackend.resource", "the backend is empty"),
    unsafe(
        "IngressClassParametersReference.namespace",
        "the controller looks for a cluster-wide object of that name",
        Gate("IngressClassNamespacedParams", 22, 23),
    ),
    unsafe(
        "IngressClassParametersReference.scope",
        "the controller looks for a cluster-wide object of that name",
        Gate("IngressClassNamespacedParams", 22, 23),
        done_anyway=is_("Cluster"),
        example="Namespace",
    ),
    lossy(
        "IngressSpec.ingressClassName",
        "the class in the annotation counts",
        done_anyway=_REPEATS_CLASS,
    ),
    lossy(
        "IngressSpec.ingressClassName",
        "the member refuses a class that is given in both places",
        when=_REPEATS_CLASS,
        releases=range(18, 28),
        adaptation=Adaptation(
            "only the annotation with the same class is stored", lambda place: StandIn()
        ),
    ),
    unsafe(
        "NetworkPolicyPort.endPort",
        "the rule covers only the first port of the range",
        Gate("NetworkPolicyEndPort", 22, 25),
        done_anyway=repeats("port"),
        adaptation=Adaptation(
            f"a range of up to {MAX_PORTS_IN_RANGE} ports is written as single ports", _single_ports
        ),
        example=82,
    ),
]
