# The gateway's container. Use one of the variants beside this folder, which add its config.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: gateway.yaml
    target: {kind: Deployment, name: .*-aggregated-apiserver}
