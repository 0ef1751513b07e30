"""What has been computed from one cluster's documents, so that it is computed once.

A result is found by a digest of all of its inputs, so it is of use only to a caller that has them,
and is never out of date. The store bounds it, charges it and drops it as it does a document.
"""

from gateway.kube.discovery.bodies import DocumentBody
from gateway.kube.discovery.documents import Document
from gateway.kube.discovery.request import Key
from gateway.kube.discovery.store import ClusterCache, Store


class Memo:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._entries = ClusterCache(store)
        self._closed = False

    def get(self, inputs: bytes) -> DocumentBody | None:
        entry = self._entries.get(Key(b"", b"", inputs))
        return entry.document.body if entry else None

    def put(self, inputs: bytes, result: bytes) -> DocumentBody:
        body = self._store.share(DocumentBody.of(result))
        if not self._closed:
            self._entries.put(Key(b"", b"", inputs), Document.of(200, [], body), 0)
        return body

    def close(self) -> None:
        self._closed = True
        self._entries.clear()
