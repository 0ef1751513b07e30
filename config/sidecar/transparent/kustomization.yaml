# Redirects the pod's connections to the gateway. Catches every request, and needs NET_ADMIN.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [../base]
configMapGenerator:
  - name: skewgate-sidecar
    files: [skewgate.yaml, redirect.sh]
    options: {disableNameSuffixHash: true}  # the gateway reloads; the apiserver need not restart
patches:
  - path: redirect.yaml
    target: {kind: Deployment, name: .*-aggregated-apiserver}
