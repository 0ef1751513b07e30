"""Bytes copied both ways between two connections, with back-pressure and half-close."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from gateway.net.budget import Account


class RelayTransport(Protocol):
    def write(self, data: bytes) -> None: ...
    def write_eof(self) -> None: ...
    def pause_reading(self) -> None: ...
    def resume_reading(self) -> None: ...
    def get_write_buffer_size(self) -> int: ...
    def close(self) -> None: ...
    def abort(self) -> None: ...


class RelayEnd(asyncio.Protocol):
    """Reads one connection. Until it is joined to another end, it holds what it has read."""

    def __init__(self, side: RelayTransport, cut: Callable[[], None], account: Account) -> None:
        """`cut` closes this side after the other has broken."""
        self.side = side
        self.closed: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._cut = cut
        self._account = account
        self._other: RelayEnd | None = None
        self._held = b""
        self._at_eof = False

    def join(self, other: "RelayEnd") -> None:
        self._other, other._other = other, self
        for end in (self, other):
            held, end._held = end._held, b""
            if held:
                end.side.resume_reading()
                end.data_received(held)
            if end._at_eof:
                end.eof_received()
            if end.closed.done():
                end.connection_lost(None)

    def data_received(self, data: bytes) -> None:
        if self._other is None:
            self._held += data
            self.side.pause_reading()
        elif not self._other.closed.done():
            self._other.side.write(data)

    def eof_received(self) -> bool:
        self._at_eof, other = True, self._other
        if other and other._at_eof:
            other.side.close()
            self.side.close()
        elif other and not other.closed.done():
            other.side.write_eof()
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._account.stalled(self, 0)
        if not self.closed.done():
            self.closed.set_result(None)
        if self._other and not self._other.closed.done():
            self._other._cut()

    def shed(self) -> None:
        self.side.abort()

    def pause_writing(self) -> None:
        self._account.stalled(self, self.side.get_write_buffer_size())
        if self._other and not self._other.closed.done():
            self._other.side.pause_reading()

    def resume_writing(self) -> None:
        self._account.stalled(self, 0)
        if self._other and not self._other.closed.done():
            self._other.side.resume_reading()
