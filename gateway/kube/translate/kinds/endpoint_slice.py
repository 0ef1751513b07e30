"""EndpointSlice: v1 took the zone and the node out of each endpoint's topology.

What is left of the topology can be read in v1, as deprecatedTopology, but not written.
"""

from collections.abc import Iterator

from gateway.kube.codec.documents import (
    Object,
    child,
    drop_if_empty,
    elements,
    ensure,
    numbered,
    rename,
)
from gateway.kube.schema.model import Schema
from gateway.kube.translate.kinds.model import (
    Conversion,
    Inexpressible,
    Kind,
    Representation,
    Workaround,
)
from gateway.kube.translate.rules.model import Outcome

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"


def _to_v1(endpoint_slice: Object) -> None:
    for endpoint in elements(endpoint_slice, "endpoints"):
        topology = child(endpoint, "topology")
        if ZONE in topology:
            endpoint["zone"] = topology.pop(ZONE)
        if topology.get(HOSTNAME) == endpoint.get("nodeName"):
            topology.pop(HOSTNAME, None)
        drop_if_empty(endpoint, "topology")
        rename(endpoint, "topology", "deprecatedTopology")


def _from_v1(endpoint_slice: Object) -> None:
    for endpoint in elements(endpoint_slice, "endpoints"):
        rename(endpoint, "deprecatedTopology", "topology")
        if (zone := endpoint.pop("zone", None)) is not None:
            ensure(endpoint, "topology")[ZONE] = zone
        if (node := endpoint.get("nodeName")) is not None:
            ensure(endpoint, "topology").setdefault(HOSTNAME, node)


# A v1beta1 member that lacks nodeName has the hostname label, which `_from_v1` has already set.


def _node_to_topology(endpoint_slice: Object, schema: Schema) -> bool:
    if schema.has("endpoints", "nodeName"):
        return False
    moved = False
    for endpoint in elements(endpoint_slice, "endpoints"):
        node = endpoint.get("nodeName")
        if node and node == child(endpoint, "topology").get(HOSTNAME):
            del endpoint["nodeName"]
            moved = True
    return moved


def _node_from_topology(endpoint_slice: Object) -> None:
    for endpoint in elements(endpoint_slice, "endpoints"):
        if node := child(endpoint, "topology").get(HOSTNAME):
            endpoint.setdefault("nodeName", node)


# A v1 member would drop the hostname label, and has nodeName for it.


def _hostname_to_node(endpoint_slice: Object, schema: Schema) -> bool:
    endpoints = elements(endpoint_slice, "endpoints")
    caller_uses_node_name = any(endpoint.get("nodeName") for endpoint in endpoints)
    moved = False
    for endpoint in endpoints:
        topology = child(endpoint, "deprecatedTopology")
        if topology.get(HOSTNAME) and not endpoint.get("nodeName"):
            endpoint["nodeName"] = topology.pop(HOSTNAME)
            drop_if_empty(endpoint, "deprecatedTopology")
            moved = True
    return moved and not caller_uses_node_name


def _hostname_from_node(endpoint_slice: Object) -> None:
    for endpoint in elements(endpoint_slice, "endpoints"):
        if node := endpoint.pop("nodeName", None):
            ensure(endpoint, "deprecatedTopology")[HOSTNAME] = node


def _other_topology(endpoint_slice: Object) -> Iterator[Inexpressible]:
    for index, endpoint in numbered(endpoint_slice, "endpoints"):
        if "deprecatedTopology" in endpoint:
            location = ("endpoints", index, "deprecatedTopology")
            yield Inexpressible(location, Outcome.LOSSY, "proxies do not see these labels")


V1 = Representation(
    ("discovery.k8s.io/v1",),
    inexpressible=_other_topology,
    workarounds=(Workaround("endpoints", "nodeName", _hostname_to_node, _hostname_from_node),),
)

V1BETA1 = Representation(
    ("discovery.k8s.io/v1beta1",),
    to_newest=Conversion(
        _to_v1, paths=((r"(?<=\]\.)topology\b", "zone, nodeName or deprecatedTopology"),)
    ),
    from_newest=Conversion(
        _from_v1, paths=((r"(?<=\]\.)(deprecatedTopology|zone)\b", "topology"),)
    ),
    workarounds=(Workaround("endpoints", "topology", _node_to_topology, _node_from_topology),),
)

KIND = Kind("EndpointSlice", "endpointslices", (V1, V1BETA1))
