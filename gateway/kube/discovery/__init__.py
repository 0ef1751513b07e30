"""The discovery cache, and aggregated discovery for members that lack it.

`handler` is the way in. It reads a request as a `question`, which `cache` answers with one of the
`documents` in the `store` or from the member. `assembly` asks many such questions and has
`aggregated` make one document of the answers. `changes` tells every worker when to ask again.
"""

from gateway.kube.discovery.changes import SchemaChanges
from gateway.kube.discovery.handler import Discovery
from gateway.kube.discovery.store import Store

__all__ = ["Discovery", "SchemaChanges", "Store"]
