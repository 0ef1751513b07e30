#!/bin/sh
# Adds the sidecar to the manifests on stdin: a Helm post-renderer, and a filter for kubectl apply.
set -eu

fail() {
  printf 'post-render.sh: %s\n' "$1" >&2
  exit "${2:-1}"
}

here=$(dirname "$0")
usage="give a variant (transparent, host-aliases, connect, https-proxy or agent) and the gateway's image"
[ $# -eq 2 ] && [ -f "$here/$1/skewgate.yaml" ] || fail "$usage" 2
variant=$1 image=$2
case $image in
  "" | *[!A-Za-z0-9._:/@-]*) fail "write the image as REPOSITORY:TAG or REPOSITORY@DIGEST" 2 ;;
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
cat >"$work/kustomization.yaml" <<KUSTOMIZATION
resources: [input.yaml]
components: ["sidecar/$variant"]
images: [{name: skewgate, newName: "$image"}]
KUSTOMIZATION

wanted="whose name ends in -aggregated-apiserver"
[ "$variant" != agent ] || wanted="named karmada-agent"
$build "$work" >"$work/output.yaml"
grep -q 'skewgate/sidecar: "true"' "$work/output.yaml" ||
  fail "the input has no Deployment $wanted"
cat "$work/output.yaml"
