"""One cluster's cache: when an entry may answer, and how the member is asked when none may.

The rule that keeps callers from gaining a right: an entry is written only from the member's answer
to one identity's request for one path, and is read only for that identity and path. Fetches are
shared on the same terms. The hazards:

- Answers can overtake each other. An entry is as old as its *request*, and a refusal voids the
  caller's fetches that are still under way.
- A fetch outlives the callers that wait for it, so that a slow answer still serves the next one.
  Fetches are therefore bounded in number, time and bytes.
"""

import asyncio
import time
from dataclasses import dataclass, field, replace

from gateway.http.coroutines import IncomingResponse, fetch
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Response, without
from gateway.http.stream import Handler
from gateway.kube.discovery.changes import SchemaChanges
from gateway.kube.discovery.documents import DiscoveryAnswer, Document
from gateway.kube.discovery.request import DiscoveryRequest, Key
from gateway.kube.discovery.store import ClusterCache, Store

SLOW_FETCH_SECONDS = 3.0  # how long a fetch is waited for when there is another way to answer
FETCH_SECONDS = 60.0
MAX_FETCHES = 1024
MAX_BUFFERED_DOCUMENTS = 4  # all fetches together hold this many of the largest size

# Entries under this name hold what is known of a document whoever asks: its ETag, or that it is
# too large. No identity has an empty digest, so they never answer a caller.
_NOBODY = b""
_TOO_LARGE = Document.of(413, [], b"")


class Bypass(Exception):
    """The cache cannot carry this answer, so the caller has to get it straight from the member."""


@dataclass(eq=False, slots=True)
class _Fetch:
    question: DiscoveryRequest
    asked_at: float
    task: asyncio.Task[DiscoveryAnswer] = field(init=False)
    void: bool = False


