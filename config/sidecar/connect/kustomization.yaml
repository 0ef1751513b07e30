# For a Cluster's spec.proxyURL: http://skewgate-connect.NAMESPACE.svc:15443
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [../base]
configMapGenerator:
  - name: skewgate-sidecar
    files: [skewgate.yaml]
    options: {disableNameSuffixHash: true}  # the gateway reloads; the apiserver need not restart
resources: [service.yaml]
patches:
  - path: port.yaml
    target: {kind: Deployment, name: .*-aggregated-apiserver}
