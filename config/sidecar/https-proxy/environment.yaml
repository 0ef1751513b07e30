apiVersion: v1
kind: ConfigMap
metadata:
  name: skewgate-environment
  annotations:
    config.kubernetes.io/local-config: "true"  # read by kustomize, and not applied
data:
  HTTPS_PROXY: http://127.0.0.1:15443
  # The gateway refuses all but members, so list etcd and karmada-apiserver if they have other
  # names. The apiserver also calls itself, at the pod's address.
  NO_PROXY: .svc,.cluster.local,$(POD_IP)
