"""Scale, the body of /scale. Each beta version of the workloads had one, with another status."""

import re

from gateway.kube.codec.documents import Object, child, rename
from gateway.kube.translate.kinds.model import Conversion, Kind, Representation

_EQUALITY = re.compile(r"([^\s=!(),]+)=([^\s=!(),]*)")


def _to_v1(scale: Object) -> None:
    status = child(scale, "status")
    status.pop("selector", None)
    rename(status, "targetSelector", "selector")


def _from_v1(scale: Object) -> None:
    """`selector` becomes `targetSelector`, and a map as well if it can be said as one."""
    status = child(scale, "status")
    if selector := status.pop("selector", None):
        status["targetSelector"] = selector
        terms = [_EQUALITY.fullmatch(term) for term in str(selector).split(",")]
        if all(terms):
            status["selector"] = {term[1]: term[2] for term in terms if term}


V1 = Representation(("autoscaling/v1",))
BETAS = Representation(
    ("apps/v1beta2", "apps/v1beta1", "extensions/v1beta1"), Conversion(_to_v1), Conversion(_from_v1)
)

KIND = Kind("Scale", "", (V1, BETAS))
