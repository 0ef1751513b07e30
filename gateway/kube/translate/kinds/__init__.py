"""The kinds that can be translated.

One whose versions differ only in name is a line here. Any other has a module of its own.
"""

from dataclasses import replace

from gateway.kube.translate.kinds import (
    autoscaler,
    cron_job,
    custom_resource_definition,
    disruption_budget,
    endpoint_slice,
    event,
    ingress,
    runtime_class,
    signing_request,
    webhooks,
    workloads,
)
from gateway.kube.translate.kinds.model import one_of, renamed

_ALWAYS = (
    ingress.KIND,
    replace(
        renamed("IngressClass", "ingressclasses", "networking.k8s.io"),
        harmless={"spec.parameters.scope": one_of("Cluster")},
    ),
    cron_job.KIND,
    disruption_budget.KIND,
    endpoint_slice.KIND,
    runtime_class.KIND,
)

# `enabled: true` alone serves these, in each of their versions.
BASIC_KINDS = (*_ALWAYS, autoscaler.BASIC_KIND)

# `emulate: current` serves the newest version of these.
CURRENT_KINDS = (
    *_ALWAYS,
    autoscaler.KIND,
    custom_resource_definition.KIND,
    event.KIND,
    signing_request.KIND,
    webhooks.MUTATING,
    webhooks.VALIDATING,
    renamed("APIService", "apiservices", "apiregistration.k8s.io"),
    renamed("CSIDriver", "csidrivers", "storage.k8s.io"),
    renamed("Lease", "leases", "coordination.k8s.io"),
    renamed("PriorityClass", "priorityclasses", "scheduling.k8s.io"),
)

# `emulate: legacy` serves the older versions of these. Kubernetes 1.9 already had the newest
# version of the ones added here, so `current` has no need to look at their requests.
KINDS = (
    *CURRENT_KINDS,
    workloads.DAEMON_SET,
    workloads.DEPLOYMENT,
    workloads.REPLICA_SET,
    workloads.STATEFUL_SET,
    renamed("ClusterRole", "clusterroles", "rbac.authorization.k8s.io"),
    renamed("ClusterRoleBinding", "clusterrolebindings", "rbac.authorization.k8s.io"),
    renamed("NetworkPolicy", "networkpolicies", "networking.k8s.io", beta_group="extensions"),
    renamed("Role", "roles", "rbac.authorization.k8s.io"),
    renamed("RoleBinding", "rolebindings", "rbac.authorization.k8s.io"),
    renamed("StorageClass", "storageclasses", "storage.k8s.io"),
)
