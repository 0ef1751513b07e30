"""`skewgate member install`: a gateway inside one member, for that member's own pods.

manifests     its objects
certificate   its serving certificate, which those pods must trust
dependents    the workloads that would break without it
installer     the order of an install and of an uninstall
"""
