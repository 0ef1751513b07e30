"""Karmada's Works for one member, which hold all that is propagated to it."""

import sqlite3
from urllib.parse import quote

from gateway.audit.spool import Spool
from gateway.audit.works import NAMESPACE_PREFIX, propagated_by
from gateway.errors import CommandError
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api


def works_path(cluster: str) -> str:
    namespace = quote(NAMESPACE_PREFIX + cluster, safe="")
    return f"/apis/work.karmada.io/v1alpha1/namespaces/{namespace}/works"


async def read_propagated(api: Api, cluster: str, work: str = "") -> Spool:
    """Of the Work with this name, or of all. Raises ApiError."""
    query = {"fieldSelector": f"metadata.name={work}"} if work else {}
    spool = Spool()
    try:
        async for found in api.items(works_path(cluster), query):
            for each in propagated_by(found):
                spool.add(each)
    except ApiError as error:
        if error.status != 404:  # a control plane that has no Works propagates nothing
            raise
    except sqlite3.Error as error:
        raise CommandError(f"cannot keep the Works in a file: {error}; check TMPDIR") from None
    return spool
