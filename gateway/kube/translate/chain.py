"""The handlers that a cluster's `translate` settings put in front of its member.

ClientView -> FieldChecker -> Translator -> the member
"""

from gateway.config.schema import Cluster
from gateway.http.stream import Handler
from gateway.kube.translate.catalog import Catalog
from gateway.kube.translate.checks.checker import FieldChecker
from gateway.kube.translate.clients.view import ClientView
from gateway.kube.translate.versions.translator import Translator


def translating(cluster: Cluster, member: Handler) -> Handler:
    settings = cluster.translate
    catalog = Catalog(member, cluster.discovery.ttl)
    translator = Translator(cluster.name, member, catalog, settings)
    handler: Handler = translator.handle
    if settings.emulates_current:
        handler = FieldChecker(handler, catalog, translator.policy, translator.gates).handle
    return ClientView(handler, catalog, settings, translator.added).handle
