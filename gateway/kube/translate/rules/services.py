"""Services."""

from gateway.kube.translate.rules.model import (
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


def _or_without_address(usual: When) -> When:
    """A Service that is given no address at all gets both families by default."""

    def holds(place: Place) -> bool:
        spec = place.parent
        return usual.holds(place) or (spec.get("clusterIP") == "None" and not spec.get("selector"))

    return When(f"{usual.description}, or any on a headless Service with no selector", holds)


def _single_stack(place: Place) -> StandIn | None:
    prefers_both = place.parent.get("ipFamilyPolicy") == "PreferDualStack"
    families = place.parent.get("ipFamilies")
    return StandIn() if prefers_both and families in (None, ["IPv4"], ["IPv4", "IPv6"]) else None


_ONE_FAMILY = Adaptation(
    "PreferDualStack falls back to one address family", _single_stack, is_recorded=False
)

RULES = [
    lossy(
        "LoadBalancerIngress.ipMode",
        "nodes send traffic for the address straight to the pods",
        done_anyway=is_("VIP"),
    ),
    advisory(
        "ServicePort.appProtocol",
        "proxies are not told the protocol",
        Gate("ServiceAppProtocol", 19, 20),
        also=["EndpointPort.appProtocol"],
    ),
    unsafe(
        "ServiceSpec.allocateLoadBalancerNodePorts",
        "a port is opened on every node",
        Gate("ServiceLBNodePortControl", 22, 24),
        done_anyway=is_(True),
        example=False,
    ),
    unsafe(
        "ServiceSpec.clusterIPs",
        "the Service gets other addresses",
        done_anyway=repeats("clusterIP", lambda address: [address]),
        example=["None"],
    ),
    unsafe(
        "ServiceSpec.internalTrafficPolicy",
        "traffic for the local node goes to any node",
        Gate("ServiceInternalTrafficPolicy", 22, 26),
        done_anyway=is_("Cluster"),
        example="Local",
    ),
    unsafe(
        "ServiceSpec.ipFamilies",
        "the Service gets one address, of the cluster's own family",
        Gate("IPv6DualStack", 21, 23),
        done_anyway=_or_without_address(is_(["IPv4"])),
        adaptation=_ONE_FAMILY,
        example=["IPv6"],
    ),
    unsafe(
        "ServiceSpec.ipFamilyPolicy",
        "the Service gets one address, of the cluster's own family",
        Gate("IPv6DualStack", 21, 23),
        done_anyway=_or_without_address(is_("SingleStack")),
        adaptation=_ONE_FAMILY,
        example="PreferDualStack",
    ),
    unsafe(
        "ServiceSpec.loadBalancerClass",
        "the default load balancer, which may be public, exposes it",
        Gate("ServiceLoadBalancerClass", 22, 24),
    ),
    advisory(
        "ServiceSpec.trafficDistribution",
        "traffic goes to all endpoints alike",
        Gate("ServiceTrafficDistribution", 31, 33),
        example="PreferClose",
    ),
]
