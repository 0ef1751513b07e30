"""A worker process. Its arguments are descriptors: channel, shared memory, listeners."""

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
from gateway.runtime.channel import DRAIN, Channel
from gateway.runtime.worker import Worker


async def _work(channel_fd: int, changes_fd: int, *listener_fds: int) -> None:
    channel = await Channel.over(socket.socket(fileno=channel_fd))
    plan: Plan = await channel.receive()
    log.configure(plan.config.log.level)
    worker = Worker(plan, SchemaChanges(changes_fd))
    await worker.listen([socket.socket(fileno=fd) for fd in listener_fds])
    channel.send(worker.report())
    stop = asyncio.Event()

    async def obey() -> None:
        """A plan, or None, is answered with a report. Without a parent, we drain and exit."""
        try:
            with contextlib.suppress(EOFError):
                while True:
                    message = await channel.receive()
                    if message == DRAIN:
                        stop.set()
                        continue
                    if message:
                        log.configure(message.config.log.level)
                        worker.apply(message)
                    channel.send(worker.report())
        finally:
            stop.set()

    obeying = asyncio.create_task(obey())
    await stop.wait()
    await worker.drain()
    obeying.cancel()


if __name__ == "__main__":
    with contextlib.suppress(EOFError):
        host.run(_work(*map(int, sys.argv[1:])))
