"""The TLS engine on the callers' side: the standard library's, driven through memory buffers.

To a transport below it is a protocol, and to the protocol above it is a transport. Against the
TLS transports of asyncio and aiofastnet it has no timers or buffers of its own to set up, sends
an answer and its close_notify in one write, sends alerts, and can half-close.
"""

import asyncio
import contextlib
import functools
import ssl
from typing import Protocol

from cryptography import x509

from gateway.http.messages import Negotiated
from gateway.net.timing import Deadlines
from gateway.tls.suites import BY_NAME
from gateway.tls.versions import parse_version

RECORD_BYTES = 16 * 1024
LINGER_SECONDS = 2
FLUSH_SECONDS = 120


class Application(Protocol):
    def data_received(self, data: bytes) -> None: ...
    def eof_received(self) -> object: ...
    def connection_lost(self, error: Exception | None, /) -> None: ...
    def pause_writing(self) -> None: ...
    def resume_writing(self) -> None: ...


@functools.lru_cache(maxsize=256)
def _negotiated(version: str, cipher: str, alpn: str | None) -> Negotiated:
    suite = BY_NAME.get(cipher)
    return Negotiated(
        parse_version(version).value, suite.name if suite else cipher, alpn or "http/1.1"
    )


def read_negotiated(tls: ssl.SSLObject) -> Negotiated:
    return _negotiated(tls.version(), (tls.cipher() or [""])[0], tls.selected_alpn_protocol())


def peer_chain(tls: ssl.SSLObject) -> list[x509.Certificate]:
    """What the peer sent, its leaf first. Python has a public method for this only from 3.13."""
    sent = tls._sslobj.get_unverified_chain() or []  # type: ignore[attr-defined]
    try:
        return [x509.load_pem_x509_certificate(each.public_bytes().encode()) for each in sent]
    except (ValueError, x509.InvalidVersion):
        return []


class TlsLayer(asyncio.Protocol):
    """Subclasses say what runs on the connection, and what becomes of a failed handshake."""

    raw: asyncio.Transport

    def __init__(
        self,
        context: ssl.SSLContext,
        deadlines: Deadlines,
        timeout: float,
        server_name: str | None = None,
    ) -> None:
        """With `server_name` this is the client's end."""
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self._incoming, self._outgoing, not server_name, server_name)
        self.app: Application | None = None
        self.first_bytes = b""  # from the peer, kept during the handshake to explain a failure
        self.flights = 0  # that we have sent during the handshake
        self._closing = self._said_goodbye = self._heard_goodbye = False
        self._is_client = bool(server_name)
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
        if self._is_client:
            self._shake_hands()

    def data_received(self, data: bytes) -> None:
        if self._closing:
            return
        self._incoming.write(data)
        if self.app is None:
            if len(self.first_bytes) < RECORD_BYTES:
                self.first_bytes += data
            self._shake_hands()
        if self.app:
            self._read(self.app)

    def eof_received(self) -> bool:
        # After the peer's close_notify this is half a close; without one it is a loss.
        return self._heard_goodbye and not self._closing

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

    def _shake_hands(self) -> None:
        try:
            self.tls.do_handshake()
        except ssl.SSLWantReadError:
            if self._outgoing.pending:
                self.flights += 1
                self._flush()
        except ssl.SSLError as error:
            self._flush()  # the alert
            self._shut(linger=True)
            self.failed(error)
        else:
            self._flush()
            self._deadlines.clear(self)
            self.first_bytes = b""
            self.app = self.established()

    def _read(self, app: Application) -> None:
        records, broken = [], False
        try:
            while self._incoming.pending:
                record = self.tls.read(RECORD_BYTES)
                if not record:
                    raise ssl.SSLZeroReturnError
                records.append(record)
        except ssl.SSLWantReadError:
            pass
        except ssl.SSLZeroReturnError:
            self._heard_goodbye = True
            self._incoming.read()
        except ssl.SSLError:
            broken = True
        if self._outgoing.pending:  # a key update has an answer
            self._flush()
        if records and not self._closing:
            app.data_received(b"".join(records))
        if broken:
            self.abort()
        elif self._heard_goodbye and not self._closing:
            app.eof_received()

    # For the application.

    def write(self, data: bytes) -> None:
        if self._closing or self._said_goodbye or self.raw.is_closing():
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
        if not (self._closing or self._said_goodbye):
            self._said_goodbye = True
            with contextlib.suppress(ssl.SSLError):  # it also wants to read the peer's goodbye
                self.tls.unwrap()
            self._flush()

    def close(self, last: bytes = b"", *, linger: bool = False) -> None:
        if self._closing:
            return
        if len(last) > RECORD_BYTES:
            self.write(last)
        elif last and not self._said_goodbye:
            self.tls.write(last)
        self.write_eof()
        self._shut(linger=linger and not self._heard_goodbye)

    def cut(self) -> None:
        if not self._closing:
            self._shut(linger=False)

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
            raw.resume_reading()
            with contextlib.suppress(OSError):
                raw.write_eof()
        else:
            raw.close()
