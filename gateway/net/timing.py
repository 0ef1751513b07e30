"""Deadlines and rates that cost next to nothing per request."""

import asyncio
import math
from time import monotonic
from typing import Protocol

SWEEP_SECONDS = 0.25


class Expirable(Protocol):
    def expire(self) -> None: ...


class Deadlines:
    """One sweep for all timeouts. Nearly all are cancelled, so a timer for each is wasted."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._due: dict[Expirable, float] = {}
        self._sweeping = False
        self.call_soon = self._loop.call_soon

    def set(self, owner: Expirable, seconds: float) -> None:
        """Call `owner.expire()` after this long. Replaces the owner's earlier deadline."""
        self._due[owner] = monotonic() + seconds
        if not self._sweeping:
            self._sweeping = True
            self._loop.call_later(SWEEP_SECONDS, self._sweep)

    def clear(self, owner: Expirable) -> None:
        self._due.pop(owner, None)

    def remaining(self, owner: Expirable) -> float:
        return self._due.get(owner, math.inf) - monotonic()

    def _sweep(self) -> None:
        self._sweeping = bool(self._due)
        if self._sweeping:
            self._loop.call_later(SWEEP_SECONDS, self._sweep)
        now = monotonic()
        for owner in [owner for owner, due in self._due.items() if due <= now]:
            # An earlier owner's expiry may have moved or cleared this one.
            if self._due.get(owner, now + 1) <= now:
                del self._due[owner]
                owner.expire()


class TokenBucket:
    """Kept as the time at which it will be full again, which is the cheapest form."""

    __slots__ = ("_full_at", "_interval", "_tolerance")

    def __init__(self, per_second: float, burst: float) -> None:
        self._interval = 1 / per_second
        self._tolerance = (burst - 1) / per_second
        self._full_at = 0.0

    def take(self) -> bool:
        now = monotonic()
        if self._full_at < now:
            self._full_at = now
        elif self._full_at - now > self._tolerance:
            return False
        self._full_at += self._interval
        return True

    def borrow(self) -> bool:
        """Take from an empty bucket, up to two bursts. `take` fails until the debt is repaid."""
        if self._full_at - monotonic() > 3 * (self._tolerance + self._interval):
            return False
        self._full_at += self._interval
        return True
