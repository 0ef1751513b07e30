"""Where documents are kept: one store for the process, with a cache for each cluster.

Equal bodies are held once, whichever callers and clusters they came from. A body is charged to the
memory budget until its last reference has gone, since a slow caller can outlast its cache entry.
"""

import heapq
import weakref
from collections import Counter, OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass

from gateway.kube.discovery.bodies import DocumentBody
from gateway.kube.discovery.documents import Document
from gateway.kube.discovery.request import Key
from gateway.net.budget import UNLIMITED, Account

# What Python spends on an entry and on a document, besides the bytes in them. Rounded up.
ENTRY_BYTES = 1024
DOCUMENT_BYTES = 1536
MAX_DOCUMENT_BYTES = 32 * 1024 * 1024
MAX_EVICTIONS = 5000  # for one call of the budget, which calls again while it needs more


@dataclass(slots=True)
class Entry:
    key: Key
    document: Document
    requested_at: float
    confirmed_at: float  # later than that, if the document was since found unable to have changed
    is_built_in: bool | None = None  # None until somebody has looked


class Store:
    """Holds `max_bytes` at most. The fullest cache makes room, so no cluster crowds others out."""

    def __init__(self, max_bytes: int, account: Account = UNLIMITED) -> None:
        self.max_bytes = max_bytes
        self.max_document_bytes = min(max_bytes // 4, MAX_DOCUMENT_BYTES)
        self.size = 0
        self.arriving = 0  # bytes of the bodies that all clusters are fetching
        self._account = account
        self._caches: set[ClusterCache] = set()
        self._bodies = weakref.WeakValueDictionary[bytes, DocumentBody]()
        self._uses: Counter[DocumentBody] = Counter()

    @property
    def max_arriving(self) -> int:
        """A fetch cannot be dropped under pressure, so together they leave most of the budget."""
        return self._account.budget.limit // 4

    def share(self, body: DocumentBody) -> DocumentBody:
        """An equal body that is in memory already, or else this one, charged from now on."""
        if known := self._bodies.get(body.sha256):
            return known
        self._bodies[body.sha256] = body
        self._account.charge(body.size)
        weakref.finalize(body, self._account.release, body.size)
        return body

    def add_document(self, cache: "ClusterCache", document: Document) -> None:
        body = document.body
        if not self._uses[body]:
            self.size += body.size
        self._uses[body] += 1
        cache.size += body.size
        self.resize(cache, DOCUMENT_BYTES + document.header_bytes)

    def remove_document(self, cache: "ClusterCache", document: Document) -> None:
        body = document.body
        self._uses[body] -= 1
        if not self._uses[body]:
            del self._uses[body]
            self.size -= body.size
        cache.size -= body.size
        self.resize(cache, -(DOCUMENT_BYTES + document.header_bytes))

    def resize(self, cache: "ClusterCache", change: int) -> None:
        """Count what a cache holds besides bodies."""
        self.size += change
        cache.size += change
        if change > 0:
            self._account.charge(change)
            self._account.add_droppable(self)
            self._caches.add(cache)
        else:
            self._account.release(-change)
            if not cache.size:
                self._caches.discard(cache)

    def make_room(self) -> None:
        while self.size > self.max_bytes:
            self.drop(self.size - self.max_bytes)

    def drop(self, wanted: int) -> None:
        target = self.size - wanted
        fullest_first = [(-cache.size, id(cache), cache) for cache in self._caches]
        heapq.heapify(fullest_first)
        for _ in range(MAX_EVICTIONS):
            if self.size <= target or not fullest_first:
                return
            cache = heapq.heappop(fullest_first)[2]
            cache.evict()
            if cache.size:
                heapq.heappush(fullest_first, (-cache.size, id(cache), cache))


class ClusterCache:
    """One cluster's entries. Each caller has its own, and equal documents are held once."""

    def __init__(self, store: Store) -> None:
        self.size = 0
        self._store = store
        self._entries: OrderedDict[tuple[bytes, ...], Entry] = OrderedDict()  # least recent first
        self._keys_by_caller: dict[bytes, set[Key]] = {}
        self._documents: dict[bytes, Document] = {}
        self._uses: Counter[bytes] = Counter()

    def get(self, key: Key) -> Entry | None:
        entry = self._entries.get(key)
        if entry:
            self._entries.move_to_end(key)
        return entry

    def get_each(self, key: Key, paths: Iterable[bytes]) -> list[Entry | None]:
        """The entries of the same caller and form for these paths."""
        caller, _, form = key
        found = [self._entries.get((caller, path, form)) for path in paths]
        for entry in filter(None, found):
            self._entries.move_to_end(entry.key)
        return found

    def has_all(self, keys: list[Key]) -> bool:
        return all(map(self._entries.__contains__, keys))

    def put(self, key: Key, document: Document, requested_at: float) -> None:
        if previous := self._entries.get(key):
            if previous.requested_at > requested_at:
                return  # a later request was answered sooner
            if previous.document.digest == document.digest:
                previous.requested_at = previous.confirmed_at = requested_at
                self._entries.move_to_end(key)
                return
            self._remove(key)
        if document.body.size > self._store.max_document_bytes:
            return
        self._entries[key] = Entry(key, self._hold(document), requested_at, requested_at)
        self._keys_by_caller.setdefault(key.caller, set()).add(key)
        self._store.resize(self, ENTRY_BYTES + len(key.path))
        self._store.make_room()

    def forget(self, caller: bytes, path: bytes | None = None) -> None:
        """Drop a caller's entries for one path, or all of them."""
        for key in list(self._keys_by_caller.get(caller, ())):
            if path in (None, key.path):
                self._remove(key)

    def evict(self) -> None:
        self._remove(next(iter(self._entries.values())).key)

    def clear(self) -> None:
        while self._entries:
            self.evict()

    def _remove(self, key: Key) -> None:
        self._release(self._entries.pop(key).document)
        keys = self._keys_by_caller[key.caller]
        keys.remove(key)
        if not keys:
            del self._keys_by_caller[key.caller]
        self._store.resize(self, -(ENTRY_BYTES + len(key.path)))

    def _hold(self, document: Document) -> Document:
        if not self._uses[document.digest]:
            self._documents[document.digest] = document
            self._store.add_document(self, document)
        self._uses[document.digest] += 1
        return self._documents[document.digest]

    def _release(self, document: Document) -> None:
        self._uses[document.digest] -= 1
        if not self._uses[document.digest]:
            del self._uses[document.digest], self._documents[document.digest]
            self._store.remove_document(self, document)
