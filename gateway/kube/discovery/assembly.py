"""Answers a request for aggregated discovery, from legacy documents if the member has only those.

Each part is asked for through the cache as the caller, so the whole shows nothing that the caller
could not have read piece by piece. Whenever it cannot be built well the caller gets the legacy
index, which every client understands, and reads the groups itself.

A refresh asks for the index, for /version, and for the groups of CRDs and APIServices. Built-in
groups are asked for again only if the API server may have changed: see `continuity`.
"""

import asyncio
import functools
import hashlib
import operator

from gateway.kube.discovery import aggregated
from gateway.kube.discovery.aggregated import GroupVersion, Listing
from gateway.kube.discovery.bodies import DocumentBody, OptionalMemory
from gateway.kube.discovery.cache import Cache
from gateway.kube.discovery.continuity import is_built_in
from gateway.kube.discovery.documents import DiscoveryAnswer
from gateway.kube.discovery.fetch import Outcome
from gateway.kube.discovery.lookup import Lookup
from gateway.kube.discovery.memo import Memo
from gateway.kube.discovery.request import DiscoveryRequest, Key, digest
from gateway.kube.discovery.store import Entry

FAN_OUT = 8
MAX_GROUP_VERSIONS = 2048
MAX_PARSED_BYTES = 16 * 1024 * 1024  # of all parts together
MAX_PART_BYTES = 1024 * 1024  # parsing one is a single step of the event loop
PARSED_SIZE_FACTOR = 8
MAX_RECALLED_BYTES = 16 * 1024

_UNKNOWN = Listing([], current=False)
_PATH, _SIZE = operator.attrgetter("path"), operator.attrgetter("size")
_recall_index = functools.lru_cache(maxsize=128)(aggregated.read_index)


def assembled_key(request: DiscoveryRequest) -> Key:
    caller, path, form = request.key
    return Key(caller, path, form + b" assembled")


async def assemble(
    cache: Cache, memo: Memo, request: DiscoveryRequest, version: str
) -> DiscoveryAnswer:
    index = await cache.get(request)
    if aggregated.is_aggregated(index.document.header(b"content-type")):
        if index.document.status == 200:
            cache.keep_derived(assembled_key(request), index, [request.key])
        return index

    source, legacy = request, index
    if index.document.status in (200, 406) and not index.document.is_plain_json:
        source = request.in_plain_json(request.key.path) or request
        legacy = await cache.get(source)
    if not legacy.document.is_plain_json:
        return legacy
    with OptionalMemory(request.http.account) as memory:
        assembly = _Assembly(cache, memo, source, legacy, memory)
        return await assembly.build(version, assembled_key(request)) or index


