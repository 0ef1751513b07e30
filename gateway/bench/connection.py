"""One TLS connection.

trio's SSLStream takes locks and passes through the scheduler several times a call, which would
make the generator slower than most servers. This waits only when the socket has nothing to give.
"""

import contextlib
import os
import socket
import ssl
from dataclasses import dataclass
from typing import Any, Self

import trio

from gateway.bench.failures import CLOSED, ServerFault

_SOCKET_READ = 256 * 1024
_LARGEST_RECORD = 16 * 1024
_SHUTDOWN_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class LoadTarget:
    family: socket.AddressFamily
    address: Any
    server_name: str
    context: ssl.SSLContext


class Connection:
    def __init__(self, destination: LoadTarget, session: ssl.SSLSession | None = None) -> None:
        self._address = destination.address
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = destination.context.wrap_bio(
            self._incoming, self._outgoing, server_hostname=destination.server_name, session=session
        )
        self._socket = socket.socket(destination.family, socket.SOCK_STREAM)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def open(self) -> None:
        self._socket.setblocking(False)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(BlockingIOError):
            self._socket.connect(self._address)
        await trio.lowlevel.wait_writable(self._socket)
        if code := self._socket.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
            raise OSError(code, os.strerror(code))
        while True:
            try:
                self.tls.do_handshake()
            except ssl.SSLWantReadError:
                await self._flush()
                if not await self._fill():
                    raise ServerFault(f"{CLOSED} during the handshake") from None
            else:
                return await self._flush()

    async def send(self, data: bytes) -> None:
        self.tls.write(data)
        await self._flush()

    async def receive(self) -> bytes:
        """All that has arrived, or b"" once the server has closed."""
        chunks = []
        while True:
            try:
                while self._incoming.pending:
                    if not (chunk := self.tls.read(_LARGEST_RECORD)):
                        raise ssl.SSLZeroReturnError
                    chunks.append(chunk)
            except ssl.SSLWantReadError:
                pass
            except ssl.SSLZeroReturnError:
                return b"".join(chunks)
            if chunks or not await self._fill():
                return b"".join(chunks)

    async def shut_down(self) -> None:
        """Close TLS and wait for the server to do so too.

        In TLS 1.3 the client is done first. Only by reading on does it get its session tickets,
        or learn that its certificate was refused.
        """
        with trio.move_on_after(_SHUTDOWN_SECONDS), contextlib.suppress(ConnectionError):
            unread = self._incoming.read()  # unwrap() would take data among it for an error
            with contextlib.suppress(ssl.SSLWantReadError):
                self.tls.unwrap()
            self._incoming.write(unread)
            with contextlib.suppress(ConnectionError):  # an alert may still wait to be read
                await self._flush()
            while await self.receive():
                pass

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self.tls.unwrap()
        with contextlib.suppress(OSError):
            if close_notify := self._outgoing.read():
                self._socket.send(close_notify)
        self._socket.close()

    async def _flush(self) -> None:
        unsent = self._outgoing.read()
        while unsent:
            try:
                unsent = unsent[self._write(unsent) :]
            except BlockingIOError:
                await trio.lowlevel.wait_writable(self._socket)

    async def _fill(self) -> bool:
        while True:
            await trio.lowlevel.wait_readable(self._socket)
            try:
                return self._incoming.write(self._read()) > 0
            except BlockingIOError:
                continue

    def _write(self, data: bytes) -> int:
        return self._socket.send(data)

    def _read(self) -> bytes:
        return self._socket.recv(_SOCKET_READ)


class RecordedConnection(Connection):
    """Keeps the first bytes that cross the wire each way, which hold the hellos."""

    _KEPT = 128 * 1024
    sent = received = b""

    def _write(self, data: bytes) -> int:
        written = super()._write(data)
        self.sent = (self.sent + data[:written])[: self._KEPT]
        return written

    def _read(self) -> bytes:
        data = super()._read()
        self.received = (self.received + data)[: self._KEPT]
        return data
