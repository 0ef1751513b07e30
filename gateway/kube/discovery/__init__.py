"""The discovery cache, and aggregated discovery for members that lack it.

`handler` is the entry point. It parses a `request`, which `cache` answers from the `store` or from
the member: a `lookup` waits for a `fetch`. `assembly` fetches the legacy documents, and
`aggregated` joins them into one. `changes` tells every worker when a cluster's types have changed,
and `continuity` says when its built-in ones cannot have. `memo` keeps what assembly and translation
make of the documents.
"""

from gateway.kube.discovery.changes import SchemaChanges
from gateway.kube.discovery.handler import Discovery
from gateway.kube.discovery.memo import Memo
from gateway.kube.discovery.store import Store

__all__ = ["Discovery", "Memo", "SchemaChanges", "Store"]
