"""A local copy of a collection, kept by list and watch, which retries after every failure."""

import asyncio
import contextlib
import random
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Generic, TypeVar

import structlog

from gateway.karmada.client.answers import ApiError, explain
from gateway.karmada.client.api import Api
from gateway.karmada.model.objects import Json, SecretRef, Trust

log = structlog.get_logger()

T = TypeVar("T")

PAGE_SIZE = 100  # a Cluster's status lists every API of its member
WATCH_SECONDS = (60, 120)
FIRST_BACKOFF = 0.25
MAX_BACKOFF = 5.0
BROKEN_AFTER_SECONDS = 20


class Reflector(Generic[T]):
    """Keeps only `reduce(object)`, and calls `changed` only when that differs."""

    def __init__(
        self,
        path: str,
        reduce: Callable[[Json], T],
        changed: Callable[[], None],
        query: Mapping[str, str] = {},
    ) -> None:
        self.items: dict[str, T] = {}
        self.synced_at: datetime | None = None  # None until the first list
        self.error = ""  # while the copy may be out of date
        self.error_status = 0
        self.is_broken = False  # Karmada has answered only 5xx for BROKEN_AFTER_SECONDS
        self._server_errors_since: float | None = None
        self._path = path
        self._query = query
        self._reduce = reduce
        self._changed = changed
        self._backoff = FIRST_BACKOFF

    async def run(self, api: Api) -> None:
        while True:
            try:
                version = await self._list(api)
                while True:
                    version = await self._watch(api, version)
                    await self._wait()
            except Exception as error:
                self._fail(error)
            # List again: resourceVersions start over when Karmada is restored from a backup.
            await self._wait()

    async def _list(self, api: Api) -> str:
        items: dict[str, T] = {}
        async for page in api.pages(self._path, self._query, PAGE_SIZE):
            items |= {each["metadata"]["name"]: self._reduce(each) for each in page["items"] or ()}
        before, self.items = self.items, items  # equal ones too: not every field is compared
        if items != before or self.synced_at is None:
            self._changed()
        self.synced_at, self.error, self.error_status = datetime.now(UTC), "", 0
        self.is_broken, self._server_errors_since = False, None
        return str(page["metadata"]["resourceVersion"])

    async def _watch(self, api: Api, version: str) -> str:
        query = {**self._query, "resourceVersion": version, "allowWatchBookmarks": "true"}
        events = api.watch(self._path, query, random.randint(*WATCH_SECONDS))
        async with contextlib.aclosing(events):
            async for event in events:
                kind, subject = event["type"], event["object"]
                if kind == "ERROR":
                    message = f"Karmada ended the watch: {subject.get('message')}"
                    raise ApiError(message, subject.get("code", 0))
                if kind != "BOOKMARK":
                    self._apply(kind, subject)
                version = subject["metadata"]["resourceVersion"]
                self.synced_at, self._backoff = datetime.now(UTC), FIRST_BACKOFF
        self.synced_at = datetime.now(UTC)
        return version

    def _apply(self, kind: str, subject: Json) -> None:
        name = subject["metadata"]["name"]
        before = self.items.get(name)
        if kind == "DELETED":
            self.items.pop(name, None)
        else:
            self.items[name] = self._reduce(subject)
        if self.items.get(name) != before:
            self._changed()

    def _fail(self, error: Exception) -> None:
        status = error.status if isinstance(error, ApiError) else 0
        if status == 410:  # our resourceVersion has been compacted, which is routine
            return
        before = self.error, self.is_broken
        now = time.monotonic()
        since = self._server_errors_since = (
            (self._server_errors_since or now) if status >= 500 else None
        )
        self.is_broken = since is not None and now - since >= BROKEN_AFTER_SECONDS
        if (reason := explain(error)) != self.error:
            # The log's rate limit goes by cause, so many Secrets do not drown out the Clusters.
            cause = self._path.rpartition("/")[2]
            log.warning("cannot follow Karmada", cause=cause, reason=reason)
            self.error, self.error_status = reason, status
        # Before the first list, somebody is waiting for it.
        if self.synced_at is None and (self.error, self.is_broken) != before:
            self._changed()

    async def _wait(self) -> None:
        await asyncio.sleep(self._backoff * random.uniform(0.5, 1))
        self._backoff = min(self._backoff * 2, MAX_BACKOFF)


class SecretReflectors:
    """A Reflector for each Secret, by name: RBAC can then grant those Secrets and no others."""

    def __init__(self, changed: Callable[[], None]) -> None:
        self.by_ref: dict[SecretRef, Reflector[Trust]] = {}
        self._changed = changed
        self._updated = asyncio.Event()

    def follow(self, wanted: set[SecretRef]) -> None:
        if wanted != self.by_ref.keys():
            self.by_ref = {ref: self.by_ref.get(ref) or self._reflector(ref) for ref in wanted}
            self._updated.set()

    async def run(self, api: Api) -> None:
        tasks: dict[Reflector[Trust], asyncio.Task[None]] = {}
        async with asyncio.TaskGroup() as group:
            while True:
                self._updated.clear()
                wanted = set(self.by_ref.values())
                for reflector in tasks.keys() - wanted:
                    tasks.pop(reflector).cancel()
                for reflector in wanted - tasks.keys():
                    tasks[reflector] = group.create_task(reflector.run(api))
                await self._updated.wait()

    def _reflector(self, ref: SecretRef) -> Reflector[Trust]:
        return Reflector(ref.collection, Trust.of, self._changed, ref.query)
