# The agent's sidecar without its ConfigMap, for a member that has that already.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: gateway.yaml
    target: {kind: Deployment, name: karmada-agent}
