"""PodDisruptionBudget: an empty selector means every pod in v1, and none in v1beta1.

Kubernetes keeps the meaning with a label that no pod has, and so do we.
"""

from gateway.kube.codec.documents import Object, child
from gateway.kube.translate.kinds.model import Conversion, Kind, Representation

NO_POD_HAS = "pdb.kubernetes.io/deprecated-v1beta1-empty-selector-match"


def _selector(operator: str) -> Object:
    return {"matchExpressions": [{"key": NO_POD_HAS, "operator": operator}]}


def _swap(budget: Object, *, empty_becomes: str, becomes_empty: str) -> None:
    spec = child(budget, "spec")
    if not isinstance(spec.get("selector"), dict):
        return
    terms = {name: value for name, value in spec["selector"].items() if value}
    if not terms:
        spec["selector"] = _selector(empty_becomes)
    elif terms == _selector(becomes_empty):
        spec["selector"] = {}
    else:
        _drop_marker_among_other_terms(spec["selector"])


def _to_v1(budget: Object) -> None:
    _swap(budget, empty_becomes="Exists", becomes_empty="DoesNotExist")


def _from_v1(budget: Object) -> None:
    _swap(budget, empty_becomes="DoesNotExist", becomes_empty="Exists")


def _drop_marker_among_other_terms(selector: Object) -> None:
    """A patch that adds real terms to a marked selector means those terms alone."""
    expressions = selector.get("matchExpressions")
    if isinstance(expressions, list):
        markers = [
            *_selector("Exists")["matchExpressions"],
            *_selector("DoesNotExist")["matchExpressions"],
        ]
        real = [expression for expression in expressions if expression not in markers]
        if real:
            selector["matchExpressions"] = real
        elif selector.get("matchLabels"):
            del selector["matchExpressions"]


V1 = Representation(("policy/v1",), replaced=frozenset({"spec.selector"}))
V1BETA1 = Representation(
    ("policy/v1beta1",), to_newest=Conversion(_to_v1), from_newest=Conversion(_from_v1)
)

KIND = Kind("PodDisruptionBudget", "poddisruptionbudgets", (V1, V1BETA1))
