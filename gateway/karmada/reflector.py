"""A local copy of a collection, kept by list and watch, that outlives every failure."""

import asyncio
import contextlib
import random
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Generic, TypeVar

import structlog

from gateway.karmada.api import Api, ApiError, Json, explain

log = structlog.get_logger()

T = TypeVar("T")

PAGE_SIZE = 100  # a Cluster's status lists every API of its member
WATCH_SECONDS = (60, 120)
FIRST_PAUSE = 0.25
LONGEST_PAUSE = 5.0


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
        self.heard_at: datetime | None = None  # None until the first list
        self.error = ""  # while the copy may be out of date
        self.error_status = 0
        self._path = path
        self._query = query
        self._reduce = reduce
        self._changed = changed
        self._pause = FIRST_PAUSE

    async def run(self, api: Api) -> None:
        while True:
            try:
                version = await self._list(api)
                while True:
                    version = await self._watch(api, version)
                    await self._wait()
            except Exception as error:
                self._fail(error)
            # Always from a new list: a Karmada that was restored from a backup counts anew.
            await self._wait()

    async def _list(self, api: Api) -> str:
        items: dict[str, T] = {}
        query = {**self._query, "limit": str(PAGE_SIZE)}
        while True:
            page = await api.request("GET", self._path, query=query)
            items |= {each["metadata"]["name"]: self._reduce(each) for each in page["items"] or ()}
            if not page["metadata"].get("continue"):
                break
            query["continue"] = page["metadata"]["continue"]
        if items != self.items or self.heard_at is None:
            self.items = items
            self._changed()
        self.heard_at, self.error, self.error_status = datetime.now(UTC), "", 0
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
                self.heard_at, self._pause = datetime.now(UTC), FIRST_PAUSE
        self.heard_at = datetime.now(UTC)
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
        if status == 410:  # our place in the history is gone, which is routine
            return
        if (reason := explain(error)) != self.error:
            # The log's rate limit goes by cause, so many Secrets do not drown out the Clusters.
            cause = self._path.rpartition("/")[2]
            log.warning("cannot follow Karmada", cause=cause, reason=reason)
            self.error, self.error_status = reason, status
            if self.heard_at is None:  # somebody is waiting for the first list
                self._changed()

    async def _wait(self) -> None:
        await asyncio.sleep(self._pause * random.uniform(0.5, 1))
        self._pause = min(self._pause * 2, LONGEST_PAUSE)
