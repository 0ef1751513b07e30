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
from dataclasses import dataclass, field, replace

import structlog

from gateway.http.coroutines import IncomingResponse, fetch
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Headers, Response, header, without
from gateway.http.stream import Handler
from gateway.kube.discovery.bodies import Body, BodyBuilder, OptionalMemory
from gateway.kube.discovery.changes import SchemaChanges
from gateway.kube.discovery.continuity import Continuity
from gateway.kube.discovery.documents import DiscoveryAnswer, Document
from gateway.kube.discovery.request import DiscoveryRequest, Key
from gateway.kube.discovery.store import ClusterCache, Entry, Store
from gateway.net.budget import SMALL_BYTES, Account, Step

log = structlog.get_logger()

SLOW_FETCH_SECONDS = 3.0  # how long a fetch is waited for when there is another way to answer
FETCH_SECONDS = 60.0
MAX_FETCHES = 1024
MAX_BUFFERED_DOCUMENTS = 4  # one cluster's fetches together hold this many of the largest size

# Entries of this caller hold what is true of a document for everybody: its ETag, or that it is
# too large. No identity has an empty digest, so they never answer a caller.
_NO_CALLER = b""
_TOO_LARGE = Document.of(413, [], Body.of(b""))


class Bypass(Exception):
    """The cache cannot hold this answer, so the caller has to get it straight from the member."""


