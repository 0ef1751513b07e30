"""HorizontalPodAutoscaler: v2 leaves out two empty status fields that its beta versions require.

v2beta1 also has a metric's name, selector and target side by side, where later versions nest them.
"""

from collections.abc import Iterator

from gateway.kube.codec.documents import Object, child, drop_if_empty, elements, ensure
from gateway.kube.translate.kinds.model import Conversion, Kind, Representation, set_defaults

_EMPTY_STATUS = {"currentReplicas": 0, "conditions": None}
_METRIC_LISTS = {"target": ("spec", "metrics"), "current": ("status", "currentMetrics")}

# For each source of metrics, where its v2beta1 fields are in v2. {} is `target` or `current`.
_AVERAGES = {
    "{}AverageUtilization": "{}.averageUtilization",
    "{}AverageValue": "{}.averageValue",
}
_NAMED = {"metricName": "metric.name", "selector": "metric.selector"}
_MOVES = {
    "resource": _AVERAGES,
    "containerResource": _AVERAGES,
    "pods": {**_NAMED, "{}AverageValue": "{}.averageValue"},
    "object": {
        **_NAMED,
        "target": "describedObject",
        "{}Value": "{}.value",
        "averageValue": "{}.averageValue",
    },
    "external": {
        "metricName": "metric.name",
        "metricSelector": "metric.selector",
        "{}Value": "{}.value",
        "{}AverageValue": "{}.averageValue",
    },
}
# A target's type in v2: a field that decides it, the type if it is set, and the type if not.
_TARGET_TYPES = {
    "resource": ("averageUtilization", "Utilization", "AverageValue"),
    "containerResource": ("averageUtilization", "Utilization", "AverageValue"),
    "pods": ("averageValue", "AverageValue", "AverageValue"),
    "object": ("averageValue", "AverageValue", "Value"),
    "external": ("value", "Value", "AverageValue"),
}


def _to_v2(autoscaler: Object) -> None:
    status = child(autoscaler, "status")
    for name, empty in _EMPTY_STATUS.items():
        if status.get(name) == empty:
            status.pop(name, None)


def _from_v2(autoscaler: Object) -> None:
    status = child(autoscaler, "status")
    if {"desiredReplicas", "currentMetrics"} <= status.keys():  # whole, and not a part to apply
        for name, empty in _EMPTY_STATUS.items():
            status.setdefault(name, empty)


def _sources(autoscaler: Object) -> Iterator[tuple[str, Object, str, dict[str, list[str]]]]:
    """Each metric's source: its name, its fields, `target` or `current`, and what moves where."""
    for side, (section, key) in _METRIC_LISTS.items():
        for metric in elements(child(autoscaler, section), key):
            for name, moves in _MOVES.items():
                if source := child(metric, name):
                    steps = {k.format(side): v.format(side).split(".") for k, v in moves.items()}
                    yield name, source, side, steps


def _nest_metrics(autoscaler: Object) -> None:
    _to_v2(autoscaler)
    for name, source, side, moves in _sources(autoscaler):
        values = {old: source.pop(old, None) for old in moves}
        for old, (*parents, new) in moves.items():
            if values[old] is not None:
                ensure(source, *parents)[new] = values[old]
        if side == "target":
            decisive, if_set, if_unset = _TARGET_TYPES[name]
            target = ensure(source, "target")
            target["type"] = if_set if decisive in target else if_unset


def _flatten_metrics(autoscaler: Object) -> None:
    _from_v2(autoscaler)
    for name, source, side, moves in _sources(autoscaler):
        values = {old: child(source, *new[:-1]).pop(new[-1], None) for old, new in moves.items()}
        child(source, side).pop("type", None)
        drop_if_empty(source, side)
        drop_if_empty(source, "metric")
        source.update({old: value for old, value in values.items() if value is not None})
        if name == "object":
            set_defaults(source, **{f"{side}Value": "0"})


def _default_metrics(autoscaler: Object) -> None:
    """Old members add this one only on their way to storage, and so record no owner for it."""
    if (spec := child(autoscaler, "spec")) and not spec.get("metrics"):
        target = {"type": "Utilization", "averageUtilization": 80}
        spec["metrics"] = [{"type": "Resource", "resource": {"name": "cpu", "target": target}}]


V2 = Representation(("autoscaling/v2",), fill_on_write=_default_metrics)
V2BETA2 = Representation(
    ("autoscaling/v2beta2",), to_newest=Conversion(_to_v2), from_newest=Conversion(_from_v2)
)

V2BETA1 = Representation(
    ("autoscaling/v2beta1",),
    to_newest=Conversion(_nest_metrics),
    from_newest=Conversion(_flatten_metrics),
)

KIND = Kind("HorizontalPodAutoscaler", "horizontalpodautoscalers", (V2, V2BETA2, V2BETA1))
