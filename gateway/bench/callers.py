"""The four kinds of operation. A caller does one after another until its budget is spent."""

import math
import ssl
import time
from dataclasses import dataclass

import trio

from gateway.bench.connection import Connection, LoadTarget
from gateway.bench.failures import FAILURES, NOT_RESUMED, cause_of
from gateway.bench.http import HttpClient, http_client
from gateway.bench.plan import LoadPlan, Mode
from gateway.bench.tally import Agreed, Tally
from gateway.tls.suites import BY_NAME
from gateway.tls.versions import parse_version

# Without this, a count against a dead server would take count x timeout to end.
MAX_FAILURES_IN_A_ROW = 5

now = time.perf_counter


@dataclass(slots=True)
class OperationBudget:
    operations: float = math.inf
    deadline: float = math.inf

    def take(self) -> bool:
        if self.operations <= 0 or now() >= self.deadline:
            return False
        self.operations -= 1
        return True

    def refund(self) -> None:
        self.operations += 1


def negotiated(tls: ssl.SSLObject) -> Agreed:
    name, _, _ = tls.cipher() or ("unknown", None, None)
    suite = BY_NAME[name].name if name in BY_NAME else name
    return Agreed(parse_version(tls.version() or "").value, suite, tls.selected_alpn_protocol())


class LoadClient:
    def __init__(self, plan: LoadPlan, destination: LoadTarget) -> None:
        self._plan = plan
        self._destination = destination
        self._failures_in_a_row = 0

    async def warm_up(self) -> None:
        """All that comes before the clock starts. What fails here fails again when it counts."""
        await self.run(OperationBudget(self._plan.warmup), Tally())

    async def run(self, budget: OperationBudget, tally: Tally) -> None:
        self._failures_in_a_row = 0
        while budget.take():
            try:
                with trio.fail_after(self._plan.timeout) as timer:
                    await self._operate(budget, tally, timer)
            except FAILURES as error:
                tally.fail(cause_of(error), self._clean_up_failure())
                self._failures_in_a_row += 1
                if self._failures_in_a_row == MAX_FAILURES_IN_A_ROW:
                    tally.callers_gave_up += 1
                    return
            else:
                self._failures_in_a_row = 0

    def close(self) -> None:
        """Close whatever outlives an operation."""

    async def _operate(
        self, budget: OperationBudget, tally: Tally, timer: trio.CancelScope
    ) -> None:
        """Do the operation that was taken from the budget, and perhaps more."""
        raise NotImplementedError

    def _clean_up_failure(self) -> int:
        """Clean up after a failure, and say how many operations it cost."""
        return 1


class Handshaker(LoadClient):
    async def _operate(
        self, budget: OperationBudget, tally: Tally, timer: trio.CancelScope
    ) -> None:
        seconds, _ = await self._handshake(None, tally, timer)
        tally.succeed(seconds)

    async def _handshake(
        self, session: ssl.SSLSession | None, tally: Tally, timer: trio.CancelScope
    ) -> tuple[float, ssl.SSLObject]:
        started = now()
        with Connection(self._destination, session) as connection:
            await connection.open()
            seconds = now() - started
            tally.negotiated[negotiated(connection.tls)] += 1
            timer.deadline = math.inf  # the shutdown has a limit of its own, and may well reach it
            await connection.shut_down()
        return seconds, connection.tls


class Resumer(Handshaker):
    _session: ssl.SSLSession | None = None

    async def warm_up(self) -> None:
        await self.run(
            OperationBudget(1 + self._plan.warmup), Tally()
        )  # the first one gets a session

    async def _operate(
        self, budget: OperationBudget, tally: Tally, timer: trio.CancelScope
    ) -> None:
        seconds, tls = await self._handshake(self._session, tally, timer)
        fresh = tls.session
        if not tls.session_reused or (fresh and fresh.has_ticket):  # a ticket may be single-use
            self._session = fresh
        if tls.session_reused:
            tally.succeed(seconds)
        else:
            tally.fail(NOT_RESUMED)


class ConnectingClient(LoadClient):
    async def _operate(
        self, budget: OperationBudget, tally: Tally, timer: trio.CancelScope
    ) -> None:
        started = now()
        with Connection(self._destination) as connection:
            await connection.open()
            agreed = negotiated(connection.tls)
            tally.negotiated[agreed] += 1
            http = http_client(self._plan, agreed.alpn)
            http.send_request(started)
            while http.waiting:
                await _exchange(connection, http, budget, tally)


class KeepAlive(LoadClient):
    _open: tuple[Connection, HttpClient, Agreed] | None = None

    async def warm_up(self) -> None:
        # A request opens the connection, and shows that the server has finished its handshake.
        await self.run(OperationBudget(max(1, self._plan.warmup) * self._plan.streams), Tally())

    async def run(self, budget: OperationBudget, tally: Tally) -> None:
        if self._open:
            tally.negotiated[self._open[2]] += 1
        await super().run(budget, tally)

    def close(self) -> None:
        if self._open:
            self._open[0].close()
            self._open = None

    def _clean_up_failure(self) -> int:
        lost = self._open[1].waiting if self._open else 0
        self.close()
        return max(1, lost)

    async def _operate(
        self, budget: OperationBudget, tally: Tally, timer: trio.CancelScope
    ) -> None:
        started = now()
        connection, http, _ = self._open = self._open or await self._connect(tally)
        http.send_request(started)
        while True:
            while http.has_room and budget.take():
                http.send_request(now())
            if not http.waiting:
                break
            if await _exchange(connection, http, budget, tally):
                self._failures_in_a_row = 0
                timer.deadline = trio.current_time() + self._plan.timeout
        if not http.has_room:
            self.close()

    async def _connect(self, tally: Tally) -> tuple[Connection, HttpClient, Agreed]:
        connection = Connection(self._destination)
        try:
            await connection.open()
        except BaseException:
            connection.close()
            raise
        agreed = negotiated(connection.tls)
        tally.negotiated[agreed] += 1
        tally.reconnections += 1
        return connection, http_client(self._plan, agreed.alpn), agreed


async def _exchange(
    connection: Connection, http: HttpClient, budget: OperationBudget, tally: Tally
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


CALLERS: dict[Mode, type[LoadClient]] = {
    Mode.HANDSHAKE: Handshaker,
    Mode.RESUMED: Resumer,
    Mode.CONNECT: ConnectingClient,
    Mode.KEEPALIVE: KeepAlive,
}
