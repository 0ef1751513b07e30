"""The kinds that can be translated.

One whose versions differ only in name is a line here. Any other has a module of its own.
"""

from gateway.kube.translate.kinds import (
    access_review,
    autoscaler,
    custom_resource_definition,
    disruption_budget,
    endpoint_slice,
    event,
    flow_control,
    ingress,
    signing_request,
    webhooks,
    workloads,
)
from gateway.kube.translate.kinds.model import renamed

# `emulate: current` serves the newest version of these.
CURRENT_KINDS = (
    autoscaler.KIND,
    custom_resource_definition.KIND,
    disruption_budget.KIND,
    endpoint_slice.KIND,
    event.KIND,
    flow_control.FLOW_SCHEMA,
    flow_control.PRIORITY_LEVEL,
    ingress.KIND,
    signing_request.KIND,
    webhooks.MUTATING,
    webhooks.VALIDATING,
    workloads.CRON_JOB,
    renamed("APIService", "apiservices", "apiregistration.k8s.io"),
    renamed("CSIDriver", "csidrivers", "storage.k8s.io"),
    renamed("IngressClass", "ingressclasses", "networking.k8s.io"),
    renamed("Lease", "leases", "coordination.k8s.io"),
    renamed("PriorityClass", "priorityclasses", "scheduling.k8s.io"),
    renamed("RuntimeClass", "runtimeclasses", "node.k8s.io"),
)

# `emulate: legacy` serves the older versions of these. Kubernetes 1.9 already had the newest
# version of the ones added here, so `current` has no need to look at their requests.
KINDS = (
    *CURRENT_KINDS,
    access_review.IN_CLUSTER,
    access_review.IN_NAMESPACE,
    workloads.DAEMON_SET,
    workloads.DEPLOYMENT,
    workloads.REPLICA_SET,
    workloads.STATEFUL_SET,
    renamed("ClusterRole", "clusterroles", "rbac.authorization.k8s.io"),
    renamed("ClusterRoleBinding", "clusterrolebindings", "rbac.authorization.k8s.io"),
    renamed("NetworkPolicy", "networkpolicies", "networking.k8s.io", beta_group="extensions"),
    renamed("Role", "roles", "rbac.authorization.k8s.io"),
    renamed("RoleBinding", "rolebindings", "rbac.authorization.k8s.io"),
    renamed("SelfSubjectAccessReview", "selfsubjectaccessreviews", "authorization.k8s.io"),
    renamed("SelfSubjectRulesReview", "selfsubjectrulesreviews", "authorization.k8s.io"),
    renamed("StorageClass", "storageclasses", "storage.k8s.io"),
    renamed("TokenReview", "tokenreviews", "authentication.k8s.io"),
)

# It is posted to a pod, so only its body has a version. Members before 1.22 take only v1beta1.
EVICTION = renamed("Eviction", "evictions", "policy")