@dataclass(eq=False, slots=True)
class _Fetch:
    request: DiscoveryRequest
    requested_at: float
    task: asyncio.Task[DiscoveryAnswer | None] = field(init=False)
    revoked: bool = False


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
        self._fetches: set[_Fetch] = set()
        self._newest_fetch: dict[Key, _Fetch] = {}
        self._closed = False

    def fresh(self, key: Key) -> DiscoveryAnswer | None:
        entry = self._entries.get(key)
        if entry and self._is_fresh(entry.requested_at):
            return DiscoveryAnswer(entry.document, entry.requested_at, "hit")
        return None

    def expired(self, key: Key) -> Entry | None:
        entry = self._entries.get(key)
        return entry if entry and not self._is_fresh(entry.requested_at) else None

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

    async def get(
        self, request: DiscoveryRequest, *, fail_if_slow: bool = False
    ) -> DiscoveryAnswer:
        """A fresh entry, else the member's answer, else the last good one.

        Raises `Failure` or `Bypass` if there is none of them. With `fail_if_slow`, a slow member
        is a `Failure` too.
        """
        if not request.no_cache and (hit := self.fresh(request.key)):
            return hit

        shared = self._join_or_start(request)
        wait = shared.requested_at + SLOW_FETCH_SECONDS - time.monotonic()
        await asyncio.wait([shared.task], timeout=max(wait, 0))
        if not shared.task.done():
            stale_reason = f"cluster {self.cluster} is slow to answer"
            if stale := self.last_good(request, stale_reason):
                return stale
            if fail_if_slow:
                raise Failure(stale_reason, 504, cause=Cause.TIMEOUT)
            await asyncio.wait([shared.task])
        return self._outcome(request, shared)

    def new_document(self, status: int, headers: Headers, body: Body) -> Document:
        return Document.of(status, headers, self._store.share(body))

    def keep_derived(self, key: Key, answer: DiscoveryAnswer, sources: list[Key]) -> None:
        """Keep an answer made from other entries, unless one was dropped or never kept."""
        if all(self._entries.get(source) for source in sources):
            self._keep(key, answer)

    def note_status(self, key: Key, status: int) -> None:
        """If the member has refused the caller, drop the entries that the refusal covers."""
        if status in (200, 304, 406) or _is_failure(status):
            return
        path = None if status == 401 else key.path
        self._entries.forget(key.caller, path)
        for other in self._fetches:
            if other.request.key.caller == key.caller and path in (None, other.request.key.path):
                other.revoked = True

    def close(self) -> None:
        self._closed = True
        self._entries.clear()
        for running in self._fetches:
            running.task.cancel()

    def _keep(self, key: Key, answer: DiscoveryAnswer) -> None:
        if not self._closed and b"no-store" not in answer.document.header(b"cache-control"):
            self._entries.put(key, answer.document, answer.requested_at)

    def _is_fresh(self, requested_at: float) -> bool:
        settled = requested_at >= self._changes.settled_at(self.cluster)
        return settled and time.monotonic() - requested_at < self._ttl

    def _join_or_start(self, request: DiscoveryRequest) -> _Fetch:
        key = request.key
        running = self._newest_fetch.get(key)
        may_join = running and not running.revoked and not request.no_cache
        if running and may_join and self._is_fresh(running.requested_at):
            return running

        known = self.fresh(key._replace(caller=_NO_CALLER))
        too_large = known and known.document is _TOO_LARGE
        # Such a caller wants one fresh copy of a large document, and can read it as it arrives.
        streams = request.no_cache and key.path.startswith(b"/openapi/")
        if too_large or streams or self._closed or len(self._fetches) >= MAX_FETCHES:
            raise Bypass

        started = self._newest_fetch[key] = _Fetch(request, time.monotonic())
        started.task = asyncio.create_task(self._run(started))
        started.task.add_done_callback(lambda _: self._retire(started))
        self._fetches.add(started)
        return started

    def _retire(self, done: _Fetch) -> None:
        self._fetches.remove(done)
        if self._newest_fetch.get(done.request.key) is done:
            del self._newest_fetch[done.request.key]
        error = None if done.task.cancelled() else done.task.exception()
        if error and not isinstance(error, Failure):  # perhaps no caller is waiting to log it
            log.error("a discovery fetch failed", cluster=self.cluster, exc_info=error)

    def _outcome(self, request: DiscoveryRequest, done: _Fetch) -> DiscoveryAnswer:
        if done.task.cancelled():
            raise Bypass
        try:
            answer = done.task.result()
        except Failure as failure:
            stale_reason = f"cluster {self.cluster} is failing ({failure.cause})"
            if _is_failure(failure.status) and (stale := self.last_good(request, stale_reason)):
                return stale
            raise
        if answer is None:
            raise Bypass
        status = answer.document.status
        stale_reason = f"cluster {self.cluster} answers {status}"
        if _is_failure(status) and (stale := self.last_good(request, stale_reason, status)):
            return stale
        return answer if done.request is request else replace(answer, head=None)

    async def _run(self, this: _Fetch) -> DiscoveryAnswer | None:
        """None if the callers must bypass the cache."""
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                head, document = await self._fetch_document(this.request)
        except Bypass:
            return None
        except TimeoutError:
            message = f"the member sent no discovery document within {FETCH_SECONDS:.0f}s"
            raise Failure(message, 504, cause=Cause.TIMEOUT) from None

        answer = DiscoveryAnswer(document, this.requested_at, "miss", head)
        if document.status == 200 and this.request.key.path == b"/version":
            self._continuity.note_version(document.body, this.requested_at)
        if document.status == 200 and not this.revoked:
            self._keep(this.request.key, answer)
            if document.member_etag:
                self._keep(this.request.key._replace(caller=_NO_CALLER), answer)
        return answer

    async def _fetch_document(self, request: DiscoveryRequest) -> tuple[Response, Document]:
        # The member authorizes the caller before it compares ETags, so another caller's is safe.
        key = request.key
        entry = self._entries.get(key) or self._entries.get(key._replace(caller=_NO_CALLER))
        headers = without(request.http.headers, b"if-none-match", b"if-modified-since")
        known = None
        if entry and entry.document.member_etag:
            known = entry.document
            headers.append((b"If-None-Match", entry.document.member_etag))

        async with fetch(self._member, replace(request.http, headers=headers)) as (head, body):
            self.note_status(key, head.status)
            content = await self._read(request, head, body)
        if known and head.status == 304:
            return head, known
        return head, self.new_document(head.status, head.headers, content)

    async def _read(
        self, request: DiscoveryRequest, head: Response, body: IncomingResponse
    ) -> Body:
        declared = header(head.headers, b"content-length") or b""
        expected = int(declared) if head.status == 200 and declared.isdigit() else 0
        content, account = BodyBuilder(), request.http.account
        with OptionalMemory(account) as memory:
            try:
                self._make_room(request.key, account, memory, expected)
                async for chunk in body:
                    self._make_room(request.key, account, memory, content.size + len(chunk))
                    content.add(chunk)
                return content.finish()
            finally:
                self._buffered -= memory.size
                self._store.arriving -= memory.size
                del content  # or an exception's frames would keep it, no longer charged

    def _make_room(self, key: Key, account: Account, memory: OptionalMemory, size: int) -> None:
        """Lets one fetch hold `size` bytes, or raises `Bypass`."""
        more = size - memory.size
        if more <= 0:
            return
        if size > self._max_bytes:
            self._entries.put(key._replace(caller=_NO_CALLER), _TOO_LARGE, time.monotonic())
            raise Bypass
        if self._buffered + more > MAX_BUFFERED_DOCUMENTS * self._max_bytes or (
            size > SMALL_BYTES and self._store.arriving + more > self._store.max_arriving
        ):
            account.count(Step.UNCACHED)
            raise Bypass
        if not memory.grow_to(size):
            raise Bypass
        self._buffered += more
        self._store.arriving += more


def _is_failure(status: int) -> bool:
    """Whether a status is about the member's health, and not about the caller or the document."""
    return status >= 500 or status == 429
