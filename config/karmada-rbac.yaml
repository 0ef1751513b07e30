# Apply this to karmada-apiserver, not to the cluster that hosts it. See docs/karmada.md.
#
# The gateway is the ServiceAccount karmada-system/skewgate, which changes nothing but Events.
# `skewgate karmada reconcile` is karmada-system/skewgate-reconciler. Whoever runs `doctor`, `enroll`
# or `unenroll` is in the group skewgate:enrollers. Change the subjects to suit your credentials.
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
subjects:
  - {kind: ServiceAccount, name: skewgate, namespace: karmada-system}
  - {kind: ServiceAccount, name: skewgate-reconciler, namespace: karmada-system}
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
# `unenroll` names the objects that would be orphaned. Works hold all that is propagated, Secrets
# included. Without this right it warns that it could not check.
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
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: "skewgate:enrollers"}]
