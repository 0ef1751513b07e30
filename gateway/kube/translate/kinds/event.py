"""Event, of the group events.k8s.io: v1 has no `series.state`, which nothing ever read."""

from gateway.kube.codec.documents import Object, child
from gateway.kube.translate.kinds.model import Conversion, Kind, Representation


def _to_v1(event: Object) -> None:
    child(event, "series").pop("state", None)


V1 = Representation(("events.k8s.io/v1",))
V1BETA1 = Representation(("events.k8s.io/v1beta1",), to_newest=Conversion(_to_v1))

KIND = Kind("Event", "events", (V1, V1BETA1))
