"""Where the data path runs: in this process, or in several that this one keeps alive."""

import asyncio
import contextlib
import copy
import socket
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import structlog

from gateway.counters import Counters
from gateway.credentials.cache import CredentialSource
from gateway.errors import CommandError
from gateway.kube.discovery import SchemaChanges
from gateway.log import dropped_lines, note_sole_writer
from gateway.plan.model import Plan
from gateway.proxy.reports import Report
from gateway.runtime.garbage import Freezer
from gateway.runtime.process import WorkerProcess
from gateway.runtime.worker import Worker
from gateway.tasks import spawn

log = structlog.get_logger()

ANSWER_SECONDS = 3
RESTART_PAUSES = (0, 0.5, 2, 5)  # for a worker that keeps dying
STABLE_SECONDS = 10


class Workers(Protocol):
    @property
    def alive(self) -> int: ...
    @property
    def stuck(self) -> int:
        """Workers that are frozen and could not be replaced yet."""

    async def start(self) -> None: ...
    async def apply(self, plan: Plan) -> None: ...
    async def reports(self) -> list[Report]: ...
    async def drain(self) -> None: ...


class InProcess:
    alive = 1
    stuck = 0  # the admin port shares its loop, so /livez then does not answer at all

    def __init__(
        self, plan: Plan, sockets: Sequence[socket.socket], plugins: CredentialSource
    ) -> None:
        self._worker = Worker(plan, SchemaChanges.create(), credentials=plugins)
        self._sockets = sockets
        note_sole_writer()
        self._freezer = Freezer()
        self._freezer.freeze_if_due(self._worker.clusters_built)

    async def start(self) -> None:
        await self._worker.listen(self._sockets)

    async def apply(self, plan: Plan) -> None:
        await self._worker.update(plan)
        self._freezer.freeze_if_due(self._worker.clusters_built)

    async def reports(self) -> list[Report]:
        report = self._worker.report()
        counters = copy.copy(report.counters)  # a snapshot, since a thread will read it
        vars(counters).update({name: tally.copy() for name, tally in vars(counters).items()})
        return [replace(report, counters=counters)]

    async def drain(self) -> None:
        await self._worker.drain()


class Supervised:
    """The parent keeps each worker's sockets, so connections wait while a worker restarts."""

    def __init__(
        self, plan: Plan, sockets: Sequence[Sequence[socket.socket]], plugins: CredentialSource
    ) -> None:
        self.plugins = plugins
        self.plan = plan
        self.changes = SchemaChanges.create()
        self.inherited = Counters()  # from dead workers, so that the sums never go down
        self.stopping = False
        self.count = len(sockets)
        self._slots = [_Slot(self, own) for own in sockets]

    @property
    def alive(self) -> int:
        return sum(slot.report is not None for slot in self._slots)

    @property
    def stuck(self) -> int:
        return sum(slot.is_stuck for slot in self._slots)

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
        with contextlib.suppress(TimeoutError):  # a slow worker's previous report will do
            async with asyncio.timeout(ANSWER_SECONDS):
                await asyncio.gather(*(slot.refresh() for slot in self._slots))

    async def drain(self) -> None:
        self.stopping = True
        timeout = self.plan.config.shutdown.grace + ANSWER_SECONDS
        await asyncio.gather(*(slot.stop(timeout) for slot in self._slots))


class _Slot:
    """One worker, through all of its restarts."""

    def __init__(self, parent: Supervised, sockets: Sequence[socket.socket]) -> None:
        self._parent = parent
        self._sockets = sockets
        self._process: WorkerProcess | None = None
        self._first_start: asyncio.Future[str] = asyncio.Future()

    @property
    def report(self) -> Report | None:
        """The latest, or None while the worker is not serving."""
        return self._process.report if self._process else None

    @property
    def is_stuck(self) -> bool:
        return bool(self._process and self._process.is_frozen)

    async def start(self) -> str:
        """Empty once it serves. Otherwise why it does not, and it is not tried again."""
        self._keeper = spawn("keep a worker alive", self._keep_alive())
        return await self._first_start

    async def refresh(self) -> None:
        if self._process:
            await self._process.refresh(self._parent.plan)

    async def stop(self, timeout: float) -> None:
        for sock in self._sockets:
            sock.close()
        if self._process:
            self._process.drain()
        await asyncio.wait([self._keeper], timeout=timeout)
        if self._process:
            self._process.kill()

    async def _keep_alive(self) -> None:
        loop, quick_deaths = asyncio.get_running_loop(), 0
        while not self._parent.stopping:
            born = loop.time()
            try:
                outcome: object = await self._run_once()
                fault = f"exit code {outcome}"
            except OSError as error:
                outcome = fault = str(error.strerror)
            except Exception:
                log.exception("cannot supervise a worker")
                outcome = fault = "an internal error"
            if not self._first_start.done():
                self._first_start.set_result(fault)
                return
            if self.report:
                self._parent.inherited.add(self.report.counters)
            self._process = None
            if not self._parent.stopping:
                log.error("worker died, restarting it", exit=outcome)
                quick_deaths = quick_deaths if loop.time() - born < STABLE_SECONDS else 0
                await asyncio.sleep(RESTART_PAUSES[min(quick_deaths, len(RESTART_PAUSES) - 1)])
                quick_deaths += 1

    async def _run_once(self) -> int:
        parent = self._parent
        descriptors = [parent.changes.fileno(), *(sock.fileno() for sock in self._sockets)]
        self._process = process = await WorkerProcess.start(
            parent.count, descriptors, parent.plugins
        )
        if parent.stopping:  # it was being started when the others were told
            process.kill()
        return await process.run(parent.plan, self._note_serving)

    def _note_serving(self) -> None:
        if not self._first_start.done():
            self._first_start.set_result("")
