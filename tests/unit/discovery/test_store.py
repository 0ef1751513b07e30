import tracemalloc

from gateway.kube.discovery.bodies import DocumentBody
from gateway.kube.discovery.documents import Document
from gateway.kube.discovery.request import Key, digest
from gateway.kube.discovery.store import ClusterCache, Store


def key(caller):
    return Key(digest(caller), b"/apis", digest("form"))


def document(content, size=10_000):
    headers = [(b"Content-Type", b"application/json"), (b"Vary", b"%d" % size)]
    return Document.of(200, headers, DocumentBody.of(str(content).encode().ljust(size)))


def test_callers_share_one_copy_until_the_last_is_forgotten():
    store = Store(1_000_000)
    cache = ClusterCache(store)
    for caller in ("alice", "bob"):
        cache.put(key(caller), document("same", 100_000), 0)
    assert cache.get(key("alice")).document is cache.get(key("bob")).document
    cache.forget(digest("alice"))
    assert 100_000 < store.size < 110_000
    cache.forget(digest("bob"))
    assert store.size == 0


def test_the_entry_used_longest_ago_goes_first():
    cache = ClusterCache(Store(100_000))
    cache.put(key("regular"), document("regular"), 0)
    for caller in range(50):
        cache.put(key(caller), document(caller), 0)
        assert cache.get(key("regular"))
    assert cache.get(key(0)) is None


def test_a_greedy_cluster_evicts_only_itself_and_gives_way_to_a_newcomer():
    store = Store(200_000)
    early, greedy, late = ClusterCache(store), ClusterCache(store), ClusterCache(store)
    for cache, count in ((early, 3), (greedy, 100), (late, 3)):
        for caller in range(count):
            cache.put(key(caller), document(caller), 0)
            assert store.size <= store.max_bytes
    assert all(cache.get(key(caller)) for cache in (early, late) for caller in range(3))


def test_the_bound_holds_in_real_memory_for_tiny_documents():
    tracemalloc.start()
    try:
        cache = ClusterCache(Store(1_000_000))
        for caller in range(3000):
            cache.put(key(caller), document(caller, 10), 0)
        used, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert used < 1_000_000
