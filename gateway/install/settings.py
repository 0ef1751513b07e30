"""The fields for which an install gives only a default: a user's edit there is kept.

What a user adds, such as a node selector or a variable, is kept anyway, as by `kubectl apply`.
"""

from typing import Any

from gateway.karmada.model.objects import Json

# `*` is every element of a list, by its name.
_SETTINGS = {
    "ConfigMap": ["data/skewgate.yaml"],
    "Deployment": [
        "spec/replicas",
        "spec/template/spec/containers/*/imagePullPolicy",
        "spec/template/spec/containers/*/resources",
        "spec/template/spec/securityContext/runAsGroup",
        "spec/template/spec/securityContext/runAsUser",
        "spec/template/spec/securityContext/seccompProfile",
        "spec/template/spec/terminationGracePeriodSeconds",
        "spec/template/spec/topologySpreadConstraints",
    ],
    "NetworkPolicy": ["spec"],
    "PodDisruptionBudget": ["spec"],
    "Service": ["spec/type"],
}


def keep_settings(wanted: Json, last_applied: Json, live: Json) -> None:
    """Changes `wanted` to say what `live` does, in each setting that was edited since."""
    for path in _SETTINGS.get(wanted["kind"], ()):
        _keep(path.split("/"), wanted, last_applied, live)


def _keep(path: list[str], *versions: Any) -> None:
    wanted, last_applied, live = map(_by_name, versions)
    step, *rest = path
    for key in wanted.keys() & (live.keys() if step == "*" else {step}):
        if rest:
            _keep(rest, wanted[key], last_applied.get(key), live.get(key))
        elif key in live and live[key] != last_applied.get(key):
            wanted[key] = live[key]
        elif key in last_applied and key not in live:
            del wanted[key]


def _by_name(value: Any) -> Json:
    if isinstance(value, list):
        return {each["name"]: each for each in value}
    return value or {}
