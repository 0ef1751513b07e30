"""What a running gateway does with Karmada: it follows Clusters and reports their problems."""
