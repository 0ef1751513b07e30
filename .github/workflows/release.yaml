# Builds the wheel, the chart and the image from a tag such as v0.3.0, and drafts a release of them.
#
# The image is attached as an OCI archive. To push it as well, set the repository variable
# IMAGE_REPOSITORY to HOST/PATH, and the secrets REGISTRY_USERNAME and REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  packages:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: actions/setup-python@v6
        with: {python-version: "3.14"}
      - uses: azure/setup-helm@v4
      - name: Check that the tag is the version of the package and the chart
        run: |
          package=$(python -c 'import gateway; print(gateway.__version__)')
          chart=$(sed -nE 's/^(version|appVersion): //p' config/helm/skewgate/Chart.yaml | sort -u)
          if [ "$GITHUB_REF_NAME" != "v$package" ] || [ "$chart" != "$package" ]; then
            echo "::error::The tag is $GITHUB_REF_NAME, the package $package and the chart $chart."
            exit 1
          fi
      - name: Build the wheel
        run: python -m pip wheel --no-deps --wheel-dir dist .
      - name: Try the wheel outside the checkout
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --constraint constraints.txt dist/*.whl
          cd "$RUNNER_TEMP"
          venv/bin/skewgate demo
      - name: Package the chart
        run: helm package config/helm/skewgate --destination dist
      - uses: actions/upload-artifact@v4
        with: {name: packages, path: dist, if-no-files-found: error}

  image:
    needs: packages
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
    steps:
      - uses: actions/checkout@v5
        with: {persist-credentials: false}
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Log in to the registry
        if: env.REPOSITORY != ''
        env:
          USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: docker login "${REPOSITORY%%/*}" --username "$USERNAME" --password-stdin <<<"$PASSWORD"
      - name: Build the image for amd64 and arm64
        run: |
          version=${GITHUB_REF_NAME#v}
          mkdir dist
          outputs=(--output "type=oci,dest=dist/skewgate-$version-image.tar")
          [ -z "$REPOSITORY" ] || outputs+=(--output type=registry)
          docker buildx build --platform linux/amd64,linux/arm64 \
            --tag "${REPOSITORY:-skewgate}:$version" \
            --label "org.opencontainers.image.version=$version" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" \
            "${outputs[@]}" .
      - uses: actions/upload-artifact@v4
        with: {name: image, path: dist, if-no-files-found: error}

  release:
    needs: [packages, image]
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with: {path: dist, pattern: "{packages,image}", merge-multiple: true}
      - name: Draft the release
        working-directory: dist
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum skewgate-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --notes "See CHANGELOG.md." ./*
