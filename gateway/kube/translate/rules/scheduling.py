"""Where and when a pod is scheduled."""

from gateway.kube.translate.rules.model import Gate, is_, lossy, unsafe

RULES = [
    unsafe(
        "PodAffinityTerm.matchLabelKeys",
        "the term selects other pods",
        Gate("MatchLabelKeysInPodAffinity", 31, 33),
    ),
    unsafe(
        "PodAffinityTerm.mismatchLabelKeys",
        "the term selects other pods",
        Gate("MatchLabelKeysInPodAffinity", 31, 33),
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
    unsafe(
        "PriorityClass.preemptionPolicy",
        "pods of a lower priority can be evicted to make room",
        Gate("NonPreemptingPriority", 19, 24),
        done_anyway=is_("PreemptLowerPriority"),
        example="Never",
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
]
