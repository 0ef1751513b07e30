# Apply this to karmada-apiserver, not to the cluster that hosts it. See docs/karmada.md.
#
# The gateway is the ServiceAccount karmada-system/skewgate, which changes nothing but Events.
# `skewgate karmada reconcile` is karmada-system/skewgate-reconciler. Whoever runs `doctor`, `enroll`
# or `unenroll` is in the group skewgate:enrollers, and whoever runs `preflight`, `audit` or `repair`
# in skewgate:auditors. `skewgate karmada install` applies all of this by itself.
apiVersion: v1
kind: ServiceAccount
metadata: {name: skewgate, namespace: karmada-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: skewgate-reconciler, namespace: karmada-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: skewgate}
rules:
  - apiGroups: [cluster.karmada.io]
    resources: [clusters]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: skewgate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: skewgate}
subjects: [{kind: ServiceAccount, name: skewgate, namespace: karmada-system}]
---
# Events about a cluster-scoped object live in the namespace default.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: skewgate-events, namespace: default}
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: skewgate-events, namespace: default}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: skewgate-events}
subjects: [{kind: ServiceAccount, name: skewgate, namespace: karmada-system}]
---
# Members' CAs. These Secrets also hold the members' admin tokens, which the gateway discards but
# is allowed to read. Narrow this with resourceNames, or leave it out and set karmada.caDirectory.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: skewgate-member-cas, namespace: karmada-cluster}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: skewgate-member-cas, namespace: karmada-cluster}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: skewgate-member-cas}
subjects: [{kind: ServiceAccount, name: skewgate, namespace: karmada-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: skewgate-enroller}
rules:
  - apiGroups: [cluster.karmada.io]
    resources: [clusters]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: skewgate-enroller}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: skewgate-enroller}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "skewgate:enrollers"}
  - {kind: ServiceAccount, name: skewgate-reconciler, namespace: karmada-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: skewgate-enroller, namespace: karmada-cluster}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: skewgate-enroller, namespace: karmada-cluster}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: skewgate-enroller}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "skewgate:enrollers"}
  - {kind: ServiceAccount, name: skewgate-reconciler, namespace: karmada-system}
---
# `doctor` and `ca rotate` tell from this Lease whether the controller-manager has been restarted.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: skewgate-restarts, namespace: karmada-system}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [karmada-controller-manager]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: skewgate-restarts, namespace: karmada-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: skewgate-restarts}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "skewgate:enrollers"}
  - {kind: ServiceAccount, name: skewgate, namespace: karmada-system}
---
# The gateway's URL and CA, as `install` records them. The reconciler follows rotations there.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: skewgate-record-reader, namespace: karmada-system}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [skewgate]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: skewgate-record-reader, namespace: karmada-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: skewgate-record-reader}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "skewgate:enrollers"}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: skewgate-record-writer, namespace: karmada-system}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [skewgate]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: skewgate-record-writer, namespace: karmada-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: skewgate-record-writer}
subjects: [{kind: ServiceAccount, name: skewgate-reconciler, namespace: karmada-system}]
---
# Works say what Karmada means a member to have. They hold all that is propagated, Secrets included.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: skewgate-works}
rules:
  - apiGroups: [work.karmada.io]
    resources: [works]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: skewgate-works}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: skewgate-works}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "skewgate:enrollers"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "skewgate:auditors"}
  - {kind: ServiceAccount, name: skewgate-reconciler, namespace: karmada-system}
---
# The reconciler follows Works, and tells each object's owner in that object's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: skewgate-reconciler}
rules:
  - apiGroups: [work.karmada.io]
    resources: [works]
    verbs: [watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: skewgate-reconciler}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: skewgate-reconciler}
subjects: [{kind: ServiceAccount, name: skewgate-reconciler, namespace: karmada-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: skewgate-auditor}
rules:
  - apiGroups: [cluster.karmada.io]
    resources: [clusters]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: skewgate-auditor}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: skewgate-auditor}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "skewgate:auditors"}]
---
# An auditor reaches each member with Karmada's own token, and so is an administrator there.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: skewgate-auditor, namespace: karmada-cluster}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: skewgate-auditor, namespace: karmada-cluster}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: skewgate-auditor}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "skewgate:auditors"}]
