#!/bin/sh
# Adds the sidecar to the manifests on stdin: a Helm post-renderer, and a filter for kubectl apply.
set -eu

fail() {
  printf 'post-render.sh: %s\n' "$1" >&2
  exit "${2:-1}"
}

here=$(dirname "$0")
usage="give a variant (transparent, host-aliases, connect, https-proxy or agent), the gateway's image,
and the name of its pull secret if it needs one"
[ $# -ge 2 ] && [ $# -le 3 ] && [ -f "$here/$1/skewgate.yaml" ] || fail "$usage" 2
variant=$1 image=$2 pull_secret=${3:-}
case $image in
  "" | *[!A-Za-z0-9._:/@-]*) fail "write the image as REPOSITORY:TAG or REPOSITORY@DIGEST" 2 ;;
esac
case $pull_secret in
  *[!a-z0-9.-]*) fail "a pull secret's name has only lower-case letters, digits, - and ." 2 ;;
esac

if command -v kustomize >/dev/null; then
  build="kustomize build"
elif command -v kubectl >/dev/null; then
  build="kubectl kustomize"
else
  fail "put kustomize or kubectl on PATH"
fi

# Karmada's chart renders its keys, so they go to a private folder that is always removed.
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 1' HUP INT TERM
cp -RL "$here/." "$work/sidecar"
cat >"$work/input.yaml"

# The agent's settings are edited in its ConfigMap, so that is made only the first time.
component=$variant
if [ "$variant" = agent ] && grep -Eq 'name"?: *"?skewgate-agent([^a-z0-9.-]|$)' "$work/input.yaml"; then
  component=agent/pod
  echo "post-render.sh: the agent has the sidecar, so the ConfigMap skewgate-agent stays as it is" >&2
fi

cat >"$work/kustomization.yaml" <<KUSTOMIZATION
resources: [input.yaml]
components: ["sidecar/$component"]
images: [{name: skewgate, newName: "$image"}]
KUSTOMIZATION
[ -z "$pull_secret" ] || cat >>"$work/kustomization.yaml" <<PULL_SECRET
patches:
  - target: {kind: Deployment, labelSelector: skewgate/sidecar}
    patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: any}
      spec: {template: {spec: {imagePullSecrets: [{name: "$pull_secret"}]}}}
PULL_SECRET

wanted="whose name ends in -aggregated-apiserver"
[ "$variant" != agent ] || wanted="named karmada-agent"
$build "$work" >"$work/output.yaml"
grep -Eq 'skewgate/sidecar"?: "true"' "$work/output.yaml" ||
  fail "the input has no Deployment $wanted"
cat "$work/output.yaml"
