"""Pods that ask to reach the API through the gateway that `skewgate member install` has made.

They get the Service's address and not its name, as the kubelet gives them the API server's. So
pods that cannot use the cluster's DNS reach it too: those on the host's network, and CoreDNS.
"""

from functools import partial

from gateway.kube.codec.documents import Object, child, elements
from gateway.kube.translate.rules.metadata import ANNOTATIONS
from gateway.kube.translate.rules.model import Adaptation, StandIn, When, advisory, before, lossy
from gateway.kube.translate.rules.place import CONTAINER_LISTS, Place, Steps, follow
from gateway.kube.translate.rules.questions import GatewayInMember, InstalledGateway

ANNOTATION = "skewgate/in-cluster"
NOTE = "in-cluster"  # the name of its undo record
HOST, PORT = "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"

# Of the gateway's Service, and of its Deployment, whose pods have the name as this label.
NAMESPACE, NAME, NAME_LABEL = "skewgate-system", "skewgate-member", "app.kubernetes.io/name"
SERVICE_PATH = f"/api/v1/namespaces/{NAMESPACE}/services/{NAME}"
SERVICE_PORT = 443
# The Service's annotations. It gets them once the gateway has a certificate for its address.
CERTIFIED_ADDRESS = "skewgate/certified-address"
EXPIRES, RENEW_FROM = "skewgate/certificate-expires", "skewgate/renew-from"

# Minor releases. From the first, only flow control lacks its current version.
SERVES_MOST_FROM, SERVES_ALL_FROM = 23, 29

_TO_POD: tuple[Steps, ...] = (("spec", "jobTemplate"), ("spec", "template"), ("template",))


def pod_below(root: Object, owner: Steps = ()) -> Steps | None:
    """The Pod or pod template at or below `owner`."""
    if isinstance(follow(root, (*owner, "spec", "containers")), list):
        return owner
    for steps in _TO_POD:
        if isinstance(follow(root, (*owner, *steps)), dict):
            return pod_below(root, (*owner, *steps))
    return None


def deciding_annotation(root: Object, pod: Steps) -> Steps | None:
    """Of those on a pod and on what holds it, the nearest."""
    outwards = ((*pod[:n], "metadata", "annotations", ANNOTATION) for n in range(len(pod), -1, -1))
    return next((steps for steps in outwards if follow(root, steps) is not None), None)


def _gateway(place: Place) -> InstalledGateway | None:
    found: InstalledGateway | None = place.facts.answer(GatewayInMember())
    return found


def _pod(place: Place) -> Object:
    """The pod that this annotation decides about, or an empty object."""
    _gateway(place)  # a patch may lack the pod: asking makes the pipeline read the whole object
    steps = pod_below(place.root, place.steps[:-2])
    if steps is None or deciding_annotation(place.root, steps) != place.location:
        return {}
    pod: Object = follow(place.root, steps)
    return pod


def _asks(place: Place) -> bool:
    return bool(_pod(place)) and place.value == "true"


def _containers(place: Place, *, with_own_address: bool) -> list[str]:
    return containers_in(child(_pod(place), "spec"), with_own_address=with_own_address)


def containers_in(spec: Object, *, with_own_address: bool) -> list[str]:
    return sorted(
        str(container.get("name"))
        for key in CONTAINER_LISTS
        for container in elements(spec, key)
        if with_own_address
        == any(v.get("name") in (HOST, PORT) for v in elements(container, "env"))
    )


def _is_the_gateway(place: Place) -> bool:
    name = child(_pod(place), "metadata", "labels").get(NAME_LABEL)
    return _asks(place) and (place.facts.namespace, name) == (NAMESPACE, NAME)


def _variables(place: Place) -> StandIn | None:
    gateway, pod = _gateway(place), pod_below(place.root, place.steps[:-2])
    if gateway is None or pod is None:
        return None
    containers = _containers(place, with_own_address=False)
    value = {"containers": containers, "env": {HOST: gateway.address, PORT: str(SERVICE_PORT)}}
    return StandIn(value=value, at=(*pod, "spec"))


def _remarks(place: Place) -> str:
    remarks = []
    if own := _containers(place, with_own_address=True):
        remarks.append(f"except those that set {HOST} or {PORT} themselves: {', '.join(own)}")
    if place.root.get("kind") in ("Job", "Pod") and "uid" in child(place.root, "metadata"):
        remarks.append("but only if they were when it was made, as its containers cannot change")
    if (gateway := _gateway(place)) and gateway.expires_soon_at:
        remarks.append(
            f"and its certificate expires at {gateway.expires_soon_at}, "
            "so run `skewgate member install` again"
        )
    return "".join(f", {each}" for each in remarks)


_has_no_effect = partial(advisory, ANNOTATIONS, key=ANNOTATION, releases=before(SERVES_ALL_FROM))
_NO_GATEWAY = "as there is no gateway inside the member (`skewgate member install` makes one)"

RULES = [
    _has_no_effect(
        'the pods reach the API server directly, as the value must be "true" or "false"',
        when=When(
            "neither `true` nor `false`",
            lambda place: bool(_pod(place)) and place.value not in ("true", "false"),
        ),
    ),
    _has_no_effect(
        "the gateway's own pods reach the API server directly",
        when=When("on the gateway inside the member", _is_the_gateway),
    ),
    _has_no_effect(
        f"every container keeps the {HOST} or {PORT} that it sets itself",
        when=When(
            "where every container has an address of its own",
            lambda place: _asks(place) and not _containers(place, with_own_address=False),
        ),
    ),
    advisory(
        ANNOTATIONS,
        f"the pods get only the member's own versions of flow control, {_NO_GATEWAY}",
        key=ANNOTATION,
        releases=range(SERVES_MOST_FROM, SERVES_ALL_FROM),
        when=When(
            "with no gateway inside the member",
            lambda place: (
                _asks(place) and place.facts.minor >= SERVES_MOST_FROM and not _gateway(place)
            ),
        ),
    ),
    lossy(
        ANNOTATIONS,
        f"the pods get only the member's own API versions, {_NO_GATEWAY}",
        key=ANNOTATION,
        releases=before(SERVES_ALL_FROM),
        when=When("`true`", _asks),
        names=_remarks,
        adaptation=Adaptation(
            "the containers are pointed at the gateway inside the member{}",
            _variables,
            adds_variables=NOTE,
        ),
    ),
]
