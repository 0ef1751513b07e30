"""Kubernetes' encodings: JSON, YAML, protobuf, list and watch streams, and patches."""
