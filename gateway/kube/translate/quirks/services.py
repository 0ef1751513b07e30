"""Services on old members, which neither keep nor release what they have allocated to one.

An update that leaves out `clusterIP` is refused there, one that leaves out a `nodePort` or the
`ipFamilyPolicy` gets another, and a change of type is refused until the fields of the former type
are cleared. They also answer a delete with a Status, on which the Python client raises although the
Service is gone.
"""

from gateway.http.messages import Request, Response
from gateway.http.negotiation import media_type
from gateway.http.stream import Handler
from gateway.kube.api.paths import without_query
from gateway.kube.api.request_info import request_info
from gateway.kube.api.subrequests import ask, get, object_in, succeeded, with_new_body
from gateway.kube.codec.documents import Object, child, dump, elements, ensure
from gateway.kube.codec.media_types import JSON
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.quirks.model import Quirk, Sent

AS_TODAY_FROM = 23  # the minor release

_HAS_FAMILY_POLICY_FROM = 20
_WITH_NODE_PORTS = ("NodePort", "LoadBalancer")


def _depends_on_stored(sent: Sent, view: View) -> bool:
    verb, document = sent.verb, sent.document
    if sent.to_status:
        return False
    if verb != "update" or not isinstance(document, dict):
        return verb == "patch" and (not isinstance(document, dict) or "spec" in document)
    spec = child(document, "spec")
    is_plain = spec.get("type") in (None, "ClusterIP") and not spec.get("externalTrafficPolicy")
    has_node_ports = any(port.get("nodePort") for port in elements(spec, "ports"))
    is_conditional = child(document, "metadata").get("resourceVersion")
    if view.facts.minor >= _HAS_FAMILY_POLICY_FROM and not spec.get("ipFamilyPolicy"):
        return True
    return not (is_plain and spec.get("clusterIP") and is_conditional) or has_node_ports


def _update_as_today(service: Object, stored: Object | None, sent: Sent) -> None:
    if stored is None:
        return
    spec, old = child(service, "spec"), child(stored, "spec")
    ports, old_ports = elements(spec, "ports"), elements(old, "ports")
    if spec.get("type") != "ExternalName":
        _keep(spec, old, "clusterIP", "clusterIPs", "ipFamilyPolicy")
    elif old.get("type") != "ExternalName":
        _release(spec, old, "clusterIP", "clusterIPs", "ipFamilies", "ipFamilyPolicy")

    in_use = {port.get("nodePort") for port in ports if type(port.get("nodePort")) is int}
    if spec.get("type") in _WITH_NODE_PORTS:
        free = {p.get("name", ""): p for p in old_ports if p.get("nodePort") not in in_use}
        for port in ports:
            _keep(port, free.get(str(port.get("name") or ""), {}), "nodePort")
    elif old.get("type") in _WITH_NODE_PORTS:
        if in_use - {0} <= {port.get("nodePort") for port in old_ports}:
            for port in ports:
                port.pop("nodePort", None)
        if not spec.get("externalIPs") or spec.get("externalTrafficPolicy") == "Cluster":
            _release(spec, old, "externalTrafficPolicy")

    is_balanced = spec.get("type") == "LoadBalancer"
    is_checked = is_balanced and spec.get("externalTrafficPolicy") == "Local"
    (_keep if is_checked else _release)(spec, old, "healthCheckNodePort")
    if not is_balanced:
        _release(spec, old, "allocateLoadBalancerNodePorts", "loadBalancerClass")
    _keep(ensure(service, "metadata"), child(stored, "metadata"), "resourceVersion")


QUIRK = Quirk(lambda view: view.facts.minor < AS_TODAY_FROM, _update_as_today, _depends_on_stored)


def _keep(new: Object, old: Object, *names: str) -> None:
    new.update({name: old[name] for name in names if name in old and not new.get(name)})


def _release(new: Object, old: Object, *names: str) -> None:
    """A value that the caller has changed stays, for the member to refuse."""
    for name in names:
        if name in new and new[name] == old.get(name):
            del new[name]


async def delete_service(member: Handler, request: Request) -> Response:
    """The answer has the Service: only its identity, for a caller who may not read it."""
    before = await get(member, request, without_query(request.target))
    response = await ask(member, request)
    if not succeeded(response) or media_type(response.headers) != JSON:
        return response
    status = object_in(response)
    if status.get("kind") != "Status":
        return response  # a finalizer keeps it for now
    info, uid = request_info(request), child(status, "details").get("uid")
    service = object_in(before) if succeeded(before) else {}
    if child(service, "metadata").get("uid") != uid:
        metadata = {"name": info.name, "namespace": info.namespace, "uid": uid}
        service = {"apiVersion": "v1", "kind": "Service", "metadata": metadata}
    return with_new_body(response, dump(service))
