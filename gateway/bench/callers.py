"""The four kinds of operation. A caller does one after another until its budget is spent."""

import math
import ssl
import time
from dataclasses import dataclass

import trio

from gateway.bench.connection import Connection, Destination
from gateway.bench.failures import FAILURES, NOT_RESUMED, cause_of
from gateway.bench.http import Conversation, converse
from gateway.bench.plan import Mode, Plan
from gateway.bench.tally import Negotiated, Tally
from gateway.tls.suites import BY_NAME
from gateway.tls.versions import parse_version

# Without this, a count against a dead server would take count x timeout to end.
MOST_FAILURES_IN_A_ROW = 5

now = time.perf_counter


@dataclass(slots=True)
class Budget:
    operations: float = math.inf
    deadline: float = math.inf

    def take(self) -> bool:
        if self.operations <= 0 or now() >= self.deadline:
            return False
        self.operations -= 1
        return True

    def refund(self) -> None:
        self.operations += 1


def negotiated(tls: ssl.SSLObject) -> Negotiated:
    name, _, _ = tls.cipher() or ("unknown", None, None)
    suite = BY_NAME[name].name if name in BY_NAME else name
    return Negotiated(parse_version(tls.version() or "").value, suite, tls.selected_alpn_protocol())


class Caller:
    def __init__(self, plan: Plan, route: Destination) -> None:
        self._plan = plan
        self._route = route
        self._failures_in_a_row = 0

    async def warm_up(self) -> None:
        """All that comes before the clock starts. What fails here fails again when it counts."""
        await self.run(Budget(self._plan.warmup), Tally())

    async def run(self, budget: Budget, tally: Tally) -> None:
        self._failures_in_a_row = 0
        while budget.take():
            try:
                with trio.fail_after(self._plan.timeout) as timer:
                    await self._operate(budget, tally, timer)
            except FAILURES as error:
                tally.fail(cause_of(error), self._abandon())
                self._failures_in_a_row += 1
                if self._failures_in_a_row == MOST_FAILURES_IN_A_ROW:
                    tally.callers_gave_up += 1
                    return
            else:
                self._failures_in_a_row = 0

    def close(self) -> None:
        """Let go of whatever outlives an operation."""

    async def _operate(self, budget: Budget, tally: Tally, timer: trio.CancelScope) -> None:
        """Do the operation that was taken from the budget, and perhaps more."""
        raise NotImplementedError

    def _abandon(self) -> int:
        """Clean up after a failure, and say how many operations it cost."""
        return 1


class Handshaker(Caller):
    async def _operate(self, budget: Budget, tally: Tally, timer: trio.CancelScope) -> None:
        seconds, _ = await self._shake(None, tally, timer)
        tally.succeed(seconds)

    async def _shake(
        self, session: ssl.SSLSession | None, tally: Tally, timer: trio.CancelScope
    ) -> tuple[float, ssl.SSLObject]:
        started = now()
        with Connection(self._route, session) as connection:
            await connection.open()
            seconds = now() - started
            tally.negotiated[negotiated(connection.tls)] += 1
            timer.deadline = math.inf  # the goodbye has a limit of its own, and may well reach it
            await connection.say_goodbye()
        return seconds, connection.tls


class Resumer(Handshaker):
    _session: ssl.SSLSession | None = None

    async def warm_up(self) -> None:
        await self.run(Budget(1 + self._plan.warmup), Tally())  # the first earns a session

    async def _operate(self, budget: Budget, tally: Tally, timer: trio.CancelScope) -> None:
        seconds, tls = await self._shake(self._session, tally, timer)
        fresh = tls.session
        if not tls.session_reused or (fresh and fresh.has_ticket):  # a ticket may be good once
            self._session = fresh
        if tls.session_reused:
            tally.succeed(seconds)
        else:
            tally.fail(NOT_RESUMED)


class Connector(Caller):
    async def _operate(self, budget: Budget, tally: Tally, timer: trio.CancelScope) -> None:
        started = now()
        with Connection(self._route) as connection:
            await connection.open()
            terms = negotiated(connection.tls)
            tally.negotiated[terms] += 1
            http = converse(self._plan, terms.alpn)
            http.ask(started)
            while http.waiting:
                await _converse(connection, http, budget, tally)


class KeepAlive(Caller):
    _line: tuple[Connection, Conversation, Negotiated] | None = None

    async def warm_up(self) -> None:
        # A request opens the connection, and shows that the server has finished its handshake.
        await self.run(Budget(max(1, self._plan.warmup) * self._plan.streams), Tally())

    async def run(self, budget: Budget, tally: Tally) -> None:
        if self._line:
            tally.negotiated[self._line[2]] += 1
        await super().run(budget, tally)

    def close(self) -> None:
        if self._line:
            self._line[0].close()
            self._line = None

    def _abandon(self) -> int:
        lost = self._line[1].waiting if self._line else 0
        self.close()
        return max(1, lost)

    async def _operate(self, budget: Budget, tally: Tally, timer: trio.CancelScope) -> None:
        started = now()
        connection, http, _ = self._line = self._line or await self._connect(tally)
        http.ask(started)
        while True:
            while http.has_room and budget.take():
                http.ask(now())
            if not http.waiting:
                break
            if await _converse(connection, http, budget, tally):
                self._failures_in_a_row = 0
                timer.deadline = trio.current_time() + self._plan.timeout
        if not http.has_room:
            self.close()

    async def _connect(self, tally: Tally) -> tuple[Connection, Conversation, Negotiated]:
        connection = Connection(self._route)
        try:
            await connection.open()
        except BaseException:
            connection.close()
            raise
        terms = negotiated(connection.tls)
        tally.negotiated[terms] += 1
        tally.reconnections += 1
        return connection, converse(self._plan, terms.alpn), terms


async def _converse(
    connection: Connection, http: Conversation, budget: Budget, tally: Tally
) -> bool:
    """Send what is due, read once, and say whether that ended any request."""
    if data := http.outgoing():
        await connection.send(data)
    answers = http.feed(await connection.receive())
    for answer in answers:
        if answer.unprocessed:
            budget.refund()
        elif fault := answer.fault:
            tally.fail(fault)
        else:
            tally.succeed(now() - answer.started, answer.size)
    return bool(answers)


CALLERS: dict[Mode, type[Caller]] = {
    Mode.HANDSHAKE: Handshaker,
    Mode.RESUMED: Resumer,
    Mode.CONNECT: Connector,
    Mode.KEEPALIVE: KeepAlive,
}
