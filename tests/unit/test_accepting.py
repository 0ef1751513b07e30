import asyncio
import contextlib
import socket

import uvloop

from gateway.net.accepting import accept_on


def test_a_backlog_is_accepted_in_a_few_turns_of_the_loop():
    transports = []

    class Noting(asyncio.Protocol):
        connection_made = staticmethod(transports.append)

    async def main(stack):
        sock = socket.create_server(("127.0.0.1", 0), backlog=64)
        for _ in range(50):
            stack.enter_context(socket.create_connection(sock.getsockname()))
        server = await accept_on(sock, Noting, 64)
        for _ in range(10):
            await asyncio.sleep(0)
        for each in (server, *transports):
            each.close()
        return len(transports)

    with contextlib.ExitStack() as stack:
        assert uvloop.run(main(stack)) == 50
