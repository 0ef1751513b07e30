"""A worker process. Its arguments are descriptors: channel, shared memory, listeners."""

import asyncio
import contextlib
import signal
import socket
import sys

from gateway import log
from gateway.config.plan import Plan
from gateway.kube.discovery import SchemaChanges
from gateway.proxy.worker import Worker
from gateway.runtime import host
from gateway.runtime.channel import Channel


async def _work(channel_fd: int, changes_fd: int, *listener_fds: int) -> None:
    channel = await Channel.over(socket.socket(fileno=channel_fd))
    plan: Plan = await channel.receive()
    log.configure(plan.config.log.level)
    worker = Worker(plan, SchemaChanges(changes_fd))
    await worker.listen([socket.socket(fileno=fd) for fd in listener_fds])
    channel.send(worker.report())

    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)

    async def obey() -> None:
        """Every message is answered with a report. Without a parent, we drain and exit."""
        try:
            with contextlib.suppress(EOFError):
                while True:
                    if plan := await channel.receive():
                        log.configure(plan.config.log.level)
                        worker.apply(plan)
                    channel.send(worker.report())
        finally:
            stop.set()

    obeying = asyncio.create_task(obey())
    await stop.wait()
    await worker.drain()
    obeying.cancel()


if __name__ == "__main__":
    # A terminal sends these to the whole process group, and they are the parent's to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    with contextlib.suppress(EOFError):
        host.run(_work(*map(int, sys.argv[1:])))
