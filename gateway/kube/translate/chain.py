"""The handlers that a cluster's `translate` settings put in front of its member."""

from gateway.config.schema import Cluster
from gateway.http.stream import Handler
from gateway.kube.translate.translator import Translator


def translating(cluster: Cluster, member: Handler) -> Handler:
    reject = cluster.translate.lossy == "reject"
    return Translator(cluster.name, member, reject_lossy=reject, ttl=cluster.discovery.ttl).handle
