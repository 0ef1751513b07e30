"""One worker process as its parent sees it: given plans, asked for reports, killed if frozen."""

import asyncio
import contextlib
import socket
import sys
from collections.abc import Callable, Sequence

import structlog

from gateway.credentials.cache import CredentialSource
from gateway.plan.model import Plan
from gateway.proxy.reports import Report
from gateway.runtime.channel import Channel, PlanUpdate, Signal
from gateway.runtime.plugin_channel import answer_worker
from gateway.runtime.watchdog import BEAT_SECONDS
from gateway.tasks import spawn

log = structlog.get_logger()

FROZEN_BEATS = 8
STARTING_BEATS = 120  # the first heartbeat comes after the imports and the first plan


class WorkerProcess:
    def __init__(self, process: asyncio.subprocess.Process, channel: Channel) -> None:
        self.report: Report | None = None  # the latest; None until it serves
        self.is_frozen = False
        self._process = process
        self._channel = channel
        self._wanted: Plan | None = None
        self._sent: Plan | None = None
        self._up_to_date = asyncio.Event()  # clear while a request is unanswered
        self._beats_left = STARTING_BEATS

    @classmethod
    async def start(
        cls, workers: int, descriptors: Sequence[int], plugins: CredentialSource
    ) -> "WorkerProcess":
        ours, theirs = socket.socketpair()
        asked, asking = socket.socketpair()
        spawn("credentials for a worker", answer_worker(asked, plugins))  # until `asking` closes
        with theirs, asking:
            fds = [theirs.fileno(), asking.fileno(), *descriptors]
            command = [sys.executable, "-P", "-m", "gateway.runtime.child", str(workers)]
            process = await asyncio.create_subprocess_exec(*command, *map(str, fds), pass_fds=fds)
        return cls(process, await Channel.over(ours))

    async def run(self, plan: Plan, on_report: Callable[[], None]) -> int:
        """Returns its exit code. The process never outlives this call."""
        try:
            self._wanted = plan
            self._send_request()
            async with asyncio.TaskGroup() as tasks:
                watching = tasks.create_task(self._kill_if_frozen())
                await self._receive(on_report)
                code = await self._process.wait()
                watching.cancel()
            return code
        finally:
            self.kill()
            self._channel.close()
            self._up_to_date.set()

    async def refresh(self, plan: Plan) -> None:
        """Returns once the worker has this plan and has reported. A starting one is not awaited.

        One request is out at a time, so that a frozen worker does not collect them.
        """
        self._wanted = plan
        if self._up_to_date.is_set():
            self._send_request()
        if self.report:
            await self._up_to_date.wait()

    def drain(self) -> None:
        self._channel.send(Signal.DRAIN)

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            self._process.kill()

    def _send_request(self) -> None:
        plan = self._wanted
        is_new = plan is not self._sent
        self._channel.send(
            PlanUpdate.between(self._sent, plan) if plan and is_new else Signal.REPORT
        )
        self._sent = plan
        self._up_to_date.clear()

    async def _receive(self, on_report: Callable[[], None]) -> None:
        with contextlib.suppress(EOFError):
            while True:
                message = await self._channel.receive()
                self._beats_left = FROZEN_BEATS
                if isinstance(message, Report):
                    self.report = message
                    on_report()
                    if self._sent is self._wanted:
                        self._up_to_date.set()
                    else:
                        self._send_request()

    async def _kill_if_frozen(self) -> None:
        # Beats are counted and not timed, so that a suspended machine kills nobody.
        while self._beats_left:
            self._beats_left -= 1
            await asyncio.sleep(BEAT_SECONDS)
        log.error("worker is frozen, replacing it", pid=self._process.pid)
        self.is_frozen = True
        self.kill()
