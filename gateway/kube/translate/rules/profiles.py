"""Seccomp and AppArmor profiles, which were annotations before they were fields."""

from functools import partial

from gateway.kube.codec.documents import child, elements
from gateway.kube.translate.rules.model import Adaptation, Gate, StandIn, unsafe
from gateway.kube.translate.rules.place import Place

POD_SECCOMP = "seccomp.security.alpha.kubernetes.io/pod"
CONTAINER_SECCOMP = "container.seccomp.security.alpha.kubernetes.io/"
CONTAINER_APPARMOR = "container.apparmor.security.beta.kubernetes.io/"
SECCOMP_IGNORED_FROM = 27

_PROFILES = {"RuntimeDefault": "runtime/default", "Unconfined": "unconfined"}
UNCONFINED = "the container runs without this profile"
_APPARMOR_FIELDS = Gate("AppArmorFields", 30, 31)


def _pod_seccomp(place: Place) -> StandIn | None:
    return _annotations(place, [POD_SECCOMP])


def _pod_apparmor(place: Place) -> StandIn | None:
    """There is no annotation for a whole pod, so each container without a profile gets one."""
    pod, chosen = place.above(1), child(place.above(2), "metadata", "annotations")
    keys = [
        f"{CONTAINER_APPARMOR}{container.get('name')}"
        for container in (*elements(pod, "initContainers"), *elements(pod, "containers"))
        if not child(container, "securityContext", "appArmorProfile")
    ]
    return _annotations(place, [key for key in keys if key not in chosen])


def _for_own_container(prefix: str, place: Place) -> StandIn | None:
    if "ephemeralContainers" in place.steps:
        return None  # they join a running pod, whose profile annotations cannot change
    name = place.above(1).get("name")
    return _annotations(place, [f"{prefix}{name}"]) if name else None


def _annotations(place: Place, keys: list[str]) -> StandIn | None:
    kind, path = place.value.get("type"), place.value.get("localhostProfile")
    profile = f"localhost/{path}" if kind == "Localhost" and path else _PROFILES.get(kind)
    if (kind, place.name) == ("RuntimeDefault", "seccompProfile") and place.facts.minor < 11:
        profile = "docker/default"  # its name in those releases
    return StandIn(annotations=dict.fromkeys(keys, profile)) if profile else None


_profile = partial(unsafe, consequence=UNCONFINED, example={"type": "RuntimeDefault"})

RULES = [
    _profile(
        "PodSecurityContext.appArmorProfile",
        gate=_APPARMOR_FIELDS,
        adaptation=Adaptation(
            "it is written as an AppArmor annotation for each container",
            _pod_apparmor,
            is_per_container=True,
        ),
    ),
    _profile(
        "PodSecurityContext.seccompProfile",
        adaptation=Adaptation(
            "it is written as the pod's seccomp annotation",
            _pod_seccomp,
            ignored_from=SECCOMP_IGNORED_FROM,
        ),
    ),
    _profile(
        "SecurityContext.appArmorProfile",
        gate=_APPARMOR_FIELDS,
        adaptation=Adaptation(
            "it is written as the container's AppArmor annotation",
            partial(_for_own_container, CONTAINER_APPARMOR),
        ),
    ),
    _profile(
        "SecurityContext.seccompProfile",
        adaptation=Adaptation(
            "it is written as the container's seccomp annotation",
            partial(_for_own_container, CONTAINER_SECCOMP),
            ignored_from=SECCOMP_IGNORED_FROM,
        ),
    ),
]
