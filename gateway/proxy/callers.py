"""The callers' open connections: counted, charged, and closed to make room for new ones."""

from collections import OrderedDict
from collections.abc import Iterator
from time import monotonic
from typing import Protocol

from gateway.net.budget import Account

CONNECTION_BYTES = 32 * 1024  # TLS state, and a write buffer that is not full
IDLE_SECONDS = 5  # a connection that was used more recently never gives way
SCAN_SECONDS = 1  # between searches for idle ones, as each visits every connection
PROVING_TURNS = 256  # a stranger's connection also gives way once so many have come after it


class CallerConnection(Protocol):
    @property
    def idle_seconds(self) -> float:
        """0 while it carries a request."""

    @property
    def is_stranger(self) -> bool:
        """It has shown neither a verified certificate nor a token that a member accepts."""

    def drain(self) -> None:
        """Close when the current requests are done."""

    def abort(self) -> None: ...


class Callers:
    def __init__(self, account: Account) -> None:
        self.limit = 0
        self._account = account
        self._open: set[CallerConnection] = set()
        self._idle: list[CallerConnection] = []  # at the last search, the longest idle last
        self._next_scan = 0.0
        self._unjudged: OrderedDict[CallerConnection, float] = OrderedDict()  # and when each came
        account.add_droppable(self)

    def __len__(self) -> int:
        return len(self._open)

    def __iter__(self) -> Iterator[CallerConnection]:
        return iter(list(self._open))

    def admit(self, connection: CallerConnection) -> str:
        """Count a new connection in. Returns why not, if there is no room."""
        account = self._account
        if len(self._open) >= self.limit and not self._make_room():
            return f"{self.limit} are open; raise limits.maxConnections and `ulimit -n`"
        is_short = account.budget.exhausted and account.holds_too_much
        if is_short and not self._make_room() and account.is_refused():
            return "the memory budget is used up; raise limits.memoryBytes"
        self._open.add(connection)
        self._unjudged[connection] = monotonic()
        account.charge(CONNECTION_BYTES)
        return ""

    def discard(self, connection: CallerConnection) -> None:
        if connection in self._open:
            self._open.remove(connection)
            self._unjudged.pop(connection, None)
            self._account.release(CONNECTION_BYTES)

    def drop(self, wanted: int) -> None:
        goal = self._account.used - wanted
        while self._account.used > goal and self._close_longest_idle():
            pass

    def _make_room(self) -> bool:
        return self._close_longest_idle() or self._close_oldest_stranger()

    def _close_oldest_stranger(self) -> bool:
        """Only one that has had its chance to prove a credential."""
        while self._unjudged:
            connection, since = next(iter(self._unjudged.items()))
            if not connection.is_stranger:
                del self._unjudged[connection]
            elif len(self._unjudged) > PROVING_TURNS or monotonic() - since >= IDLE_SECONDS:
                connection.abort()
                self.discard(connection)
                return True
            else:
                break
        return False

    def _close_longest_idle(self) -> bool:
        if not self._idle and monotonic() >= self._next_scan:
            self._next_scan = monotonic() + SCAN_SECONDS
            idle = (each for each in self._open if each.idle_seconds >= IDLE_SECONDS)
            self._idle = sorted(idle, key=lambda each: each.idle_seconds)
        while self._idle:
            connection = self._idle.pop()
            if connection in self._open and connection.idle_seconds >= IDLE_SECONDS:
                connection.drain()
                connection.abort()  # an idle caller may be slow to answer our close
                self.discard(connection)
                return True
        return False
