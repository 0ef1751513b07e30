"""Answers a request for aggregated discovery, from legacy documents if the member has only those.

Each part is asked for through the cache as the caller, so the whole shows nothing that the caller
could not have read piece by piece. Whenever it cannot be built well the caller gets the legacy
index, which every client understands, and reads the groups itself.
"""

import asyncio
from collections.abc import Iterator

from gateway.http.failures import Failure
from gateway.kube.discovery import aggregated
from gateway.kube.discovery.aggregated import GroupVersion, Listing
from gateway.kube.discovery.cache import Bypass, Cache
from gateway.kube.discovery.documents import DiscoveryAnswer, Document
from gateway.kube.discovery.request import DiscoveryRequest, Key

FAN_OUT = 8
MAX_GROUP_VERSIONS = 2048
MAX_PARSED_BYTES = 16 * 1024 * 1024  # of all parts together

_UNKNOWN = Listing([], current=False)


def assembled_key(question: DiscoveryRequest) -> Key:
    caller, path, form = question.key
    return Key(caller, path, form + b" assembled")


async def assemble(cache: Cache, question: DiscoveryRequest, version: str) -> DiscoveryAnswer:
    index = await cache.get(question)
    if aggregated.is_aggregated(index.document.header(b"content-type")):
        if index.document.status == 200:
            cache.keep_derived(assembled_key(question), index, [question.key])
        return index

    source, legacy = question, index
    if index.document.status in (200, 406) and not _is_plain_json(index.document):
        source = question.in_plain_json(question.key.path) or question
        legacy = await cache.get(source)
    if not _is_plain_json(legacy.document):
        return legacy
    return await _Assembly(cache, source, legacy).build(version, assembled_key(question)) or index


class _Assembly:
    def __init__(self, cache: Cache, question: DiscoveryRequest, index: DiscoveryAnswer) -> None:
        self._cache = cache
        self._question = question
        self._index = index
        self._parts = {question.key: index}
        self._listings: dict[GroupVersion, Listing] = {}
        self._bytes_left = MAX_PARSED_BYTES

    async def build(self, version: str, key: Key) -> DiscoveryAnswer | None:
        try:
            names = aggregated.read_index(self._question.key.path, self._spend(self._index))
        except ValueError:
            return None
        if len(names) > MAX_GROUP_VERSIONS:
            return None

        self._listings = dict.fromkeys(names, _UNKNOWN)
        queue = iter(names)
        async with asyncio.TaskGroup() as readers:
            for _ in range(FAN_OUT):
                readers.create_task(self._read_from(queue))

        failing = sum(not listing.current for listing in self._listings.values())
        # With most groups failing it is the member or the caller that has a problem, and a list
        # of Stale groups would tell the caller that they are gone.
        if self._bytes_left < 0 or failing > len(names) / 2:
            return None
        answer = self._answer(version, whole=not failing)
        if not failing:
            self._cache.keep_derived(key, answer, list(self._parts))
        return answer

    async def _read_from(self, queue: Iterator[GroupVersion]) -> None:
        for name in queue:
            if self._bytes_left < 0:
                return
            try:
                self._listings[name] = await self._read(name)
            except (Failure, Bypass, ValueError):
                continue  # it stays unknown

    async def _read(self, name: GroupVersion) -> Listing:
        question = self._question.in_plain_json(name.path)
        if question is None or question.key.path != name.path:
            return _UNKNOWN
        if self._index.result == "stale":  # the member has just failed, so spare it the rest
            part = self._cache.last_good(question, self._index.trouble)
        else:
            part = await self._cache.get(question, hurried=True)
        if part is None or not _is_plain_json(part.document):
            return _UNKNOWN

        resources = aggregated.read_resources(self._spend(part))
        if part.member_status >= 500:  # the member is up, and says that this group is not
            return Listing(resources, current=False)
        self._parts[question.key] = part
        return Listing(resources, current=True)

    def _spend(self, part: DiscoveryAnswer) -> bytes:
        self._bytes_left -= len(part.document.body)
        if self._bytes_left < 0:
            raise ValueError("too much to parse")
        return part.document.body

    def _answer(self, version: str, *, whole: bool) -> DiscoveryAnswer:
        headers = [
            (b"Content-Type", aggregated.media_type(version)),
            (b"Cache-Control", b"no-cache, private"),
            (b"Vary", b"Accept"),
        ]
        document = Document.of(200, headers, aggregated.render(version, self._listings.items()))
        parts = self._parts.values()
        asked_at = min(part.asked_at for part in parts)
        if trouble := next((part.trouble for part in parts if part.trouble), None):
            return DiscoveryAnswer(document, asked_at, "stale", trouble=trouble)
        all_cached = whole and all(part.result == "hit" for part in parts)
        return DiscoveryAnswer(document, asked_at, "hit" if all_cached else "miss")


def _is_plain_json(document: Document) -> bool:
    return (
        document.status == 200
        and document.header(b"content-type").startswith(b"application/json")
        and not document.header(b"content-encoding")
    )
