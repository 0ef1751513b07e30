"""TLS on the callers' side: any engine, driven through memory buffers.

To a transport below it is a protocol, and to the protocol above it is a transport. Unlike the
TLS transports of asyncio and aiofastnet, it has no timers or buffers of its own to set up, sends
a response and its close_notify in one write, sends alerts, and can half-close.
"""

import asyncio
import contextlib
import functools
import ssl
import sys
from time import monotonic
from typing import Protocol

from cryptography import x509

from gateway.http.messages import Negotiated
from gateway.net.timing import Deadlines
from gateway.tls.engines.base import ServerContext
from gateway.tls.engines.openssl import OpenSslContext
from gateway.tls.records import RECORD_BYTES
from gateway.tls.suites import iana_name
from gateway.tls.versions import parse_version

LINGER_SECONDS = 2  # of silence from a peer that may still be sending
MAX_LINGER_SECONDS = 30
FLUSH_SECONDS = 120


class Application(Protocol):
    def data_received(self, data: bytes) -> None: ...
    def eof_received(self) -> object: ...
    def connection_lost(self, error: Exception | None, /) -> None: ...
    def pause_writing(self) -> None: ...
    def resume_writing(self) -> None: ...


@functools.lru_cache(maxsize=256)
def _negotiated(version: str, cipher: str, alpn: str | None) -> Negotiated:
    return Negotiated(parse_version(version).value, iana_name(cipher), alpn or "http/1.1")


def read_negotiated(tls: ssl.SSLObject) -> Negotiated:
    return _negotiated(tls.version(), (tls.cipher() or [""])[0], tls.selected_alpn_protocol())


def peer_chain(tls: ssl.SSLObject) -> list[x509.Certificate]:
    """What the peer sent, its leaf first."""
    if sys.version_info >= (3, 13):
        sent = tls.get_unverified_chain()
    else:  # the method was private
        chain = tls._sslobj.get_unverified_chain() or []  # type: ignore[attr-defined]
        sent = [ssl.PEM_cert_to_DER_cert(each.public_bytes()) for each in chain]
    try:
        return [x509.load_der_x509_certificate(each) for each in sent]
    except (ValueError, x509.InvalidVersion):
        return []


