# Points members' names at the gateway. Needs no privilege, and members that have DNS names.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [../base]
configMapGenerator:
  - name: skewgate-sidecar
    files: [skewgate.yaml, hosts]
    options: {disableNameSuffixHash: true}  # the gateway reloads; the apiserver need not restart
patches:
  - path: aliases.yaml
    target: {kind: Deployment, name: .*-aggregated-apiserver}
