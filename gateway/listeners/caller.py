"""A caller's connection: its handshake, and then the HTTP version that it chose."""

import asyncio

import structlog

from gateway.http.failures import Failure
from gateway.http.http1.server import Http1Server
from gateway.http.http2.server import Http2Server
from gateway.http.messages import Request, Response
from gateway.http.stream import Reply, Stream
from gateway.kube.api.status import status_response
from gateway.net.sockets import peer_address
from gateway.plan.model import ListenerPlan
from gateway.proxy.callers import CallerConnection
from gateway.proxy.exchange import Exchange
from gateway.proxy.identity import read_identity
from gateway.proxy.observed import CallerInfo
from gateway.proxy.routes import Site
from gateway.proxy.state import WorkerState
from gateway.tls.engines.base import ServerContext
from gateway.tls.explain import explain_caller
from gateway.tls.layer import Application, TlsLayer, read_negotiated

log = structlog.get_logger()

UNCHARGED_WRITE_BYTES = 16 * 1024  # a fuller write buffer pauses its stream, and is charged


def admit(state: WorkerState, connection: CallerConnection) -> bool:
    """Count a new connection in, or close it if there are too many."""
    if not (reason := state.callers.admit(connection)):
        return True
    state.counters.refused_connections[("",)] += 1
    log.warning("connection refused", reason=reason)
    connection.abort()
    return False


class Caller(TlsLayer):
    """The server's end of TLS on any listener. Subclasses say what runs inside."""

    known_address = ""  # from before the handshake, where a PROXY header may have given it

    def __init__(self, state: WorkerState, listener: ListenerPlan, context: ServerContext) -> None:
        super().__init__(context, state.deadlines, state.handshake_timeout)
        self.listener = listener
        self.caller_info: CallerInfo | None = None
        self._state = state

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.raw.set_write_buffer_limits(UNCHARGED_WRITE_BYTES)
        admit(self._state, self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._state.callers.discard(self)
        super().connection_lost(exc)

    def drain(self) -> None: ...

    @property
    def idle_seconds(self) -> float:
        return 0

    @property
    def is_stranger(self) -> bool:
        info = self.caller_info
        return not (info and (info.identity or info.has_proven_token))

    @property
    def _address(self) -> str:
        return self.known_address or peer_address(self.raw) or "unknown"

    def _record_caller(self) -> CallerInfo:
        negotiated = read_negotiated(self.tls)
        self.caller_info = CallerInfo(self._address, negotiated, self.server_name)
        if self.client_certificate:
            self.caller_info.identity = read_identity(self.client_certificate)
        self._state.counters.handshakes["", "caller", negotiated.tls, "ok"] += 1
        return self.caller_info

    def failed(self, error: Exception) -> None:
        if self.first_bytes or isinstance(error, TimeoutError):  # else it was a TCP probe
            note_failed_handshake(
                self._state, self.listener, self._address, error, self.first_bytes
            )


def note_failed_handshake(
    state: WorkerState, listener: ListenerPlan, caller: str, error: Exception, first_bytes: bytes
) -> None:
    why = explain_caller(error, first_bytes, listener.settings.tls.policy)
    state.counters.handshakes["", "caller", "none", why.cause] += 1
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
        caller_info, state = self._record_caller(), self._state
        caller_info.site = self.site or self.listener.settings.cluster
        kind = Http2Server if caller_info.negotiated.protocol == "h2" else Http1Server
        # This object is both the server's Link and its Service.
        server = kind(self, self, state.limits, state.deadlines)
        if state.draining:
            server.drain()
        return server

    def drain(self) -> None:
        if self.app:
            self.app.drain()

    @property
    def idle_seconds(self) -> float:
        return self.app.idle_seconds if self.app else 0

    def handle(self, request: Request, reply: Reply) -> Stream:
        assert self.caller_info
        return Exchange(self._state, self.caller_info, request, reply).begin()

    def note_violation(self, limit: str, reason: str) -> None:
        self._state.counters.closed_connections["", limit] += 1
        log.warning("connection closed", caller=self._address, cause=limit, reason=reason)

    def refuse(self, failure: Failure) -> Response:
        self._state.counters.failures["", failure.cause] += 1
        log.warning(
            "request refused", caller=self._address, cause=failure.cause, reason=failure.message
        )
        return status_response(failure.status, f"skewgate: {failure.message}")
