"""The one memory budget of a worker. Whatever is held on somebody's behalf is charged to it.

Each cluster has an `Account`. When use passes `SOFT_SHARE` of the limit, the budget sheds load in
this order:

1. It drops what is idle or cached (`Account.add_droppable`).
2. New large work waits (`Account.reserve`), or passes through uncached (`Account.try_charge`).
3. It ends the longest-stalled streams of the largest holder (`Account.stalled`).
4. If use is still over the limit, the large holders' new requests get 429 (`Account.is_refused`).

`charge` never calls anybody back: shedding runs in a turn of the event loop of its own.
"""

import asyncio
import contextlib
import enum
import sys
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from time import monotonic
from typing import Protocol

SOFT_SHARE = 0.8
SMALL_BYTES = 256 * 1024  # work of this size never waits
STALL_SECONDS = 2.0  # below the limit, a stream that has waited for less is left alone
WAIT_SECONDS = 30.0
CHECK_SECONDS = 0.25
MAX_ENDED_AT_ONCE = 200  # in one turn of the event loop


class Step(enum.StrEnum):
    """What was done under pressure. The values appear in metrics, so they never change."""

    DROPPED = "dropped"
    WAITED = "waited"
    UNCACHED = "uncached"
    ENDED = "ended"
    REFUSED = "refused"


class NoRoom(Exception):
    """Large work found no room in time. `http.coroutines.serve` answers it with a 429."""


class Droppable(Protocol):
    def drop(self, wanted: int) -> None:
        """Release about this many bytes that are idle or cached, or as many as there are."""


class Stalled(Protocol):
    def shed(self) -> None:
        """End the stream, and let go of what it has buffered."""


@dataclass(frozen=True)
class MemoryReport:
    limit: int = 0
    used: int = 0
    peak: int = 0
    waiting: int = 0  # pieces of large work
    by_cluster: dict[str, int] = field(default_factory=dict)  # "" holds what is no one cluster's


class Account:
    """What one cluster holds. A handler finds it at `Request.account`."""

    def __init__(self, budget: "Budget", name: str) -> None:
        self.budget = budget
        self.name = name
        self.used = 0
        self.droppables: dict[Droppable, None] = {}
        self.stalls: dict[Stalled, tuple[int, float]] = {}  # bytes and since when, oldest first

    def charge(self, size: int) -> None:
        """Count bytes that are held already. This never fails and never waits."""
        budget = self.budget
        self.used += size
        budget.used += size
        if budget.used > budget.alarm:
            budget.check_soon()

    def release(self, size: int) -> None:
        self.used -= size
        self.budget.used -= size

    @contextlib.contextmanager
    def holding(self, size: int) -> Iterator[None]:
        self.charge(size)
        try:
            yield
        finally:
            self.release(size)

    def try_charge(self, size: int) -> bool:
        """Charge for optional work, such as caching, if there is room once idle things are dropped.

        This may call any `Droppable`, the caller's own too.
        """
        if self.budget.make_room(size):
            self.charge(size)
            return True
        self.count(Step.UNCACHED)
        return False

    @contextlib.asynccontextmanager
    async def reserve(self, size: int) -> AsyncIterator[None]:
        """Wait for room, and hold it during the block. Raises NoRoom.

        Do not nest reservations: two that wait for each other's room both time out.
        """
        if size <= SMALL_BYTES:
            with self.holding(size):
                yield
            return
        await self.budget.acquire(self, size)
        try:
            yield
        finally:
            self.budget.give_back(self, size)

    def add_droppable(self, droppable: Droppable) -> None:
        self.droppables[droppable] = None

    def remove_droppable(self, droppable: Droppable) -> None:
        self.droppables.pop(droppable, None)

    def stalled(self, stream: Stalled, size: int) -> None:
        """`stream` now holds this many bytes while it waits for a peer. 0: it flows again."""
        held, since = self.stalls.get(stream) or (0, monotonic())
        if size:
            self.stalls[stream] = size, since
        elif held:
            del self.stalls[stream]
        if size > held:
            self.charge(size - held)
        else:
            self.release(held - size)

    @property
    def holds_too_much(self) -> bool:
        return self.budget.used > self.budget.limit and self.used > self.budget.fair_share

    def is_refused(self) -> bool:
        """Whether a new request must get a 429. Ask only while the budget is `exhausted`."""
        if refused := self.holds_too_much:
            self.count(Step.REFUSED)
        return refused

    def count(self, step: Step) -> None:
        self.budget.shed[self.name, step.value] += 1


@dataclass(eq=False)
class _Waiter:
    size: int
    granted: asyncio.Future[None]


