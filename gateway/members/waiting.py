"""Requests that wait for a connection, and the dials that are made for them.

Each waiter gets a dial of its own, in turn, while few enough are under way. It takes whichever
comes first: that connection, or any other that falls free. So a burst opens connections at a pace
that the member can take, and a handshake that stalls holds up one request at most. Flows take turns
at both, so one caller's burst does not keep the others waiting.
"""

import asyncio
import functools
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from gateway.http.connection import Client
from gateway.http.failures import Failure, internal_error
from gateway.members.descriptors import out_of_descriptors
from gateway.net.fair_queue import FairQueue, GroupPath
from gateway.net.timing import Deadlines
from gateway.tasks import spawn

STARVED_SECONDS = 1  # how long waiters stay while no descriptor and no connection falls free
MAX_FAILED_AT_ONCE = 100  # in one turn of the event loop

Dial = asyncio.Task[None]


class Waiter(Protocol):
    @property
    def group(self) -> GroupPath: ...

    def make_room(self) -> bool:
        """End a request of a flow that holds more than this one's, if there is such a flow."""

    def connected(self, client: Client) -> None:
        """Send on it before returning."""

    def not_connected(self, failure: Failure) -> None: ...


class Source(Protocol):
    deadlines: Deadlines

    def take_descriptor(self) -> bool: ...
    def give_back_descriptor(self) -> None: ...
    def tidy(self) -> None: ...

    @property
    def activity(self) -> int:
        """A count that grows while the endpoint is answering."""

    def dial_failed(self, failure: Failure, activity_before: int) -> None: ...


class WaitingLine:
    def __init__(
        self,
        source: Source,
        take: Callable[[], Client | None],
        connect: Callable[[], Coroutine[Any, Any, None]],
        most_dials: int,
    ) -> None:
        """`connect` adds a connection for `take` to find, or raises Failure."""
        self.waiters: dict[Waiter, Dial | None] = {}
        self._source = source
        self._take = take
        self._connect = connect
        self._most_dials = most_dials
        self._without_dial: FairQueue[Waiter] = FairQueue()
        self._without_connection: FairQueue[Waiter] = FairQueue()
        self._may_make_room: dict[Waiter, None] = {}  # each may try once
        self._dials = 0
        self._dispatching: asyncio.Handle | None = None
        self._is_starved = False

    @property
    def is_idle(self) -> bool:
        return not (self.waiters or self._dials or self._dispatching or self._is_starved)

    def join(self, waiter: Waiter) -> None:
        self.waiters[waiter] = self._may_make_room[waiter] = None
        group = waiter.group
        self._without_dial.add(waiter, group)
        self._without_connection.add(waiter, group)
        self.dispatch_soon()

    def regroup(self, waiter: Waiter) -> None:
        for queue in (self._without_dial, self._without_connection):
            if waiter in queue:
                queue.add(waiter, waiter.group)

    def leave(self, waiter: Waiter) -> None:
        dial = self._remove(waiter) if waiter in self.waiters else None
        if dial and not self._without_dial:  # else the next waiter can use it
            dial.cancel()

    def dispatch_soon(self) -> None:
        """Not at once: the read that freed a connection may also hold its close."""
        if self.waiters and not self._dispatching:
            self._dispatching = asyncio.get_running_loop().call_soon(self._dispatch)

    def expire(self) -> None:
        self._start_dials()
        if self._is_starved:
            self._fail_those_without_dial(out_of_descriptors())
            self._end_starvation()
        self._source.tidy()

    def _remove(self, waiter: Waiter) -> Dial | None:
        self._without_dial.discard(waiter)
        self._without_connection.discard(waiter)
        self._may_make_room.pop(waiter, None)
        return self.waiters.pop(waiter)

    def _dispatch(self) -> None:
        self._dispatching = None
        while self.waiters and self._serve(self._without_connection.next_in_turn()):
            pass
        self._start_dials()
        self._source.tidy()

    def _serve(self, waiter: Waiter) -> bool:
        """A dial that the waiter no longer needs goes on, for a later one."""
        if client := self._take():
            self._end_starvation()
            self._remove(waiter)
            waiter.connected(client)
        return client is not None

    def _start_dials(self) -> None:
        while self._without_dial and self._dials < self._most_dials:
            if not (waiter := self._take_descriptor()):
                if not self._is_starved:
                    self._is_starved = True
                    self._source.deadlines.set(self, STARVED_SECONDS)
                return
            self._dials += 1
            self._without_dial.discard(waiter)
            dial = self.waiters[waiter] = spawn("dial", self._dial(waiter))
            dial.add_done_callback(functools.partial(self._dial_ended, waiter))
        self._end_starvation()

    def _take_descriptor(self) -> Waiter | None:
        """The waiter that it is for. With none left, one that can make room goes first."""
        if self._source.take_descriptor():
            return self._without_dial.next_in_turn()
        while self._may_make_room:
            waiter = self._may_make_room.popitem()[0]
            has_made_room = waiter in self._without_dial and waiter.make_room()
            if has_made_room and waiter in self.waiters and self._source.take_descriptor():
                return waiter
        return None

    def _end_starvation(self) -> None:
        if self._is_starved:
            self._is_starved = False
            self._source.deadlines.clear(self)

    async def _dial(self, waiter: Waiter) -> None:
        source, activity = self._source, self._source.activity
        try:
            await self._connect()
        except Exception as error:
            failure = error if isinstance(error, Failure) else internal_error()
            failure.__traceback__ = failure.__context__ = None  # a cycle, which holds the cluster
            source.dial_failed(failure, activity)
            if source.activity == activity:  # the endpoint answered nothing meanwhile
                self._fail_those_without_dial(failure)
            if self.waiters.get(waiter) is asyncio.current_task():
                self._remove(waiter)
                waiter.not_connected(failure)
        else:
            if self.waiters:  # perhaps another than this one, which then gets a new dial
                self._serve(self._without_connection.next_in_turn())

    def _dial_ended(self, waiter: Waiter, dial: Dial) -> None:
        self._dials -= 1
        if self.waiters.get(waiter) is dial:  # it still has no connection, so it needs a new dial
            self.waiters[waiter] = None
            self._without_dial.add(waiter, waiter.group)
        self._source.give_back_descriptor()
        self._dispatch()

    def _fail_those_without_dial(self, failure: Failure) -> None:
        self._fail(list(self._without_dial), failure)

    def _fail(self, waiters: list[Waiter], failure: Failure) -> None:
        for waiter in waiters[:MAX_FAILED_AT_ONCE]:
            if waiter in self.waiters:
                self.leave(waiter)
                waiter.not_connected(failure)
        if rest := waiters[MAX_FAILED_AT_ONCE:]:
            asyncio.get_running_loop().call_soon(self._fail, rest, failure)
        else:
            self._source.tidy()

    def move_to(self, join_other: Callable[[Waiter], None]) -> None:
        for waiter in list(self.waiters):
            self._remove(waiter)
            join_other(waiter)
