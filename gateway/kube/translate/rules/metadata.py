"""Well-known labels and annotations that a member stores and does not act on."""

from functools import partial
from typing import Any

from gateway.kube.codec.documents import Object, child, numbered
from gateway.kube.translate.rules.model import (
    Adaptation,
    Rule,
    StandIn,
    When,
    advisory,
    before,
    lossy,
    unsafe,
)
from gateway.kube.translate.rules.place import LATER, Place, Steps, follow
from gateway.kube.translate.rules.profiles import (
    CONTAINER_SECCOMP,
    POD_SECCOMP,
    SECCOMP_IGNORED_FROM,
    UNCONFINED,
)

LABELS, ANNOTATIONS = "ObjectMeta.labels", "ObjectMeta.annotations"

_TRUE = ("1", "t", "T", "true", "True", "TRUE")  # as Go reads a boolean
_PROFILES = {
    "runtime/default": "RuntimeDefault",
    "docker/default": "RuntimeDefault",
    "unconfined": "Unconfined",
}
_SYSCTLS = ("security.alpha.kubernetes.io/sysctls", "security.alpha.kubernetes.io/unsafe-sysctls")

_RESTRICTS = When(
    "`baseline` or `restricted` on a Namespace",
    lambda place: place.root.get("kind") in ("Namespace", None) and place.value != "privileged",
)


def _spec_at(place: Place) -> Steps:
    """Of the object or template that has this annotation."""
    return *place.steps[:-2], "spec"


def _is_of_a_pod(place: Place) -> bool:
    return isinstance(follow(place.root, (*_spec_at(place), "containers")), list)


def _setting(place: Place, at: Steps | None, name: str, value: Any) -> StandIn | None:
    """None if there is nothing to set, or the field is set already."""
    is_needed = at is not None and value and not follow(place.root, (*at, name))
    return StandIn(value=value, at=at) if is_needed else None


def _seccomp_profile(place: Place) -> StandIn | None:
    if not _is_of_a_pod(place):
        return None
    path = place.value.removeprefix("localhost/")
    profile = {"type": "Localhost", "localhostProfile": path} if path != place.value else {}
    profile = {"type": _PROFILES[path]} if place.value in _PROFILES else profile
    owner = () if place.name == POD_SECCOMP else place.summary_above(2, _containers).get(place.name)
    at = None if owner is None else (*_spec_at(place), *owner, "securityContext")
    return _setting(place, at, "seccompProfile", profile)


def _containers(pod: Object) -> dict[str, Steps]:
    """The steps from the pod's spec to each, by the key of its seccomp annotation."""
    found: dict[str, Steps] = {}
    for key in ("containers", "initContainers"):
        for index, container in numbered(child(pod, "spec"), key):
            found.setdefault(f"{CONTAINER_SECCOMP}{container.get('name')}", (key, index))
    return found


def _unready_addresses(place: Place) -> StandIn | None:
    is_service = "ports" in child(place.root, "spec") or place.root.get("kind") == "Service"
    at = ("spec",) if is_service else None
    return _setting(place, at, "publishNotReadyAddresses", place.value in _TRUE)


def _critical_class(place: Place) -> StandIn | None:
    """The annotation had an effect only in kube-system."""
    at = _spec_at(place) if _is_of_a_pod(place) and place.facts.namespace == "kube-system" else None
    return _setting(place, at, "priorityClassName", "system-cluster-critical")


def _sysctls(place: Place) -> StandIn | None:
    """Both annotations go into one list, so only the first that is present makes it."""
    present = [key for key in _SYSCTLS if place.parent.get(key)]
    if present[:1] != [place.name] or not _is_of_a_pod(place):
        return None
    pairs = (pair.partition("=") for key in present for pair in place.parent[key].split(","))
    at = (*_spec_at(place), "securityContext")
    return _setting(place, at, "sysctls", [{"name": name, "value": v} for name, _, v in pairs])


def _became_a_field(key: str, ignored_from: int, consequence: str, field: str, make: Any) -> Rule:
    def may_be_needed(place: Place) -> bool:
        return make(place) is not None or "spec" not in place.above(2)  # a patch does not tell

    return unsafe(
        ANNOTATIONS,
        consequence,
        key=key,
        releases=range(ignored_from, LATER),
        for_legacy=True,
        when=When("without the field", may_be_needed),
        adaptation=Adaptation(f"{field.partition('.')[2]} is set", make, sets=field),
    )


_ignored_now = partial(lossy, for_legacy=True)

RULES = [
    lossy(
        LABELS,
        "pods that break this standard are admitted",
        key="pod-security.kubernetes.io/enforce",
        when=_RESTRICTS,
        releases=before(23),
    ),
    *(
        advisory(
            LABELS,
            "pods that break this standard are not reported",
            key=f"pod-security.kubernetes.io/{mode}",
            when=_RESTRICTS,
            releases=before(23),
        )
        for mode in ("audit", "warn")
    ),
    lossy(
        LABELS,
        "load balancers still send traffic to the node",
        key="node.kubernetes.io/exclude-from-external-load-balancers",
        releases=before(19),
    ),
    advisory(
        ANNOTATIONS,
        "scaling down does not prefer the cheapest pods",
        key="controller.kubernetes.io/pod-deletion-cost",
        releases=before(22),
    ),
    *(
        advisory(
            ANNOTATIONS,
            "traffic goes to the endpoints of all zones alike",
            key=f"service.kubernetes.io/{name}",
            releases=before(since),
        )
        for name, since in (("topology-aware-hints", 24), ("topology-mode", 27))
    ),
    *(
        _became_a_field(key, SECCOMP_IGNORED_FROM, UNCONFINED, field, _seccomp_profile)
        for key, field in (
            (POD_SECCOMP, "PodSecurityContext.seccompProfile"),
            (CONTAINER_SECCOMP, "SecurityContext.seccompProfile"),
        )
    ),
    _became_a_field(
        "service.alpha.kubernetes.io/tolerate-unready-endpoints",
        24,
        "peers cannot find each other before they are ready",
        "ServiceSpec.publishNotReadyAddresses",
        _unready_addresses,
    ),
    _became_a_field(
        "scheduler.alpha.kubernetes.io/critical-pod",
        16,
        "the pod can be evicted like any other",
        "PodSpec.priorityClassName",
        _critical_class,
    ),
    *(
        _became_a_field(
            key, 11, "the kernel parameters are not set", "PodSecurityContext.sysctls", _sysctls
        )
        for key in _SYSCTLS
    ),
    _ignored_now(
        LABELS,
        "load balancers send traffic to the node",
        key="alpha.service-controller.kubernetes.io/exclude-balancer",
        releases=range(21, LATER),
    ),
    _ignored_now(
        ANNOTATIONS,
        "the pods are not kept away from the node",
        key="scheduler.alpha.kubernetes.io/preferAvoidPods",
        releases=range(23, LATER),
    ),
    _ignored_now(
        ANNOTATIONS,
        "the volume's pods go to any node",
        key="volume.alpha.kubernetes.io/node-affinity",
        releases=range(11, LATER),
    ),
]
