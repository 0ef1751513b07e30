"""The file descriptors for connections to members, shared so that no cluster can take them all."""

import sys
from collections import Counter
from collections.abc import Iterator
from typing import Protocol

from gateway.http.connection import Client
from gateway.http.failures import Cause, Failure
from gateway.net.budget import Account

RESERVED_SHARE = 0.25  # of all descriptors, split evenly among the clusters
CONNECTION_BYTES = 64 * 1024  # TLS state, and a write buffer that is not full


class HasIdle(Protocol):
    account: Account

    def idle_clients(self) -> Iterator[Client]:
        """The longest idle first."""


class Descriptors:
    def __init__(self) -> None:
        self.pools: set[HasIdle] = set()  # that have connections
        self._used = 0
        self._by_cluster: Counter[Account] = Counter()
        self._limit = self._guaranteed = self._unreserved = sys.maxsize

    def set_limit(self, limit: int, clusters: int) -> None:
        reserved = int(limit * RESERVED_SHARE)
        self._limit = limit
        self._guaranteed = max(1, reserved // max(1, clusters))
        self._unreserved = limit - min(reserved, self._guaranteed * max(0, clusters - 1))

    def take(self, account: Account) -> bool:
        """One for a connection of this cluster. Idle connections give way."""
        has_guarantee = self._by_cluster[account] < self._guaranteed
        while self._used >= (self._limit if has_guarantee else self._unreserved):
            if not self._close_longest_idle(account, of_anyone=has_guarantee):
                return False
        self.add(account)
        return True

    def add(self, account: Account) -> None:
        self._used += 1
        self._by_cluster[account] += 1
        account.charge(CONNECTION_BYTES)

    def give_back(self, account: Account) -> None:
        self._used -= 1
        self._by_cluster[account] -= 1
        if not self._by_cluster[account]:
            del self._by_cluster[account]
        account.release(CONNECTION_BYTES)

    def _close_longest_idle(self, taker: Account, *, of_anyone: bool) -> bool:
        """A cluster that is over its guaranteed share leaves the others theirs."""
        pools = (
            pool
            for pool in self.pools
            if of_anyone
            or pool.account is taker
            or self._by_cluster[pool.account] > self._guaranteed
        )
        idle = [client for pool in pools if (client := next(pool.idle_clients(), None))]
        if idle:
            client = max(idle, key=lambda each: each.idle_seconds)
            client.retire()
            client.transport.abort()  # do not wait for the member's close_notify
        return bool(idle)


def out_of_descriptors() -> Failure:
    message = "the gateway is out of file descriptors; try again, or raise `ulimit -n`"
    return Failure(message, 429, cause=Cause.OVERLOAD, unprocessed=True)
