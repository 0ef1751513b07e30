"""Accepting connections, also while each turn of the event loop is long.

libuv accepts one connection for each turn. When large transfers make the turns long, a new caller
would wait one of them for every connection ahead of it. So after a pause we empty the backlog
ourselves. That path costs a task for each connection, so libuv keeps the rest.
"""

import asyncio
import contextlib
import socket
from collections.abc import Callable
from time import monotonic

from gateway.tasks import spawn

LONG_TURN_SECONDS = 0.01
MAX_AT_ONCE = 64


async def accept_on(
    sock: socket.socket, new_protocol: Callable[[], asyncio.Protocol], backlog: int
) -> asyncio.Server:
    loop, last_accepted = asyncio.get_running_loop(), 0.0

    def accept() -> asyncio.Protocol:
        nonlocal last_accepted
        before, last_accepted = last_accepted, monotonic()
        if last_accepted - before > LONG_TURN_SECONDS:
            loop.call_soon(catch_up)
        return new_protocol()

    def catch_up() -> None:
        with contextlib.suppress(OSError):  # the backlog is empty, or the socket is closed
            for _ in range(MAX_AT_ONCE):
                spawn("accept", adopt(sock.accept()[0]))

    async def adopt(connection: socket.socket) -> None:
        try:
            await loop.connect_accepted_socket(new_protocol, connection)
        except OSError:  # the caller has left
            connection.close()

    sock.setblocking(False)
    return await loop.create_server(accept, sock=sock, backlog=backlog)
