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
from aiofastnet.selector_transport import SelectorSocketTransport
from aiofastnet.ssl_transport import SSLTransport_Socket

from gateway.net.sockets import BufferingProtocol

REREAD_SECONDS = 0.01
REREAD_PAUSED_SECONDS = 0.25

# Large reads make large bodies cheap. But one read (READ_BYTES at most) must empty the
# incoming buffer: bytes that a pause leaves there are not delivered until more data arrives.
INCOMING_BYTES = 14 * (16 * 1024 + 64)
READ_BYTES = 256 * 1024
_TLS_OPTIONS: dict[str, Any] = {
    "ssl_shutdown_timeout": 5,
    "ssl_incoming_bio_size": INCOMING_BYTES,
    "ssl_outgoing_bio_size": 2 * (16 * 1024 + 64),
}
_STATIC_OPENSSL = aiofastnet.OPENSSL_DYN_LIBS is None
_FORCE_FALLBACK = "_aiofastnet_force_fallback_ssl"  # an attribute of a context


class SharedBufferProtocol(asyncio.BufferedProtocol, asyncio.Protocol):
    """Reads into a buffer that the connections of one event loop share.

    Otherwise aiofastnet allocates READ_BYTES for every read and gives the rest back. In the heap
    of a large fleet that costs about as much as relaying a watch's event.
    """

    read_buffer: memoryview

    def get_buffer(self, sizehint: int) -> memoryview:
        return self.read_buffer

    def buffer_updated(self, nbytes: int) -> None:
        self.data_received(self.read_buffer[:nbytes])

    def data_received(self, data: bytes | memoryview) -> None:
        """The next read overwrites `data`, so whatever is kept must be copied."""
        raise NotImplementedError


async def open_socket(
    sock: socket.socket, context: ssl.SSLContext | None, name: str | None, timeout: float
) -> BufferingProtocol:
    """A transport on a connected socket, with TLS if there is a `context`."""
    if context and _needs_fallback(context):
        return await start_tls(await open_socket(sock, None, None, timeout), context, name, timeout)
    loop = asyncio.get_running_loop()
    opening = loop.create_task(_open(sock, context, name, timeout))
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


async def _open(
    sock: socket.socket, context: ssl.SSLContext | None, name: str | None, timeout: float
) -> tuple[asyncio.Transport, BufferingProtocol]:
    """What aiofastnet.create_connection does, with our own subclasses of its transports."""
    loop, buffered = asyncio.get_running_loop(), BufferingProtocol()
    ready = loop.create_future()
    sock.setblocking(False)
    if context:
        options = _tls_options(name, timeout)
        transport = _TlsTransport(
            loop, buffered, context, False, sock=sock, waiter=ready, **options
        )
    else:
        transport = _TcpTransport(loop, sock, buffered, waiter=ready)
    transport.sock = sock
    try:
        await ready
    except BaseException:
        transport.close()
        del ready  # it holds the error, whose traceback holds this frame
        raise
    return transport, buffered


async def start_tls(
    below: BufferingProtocol, context: ssl.SSLContext, name: str | None, timeout: float
) -> BufferingProtocol:
    """TLS inside a transport, such as a proxy's tunnel."""
    buffered, loop = BufferingProtocol(), asyncio.get_running_loop()
    options = _tls_options(name, timeout)
    _needs_fallback(context)  # which switches the context over if it does
    tls = await aiofastnet.start_tls(loop, below.transport, buffered, context, **options)
    # start_tls also returns if the TLS beneath it ends without a close_notify.
    if tls.get_extra_info("cipher") is None:
        raise ConnectionResetError
    buffered.transport = cast(asyncio.Transport, _InnerTls(tls, below.transport))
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


class _ReadsOnAfterFailedWrite:
    """Keeps a transport open until it has read what its peer sent before a reset.

    A server that answers early and closes makes our next write fail, while its answer still waits
    in the socket. aiofastnet would close the socket at once. It has no public hook for that.
    """

    sock: socket.socket
    cannot_write = False

    def _force_close(self: Any, error: Exception | None) -> None:
        if isinstance(error, ConnectionError) and not self.is_closing() and _has_unread(self.sock):
            self.cannot_write = True
            self.write = _drop  # after a failed write, OpenSSL takes another for a fatal misuse
            asyncio.get_running_loop().remove_writer(self.sock.fileno())
        else:
            super()._force_close(error)  # type: ignore[misc]

    def close(self: Any) -> None:
        if self.cannot_write:  # it would wait for its buffer to empty
            self.abort()
        else:
            super().close()  # type: ignore[misc]


class _TcpTransport(_ReadsOnAfterFailedWrite, SelectorSocketTransport): ...  # type: ignore[misc]


class _TlsTransport(_ReadsOnAfterFailedWrite, SSLTransport_Socket): ...  # type: ignore[misc]


def _has_unread(sock: socket.socket) -> bool:
    try:
        return bool(sock.recv(1, socket.MSG_PEEK))
    except OSError:
        return False


def _drop(data: bytes) -> None: ...


class _InnerTls:
    """TLS inside another transport. Pausing acts on that one: the fallback raises on resuming."""

    def __init__(self, tls: asyncio.Transport, below: asyncio.Transport) -> None:
        self._tls, self._below = tls, cast(_ReadsOnAfterFailedWrite, below)
        self.pause_reading, self.resume_reading = below.pause_reading, below.resume_reading

    def write(self, data: bytes) -> None:
        if not self._below.cannot_write:
            self._tls.write(data)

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
