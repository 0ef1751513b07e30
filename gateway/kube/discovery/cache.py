"""One cluster's cache: when an entry may answer, and how the member is asked when none may.

The rule that keeps callers from gaining a right: an entry is written only from the member's answer
to one identity's request for one path, and is read only for that identity and path. Fetches are
shared on the same terms. A built-in group's entry may outlive the TTL as a part of aggregated
discovery, for which the member's answer to that identity's request for the index counts.
The hazards:

- Answers can overtake each other. An entry is as old as its *request*, and after a refusal the
  caller's fetches that are still under way are not cached.
- A fetch outlives the callers that wait for it, so that a slow answer still serves the next one.
  Fetches are therefore bounded in number, time and bytes, and charged to the memory budget.
"""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterable

from gateway.http.failures import Failure
from gateway.http.messages import Headers
from gateway.http.stream import Handler
from gateway.kube.discovery.bodies import DocumentBody, OptionalMemory
from gateway.kube.discovery.changes import SchemaChanges
from gateway.kube.discovery.continuity import Continuity
from gateway.kube.discovery.documents import DiscoveryAnswer, Document
from gateway.kube.discovery.fetch import Fetch, Outcome
from gateway.kube.discovery.lookup import Lookup, is_failure
from gateway.kube.discovery.request import DiscoveryRequest, Key
from gateway.kube.discovery.store import ClusterCache, Entry, Store
from gateway.net.budget import SMALL_BYTES, Step

MAX_FETCHES = 1024
MAX_BUFFERED_DOCUMENTS = 4  # one cluster's fetches together hold this many of the largest size

# Entries of this caller hold what is true of a document for everybody: its ETag, or that it is
# too large. No identity has an empty digest, so they never answer a caller.
_NO_CALLER = b""
_TOO_LARGE = Document.of(413, [], DocumentBody.of(b""))


class Bypass(Exception):
    """The cache cannot hold this answer, so the caller has to get it straight from the member."""


