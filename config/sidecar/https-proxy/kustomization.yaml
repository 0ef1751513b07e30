# Sets HTTPS_PROXY for the apiserver. Karmada's exec, attach and port-forward ignore it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
components: [../base]
configMapGenerator:
  - name: skewgate-sidecar
    files: [skewgate.yaml]
    options: {disableNameSuffixHash: true}  # the gateway reloads; the apiserver need not restart
resources: [environment.yaml]
# A patch would need the container's name, which depends on how Karmada was installed.
replacements:
  - source: {name: skewgate-environment, fieldPath: data.HTTPS_PROXY}
    targets:
      - select: {kind: Deployment, labelSelector: skewgate/sidecar}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=HTTPS_PROXY].value"]
        options: {create: true}
  - source: {name: skewgate-environment, fieldPath: data.NO_PROXY}
    targets:
      - select: {kind: Deployment, labelSelector: skewgate/sidecar}
        fieldPaths: ["spec.template.spec.containers.0.env.[name=NO_PROXY].value"]
        options: {create: true}
