"""PodDisruptionBudget: an empty selector means every pod in v1, and none in v1beta1.

Kubernetes keeps the meaning with a label that no pod has, and so do we.
"""

from functools import partial

from gateway.kube.codec.documents import Object, child
from gateway.kube.translate.kinds.model import Conversion, Kind, Representation

NO_POD_HAS = "pdb.kubernetes.io/deprecated-v1beta1-empty-selector-match"
_NO_POD = {"key": NO_POD_HAS, "operator": "Exists"}
_EVERY_POD = {"key": NO_POD_HAS, "operator": "DoesNotExist"}


def _swap(budget: Object, *, empty_becomes: Object, becomes_empty: Object) -> None:
    spec = child(budget, "spec")
    if not isinstance(selector := spec.get("selector"), dict):
        return
    terms = {name: value for name, value in selector.items() if value}
    if not terms:
        spec["selector"] = {"matchExpressions": [dict(empty_becomes)]}
    elif terms == {"matchExpressions": [becomes_empty]}:
        spec["selector"] = {}
    elif isinstance(expressions := selector.get("matchExpressions"), list):
        # A patch that adds real terms to a marked selector means those terms alone.
        if real := [each for each in expressions if each not in (_NO_POD, _EVERY_POD)]:
            selector["matchExpressions"] = real
        elif selector.get("matchLabels"):
            del selector["matchExpressions"]


V1 = Representation(("policy/v1",), replaced=frozenset({"spec.selector"}))
V1BETA1 = Representation(
    ("policy/v1beta1",),
    to_newest=Conversion(partial(_swap, empty_becomes=_NO_POD, becomes_empty=_EVERY_POD)),
    from_newest=Conversion(partial(_swap, empty_becomes=_EVERY_POD, becomes_empty=_NO_POD)),
)

KIND = Kind("PodDisruptionBudget", "poddisruptionbudgets", (V1, V1BETA1))
