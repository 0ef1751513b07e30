"""Where and when a pod is scheduled."""

from collections.abc import Callable
from typing import Any

from gateway.kube.translate.rules.model import Adaptation, Gate, StandIn, When, is_, lossy, unsafe
from gateway.kube.translate.rules.questions import CriticalClass

CRITICAL_CLASS = "skewgate-critical"
HIGHEST_PRIORITY = 10**9  # that a class which is not the system's may have

_SYSTEM_CLASSES = ("system-cluster-critical", "system-node-critical")
ONLY_IN_KUBE_SYSTEM = range(11, 17)


def _outside_kube_system(description: str, holds: Callable[[Any], bool]) -> When:
    return When(
        f"{description} outside kube-system",
        lambda place: holds(place.value) and place.facts.namespace != "kube-system",
    )


RULES = [
    unsafe(
        "PodAffinityTerm.matchLabelKeys",
        "the term selects other pods",
        Gate("MatchLabelKeysInPodAffinity", 31, 33),
        also=["PodAffinityTerm.mismatchLabelKeys"],
    ),
    unsafe(
        "PodAffinityTerm.namespaceSelector",
        "the term selects other pods",
        Gate("PodAffinityNamespaceSelector", 22, 24),
        empty_matters=True,
    ),
    lossy(
        "PodSpec.overhead",
        "the runtime's own resources are not counted",
        Gate("PodOverhead", 18, 24),
    ),
    unsafe(
        "PodSpec.preemptionPolicy",
        "pods of a lower priority can be evicted to make room",
        Gate("NonPreemptingPriority", 19, 24),
        done_anyway=is_("PreemptLowerPriority"),
        example="Never",
        also=["PriorityClass.preemptionPolicy"],
    ),
    unsafe(
        "PodSpec.schedulingGates",
        "the pod is scheduled at once",
        Gate("PodSchedulingReadiness", 27, 30),
    ),
    unsafe("PodSpec.schedulingGroup", "the pod is scheduled alone, not with its group"),
    lossy(
        "PodSpec.topologySpreadConstraints",
        "the pods are spread by the scheduler's defaults",
        Gate("EvenPodsSpread", 18, 21),
    ),
    lossy(
        "RuntimeClass.overhead",
        "the runtime's own resources are not counted",
        Gate("PodOverhead", 18, 24),
        example={"podFixed": {"cpu": "1"}},
    ),
    unsafe("RuntimeClass.scheduling", "pods go to nodes that lack the runtime"),
    lossy(
        "TopologySpreadConstraint.matchLabelKeys",
        "pods of every revision count towards the spread",
        Gate("MatchLabelKeysInPodTopologySpread", 27),
    ),
    lossy(
        "TopologySpreadConstraint.minDomains",
        "the pods may be spread over fewer domains",
        Gate("MinDomainsInPodTopologySpread", 27, 30),
        done_anyway=is_(1),
        example=2,
    ),
    lossy(
        "TopologySpreadConstraint.nodeAffinityPolicy",
        "only nodes that the pod may run on count",
        Gate("NodeInclusionPolicyInPodTopologySpread", 26, 33),
        done_anyway=is_("Honor"),
        example="Ignore",
    ),
    lossy(
        "TopologySpreadConstraint.nodeTaintsPolicy",
        "nodes with taints that the pod does not tolerate count too",
        Gate("NodeInclusionPolicyInPodTopologySpread", 26, 33),
        done_anyway=is_("Ignore"),
        example="Honor",
    ),
    unsafe(
        "PodSpec.priorityClassName",
        "the member refuses the pods, as it has no PriorityClass to stand in",
        when=_outside_kube_system("a system class", _SYSTEM_CLASSES.__contains__),
        releases=ONLY_IN_KUBE_SYSTEM,
        adaptation=Adaptation(
            f"the PriorityClass {CRITICAL_CLASS} stands in, with the highest priority allowed",
            lambda place: StandIn(value=CRITICAL_CLASS, prerequisite=CriticalClass()),
            into=("priorityClassName",),
            is_one_for_all=True,
        ),
        example="system-node-critical",
    ),
    unsafe(
        "PodSpec.priority",
        "the member refuses the pods",
        when=_outside_kube_system("a system class's", lambda value: value > HIGHEST_PRIORITY),
        releases=ONLY_IN_KUBE_SYSTEM,
        adaptation=Adaptation(
            f"it is that of {CRITICAL_CLASS}",
            lambda place: StandIn(value=HIGHEST_PRIORITY),
            into=("priority",),
            is_one_for_all=True,
        ),
    ),
    lossy(
        "ScopedResourceSelectorRequirement.values",
        "the quota does not count the pods that have the stand-in",
        when=_outside_kube_system(
            "a system class",
            lambda names: (
                CRITICAL_CLASS not in names and any(name in names for name in _SYSTEM_CLASSES)
            ),
        ),
        releases=ONLY_IN_KUBE_SYSTEM,
        adaptation=Adaptation(
            f"{CRITICAL_CLASS} is added, which stands in for that class",
            lambda place: StandIn(value=[*place.value, CRITICAL_CLASS]),
            into=("values",),
        ),
    ),
]
