"""Requests to karmada-apiserver, and to a member on the direct route."""
