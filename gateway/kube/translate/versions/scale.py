"""The /scale subresource. Each beta version of the workloads had a Scale of its own.

Its spec is that of autoscaling/v1, so a patch passes as it is. Only the status differs.
"""

import re

from gateway.kube.codec.documents import Object, child

API_VERSION = "autoscaling/v1"

_EQUALITY = re.compile(r"([^\s=!(),]+)=([^\s=!(),]*)")


def for_member(scale: Object, asked: str) -> None:
    if scale.get("apiVersion") == asked:
        scale["apiVersion"] = API_VERSION
    scale.pop("status", None)  # a write never changes it


def for_caller(scale: Object, asked: str) -> None:
    """`selector` becomes `targetSelector`, and a map as well if it can be said as one."""
    if scale.get("apiVersion") != API_VERSION:
        return
    scale["apiVersion"] = asked
    status = child(scale, "status")
    if selector := status.pop("selector", None):
        status["targetSelector"] = selector
        terms = [_EQUALITY.fullmatch(term) for term in str(selector).split(",")]
        if all(terms):
            status["selector"] = {term[1]: term[2] for term in terms if term}
