"""A host's addresses, looked up again as they age."""

import asyncio
import contextlib
import socket
import threading
from time import monotonic

from aiohappyeyeballs import AddrInfoType

from gateway.config.values import is_ip


class Resolver:
    """Each name has a thread of its own: in a shared pool, one dead name server stalls all."""

    def __init__(self, host: str, port: int, max_age: float) -> None:
        self._host, self._port = host, port
        self._max_age = max_age
        self._addresses: list[AddrInfoType] = []
        self._fresh_until = 0.0
        self._lookup: asyncio.Future[OSError | None] | None = None
        self.is_fixed = is_ip(host)
        if self.is_fixed:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._addresses = [(family, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (host, port))]
            self._fresh_until = float("inf")

    async def addresses(self) -> list[AddrInfoType]:
        """While the name server fails, the last ones that it gave. Raises OSError."""
        if monotonic() >= self._fresh_until:
            if self._lookup is None:
                self._lookup = asyncio.get_running_loop().create_future()
                threading.Thread(target=self._look_up, args=[self._lookup], daemon=True).start()
            error = await asyncio.shield(self._lookup)
            if error and not self._addresses:
                raise type(error)(*error.args)
        return self._addresses

    def invalidate(self) -> None:
        """The addresses did not work, so the next dial asks again."""
        if not self.is_fixed:
            self._fresh_until = 0

    def _look_up(self, done: asyncio.Future[OSError | None]) -> None:
        found: list[AddrInfoType] = []
        error = None
        try:
            found = [*socket.getaddrinfo(self._host, self._port, type=socket.SOCK_STREAM)]
        except OSError as raised:
            error = raised

        def publish() -> None:
            self._addresses, self._lookup = found or self._addresses, None
            self._fresh_until = monotonic() + self._max_age if found else 0
            done.set_result(error)

        with contextlib.suppress(RuntimeError):  # the loop has closed meanwhile
            done.get_loop().call_soon_threadsafe(publish)
