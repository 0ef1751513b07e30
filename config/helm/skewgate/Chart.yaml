apiVersion: v2
name: skewgate
description: A reverse proxy that hides TLS, discovery and API version skew in a Kubernetes federation
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.27.0-0"
