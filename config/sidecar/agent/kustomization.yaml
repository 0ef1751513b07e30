# Puts the gateway between karmada-agent and its own member. Apply it on that member, 1.16 or later.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [pod]
configMapGenerator:
  - name: skewgate-agent
    files: [skewgate.yaml, kubeconfig]
    options: {disableNameSuffixHash: true}  # the gateway reloads; the agent need not restart
