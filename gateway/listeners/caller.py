"""A caller's connection: its handshake, and then the HTTP version that it chose."""

import asyncio
import ssl

import structlog

from gateway.http.http1.server import Http1Server
from gateway.http.http2.server import Http2Server
from gateway.http.messages import Request, Response
from gateway.http.stream import Failure, Reply, Stream
from gateway.kube.api.status import status_response
from gateway.plan.model import ListenerPlan
from gateway.proxy.exchange import Exchange, Origin
from gateway.proxy.identity import read_identity
from gateway.proxy.routes import Site
from gateway.proxy.state import Connection, Shared
from gateway.tls.explain import explain_caller
from gateway.tls.layer import Application, TlsLayer, negotiated

log = structlog.get_logger()


def admit(shared: Shared, connection: Connection) -> bool:
    """Count a new connection in, or close it if there are too many."""
    if len(shared.connections) < shared.max_connections:
        shared.connections.add(connection)
        return True
    shared.counters.refused_connections[("",)] += 1
    log.warning(
        "connection refused",
        reason=f"{shared.max_connections} are open; raise limits.maxConnections and `ulimit -n`",
    )
    connection.abort()
    return False


class Caller(TlsLayer):
    """The server's end of TLS on any listener. Subclasses say what runs inside."""

    def __init__(self, shared: Shared, listener: ListenerPlan, context: ssl.SSLContext) -> None:
        super().__init__(context, shared.deadlines, shared.handshake_timeout)
        self.listener = listener
        self.origin: Origin | None = None
        self._shared = shared

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        admit(self._shared, self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._shared.connections.discard(self)
        super().connection_lost(exc)

    def drain(self) -> None: ...

    @property
    def _address(self) -> str:
        peer: str = (self.raw.get_extra_info("peername") or ["unknown"])[0]
        return peer.removeprefix("::ffff:")

    def _note_origin(self) -> Origin:
        tls = self.tls
        self.origin = Origin(self._address.encode(), negotiated(tls), getattr(tls, "sni", ""))
        # OpenSSL hands a certificate out only once it has verified it.
        if self.listener.client_trust and (verified := tls.getpeercert(binary_form=True)):
            self.origin.identity = read_identity(verified)
        self._shared.counters.handshakes["", "caller", self.origin.hop.tls, "ok"] += 1
        return self.origin

    def failed(self, error: Exception) -> None:
        if self.first_bytes or isinstance(error, TimeoutError):  # else it was a TCP probe
            note_failed_handshake(
                self._shared, self.listener, self._address, error, self.first_bytes
            )


def note_failed_handshake(
    shared: Shared, listener: ListenerPlan, caller: str, error: Exception, first_bytes: bytes
) -> None:
    why = explain_caller(error, first_bytes, listener.settings.tls.policy)
    shared.counters.handshakes["", "caller", "none", why.cause] += 1
    log.warning(
        "TLS handshake failed",
        side="caller",
        listener=str(listener.settings.address),
        caller=caller,
        cause=why.cause,
        reason=why.text,
    )


class HttpCaller(Caller):
    site: Site | None = None  # set if the caller takes us for that member
    app: Http1Server | Http2Server | None

    def established(self) -> Application:
        origin, shared = self._note_origin(), self._shared
        origin.site = self.site
        kind = Http2Server if origin.hop.protocol == "h2" else Http1Server
        server = kind(self, self, shared.limits, shared.deadlines)
        if shared.draining:
            server.drain()
        return server

    def drain(self) -> None:
        if self.app:
            self.app.drain()

    def handle(self, request: Request, reply: Reply) -> Stream:
        assert self.origin
        return Exchange(self._shared, self.origin, request, reply).begin()

    def refuse(self, failure: Failure) -> Response:
        self._shared.counters.failures["", failure.cause] += 1
        log.warning(
            "request refused", caller=self._address, cause=failure.cause, reason=failure.message
        )
        return status_response(failure.status, f"skewgate: {failure.message}")
