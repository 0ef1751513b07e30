"""A worker process. Arguments: the number of workers, then the descriptors that it inherits."""

import signal
import sys

if __name__ == "__main__":
    # A terminal or systemd sends these to every process, and they are the parent's to act on.
    # This comes first, as the imports take a while.
    for number in (signal.SIGINT, signal.SIGHUP, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)

import asyncio
import contextlib
import socket

from gateway import log
from gateway.kube.discovery import SchemaChanges
from gateway.plan.model import Plan
from gateway.runtime import host
from gateway.runtime.channel import Channel, PlanUpdate, Signal
from gateway.runtime.garbage import Freezer, full_collections_postponed
from gateway.runtime.heap import keep_trimming
from gateway.runtime.plugin_channel import RemotePlugins
from gateway.runtime.watchdog import keep_beating
from gateway.runtime.worker import Worker
from gateway.tasks import spawn, supervise


async def _work(
    workers: int, channel_fd: int, plugins_fd: int, changes_fd: int, *listener_fds: int
) -> None:
    channel = await Channel.over(socket.socket(fileno=channel_fd))
    first: PlanUpdate = await channel.receive()
    plan = await first.applied_to(None)
    log.configure(plan.config.log.level)
    plugins = await RemotePlugins.over(socket.socket(fileno=plugins_fd))
    worker = Worker(plan, SchemaChanges(changes_fd), workers, plugins)
    freezer = Freezer()
    freezer.freeze_if_due(worker.clusters_built)
    await worker.listen([socket.socket(fileno=fd) for fd in listener_fds])
    channel.send(worker.report())
    stop = asyncio.Event()

    async def follow_parent(plan: Plan) -> None:
        """Without a parent, or after an error here, the worker drains and exits."""
        try:
            with contextlib.suppress(EOFError):
                while True:
                    message = await channel.receive()
                    if message is Signal.DRAIN:
                        stop.set()
                        continue
                    if isinstance(message, PlanUpdate):
                        with full_collections_postponed():
                            plan = await message.applied_to(plan)
                            log.configure(plan.config.log.level)
                            await worker.update(plan)
                            freezer.freeze_if_due(worker.clusters_built)
                    channel.send(worker.report())
        finally:
            stop.set()

    tasks = [
        spawn("follow the parent", follow_parent(plan)),
        supervise("heartbeat", lambda: keep_beating(lambda: channel.send(Signal.HEARTBEAT))),
        supervise("trim the heap", keep_trimming),
    ]
    del first, plan  # or they would stay in memory after a reload
    await stop.wait()
    await worker.drain()
    for task in tasks:
        task.cancel()


if __name__ == "__main__":
    log.configure("info")
    with contextlib.suppress(EOFError):
        host.run(_work(*map(int, sys.argv[1:])))