class Cache:
    def __init__(
        self,
        cluster: str,
        member: Handler,
        store: Store,
        changes: SchemaChanges,
        continuity: Continuity,
        *,
        ttl: float,
        stale_if_error: float,
    ) -> None:
        self.cluster = cluster
        self._member = member
        self._changes = changes
        self._continuity = continuity
        self._ttl = ttl
        self._stale_if_error = stale_if_error
        self._entries = ClusterCache(store)
        self._store = store
        self._max_bytes = store.max_document_bytes
        self._buffered = 0
        self._fetches: set[Fetch] = set()
        self._newest_fetch: dict[Key, Fetch] = {}
        self._closed = False

    def fresh(self, key: Key) -> DiscoveryAnswer | None:
        entry = self._entries.get(key)
        if entry and self._is_fresh(entry.requested_at):
            return DiscoveryAnswer(entry.document, entry.requested_at, "hit")
        return None

    def expired(self, key: Key, paths: Iterable[bytes]) -> list[Entry | None]:
        """For each path the entry of the same caller and form, unless that is fresh."""
        fresh_from = self._changes.settled_at(self.cluster)
        expired_until = time.monotonic() - self._ttl
        return [
            entry
            if entry and (entry.requested_at <= expired_until or entry.requested_at < fresh_from)
            else None
            for entry in self._entries.get_each(key, paths)
        ]

    async def same_server(self, request: DiscoveryRequest) -> tuple[float, float] | None:
        """From when to when one API server is known to have run. The end is within the TTL."""
        continuity = self._continuity
        if not self._is_fresh(continuity.checked_at) and (
            own := request.in_plain_json(b"/version")
        ):
            with contextlib.suppress(Failure, Bypass):
                await self.get(own, fail_if_slow=True)
        if not self._is_fresh(continuity.checked_at):
            return None
        return continuity.since, continuity.checked_at

    def last_good(
        self, request: DiscoveryRequest, stale_reason: str, member_status: int = 0
    ) -> DiscoveryAnswer | None:
        entry = self._entries.get(request.key)
        if not entry or request.no_cache or not self._stale_if_error:
            return None
        if time.monotonic() - entry.confirmed_at >= self._ttl + self._stale_if_error:
            return None
        return DiscoveryAnswer(
            entry.document, entry.confirmed_at, "stale", None, stale_reason, member_status
        )

    def look_up(
        self,
        request: DiscoveryRequest,
        then: Callable[[Outcome], None],
        *,
        fail_if_slow: bool = False,
    ) -> Lookup | None:
        """Give `then` a fresh entry, else the member's answer, else the last good one.

        Returns None if that needed no fetch. With `fail_if_slow`, a slow member is a `Failure`.
        """
        if not request.no_cache and (hit := self.fresh(request.key)):
            then(hit)
        elif shared := self._join_or_start(request):
            return Lookup(self, request, shared, then, fail_if_slow=fail_if_slow)
        else:
            then(None)
        return None

    async def get(
        self, request: DiscoveryRequest, *, fail_if_slow: bool = False
    ) -> DiscoveryAnswer:
        """`look_up` for a coroutine. Raises `Failure` or `Bypass` if there is no answer."""
        outcomes: list[Outcome] = []
        done = asyncio.Event()

        def then(outcome: Outcome) -> None:
            outcomes.append(outcome)
            done.set()

        if lookup := self.look_up(request, then, fail_if_slow=fail_if_slow):
            try:
                await done.wait()
            finally:
                lookup.withdraw()
        if isinstance(outcome := outcomes.pop(), DiscoveryAnswer):
            return outcome
        raise outcome or Bypass

    def new_document(self, key: Key, status: int, headers: Headers, body: DocumentBody) -> Document:
        """Or the key's present one, since most refreshes bring the same again."""
        entry = self._entries.get(key)
        if entry and entry.document.is_made_of(status, headers, body):
            return entry.document
        return Document.of(status, headers, self._store.share(body))

    def keep_derived(self, key: Key, answer: DiscoveryAnswer, sources: list[Key]) -> None:
        """Keep an answer made from other entries, unless one was dropped or never kept."""
        if self._entries.has_all(sources):
            self._keep(key, answer)

    def note_status(self, key: Key, status: int) -> None:
        """If the member has refused the caller, drop the entries that the refusal covers."""
        if status in (200, 304, 406) or is_failure(status):
            return
        path = None if status == 401 else key.path
        self._entries.forget(key.caller, path)
        for other in self._fetches:
            if other.request.key.caller == key.caller and path in (None, other.request.key.path):
                other.revoked = True

    def close(self) -> None:
        self._closed = True
        self._entries.clear()
        for running in list(self._fetches):
            running.give_up()

    def _keep(self, key: Key, answer: DiscoveryAnswer) -> None:
        if not self._closed and answer.document.may_be_stored:
            self._entries.put(key, answer.document, answer.requested_at)

    def _is_fresh(self, requested_at: float) -> bool:
        settled = requested_at >= self._changes.settled_at(self.cluster)
        return settled and time.monotonic() - requested_at < self._ttl

    def _join_or_start(self, request: DiscoveryRequest) -> Fetch | None:
        key = request.key
        running = self._newest_fetch.get(key)
        may_join = running and not running.revoked and not request.no_cache
        if running and may_join and self._is_fresh(running.requested_at):
            return running

        common = self._entries.get(Key(_NO_CALLER, key.path, key.form))
        too_large = common and common.document is _TOO_LARGE and self._is_fresh(common.requested_at)
        # Such a caller wants one fresh copy of a large document, and can read it as it arrives.
        streams = request.no_cache and key.path.startswith(b"/openapi/")
        if too_large or streams or self._closed or len(self._fetches) >= MAX_FETCHES:
            return None

        # The member authorizes the caller before it compares ETags, so another caller's is safe.
        entry = self._entries.get(key) or common
        known = entry.document if entry and entry.document.member_etag else None
        started = self._newest_fetch[key] = Fetch(self, request, known)
        self._fetches.add(started)
        started.send(self._member)
        return started

    # For the fetches.

    def make_room(self, request: DiscoveryRequest, memory: OptionalMemory, size: int) -> bool:
        """Whether one fetch may hold `size` bytes."""
        more = size - memory.size
        if more <= 0:
            return True
        if size > self._max_bytes:
            self._entries.put(request.key._replace(caller=_NO_CALLER), _TOO_LARGE, time.monotonic())
            return False
        if self._buffered + more > MAX_BUFFERED_DOCUMENTS * self._max_bytes or (
            size > SMALL_BYTES and self._store.arriving + more > self._store.max_arriving
        ):
            request.http.account.count(Step.UNCACHED)
            return False
        if not memory.grow_to(size):
            return False
        self._buffered += more
        self._store.arriving += more
        return True

    def fetch_ended(self, fetch: Fetch, held_bytes: int) -> None:
        key, answer = fetch.request.key, fetch.outcome
        self._buffered -= held_bytes
        self._store.arriving -= held_bytes
        self._fetches.remove(fetch)
        if self._newest_fetch.get(key) is fetch:
            del self._newest_fetch[key]
        if not isinstance(answer, DiscoveryAnswer) or answer.document.status != 200:
            return
        if key.path == b"/version":
            self._continuity.note_version(answer.document.body, fetch.requested_at)
        if not fetch.revoked:
            self._keep(key, answer)
            if answer.document.member_etag:
                self._keep(key._replace(caller=_NO_CALLER), answer)
