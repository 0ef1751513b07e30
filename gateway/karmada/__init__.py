"""Karmada's Cluster objects as a source of clusters, and putting the gateway in their path."""
