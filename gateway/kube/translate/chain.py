"""The handlers that a cluster's `translate` settings put in front of its member."""

from gateway.config.schema import Cluster
from gateway.http.stream import Handler
from gateway.kube.translate.catalog import Catalog
from gateway.kube.translate.translator import Translator


def translating(cluster: Cluster, member: Handler) -> Handler:
    catalog = Catalog(member, cluster.discovery.ttl)
    return Translator(cluster.name, member, catalog, cluster.translate).handle