class Budget:
    def __init__(self, limit: int, shed: dict[tuple[str | int, ...], int] | None = None) -> None:
        """`shed` counts the steps taken, by cluster and `Step`."""
        self.used = 0
        self.exhausted = False  # shedding has left use over the limit
        self.shed = Counter() if shed is None else shed
        self._accounts: dict[str, Account] = {}
        self._waiters: dict[Account, deque[_Waiter]] = {}
        self._reserved = self._peak = 0
        self._may_end = 0  # streams, in this check
        self._waiting_since = 0.0  # when the waiters last moved up
        self._next_check: asyncio.Handle | None = None
        self.shared = self.account("")
        self.set_limit(limit)

    def set_limit(self, limit: int) -> None:
        self.limit = self.fair_share = limit
        self._soft_limit = self.alarm = int(limit * SOFT_SHARE)
        if self.used > self.alarm:
            self.check_soon()

    def account(self, cluster: str) -> Account:
        """It outlives a reload, as running requests do."""
        if cluster not in self._accounts:
            self._accounts[cluster] = Account(self, cluster)
        return self._accounts[cluster]

    def keep_only(self, clusters: set[str]) -> None:
        """Forget the other clusters' accounts, unless they still hold something."""
        for name in self._accounts.keys() - clusters - {""}:
            if not self._accounts[name].used:
                del self._accounts[name]

    def report(self) -> MemoryReport:
        """The peak is sampled: at each report, and whenever there is pressure."""
        self._peak = max(self._peak, self.used)
        by_cluster = {name: each.used for name, each in self._accounts.items() if each.used}
        waiting = sum(map(len, self._waiters.values()))
        return MemoryReport(self.limit, self.used, self._peak, waiting, by_cluster)

    # Step 1.

    def make_room(self, size: int) -> bool:
        """Drop what is idle or cached until `size` more bytes fit under the soft limit."""
        target = self._soft_limit - size
        if self.used > target >= 0:
            self._drop_down_to(target)
        return self.used <= target

    def _drop_down_to(self, target: int) -> None:
        holders = [each for each in self._accounts.values() if each.used and each.droppables]
        for account in sorted(holders, key=_held, reverse=True):
            for droppable in list(account.droppables):
                if self.used <= target:
                    return
                before = self.used
                droppable.drop(before - target)
                if self.used < before:
                    account.count(Step.DROPPED)

    # Step 2.

    async def acquire(self, account: Account, size: int) -> None:
        if size > self.limit:
            account.count(Step.REFUSED)
            raise NoRoom
        if not self._waiters and self.make_room(size):
            self._grant(account, size)
            return
        account.count(Step.WAITED)
        if not self._waiters:
            self._waiting_since = monotonic()
        waiter = _Waiter(size, asyncio.get_running_loop().create_future())
        self._waiters.setdefault(account, deque()).append(waiter)
        self.check_soon()
        try:
            await asyncio.wait([waiter.granted], timeout=WAIT_SECONDS)
        except asyncio.CancelledError:
            if waiter.granted.done():
                self.give_back(account, size)
            raise
        finally:
            if not waiter.granted.done():
                self._remove_waiter(account, waiter)
        if not waiter.granted.done():
            account.count(Step.REFUSED)
            raise NoRoom

    def give_back(self, account: Account, size: int) -> None:
        self._reserved -= size
        account.release(size)
        self._wake_waiters()

    def _grant(self, account: Account, size: int) -> None:
        self._reserved += size
        account.charge(size)

    def _next_waiter(self) -> tuple[Account, _Waiter]:
        """The cluster that would hold least goes first, so none can keep another waiting."""
        account = min(self._waiters, key=lambda each: each.used + self._waiters[each][0].size)
        return account, self._waiters[account][0]

    def _wake_waiters(self) -> None:
        while self._waiters:
            account, waiter = self._next_waiter()
            # Work that runs alone may use all of the budget, or the largest would never run.
            if self.used + waiter.size > (self._soft_limit if self._reserved else self.limit):
                return
            self._remove_waiter(account, waiter)
            self._grant(account, waiter.size)
            self._waiting_since = monotonic()
            waiter.granted.set_result(None)

    def _remove_waiter(self, account: Account, waiter: _Waiter) -> None:
        self._waiters[account].remove(waiter)
        if not self._waiters[account]:
            del self._waiters[account]

    # Step 3.

    def _share_of(self, size: int) -> int:
        return size // max(1, sum(1 for each in self._accounts.values() if each.used))

    def _end_stalls_down_to(self, target: int, seconds: float) -> None:
        """End streams that have been stalled this long, of clusters that hold over their share."""
        if self.used <= target:
            return
        latest, share = monotonic() - seconds, self._share_of(target)
        holders = [each for each in self._accounts.values() if each.stalls]
        while holders and self.used > target and self._may_end:
            account = max(holders, key=_held)
            oldest = next(iter(account.stalls), None)
            if oldest is None or account.stalls[oldest][1] > latest or account.used <= share:
                holders.remove(account)
            else:
                self._may_end -= 1
                account.count(Step.ENDED)
                oldest.shed()
                account.stalled(oldest, 0)

    # All steps, in order.

    def check_soon(self) -> None:
        if self.alarm != sys.maxsize:
            self.alarm = sys.maxsize
            if self._next_check:
                self._next_check.cancel()
            self._next_check = asyncio.get_running_loop().call_soon(self._check)

    def _check(self) -> None:
        self._peak, self.alarm = max(self._peak, self.used), sys.maxsize
        self._may_end = MAX_ENDED_AT_ONCE
        try:
            self._relieve()
        finally:
            # Under lasting pressure, check again after a while or after some growth.
            self._next_check, self.alarm = None, self._soft_limit
            if self.used > self._soft_limit or self._waiters:
                self.alarm = max(self._soft_limit, self.used + self.limit // 64)
                seconds = CHECK_SECONDS if self._may_end else 0
                self._next_check = asyncio.get_running_loop().call_later(seconds, self._check)

    def _relieve(self) -> None:
        target = self._soft_limit - (self._next_waiter()[1].size if self._waiters else 0)
        self._drop_down_to(target)
        self._wake_waiters()
        are_stuck = self._waiters and monotonic() - self._waiting_since >= STALL_SECONDS
        self._end_stalls_down_to(target if are_stuck else self._soft_limit, STALL_SECONDS)
        if self.used > self.limit:
            self._end_stalls_down_to(self._soft_limit, 0)
            self.fair_share = self._share_of(self.limit)
        self._wake_waiters()
        self.exhausted = self.used > self.limit and self._may_end > 0


def _held(account: Account) -> int:
    return account.used


# For requests that belong to no worker, such as the admin port's own.
UNLIMITED = Budget(sys.maxsize).shared
