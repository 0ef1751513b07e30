"""Conventions of the Kubernetes API: request info, Status, versions, requests as the caller."""
