# Puts the gateway between karmada-agent and its own member. Apply it on that member, 1.16 or later.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
configMapGenerator:
  - name: skewgate-agent
    files: [skewgate.yaml, kubeconfig]
    options: {disableNameSuffixHash: true}  # the gateway reloads; the agent need not restart
patches:
  - path: gateway.yaml
    target: {kind: Deployment, name: karmada-agent}
