# Helm 4 takes a post-renderer only as a plugin: helm plugin install config/sidecar
apiVersion: v1
type: postrenderer/v1
name: skewgate-sidecar
version: 0.3.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: ${HELM_PLUGIN_DIR}/post-render.sh
