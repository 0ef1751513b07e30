"""Connections before they have a protocol, and socket options."""

import asyncio
import contextlib
import math
import socket
from ipaddress import IPv4Address, IPv6Address
from typing import cast

MAX_UNSENT_BYTES = 256 * 1024


class BufferingProtocol(asyncio.Protocol):
    """Holds a connection, and what arrives on it, until we know which protocol it is for."""

    transport: asyncio.Transport
    lost = False
    error: Exception | None = None

    def __init__(self) -> None:
        self.received = b""
        self.arrived = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        self.received += data
        self.arrived.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost, self.error = True, exc
        self.arrived.set()

    async def more(self) -> None:
        """Wait for more bytes. Raises ConnectionError if none will come."""
        if self.lost:
            raise ConnectionResetError("closed the connection")
        self.arrived.clear()
        await self.arrived.wait()

    def hand_over(self, protocol: asyncio.Protocol) -> None:
        self.transport.set_protocol(protocol)
        protocol.connection_made(self.transport)
        if self.received:
            protocol.data_received(self.received)
        if self.lost:
            protocol.connection_lost(self.error)


class HalfOpen(BufferingProtocol):
    """For plain TCP, where a peer may half-close before the connection is handed over."""

    _at_eof = False

    def eof_received(self) -> bool:
        self._at_eof = True
        self.arrived.set()
        return True

    async def more(self) -> None:
        if self._at_eof:
            raise ConnectionResetError("closed the connection")
        await super().more()

    def hand_over(self, protocol: asyncio.Protocol) -> None:
        super().hand_over(protocol)
        if self._at_eof and not self.lost and not protocol.eof_received():
            self.transport.close()


def peer_address(transport: asyncio.BaseTransport) -> str:
    """Empty if the peer has left. An IPv4 peer of an IPv6 socket is written as IPv4."""
    peer: str = (transport.get_extra_info("peername") or [""])[0]
    return peer.removeprefix("::ffff:")


def plain_address(address: IPv4Address | IPv6Address) -> str:
    """As `peer_address` would write it."""
    return str(getattr(address, "ipv4_mapped", None) or address)


def watch_for_silence(sock: socket.socket, seconds: float) -> None:
    """Have the kernel end a connection whose peer has vanished, after about twice this long."""
    whole = min(math.ceil(seconds), 3600)
    sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    options = {"TCP_KEEPIDLE": whole, "TCP_KEEPINTVL": math.ceil(whole / 3), "TCP_KEEPCNT": 3}
    for name, value in options.items():
        if hasattr(socket, name):
            sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def limit_unsent(sock: socket.socket) -> None:
    """Keep the kernel from queueing megabytes for a stalled reader. Accepted sockets inherit it."""
    if hasattr(socket, "TCP_NOTSENT_LOWAT"):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, MAX_UNSENT_BYTES)


def limit_unacknowledged(transport: asyncio.Transport, seconds: float) -> None:
    """End the connection if what we send goes unacknowledged for this long. 0: never."""
    if hasattr(socket, "TCP_USER_TIMEOUT") and (sock := transport.get_extra_info("socket")):
        with contextlib.suppress(OSError):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, int(seconds * 1000))