class TlsLayer(asyncio.Protocol):
    """Subclasses say what runs on the connection, and what becomes of a failed handshake."""

    raw: asyncio.Transport
    app: Application | None = None
    server_name = ""  # that a caller sent by SNI
    client_certificate: bytes | None = None  # verified, as DER. Never ask `tls` for it
    first_bytes = b""  # from the peer, kept during the handshake to explain a failure
    _linger_until = 0.0

    def __init__(
        self,
        context: ServerContext | ssl.SSLContext,
        deadlines: Deadlines,
        timeout: float,
        server_name: str | None = None,
    ) -> None:
        """With a client's ssl.SSLContext and the `server_name` to ask for, this is the client."""
        if isinstance(context, ssl.SSLContext):
            self._server, self._read_record = None, OpenSslContext.read_record
            self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
            self.tls = context.wrap_bio(self._incoming, self._outgoing, False, server_name)
        else:
            self._server, self._read_record = context, context.read_record
            self.tls, self._incoming, self._outgoing = context.accept()
        self._closing = self._sent_close_notify = self._got_close_notify = False
        self._deadlines = deadlines
        self._timeout = timeout

    def established(self) -> Application:
        raise NotImplementedError

    def failed(self, error: Exception) -> None:
        raise NotImplementedError

    # From the transport.

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.raw = transport  # type: ignore[assignment]
        self._deadlines.set(self, self._timeout)
        if self._server is None:
            self._handshake()

    def data_received(self, data: bytes) -> None:
        if self._closing:
            # Many clients send all of a body before they read the answer that came early.
            if monotonic() < self._linger_until and not self.raw.get_write_buffer_size():
                self._deadlines.set(self, LINGER_SECONDS)
            return
        self._incoming.write(data)
        if self.app is None:
            if len(self.first_bytes) < RECORD_BYTES:
                self.first_bytes += data
            self._handshake()
            if not self._incoming.pending:
                return
        if self.app:
            self._read(self.app)

    def eof_received(self) -> bool:
        # After the peer's close_notify this is a half-close. Without one, the connection is lost.
        return self._got_close_notify and not self._closing

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadlines.clear(self)
        app, self.app, was_closing, self._closing = self.app, None, self._closing, True
        if app:
            app.connection_lost(exc)
        elif not was_closing:
            self.failed(exc or EOFError())

    def pause_writing(self) -> None:
        if self.app:
            self.app.pause_writing()

    def resume_writing(self) -> None:
        if self.app:
            self.app.resume_writing()

    def expire(self) -> None:
        if not self._closing:
            self.failed(TimeoutError())
        self.abort()

    def _handshake(self) -> None:
        tls, server = self.tls, self._server
        try:
            tls.do_handshake()
            if server:
                self.client_certificate = server.client_certificate(tls)
        except ssl.SSLWantReadError as error:
            error.__traceback__ = None  # utls's forms a cycle, which would hold this connection
            self._flush()
        except ssl.SSLError as error:
            self._flush()  # the alert
            self._shut(linger=True)
            self.failed(server.standard_error(error) if server else error)
        else:
            self._flush()
            self._deadlines.clear(self)
            self.first_bytes = b""
            if server:
                self.server_name = server.server_name(tls)
            self.app = self.established()

    def _read(self, app: Application) -> None:
        records, broken = [], False
        try:
            while arrived := self._incoming.pending:
                record = self._read_record(self.tls, arrived)
                if not record:
                    raise ssl.SSLZeroReturnError
                records.append(record)
        except ssl.SSLWantReadError as error:
            error.__traceback__ = None  # as above
        except ssl.SSLZeroReturnError:
            self._got_close_notify = True
            self._incoming.read()
        except ssl.SSLError:
            broken = True
        if self._outgoing.pending:  # a key update has a reply
            self._flush()
        if records and not self._closing:
            app.data_received(b"".join(records))
        if broken:
            self.abort()
        elif self._got_close_notify and not self._closing:
            app.eof_received()

    # For the application.

    def write(self, data: bytes) -> None:
        if self._closing or self._sent_close_notify or self.raw.is_closing():
            return
        if len(data) <= RECORD_BYTES:
            if data:
                self.tls.write(data)
                self.raw.write(self._outgoing.read())
            return
        # A memory buffer never shrinks, so it is given one record at a time.
        view, records = memoryview(data), []
        for start in range(0, len(data), RECORD_BYTES):
            self.tls.write(view[start : start + RECORD_BYTES])
            records.append(self._outgoing.read())
        self.raw.writelines(records)

    def write_eof(self) -> None:
        if not (self._closing or self._sent_close_notify):
            self._sent_close_notify = True
            try:  # noqa: SIM105 (contextlib.suppress is three more calls for every connection)
                self.tls.unwrap()
            except ssl.SSLError:  # it also wants the peer's close_notify
                pass
            self._flush()

    def close(self, last: bytes = b"", *, linger: bool = False) -> None:
        if self._closing:
            return
        if len(last) > RECORD_BYTES:
            self.write(last)
        elif last and not self._sent_close_notify:
            self.tls.write(last)
        self.write_eof()
        self._shut(linger=linger and not self._got_close_notify)

    def cut(self) -> None:
        if not self._closing:
            self._shut(linger=not self._got_close_notify)

    def abort(self) -> None:
        self._closing = True
        self.raw.abort()

    def pause_reading(self) -> None:
        if not self._closing:
            self.raw.pause_reading()

    def resume_reading(self) -> None:
        if not self._closing:
            self.raw.resume_reading()

    def get_write_buffer_size(self) -> int:
        return self.raw.get_write_buffer_size()

    def _flush(self) -> None:
        if self._outgoing.pending and not self.raw.is_closing():
            self.raw.write(self._outgoing.read())

    def _shut(self, *, linger: bool) -> None:
        self._closing = True
        raw = self.raw
        if raw.is_closing():
            return
        if raw.get_write_buffer_size():
            self._deadlines.set(self, FLUSH_SECONDS)
        elif linger:
            self._deadlines.set(self, LINGER_SECONDS)
        if linger and raw.can_write_eof():
            # Closing with unread input sends a reset, which can destroy what we just wrote.
            self._linger_until = monotonic() + MAX_LINGER_SECONDS
            raw.resume_reading()
            with contextlib.suppress(OSError):
                raw.write_eof()
        else:
            raw.close()
