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
from gateway.kube.discovery.bodies import Body, OptionalMemory
from gateway.kube.discovery.cache import Bypass, Cache
from gateway.kube.discovery.documents import DiscoveryAnswer, Document
from gateway.kube.discovery.request import DiscoveryRequest, Key

FAN_OUT = 8
MAX_GROUP_VERSIONS = 2048
MAX_PARSED_BYTES = 16 * 1024 * 1024  # of all parts together
MAX_PART_BYTES = 1024 * 1024  # parsing one is a single step of the event loop
PARSED_SIZE_FACTOR = 8

_UNKNOWN = Listing([], current=False)


def assembled_key(request: DiscoveryRequest) -> Key:
    caller, path, form = request.key
    return Key(caller, path, form + b" assembled")


async def assemble(cache: Cache, request: DiscoveryRequest, version: str) -> DiscoveryAnswer:
    index = await cache.get(request)
    if aggregated.is_aggregated(index.document.header(b"content-type")):
        if index.document.status == 200:
            cache.keep_derived(assembled_key(request), index, [request.key])
        return index

    source, legacy = request, index
    if index.document.status in (200, 406) and not _is_plain_json(index.document):
        source = request.in_plain_json(request.key.path) or request
        legacy = await cache.get(source)
    if not _is_plain_json(legacy.document):
        return legacy
    with OptionalMemory(request.http.account) as memory:
        assembly = _Assembly(cache, source, legacy, memory)
        return await assembly.build(version, assembled_key(request)) or index


class _Assembly:
    def __init__(
        self,
        cache: Cache,
        request: DiscoveryRequest,
        index: DiscoveryAnswer,
        memory: OptionalMemory,
    ) -> None:
        self._cache = cache
        self._request = request
        self._index = index
        self._parts = {request.key: index}
        self._listings: dict[GroupVersion, Listing] = {}
        self._memory = memory
        self._parsed_bytes = 0
        self._parsing = asyncio.Lock()
        self._abandoned = False

    async def build(self, version: str, key: Key) -> DiscoveryAnswer | None:
        try:
            names = aggregated.read_index(self._request.key.path, self._admit(self._index))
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
        if self._abandoned or failing > len(names) / 2:
            return None
        answer = self._answer(version, whole=not failing)
        if not failing:
            self._cache.keep_derived(key, answer, list(self._parts))
        return answer

    async def _read_from(self, queue: Iterator[GroupVersion]) -> None:
        for name in queue:
            if self._abandoned:
                return
            try:
                self._listings[name] = await self._read(name)
            except Bypass:
                self._abandoned = True  # the group is well, so it must not be listed as Stale
            except (Failure, ValueError):
                continue  # it stays unknown

    async def _read(self, name: GroupVersion) -> Listing:
        request = self._request.in_plain_json(name.path)
        if request is None or request.key.path != name.path:
            return _UNKNOWN
        if self._index.result == "stale":  # the member has just failed, so do not ask for the rest
            part = self._cache.last_good(request, self._index.stale_reason)
        else:
            part = await self._cache.get(request, fail_if_slow=True)
        if part is None or not _is_plain_json(part.document):
            return _UNKNOWN

        async with self._parsing:
            await asyncio.sleep(0)  # cached parts come with no wait, and requests must go on
            resources = aggregated.read_resources(self._admit(part))
        if part.member_status >= 500:  # the member is up, and says that this group is not
            return Listing(resources, current=False)
        self._parts[request.key] = part
        return Listing(resources, current=True)

    def _admit(self, part: DiscoveryAnswer) -> bytes:
        """The body, if there is room to parse it."""
        body = part.document.body
        self._parsed_bytes += body.size
        too_large = body.size > MAX_PART_BYTES or self._parsed_bytes > MAX_PARSED_BYTES
        if too_large or not self._memory.grow_to(self._parsed_bytes * PARSED_SIZE_FACTOR):
            self._abandoned = True
            raise ValueError("too much to parse")
        return bytes(body)

    def _answer(self, version: str, *, whole: bool) -> DiscoveryAnswer:
        headers = [
            (b"Content-Type", aggregated.media_type(version)),
            (b"Cache-Control", b"no-cache, private"),
            (b"Vary", b"Accept"),
        ]
        body = Body.of(aggregated.render(version, self._listings.items()))
        document = self._cache.new_document(200, headers, body)
        parts = self._parts.values()
        requested_at = min(part.requested_at for part in parts)
        if stale_reason := next((part.stale_reason for part in parts if part.stale_reason), None):
            return DiscoveryAnswer(document, requested_at, "stale", stale_reason=stale_reason)
        all_cached = whole and all(part.result == "hit" for part in parts)
        return DiscoveryAnswer(document, requested_at, "hit" if all_cached else "miss")


def _is_plain_json(document: Document) -> bool:
    return (
        document.status == 200
        and document.header(b"content-type").startswith(b"application/json")
        and not document.header(b"content-encoding")
    )