class Cache:
    def __init__(
        self,
        cluster: str,
        member: Handler,
        store: Store,
        changes: SchemaChanges,
        *,
        ttl: float,
        stale_if_error: float,
    ) -> None:
        self.cluster = cluster
        self._member = member
        self._changes = changes
        self._ttl = ttl
        self._stale_if_error = stale_if_error
        self._entries = ClusterCache(store)
        self._max_bytes = store.max_document_bytes
        self._buffered = 0
        self._fetches: set[_Fetch] = set()
        self._newest_fetch: dict[Key, _Fetch] = {}
        self._closed = False

    def fresh(self, key: Key) -> DiscoveryAnswer | None:
        entry = self._entries.get(key)
        if entry and self._is_fresh(entry.asked_at):
            return DiscoveryAnswer(entry.document, entry.asked_at, "hit")
        return None

    def last_good(
        self, question: DiscoveryRequest, trouble: str, member_status: int = 0
    ) -> DiscoveryAnswer | None:
        entry = self._entries.get(question.key)
        if not entry or question.no_cache or not self._stale_if_error:
            return None
        if time.monotonic() - entry.asked_at >= self._ttl + self._stale_if_error:
            return None
        return DiscoveryAnswer(
            entry.document, entry.asked_at, "stale", None, trouble, member_status
        )

    async def get(self, question: DiscoveryRequest, *, hurried: bool = False) -> DiscoveryAnswer:
        """A fresh entry, else the member's answer, else the last good one.

        Raises `Failure` or `Bypass` if there is none of them. A `hurried` call does not wait for a
        slow member even then.
        """
        if not question.no_cache and (hit := self.fresh(question.key)):
            return hit

        shared = self._join_or_start(question)
        wait = shared.asked_at + SLOW_FETCH_SECONDS - time.monotonic()
        await asyncio.wait([shared.task], timeout=max(wait, 0))
        if not shared.task.done():
            trouble = f"cluster {self.cluster} is slow to answer"
            if stale := self.last_good(question, trouble):
                return stale
            if hurried:
                raise Failure(trouble, 504, cause=Cause.TIMEOUT)
            await asyncio.wait([shared.task])
        return self._outcome(question, shared)

    def keep_derived(self, key: Key, answer: DiscoveryAnswer, sources: list[Key]) -> None:
        """Keep an answer made from other entries, unless one was dropped or never kept."""
        if all(self.fresh(source) for source in sources):
            self._keep(key, answer)

    def heed(self, key: Key, status: int) -> None:
        """If `status` turns the caller away, nothing it was given before is given to it again."""
        if status in (200, 304, 406) or _is_failure(status):
            return
        path = None if status == 401 else key.path
        self._entries.forget(key.caller, path)
        for other in self._fetches:
            if other.question.key.caller == key.caller and path in (None, other.question.key.path):
                other.void = True

    def close(self) -> None:
        self._closed = True
        self._entries.clear()
        for running in self._fetches:
            running.task.cancel()

    def _keep(self, key: Key, answer: DiscoveryAnswer) -> None:
        if not self._closed and b"no-store" not in answer.document.header(b"cache-control"):
            self._entries.put(key, answer.document, answer.asked_at)

    def _is_fresh(self, asked_at: float) -> bool:
        settled = asked_at >= self._changes.settled_at(self.cluster)
        return settled and time.monotonic() - asked_at < self._ttl

    def _join_or_start(self, question: DiscoveryRequest) -> _Fetch:
        key = question.key
        running = self._newest_fetch.get(key)
        may_join = running and not running.void and not question.no_cache
        if running and may_join and self._is_fresh(running.asked_at):
            return running

        known = self.fresh(key._replace(caller=_NOBODY))
        too_large = known and known.document is _TOO_LARGE
        if too_large or self._closed or len(self._fetches) >= MAX_FETCHES:
            raise Bypass

        started = self._newest_fetch[key] = _Fetch(question, time.monotonic())
        started.task = asyncio.create_task(self._run(started))
        started.task.add_done_callback(lambda _: self._retire(started))
        self._fetches.add(started)
        return started

    def _retire(self, done: _Fetch) -> None:
        self._fetches.remove(done)
        if self._newest_fetch.get(done.question.key) is done:
            del self._newest_fetch[done.question.key]
        if not done.task.cancelled():
            done.task.exception()  # else asyncio logs a failure that nobody stayed for

    def _outcome(self, question: DiscoveryRequest, done: _Fetch) -> DiscoveryAnswer:
        if done.task.cancelled():
            raise Bypass
        try:
            answer = done.task.result()
        except Failure as failure:
            trouble = f"cluster {self.cluster} is failing ({failure.cause})"
            if _is_failure(failure.status) and (stale := self.last_good(question, trouble)):
                return stale
            raise
        status = answer.document.status
        trouble = f"cluster {self.cluster} answers {status}"
        if _is_failure(status) and (stale := self.last_good(question, trouble, status)):
            return stale
        return answer if done.question is question else replace(answer, head=None)

    async def _run(self, this: _Fetch) -> DiscoveryAnswer:
        try:
            async with asyncio.timeout(FETCH_SECONDS):
                head, document = await self._ask(this.question)
        except TimeoutError:
            message = f"the member sent no discovery document within {FETCH_SECONDS:.0f}s"
            raise Failure(message, 504, cause=Cause.TIMEOUT) from None

        answer = DiscoveryAnswer(document, this.asked_at, "miss", head)
        if document.status == 200 and not this.void:
            self._keep(this.question.key, answer)
            if document.member_etag:
                self._keep(this.question.key._replace(caller=_NOBODY), answer)
        return answer

    async def _ask(self, question: DiscoveryRequest) -> tuple[Response, Document]:
        # The member judges the caller before it looks at the ETag, so another caller's will do.
        key = question.key
        entry = self._entries.get(key) or self._entries.get(key._replace(caller=_NOBODY))
        headers = without(question.request.headers, b"if-none-match", b"if-modified-since")
        known = None
        if entry and entry.document.member_etag:
            known = entry.document
            headers.append((b"If-None-Match", entry.document.member_etag))

        async with fetch(self._member, replace(question.request, headers=headers)) as (head, body):
            self.heed(key, head.status)
            content = await self._read(key, body)
        if known and head.status == 304:
            return head, known
        return head, Document.of(head.status, head.headers, content)

    async def _read(self, key: Key, body: IncomingResponse) -> bytes:
        content = bytearray()
        try:
            async for chunk in body:
                content += chunk
                self._buffered += len(chunk)
                if len(content) > self._max_bytes:
                    self._entries.put(key._replace(caller=_NOBODY), _TOO_LARGE, time.monotonic())
                    raise Bypass
                if self._buffered > MAX_BUFFERED_DOCUMENTS * self._max_bytes:
                    raise Bypass
            return bytes(content)
        finally:
            self._buffered -= len(content)


def _is_failure(status: int) -> bool:
    """Whether a status speaks of the member's health, and not of the caller or the document."""
    return status >= 500 or status == 429
