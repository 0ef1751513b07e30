"""Older ways to say what a newer field says.

Each function takes a field whose value has the right types, and changes nothing. It returns None
if it has no stand-in for that value.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

from gateway.kube.codec.documents import Object, child, elements
from gateway.kube.translate.fields.places import Place, follow

MAX_PORTS_IN_RANGE = 128

_POD_SECCOMP = "seccomp.security.alpha.kubernetes.io/pod"
_CONTAINER_SECCOMP = "container.seccomp.security.alpha.kubernetes.io/"
_CONTAINER_APPARMOR = "container.apparmor.security.beta.kubernetes.io/"
_PROFILES = {"RuntimeDefault": "runtime/default", "Unconfined": "unconfined"}


@dataclass(frozen=True, slots=True)
class StandIn:
    annotations: Object = field(default_factory=dict)  # for the pod, or else for the object
    fields: Object = field(default_factory=dict)  # beside the field
    elements: list[Object] = field(default_factory=list)  # after the field's parent, in its list


MakeStandIn = Callable[[Place], StandIn | None]


def pod_seccomp(place: Place) -> StandIn | None:
    return _profile_annotations(place, [_POD_SECCOMP])


def container_seccomp(place: Place) -> StandIn | None:
    return _for_own_container(place, _CONTAINER_SECCOMP)


def container_apparmor(place: Place) -> StandIn | None:
    return _for_own_container(place, _CONTAINER_APPARMOR)


def pod_apparmor(place: Place) -> StandIn | None:
    """There is no annotation for a whole pod, so each container without a profile gets one."""
    pod = follow(place.root, place.steps[:-1])
    chosen = child(follow(place.root, place.steps[:-2]), "metadata", "annotations")
    keys = [
        f"{_CONTAINER_APPARMOR}{container.get('name')}"
        for container in (*elements(pod, "initContainers"), *elements(pod, "containers"))
        if not child(container, "securityContext", "appArmorProfile")
    ]
    return _profile_annotations(place, [key for key in keys if key not in chosen])


def _for_own_container(place: Place, prefix: str) -> StandIn | None:
    if "ephemeralContainers" in place.steps:
        return None  # they join a running pod, whose profile annotations cannot change
    name = follow(place.root, (*place.steps[:-1], "name"))
    return _profile_annotations(place, [f"{prefix}{name}"]) if name else None


def _profile_annotations(place: Place, keys: list[str]) -> StandIn | None:
    kind, path = place.value.get("type"), place.value.get("localhostProfile")
    profile = f"localhost/{path}" if kind == "Localhost" and path else _PROFILES.get(kind)
    return StandIn(annotations=dict.fromkeys(keys, profile)) if profile else None


def single_ports(place: Place) -> StandIn | None:
    first, last = place.parent.get("port"), place.value
    in_list = isinstance(place.steps[-1], int)
    if not in_list or type(first) is not int or not 0 <= last - first < MAX_PORTS_IN_RANGE:
        return None
    protocol = {"protocol": place.parent["protocol"]} if place.parent.get("protocol") else {}
    return StandIn(elements=[{**protocol, "port": port} for port in range(first + 1, last + 1)])


def single_stack(place: Place) -> StandIn | None:
    prefers_both = place.parent.get("ipFamilyPolicy") == "PreferDualStack"
    families = place.parent.get("ipFamilies")
    return StandIn() if prefers_both and families in (None, ["IPv4"], ["IPv4", "IPv6"]) else None


def tcp_probe(place: Place) -> StandIn | None:
    port = place.value.get("port")
    return StandIn(fields={"tcpSocket": {"port": port}}) if port else None


def sleep_command(place: Place) -> StandIn | None:
    return StandIn(fields={"exec": {"command": ["sleep", str(place.value.get("seconds") or 0)]}})


def one_unavailable(place: Place) -> StandIn | None:
    """Beside a surge, maxUnavailable is zero. Without one, the member refuses zero."""
    is_zero = place.parent.get("maxUnavailable", 0) in (0, "0%")
    return StandIn(fields={"maxUnavailable": 1}) if is_zero else None
