"""A failure's message, with a fix that this user can apply.

Messages name settings by their keys in a config file. A cluster from --kubeconfig has no such file.
"""

import re

from gateway.config import environment
from gateway.config.schema import Cluster, ContextCluster
from gateway.credentials.kubeconfig import in_kubeconfig_terms
from gateway.http.failures import Cause, Failure

_DIAL_FAILURES = (Cause.UNREACHABLE, Cause.TIMEOUT, Cause.NO_ENDPOINT)


def advise(cluster: Cluster, failure: Failure) -> Failure:
    return failure.reworded(lambda message: _reworded(cluster, failure, message))


def _reworded(cluster: Cluster, failure: Failure, message: str) -> str:
    if isinstance(cluster, ContextCluster):
        message = in_kubeconfig_terms(message)
    if not any(map(environment.applies_to, cluster.server)):
        return message
    if cluster.proxy_url is None:
        if failure.unprocessed and failure.cause in _DIAL_FAILURES:
            return f"{message}. HTTPS_PROXY is set, and proxyFromEnvironment: true would use it"
    elif cluster.proxy_from_environment:
        return re.sub(r"`?proxy(URL|-url)`?", "HTTPS_PROXY and NO_PROXY", message, count=1)
    return message