class _Assembly:
    def __init__(
        self,
        cache: Cache,
        memo: Memo,
        request: DiscoveryRequest,
        index: DiscoveryAnswer,
        memory: OptionalMemory,
    ) -> None:
        self._cache = cache
        self._memo = memo
        self._request = request
        self._plain = request.in_plain_json(request.key.path) or request
        self._index = index
        self._bodies: dict[GroupVersion, DocumentBody] = {}  # of the parts that could be had
        self._asked: dict[GroupVersion, DiscoveryAnswer] = {}  # those not taken for unchanged
        self._confirmed_at = index.requested_at  # when the others were last known to hold
        self._keys = [request.key]
        self._memory = memory
        self._admitted_bytes = 0
        self._abandoned = False
        self._open = self._open_limit = 0  # lookups under way
        self._has_room = asyncio.Event()

    async def build(self, version: str, key: Key) -> DiscoveryAnswer | None:
        if not self._admit_part(self._index):
            return None
        try:
            names = _listed(self._request.key.path, self._index.document.body)
        except ValueError:
            return None
        if len(names) > MAX_GROUP_VERSIONS:
            return None

        if self._index.result != "stale" and not self._request.no_cache:
            await self._take_unchanged(names)
        await self._read_all([name for name in names if name not in self._bodies])
        if self._abandoned:
            return None

        down = [name for name, part in self._asked.items() if part.member_status >= 500]
        body = await self._render(version, names, down)
        for name in down:  # the member is up, and says that this group is not
            self._drop(name)
        # With most groups failing it is the member or the caller that has a problem, and a list
        # of Stale groups would tell the caller that they are gone.
        if len(self._bodies) < len(names) / 2:
            return None
        whole = len(self._bodies) == len(names)
        answer = self._answer(version, key, body, whole=whole)
        if whole:
            self._cache.keep_derived(key, answer, self._keys)
        return answer

    async def _take_unchanged(self, names: list[GroupVersion]) -> None:
        """Reuse the built-in groups that this caller has read from the same API server."""
        entries = self._cache.expired(self._plain.key, map(_PATH, names))
        built_in = [
            (name, entry)
            for name, entry in zip(names, entries, strict=True)
            if entry and (entry.is_built_in or _is_built_in(name, entry))
        ]
        if not (built_in and (span := await self._cache.same_server(self._plain))):
            return
        since, until = span
        confirmed_at = min(until, self._confirmed_at)
        for name, entry in built_in:
            if entry.requested_at >= since:
                entry.confirmed_at = max(entry.confirmed_at, confirmed_at)
                self._bodies[name], self._confirmed_at = entry.document.body, confirmed_at
                self._keys.append(entry.key)
        self._admit(sum(map(_SIZE, self._bodies.values())))

    async def _read_all(self, names: list[GroupVersion]) -> None:
        """FAN_OUT at a time."""
        lookups = []
        try:
            for name in names:
                await self._until_fewer_are_open(FAN_OUT)
                if self._abandoned:
                    break
                lookups.append(self._read(name))
            await self._until_fewer_are_open(1)
        finally:
            for lookup in filter(None, lookups):
                lookup.withdraw()

    async def _until_fewer_are_open(self, limit: int) -> None:
        if self._open >= limit:
            self._open_limit = limit
            self._has_room.clear()
            await self._has_room.wait()

    def _read(self, name: GroupVersion) -> Lookup | None:
        if not (request := self._plain.for_path(name.path)):
            return None
        if self._index.result == "stale":  # the member has just failed, so do not ask for the rest
            if part := self._cache.last_good(request, self._index.stale_reason):
                self._take(name, request.key, part)
            return None
        self._open += 1
        request.http.is_one_of_many = True
        then = functools.partial(self._on_outcome, name, request.key)
        return self._cache.look_up(request, then, fail_if_slow=True)

    def _on_outcome(self, name: GroupVersion, key: Key, outcome: Outcome) -> None:
        """After a Failure the group stays unknown."""
        if outcome is None:
            self._abandoned = True  # the group is well, so it must not be listed as Stale
        elif isinstance(outcome, DiscoveryAnswer):
            self._take(name, key, outcome)
        self._open -= 1
        if self._open < self._open_limit:
            self._has_room.set()

    def _take(self, name: GroupVersion, key: Key, part: DiscoveryAnswer) -> None:
        if part.document.is_plain_json and self._admit_part(part):
            self._bodies[name], self._asked[name] = part.document.body, part
            self._keys.append(key)

    def _admit(self, size: int) -> bool:
        """Whether there is room to parse so many more bytes."""
        self._admitted_bytes += size
        too_large = self._admitted_bytes > MAX_PARSED_BYTES
        if too_large or not self._memory.grow_to(self._admitted_bytes * PARSED_SIZE_FACTOR):
            self._abandoned = True
        return not self._abandoned

    def _admit_part(self, part: DiscoveryAnswer) -> bool:
        self._abandoned |= part.document.body.size > MAX_PART_BYTES
        return not self._abandoned and self._admit(part.document.body.size)

    def _drop(self, name: GroupVersion) -> None:
        self._bodies.pop(name, None)
        self._asked.pop(name, None)

    async def _render(
        self, version: str, names: list[GroupVersion], down: list[GroupVersion]
    ) -> DocumentBody:
        """Drops the parts that are unreadable. The same parts are not parsed a second time."""
        sources = [body.sha256 if body else bytes(32) for body in map(self._bodies.get, names)]
        index = self._index.document.body.sha256
        inputs = digest(version, self._request.key.path, index, sorted(down))
        inputs = hashlib.sha256(inputs + b"".join(sources)).digest()
        if known := self._memo.get(inputs):
            return known

        listings, all_readable = dict.fromkeys(names, _UNKNOWN), True
        for name, body in list(self._bodies.items()):
            await asyncio.sleep(0)  # requests must go on meanwhile
            try:
                resources = aggregated.read_resources(bytes(body))
            except ValueError:
                all_readable = False
                self._drop(name)
            else:
                listings[name] = Listing(resources, current=name not in down)
        rendered = aggregated.render(version, listings.items())
        return self._memo.put(inputs, rendered) if all_readable else DocumentBody.of(rendered)

    def _answer(
        self, version: str, key: Key, body: DocumentBody, *, whole: bool
    ) -> DiscoveryAnswer:
        headers = [
            (b"Content-Type", aggregated.media_type(version)),
            (b"Cache-Control", b"no-cache, private"),
            (b"Vary", b"Accept"),
        ]
        document = self._cache.new_document(key, 200, headers, body)
        parts = [self._index, *self._asked.values()]
        requested_at = min(self._confirmed_at, *[part.requested_at for part in parts])
        if stale_reason := next((part.stale_reason for part in parts if part.stale_reason), None):
            return DiscoveryAnswer(document, requested_at, "stale", stale_reason=stale_reason)
        all_cached = whole and all(part.result == "hit" for part in parts)
        return DiscoveryAnswer(document, requested_at, "hit" if all_cached else "miss")


def _listed(path: bytes, index: DocumentBody) -> list[GroupVersion]:
    """Raises ValueError. An index of the usual size is parsed once for a whole fleet."""
    read = _recall_index if index.size <= MAX_RECALLED_BYTES else aggregated.read_index
    return read(path, bytes(index))


def _is_built_in(name: GroupVersion, entry: Entry) -> bool:
    if entry.is_built_in is None:
        document = entry.document
        is_usable = document.is_plain_json and document.body.size <= MAX_PART_BYTES
        entry.is_built_in = is_usable and is_built_in(name.group, document.body)
    return entry.is_built_in
