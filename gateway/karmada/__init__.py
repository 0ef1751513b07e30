"""Karmada's Cluster objects as a source of clusters, and putting the gateway in their path."""

from gateway.karmada.feed import KarmadaFeed

__all__ = ["KarmadaFeed"]
