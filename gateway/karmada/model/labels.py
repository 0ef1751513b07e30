"""The labels that say what a member can run, for a PropagationPolicy's clusterAffinity.

A policy selects with `NotIn ["false"]`, which also matches a Cluster that has no such label. So
"false" is the value that protects, and an old member keeps it whether it is enrolled or not: on
the direct route it drops the field in silence. A current member that is not enrolled has none.
"""

from gateway.karmada.model.objects import ClusterObject, Json
from gateway.kube.api.versions import Release
from gateway.kube.translate.objects.capabilities import labels_of


def relabel(cluster: ClusterObject, release: Release | None) -> Json:
    """The merge patch that is still missing. With no release, what the labels say stands."""
    present = cluster.capabilities
    wanted = dict(present)
    if release:
        wanted |= {label: str(runs).lower() for label, runs in labels_of(release.minor).items()}
    if cluster.mode is None:
        wanted = {label: value for label, value in wanted.items() if value == "false"}
    changes = {k: wanted.get(k) for k in present | wanted if wanted.get(k) != present.get(k)}
    return {"metadata": {"labels": changes}} if changes else {}
