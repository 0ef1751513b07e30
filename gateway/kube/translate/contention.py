"""Taking turns at an object that many write at once.

A patch that the gateway applies itself is sent with the resourceVersion that was read, and starts
over if somebody wrote in between. Among many writers it could lose every time. So from its first
conflict until it is done, the writers of that object in this process go one by one.
"""

import asyncio
import contextlib
import random
from weakref import WeakValueDictionary

MAX_ATTEMPTS = 100
BACKOFF_SECONDS = 0.01  # times the number of conflicts so far, up to ten

Locks = WeakValueDictionary[tuple[str, ...], asyncio.Lock]


class Turn(contextlib.AsyncExitStack):
    def __init__(self, locks: Locks, key: tuple[str, ...]) -> None:
        super().__init__()
        self._locks, self._key = locks, key
        self._conflicts = 0
        self.is_taken = False

    async def take_if_contended(self) -> None:
        if self._key in self._locks:
            await self._take()

    async def may_retry(self) -> bool:
        """After a conflict: wait for the turn, and say whether attempts are left."""
        self._conflicts += 1
        if not self.is_taken:
            await self._take()
        else:  # with a writer that does not pass through this process
            await asyncio.sleep(random.uniform(0, min(self._conflicts, 10) * BACKOFF_SECONDS))
        return self._conflicts < MAX_ATTEMPTS

    async def _take(self) -> None:
        await self.enter_async_context(self._locks.setdefault(self._key, asyncio.Lock()))
        self.is_taken = True
