"""Where the data path runs: in this process, or in several that this one keeps alive."""

import asyncio
import contextlib
import socket
import sys
from collections.abc import Sequence
from typing import Protocol

import structlog

from gateway.counters import Counters
from gateway.errors import CommandError
from gateway.kube.discovery import SchemaChanges
from gateway.log import dropped_lines
from gateway.plan.model import Plan
from gateway.proxy.reports import Report
from gateway.runtime.channel import DRAIN, Channel
from gateway.runtime.worker import Worker

log = structlog.get_logger()

ANSWER_SECONDS = 3
RESTART_PAUSES = (0, 0.5, 2, 5)  # for a worker that keeps dying
STABLE_SECONDS = 10


class Workers(Protocol):
    @property
    def alive(self) -> int: ...

    async def start(self) -> None: ...
    async def apply(self, plan: Plan) -> None: ...
    async def reports(self) -> list[Report]: ...
    async def drain(self) -> None: ...


class InProcess:
    alive = 1

    def __init__(self, plan: Plan, sockets: Sequence[socket.socket]) -> None:
        self._worker = Worker(plan, SchemaChanges.create())
        self._sockets = sockets

    async def start(self) -> None:
        await self._worker.listen(self._sockets)

    async def apply(self, plan: Plan) -> None:
        self._worker.apply(plan)

    async def reports(self) -> list[Report]:
        return [self._worker.report()]

    async def drain(self) -> None:
        await self._worker.drain()


class Supervised:
    """The parent keeps each worker's sockets, so connections wait while a worker restarts."""

    def __init__(self, plan: Plan, sockets: Sequence[Sequence[socket.socket]]) -> None:
        self.plan = plan
        self.changes = SchemaChanges.create()
        self.inherited = Counters()  # from dead workers, so that the sums never go down
        self.stopping = False
        self._slots = [_Slot(self, own) for own in sockets]

    @property
    def alive(self) -> int:
        return sum(slot.report is not None for slot in self._slots)

    async def start(self) -> None:
        faults = await asyncio.gather(*(slot.start() for slot in self._slots))
        if fault := next(filter(None, faults), ""):
            await self.drain()
            fix = "lower `workers`, or raise the limits on memory, processes and open files"
            raise CommandError(f"a worker could not start ({fault}); {fix}")

    async def apply(self, plan: Plan) -> None:
        self.plan = plan
        self.inherited.keep_only(set(plan.clusters))
        await self._ask_all()

    async def reports(self) -> list[Report]:
        await self._ask_all()
        own = Counters()
        own.add(self.inherited)
        own.dropped_log_lines[("",)] += dropped_lines()
        return [*(slot.report for slot in self._slots if slot.report), Report(own)]

    async def _ask_all(self) -> None:
        if asked := [task for slot in self._slots if (task := slot.refresh())]:
            await asyncio.wait(asked, timeout=ANSWER_SECONDS)

    async def drain(self) -> None:
        self.stopping = True
        timeout = self.plan.config.shutdown.grace + ANSWER_SECONDS
        await asyncio.gather(*(slot.stop(timeout) for slot in self._slots))


class _Slot:
    """One worker, through all of its restarts."""

    def __init__(self, parent: Supervised, sockets: Sequence[socket.socket]) -> None:
        self.report: Report | None = None  # the latest; None while it is not serving
        self._parent = parent
        self._sockets = sockets
        self._process: asyncio.subprocess.Process | None = None
        self._channel: Channel | None = None
        self._plan: Plan | None = None  # the one that it has
        self._asking: asyncio.Task[None] | None = None
        self._first_start: asyncio.Future[str] = asyncio.Future()

    async def start(self) -> str:
        """Empty once it serves. Otherwise why it does not, and it is not tried again."""
        self._keeper = asyncio.create_task(self._keep_alive())
        return await self._first_start

    async def _keep_alive(self) -> None:
        loop, quick_deaths = asyncio.get_running_loop(), 0
        while not self._parent.stopping:
            born = loop.time()
            try:
                outcome: object = await self._run_once()
                fault = f"exit code {outcome}"
            except OSError as error:
                outcome = fault = str(error.strerror)
            if not self._first_start.done():
                self._first_start.set_result(fault)
                return
            if self.report:
                self._parent.inherited.add(self.report.counters)
            self.report = None
            if not self._parent.stopping:
                log.error("worker died, restarting it", exit=outcome)
                quick_deaths = quick_deaths if loop.time() - born < STABLE_SECONDS else 0
                await asyncio.sleep(RESTART_PAUSES[min(quick_deaths, len(RESTART_PAUSES) - 1)])
                quick_deaths += 1

    async def _run_once(self) -> int:
        ours, theirs = socket.socketpair()
        with theirs:
            fds = [theirs.fileno(), self._parent.changes.fileno()]
            fds += [sock.fileno() for sock in self._sockets]
            command = [sys.executable, "-P", "-m", "gateway.runtime.child", *map(str, fds)]
            self._process = process = await asyncio.create_subprocess_exec(*command, pass_fds=fds)
        self._channel, self._plan = await Channel.over(ours), None
        await self._ask(self._channel)
        if self.report and not self._first_start.done():
            self._first_start.set_result("")
        if self._parent.stopping:  # it was being started when the others were told
            self._channel.send(DRAIN)
        try:
            return await process.wait()
        finally:
            self._channel.close()

    def refresh(self) -> asyncio.Task[None] | None:
        """One question at a time, so that a frozen worker does not collect them."""
        if self.report and self._channel and (self._asking is None or self._asking.done()):
            self._asking = asyncio.create_task(self._ask(self._channel))
        return self._asking

    async def _ask(self, channel: Channel) -> None:
        with contextlib.suppress(EOFError):
            while True:
                plan = self._parent.plan
                channel.send(None if plan is self._plan else plan)
                self._plan = plan
                self.report = await channel.receive()
                if self._plan is self._parent.plan:
                    return

    async def stop(self, timeout: float) -> None:
        for sock in self._sockets:
            sock.close()
        if self._channel:
            self._channel.send(DRAIN)
        await asyncio.wait([self._keeper], timeout=timeout)
        if self._process:
            with contextlib.suppress(ProcessLookupError):
                self._process.kill()
