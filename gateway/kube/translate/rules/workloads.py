"""DaemonSets, StatefulSets and disruption budgets."""

from gateway.kube.codec.documents import Object, child, dump_sorted
from gateway.kube.translate.rules.model import (
    Adaptation,
    Gate,
    StandIn,
    When,
    before,
    is_,
    lossy,
    only,
    unsafe,
)
from gateway.kube.translate.rules.place import CURRENT_MINOR, Place
from gateway.kube.translate.rules.questions import RefusedValues

# Admission looks these up, and would refuse a trial pod before its values are validated.
_FOR_ADMISSION = ("priorityClassName", "runtimeClassName", "serviceAccount", "serviceAccountName")


def _one_unavailable(place: Place) -> StandIn | None:
    """Beside a surge, maxUnavailable is zero. Without one, the member refuses zero."""
    return StandIn(value=1) if place.parent.get("maxUnavailable", 0) in (0, "0%") else None


def _surge_again(update: Object, surge: object) -> None:
    """A member that has been upgraded would fill in 0 for the surge, and 1 beside it."""
    update |= {"maxSurge": update.get("maxSurge") or surge, "maxUnavailable": 0}


def _refused_in_pods(place: Place) -> str:
    """A member validates a StatefulSet's pod template only when it makes a pod of it."""
    spec = {k: v for k, v in child(place.value, "spec").items() if k not in _FOR_ADMISSION}
    return "; ".join(place.facts.answer(RefusedValues(dump_sorted(spec))))[:500] if spec else ""


RULES = [
    lossy(
        "PodDisruptionBudgetSpec.unhealthyPodEvictionPolicy",
        "unhealthy pods can block a drain",
        Gate("PDBUnhealthyPodEvictionPolicy", 27, 31),
        done_anyway=is_("IfHealthyBudget"),
        example="AlwaysAllow",
    ),
    lossy(
        "RollingUpdateDaemonSet.maxSurge",
        "each old pod stops before its replacement starts",
        Gate("DaemonSetUpdateSurge", 22, 25),
        done_anyway=is_(0, "0%"),
        adaptation=Adaptation(
            "maxUnavailable is set to 1",
            _one_unavailable,
            into=("maxUnavailable",),
            restore=_surge_again,
            is_exact=False,
        ),
    ),
    lossy(
        "RollingUpdateStatefulSetStrategy.maxUnavailable",
        "pods are replaced one at a time",
        Gate("MaxUnavailableStatefulSet", 37),
        done_anyway=is_(1),
        example=2,
    ),
    lossy(
        "StatefulSetSpec.minReadySeconds",
        "a pod counts as available as soon as it is ready",
        Gate("StatefulSetMinReadySeconds", 23, 25),
        done_anyway=is_(0),
    ),
    unsafe(
        "StatefulSetSpec.ordinals",
        "the pods are numbered from 0, with other names and volumes",
        Gate("StatefulSetStartOrdinal", 27, 31),
        done_anyway=only("`start: 0`", start=0),
        example={"start": 3},
    ),
    lossy(
        "StatefulSetSpec.persistentVolumeClaimRetentionPolicy",
        "the claims are kept",
        Gate("StatefulSetAutoDeletePVC", 27, 32),
        done_anyway=only("all `Retain`", whenDeleted="Retain", whenScaled="Retain"),
        example={"whenDeleted": "Delete"},
    ),
    unsafe(
        "StatefulSetSpec.template",
        "the member refuses the pods: {}",
        when=When("a value that it refuses in a Pod", lambda place: bool(_refused_in_pods(place))),
        releases=before(CURRENT_MINOR),
        names=_refused_in_pods,
    ),
]
