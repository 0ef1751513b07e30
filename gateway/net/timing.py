"""Deadlines and rates that cost next to nothing per request."""

import asyncio
import math
from time import monotonic
from typing import Protocol

SWEEP_SECONDS = 0.25
LOOK_AHEAD_SECONDS = 3


class Expirable(Protocol):
    def expire(self) -> None: ...


class Deadlines:
    """One sweep for all timeouts. Nearly all are cancelled, so a timer for each is wasted.

    Every idle connection has a deadline too. So a sweep visits only those that fall before a
    horizon, and all of them only when it has reached that horizon.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._due: dict[Expirable, float] = {}
        self._near: dict[Expirable, None] = {}  # also those whose deadline has moved on since
        self._horizon = math.inf  # infinite while there is nothing to sweep
        self.call_soon = self._loop.call_soon

    def set(self, owner: Expirable, seconds: float) -> None:
        """Call `owner.expire()` after this long. Replaces the owner's earlier deadline."""
        self._due[owner] = due = monotonic() + seconds
        if due <= self._horizon:
            self._near[owner] = None
            if self._horizon == math.inf:
                self._horizon = 0
                self._loop.call_later(SWEEP_SECONDS, self._sweep)

    def clear(self, owner: Expirable) -> None:
        self._due.pop(owner, None)
        self._near.pop(owner, None)

    def remaining(self, owner: Expirable) -> float:
        return self._due.get(owner, math.inf) - monotonic()

    def _sweep(self) -> None:
        due, now = self._due, monotonic()
        if not due:
            self._horizon = math.inf
            return
        self._loop.call_later(SWEEP_SECONDS, self._sweep)
        if now >= self._horizon:
            self._horizon = horizon = now + LOOK_AHEAD_SECONDS
            self._near = {owner: None for owner, time in due.items() if time <= horizon}
        for owner in list(self._near):
            # An earlier owner's expiry may have moved or cleared this one.
            if due.get(owner, math.inf) <= now:
                self.clear(owner)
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
