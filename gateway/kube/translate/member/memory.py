"""Remembering what a member has told, and asking again without keeping requests waiting."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Generic, TypeVar
from weakref import WeakValueDictionary

from gateway.http.messages import Request
from gateway.kube.api.lookups import LOOKUP_ERRORS, SharedLookup
from gateway.tasks import spawn

MAX_SLOW_LOOKUPS = 2  # that go on when their callers no longer wait

T = TypeVar("T")


@dataclass(slots=True)
class Remembered(Generic[T]):
    value: T
    expires: float
    etag: bytes | None = None

    @property
    def fresh(self) -> bool:
        return time.monotonic() < self.expires


def expire(*entries: Remembered[Any] | None) -> None:
    for entry in filter(None, entries):
        entry.expires = 0


class Lookups:
    """The look-ups that are running for one member."""

    def __init__(self) -> None:
        # Each refers back to its owner, so it is kept only while in use: see `runtime/garbage.py`.
        self._shared = WeakValueDictionary[str, SharedLookup[Any]]()
        self._slow: set[asyncio.Task[None]] = set()

    def shared(
        self, subject: str, look_up: Callable[[Request], Coroutine[Any, Any, T]]
    ) -> SharedLookup[T]:
        return self._shared.setdefault(subject, SharedLookup(look_up))

    async def unless_slow(self, look_up: Callable[[], Awaitable[object]], seconds: float) -> None:
        """Wait a moment for a look-up, which may fail. A slow one goes on, for later requests."""

        async def run() -> None:
            with contextlib.suppress(*LOOKUP_ERRORS):
                await look_up()

        task = spawn("look-up", run())
        try:
            await asyncio.wait([task], timeout=seconds)
            if not task.done() and len(self._slow) < MAX_SLOW_LOOKUPS:
                self._slow.add(task)
                task.add_done_callback(self._slow.discard)
        finally:
            if task not in self._slow:
                task.cancel()
