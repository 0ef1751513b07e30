"""The connections to one endpoint under one TLS identity.

Short requests take an idle HTTP/1.1 connection, which costs less CPU than an HTTP/2 stream. Long
ones share a few HTTP/2 connections. Busy connections are bounded by the cluster's limits, and
idle ones by pool.maxIdle.
"""

import asyncio
import ssl
from collections.abc import Callable
from time import monotonic

from gateway.config.schema import Cluster
from gateway.http.connection import Client
from gateway.http.failures import Cause, Failure
from gateway.http.http1.client import Http1Client
from gateway.http.http2.client import Http2Client
from gateway.http.messages import Negotiated, Request
from gateway.members.dial import DialContext, Dialer
from gateway.net.sockets import BufferingProtocol, limit_unacknowledged
from gateway.tls import explain

HTTP2_RETRY_SECONDS = 300  # members get upgraded
_CERTIFICATE_ALERTS = ("CERTIFICATE_REQUIRED", "BAD_CERTIFICATE", "UNKNOWN_CA", "_EXPIRED")


class Pool:
    def __init__(
        self, dialer: Dialer, settings: Cluster, dial_context: DialContext, *, privileged: bool
    ) -> None:
        self.authority = dialer.server.authority.encode()
        self.base_path = dialer.server.path.encode()
        self.idle_timeout = settings.pool.idle_timeout
        self.connections: set[Client] = set()
        self._dialer = dialer
        self._settings = settings
        self._dial_context = dial_context
        self._privileged = privileged
        self._max_idle = settings.pool.max_idle
        self._http2_for_all = settings.pool.http2 == "always"
        self._http2_from = float("inf") if settings.pool.http2 == "never" else 0.0
        self._idle: dict[Client, None] = {}
        self._shared: list[Http2Client] = []
        self._growing: asyncio.Task[Failure | None] | None = None

    def take(self, request: Request) -> Client | None:
        """A connection that can carry this request at once."""
        if (request.long_lived or self._http2_for_all) and self._suits_http2(request):
            return next((client for client in self._shared if client.has_room), None)
        while self._idle:
            client = self._idle.popitem()[0]  # the newest, so that the spare ones age out
            if not client.transport.is_closing():
                return client
        return None

    async def open(self, request: Request) -> Client:
        """Raises Failure. The request must be sent before anything else is awaited."""
        while (request.long_lived or self._http2_for_all) and self._suits_http2(request):
            if client := self.take(request):
                return client
            # One dial serves all that wait, or a burst of watches would each open a connection.
            self._growing = self._growing or asyncio.create_task(self._grow())
            if failure := await asyncio.shield(self._growing):
                raise Failure(
                    failure.message, failure.status, cause=failure.cause, unprocessed=True
                )
            if client := self.take(request):
                return client
        return self._as_http1(*await self._dial(["http/1.1"]))

    async def _dial(self, alpn: list[str]) -> tuple[BufferingProtocol, Negotiated]:
        everyones, place = self._dial_context.connections, object()
        if len(everyones) >= self._dial_context.max_connections:
            message = "the gateway is out of file descriptors; try again, or raise `ulimit -n`"
            raise Failure(message, 429, cause=Cause.OVERLOAD, unprocessed=True)
        everyones.add(place)
        try:
            return await self._dialer.dial(self._privileged, alpn)
        finally:
            everyones.remove(place)

    def _suits_http2(self, request: Request) -> bool:
        return not request.upgrade and monotonic() >= self._http2_from

    async def _grow(self) -> Failure | None:
        try:
            buffered, negotiated = await self._dial(["h2", "http/1.1"])
            if negotiated.protocol == "h2":
                await self._as_http2(buffered, negotiated)
            else:
                self._http2_from = monotonic() + HTTP2_RETRY_SECONDS
                self._as_http1(buffered, negotiated).rest()
        except Failure as failure:
            return failure
        finally:
            self._growing = None
        return None

    def _as_http1(self, buffered: BufferingProtocol, negotiated: Negotiated) -> Http1Client:
        client = Http1Client(buffered.transport, negotiated, self, self._dial_context.deadlines)
        self._adopt(buffered, client)
        return client

    async def _as_http2(self, buffered: BufferingProtocol, negotiated: Negotiated) -> None:
        ping_interval = self._settings.health.silence_timeout
        client = Http2Client(
            buffered.transport, negotiated, self, self._dial_context.deadlines, ping_interval
        )
        self._adopt(buffered, client)
        await client.greeted.wait()  # its settings say how many streams it takes
        if client.loss:
            raise client.loss
        if client.has_room:
            self._shared.append(client)
        else:
            self._http2_from = monotonic() + HTTP2_RETRY_SECONDS
            client.retire()

    def _adopt(self, buffered: BufferingProtocol, client: Http1Client | Http2Client) -> None:
        self.connections.add(client)
        self._dial_context.connections.add(client)
        limit_unacknowledged(buffered.transport, 2 * self._settings.health.silence_timeout)
        buffered.hand_over(client)
        if client not in self.connections:
            loss = self.explain_loss(client, buffered.error)
            loss.unprocessed = True
            raise loss

    def retire(self, unwanted: Callable[[Client], bool] = lambda _: True) -> None:
        for client in [client for client in self.connections if unwanted(client)]:
            client.retire()

    def close(self) -> None:
        """Keep nothing for later. Running requests go on."""
        self._max_idle, self._http2_from = 0, float("inf")
        self.retire()

    # For the connections.

    def idle(self, client: Client) -> None:
        if len(self._idle) < self._max_idle:
            self._idle[client] = None
        else:
            client.retire()

    def lost(self, client: Client) -> None:
        self.connections.discard(client)
        self._dial_context.connections.discard(client)
        self._idle.pop(client, None)
        if client in self._shared:
            self._shared.remove(client)

    def explain_loss(self, client: Client, error: Exception | None) -> Failure:
        dialer = self._dialer
        # In TLS 1.3 our handshake is over before the member has judged our certificate.
        reason = getattr(error, "reason", None) or ""
        if isinstance(error, ssl.SSLError) and reason.endswith(_CERTIFICATE_ALERTS):
            sent_one = dialer.sends_certificate(self._privileged)
            return dialer.refusal(explain.client_certificate_wanted(sent_one=sent_one), error)
        what = "went silent" if isinstance(error, TimeoutError) else "closed the connection"
        message = f"the member at {dialer.server} {what} before its answer was complete"
        if not client.used and dialer.negotiated and dialer.negotiated.tls == "1.3":
            message += " (so does one that demands a client certificate: see auth.certFile)"
        return Failure(message, cause=Cause.CLOSED)
