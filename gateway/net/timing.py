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
    __slots__ = ("_burst", "_filled", "_rate", "_tokens")

    def __init__(self, per_second: float, burst: float) -> None:
        self._rate = per_second
        self._burst = self._tokens = burst
        self._filled = monotonic()

    def take(self) -> bool:
        now = monotonic()
        tokens = min(self._burst, self._tokens + (now - self._filled) * self._rate)
        self._filled = now
        self._tokens = tokens - 1 if tokens >= 1 else tokens
        return tokens >= 1
