"""Karmada's Works for one member, which hold all that is propagated to it."""

from urllib.parse import quote

from gateway.audit.works import NAMESPACE_PREFIX, Propagated, propagated_by
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api


def works_path(cluster: str) -> str:
    namespace = quote(NAMESPACE_PREFIX + cluster, safe="")
    return f"/apis/work.karmada.io/v1alpha1/namespaces/{namespace}/works"


async def read_propagated(api: Api, cluster: str) -> list[Propagated]:
    """Raises ApiError. A control plane that has no Works propagates nothing."""
    try:
        return [
            each async for work in api.items(works_path(cluster)) for each in propagated_by(work)
        ]
    except ApiError as error:
        if error.status == 404:
            return []
        raise
