"""Where documents are kept: one store for the process, with a shelf for each cluster."""

from collections import Counter, OrderedDict
from typing import NamedTuple

from gateway.kube.discovery.documents import Document
from gateway.kube.discovery.request import Key

# What Python spends on an entry and on a document, besides the bytes in them. Rounded up.
ENTRY_BYTES = 1024
DOCUMENT_BYTES = 1536
MAX_DOCUMENT_BYTES = 32 * 1024 * 1024


class Entry(NamedTuple):
    document: Document
    asked_at: float


class Store:
    """Holds `max_bytes` at most. The fullest shelf makes room, so no cluster crowds others out."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes = max_bytes
        self.max_document_bytes = min(max_bytes // 4, MAX_DOCUMENT_BYTES)
        self.size = 0
        self._caches: set[ClusterCache] = set()

    def account(self, cache: "ClusterCache", change: int) -> None:
        self.size += change
        cache.size += change
        if cache.size:
            self._caches.add(cache)
        else:
            self._caches.discard(cache)

    def make_room(self) -> None:
        while self.size > self.max_bytes:
            max(self._caches, key=lambda cache: cache.size).evict()


class ClusterCache:
    """One cluster's entries. Each caller has its own, and equal documents are held once."""

    def __init__(self, store: Store) -> None:
        self.size = 0
        self._store = store
        self._entries: OrderedDict[Key, Entry] = OrderedDict()  # least recently used first
        self._keys_by_caller: dict[bytes, set[Key]] = {}
        self._documents: dict[bytes, Document] = {}
        self._uses: Counter[bytes] = Counter()

    def get(self, key: Key) -> Entry | None:
        entry = self._entries.get(key)
        if entry:
            self._entries.move_to_end(key)
        return entry

    def put(self, key: Key, document: Document, asked_at: float) -> None:
        if previous := self._entries.get(key):
            if previous.asked_at > asked_at:
                return  # a later request was answered sooner
            self._remove(key)
        if document.size > self._store.max_document_bytes:
            return
        self._entries[key] = Entry(self._hold(document), asked_at)
        self._keys_by_caller.setdefault(key.caller, set()).add(key)
        self._store.account(self, ENTRY_BYTES + len(key.path))
        self._store.make_room()

    def forget(self, caller: bytes, path: bytes | None = None) -> None:
        """Drop a caller's entries for one path, or all of them."""
        for key in list(self._keys_by_caller.get(caller, ())):
            if path in (None, key.path):
                self._remove(key)

    def evict(self) -> None:
        self._remove(next(iter(self._entries)))

    def clear(self) -> None:
        while self._entries:
            self.evict()

    def _remove(self, key: Key) -> None:
        self._release(self._entries.pop(key).document)
        keys = self._keys_by_caller[key.caller]
        keys.remove(key)
        if not keys:
            del self._keys_by_caller[key.caller]
        self._store.account(self, -(ENTRY_BYTES + len(key.path)))

    def _hold(self, document: Document) -> Document:
        if not self._uses[document.digest]:
            self._documents[document.digest] = document
            self._store.account(self, DOCUMENT_BYTES + document.size)
        self._uses[document.digest] += 1
        return self._documents[document.digest]

    def _release(self, document: Document) -> None:
        self._uses[document.digest] -= 1
        if not self._uses[document.digest]:
            del self._uses[document.digest], self._documents[document.digest]
            self._store.account(self, -(DOCUMENT_BYTES + document.size))
