"""Connections toward members. This is the one module that knows aiofastnet, and its quirks."""

import asyncio
import contextlib
import select
import socket
import ssl
import tempfile
from collections.abc import Callable
from typing import Any, cast
from weakref import WeakKeyDictionary, WeakValueDictionary

import aiofastnet

from gateway.net.sockets import BufferingProtocol

REREAD_SECONDS = 0.01
REREAD_PAUSED_SECONDS = 0.25

# Large reads make large bodies cheap. But one data_received call (256 KiB at most) must empty the
# incoming buffer: bytes that a pause leaves there are not delivered until more data arrives.
INCOMING_BYTES = 14 * (16 * 1024 + 64)
_TLS_OPTIONS: dict[str, Any] = {
    "ssl_shutdown_timeout": 5,
    "ssl_incoming_bio_size": INCOMING_BYTES,
    "ssl_outgoing_bio_size": 2 * (16 * 1024 + 64),
}
_STATIC_OPENSSL = aiofastnet.OPENSSL_DYN_LIBS is None
_FORCE_FALLBACK = "_aiofastnet_force_fallback_ssl"  # an attribute of a context


async def open_socket(
    sock: socket.socket, context: ssl.SSLContext | None, name: str | None, timeout: float
) -> BufferingProtocol:
    """A transport on a connected socket, with TLS if there is a `context`."""
    if context and _needs_fallback(context):
        return await start_tls(await open_socket(sock, None, None, timeout), context, name, timeout)
    options = {"ssl": context, **_tls_options(name, timeout)} if context else {}
    loop = asyncio.get_running_loop()
    opening = loop.create_task(
        aiofastnet.create_connection(loop, BufferingProtocol, sock=sock, **options)
    )
    try:
        await asyncio.wait([opening])
    except asyncio.CancelledError:
        # A cancelled handshake would keep its buffers until its timer fires, so make it fail.
        with contextlib.suppress(OSError):
            sock.shutdown(socket.SHUT_RDWR)
        opening.add_done_callback(_discard)
        raise
    transport, buffered = opening.result()
    if hasattr(select, "epoll") and not transport.is_closing():
        _ResetWatcher.of(loop).watch(sock, transport)
    return buffered


async def start_tls(
    below: BufferingProtocol, context: ssl.SSLContext, name: str | None, timeout: float
) -> BufferingProtocol:
    """TLS inside a transport, such as a proxy's tunnel."""
    buffered, loop = BufferingProtocol(), asyncio.get_running_loop()
    options, is_fallback = _tls_options(name, timeout), _needs_fallback(context)
    tls = await aiofastnet.start_tls(loop, below.transport, buffered, context, **options)
    # start_tls also returns if the TLS beneath it ends without a close_notify.
    if tls.get_extra_info("cipher") is None:
        raise ConnectionResetError
    buffered.transport = cast(
        asyncio.Transport, _PausedBelow(tls, below.transport) if is_fallback else tls
    )
    return buffered


def set_reading(transport: asyncio.Transport, *, on: bool) -> None:
    # TLS over another transport raises if it is closed and has not called connection_lost yet.
    if not transport.is_closing():
        (transport.resume_reading if on else transport.pause_reading)()


def set_reading_soon(transport: asyncio.Transport, is_wanted: Callable[[], bool]) -> None:
    """Pause or resume after the current read, for a body that ends at the close.

    If the transport is paused during a read, it loses a close_notify that came in that read.
    """
    asyncio.get_running_loop().call_soon(lambda: set_reading(transport, on=is_wanted()))


def abort(transport: asyncio.Transport) -> None:
    # Aborted from within data_received, it would read on until its buffer overflows.
    set_reading(transport, on=False)
    transport.abort()


def use_ssl_module(context: ssl.SSLContext) -> None:
    """Keep this context off aiofastnet's own engine, which calls OpenSSL without an SSLObject."""
    setattr(context, _FORCE_FALLBACK, True)


def _needs_fallback(context: ssl.SSLContext) -> bool:
    """Whether aiofastnet must go through the `ssl` module, and not straight to OpenSSL.

    Its own engine decodes the peer's certificate through a temporary file, and the handshake never
    ends if that cannot be written. The context is then switched to the fallback for good.
    """
    if _STATIC_OPENSSL or getattr(context, _FORCE_FALLBACK, False):
        return True
    try:
        with tempfile.TemporaryFile() as file:
            file.write(b"\0")
    except OSError:
        use_ssl_module(context)
        return True
    return False


def _tls_options(name: str | None, timeout: float) -> dict[str, Any]:
    return {**_TLS_OPTIONS, "server_hostname": name, "ssl_handshake_timeout": timeout}


def _discard(opened: asyncio.Task[tuple[asyncio.Transport, BufferingProtocol]]) -> None:
    if opened.cancelled():
        return
    if error := opened.exception():
        error.__traceback__ = None  # or a cycle holds the buffers until the next collection
    else:
        opened.result()[0].abort()


class _PausedBelow:
    """aiofastnet's fallback TLS raises on resuming. So we pause what carries it."""

    def __init__(self, tls: asyncio.Transport, below: asyncio.Transport) -> None:
        self._tls = tls
        self.pause_reading, self.resume_reading = below.pause_reading, below.resume_reading

    def __getattr__(self, name: str) -> Any:
        return getattr(self._tls, name)


class _ResetWatcher:
    """Makes a transport read the reset that came together with its last data.

    On EPOLLERR libuv calls the reader once and stops watching the socket, and aiofastnet stops
    after one short read. So the error is never read. An epoll set that asks for no events still
    reports errors, and costs a healthy connection nothing.
    """

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._epoll = select.epoll()  # a socket leaves it when it closes
        self._transports: WeakValueDictionary[int, asyncio.Transport] = WeakValueDictionary()
        loop.add_reader(self._epoll.fileno(), self._on_errors)

    @classmethod
    def of(cls, loop: asyncio.AbstractEventLoop) -> "_ResetWatcher":
        if loop not in _watchers:
            _watchers[loop] = cls(loop)
        return _watchers[loop]

    def watch(self, sock: socket.socket, transport: asyncio.Transport) -> None:
        self._transports[sock.fileno()] = transport
        self._epoll.register(sock, select.EPOLLONESHOT)

    def _on_errors(self) -> None:
        for descriptor, _ in self._epoll.poll(0):
            if transport := self._transports.pop(descriptor, None):
                _read_to_the_error(transport)


_watchers: WeakKeyDictionary[asyncio.AbstractEventLoop, _ResetWatcher] = WeakKeyDictionary()


def _read_to_the_error(transport: asyncio.Transport) -> None:
    if transport.is_closing():
        return
    if is_reading := transport.is_reading():
        transport.pause_reading()
        transport.resume_reading()  # the socket is watched again, which brings one more read
    seconds = REREAD_SECONDS if is_reading else REREAD_PAUSED_SECONDS
    asyncio.get_running_loop().call_later(seconds, _read_to_the_error, transport)
