"""The connections to one endpoint under one TLS identity.

Short requests take an idle HTTP/1.1 connection, which costs less CPU than an HTTP/2 stream. Long
ones share a few HTTP/2 connections, and so do the gateway's own bursts, which would otherwise need
a connection and a write for each request. A request that finds neither joins a `WaitingLine`.
"""

import ssl
from collections.abc import Callable, Iterator
from time import monotonic
from typing import Protocol

from gateway.config.schema import Cluster
from gateway.http.connection import Client
from gateway.http.failures import Cause, Failure
from gateway.http.http1.client import Http1Client
from gateway.http.http2.client import Http2Client
from gateway.http.messages import Negotiated, Request
from gateway.members.dial import DialContext, Dialer
from gateway.members.waiting import Waiter, WaitingLine
from gateway.net.sockets import BufferingProtocol, limit_unacknowledged
from gateway.tls import explain

MAX_DIALS = 16  # under way at once
HTTP2_RETRY_SECONDS = 300  # until HTTP/2 is offered again, as the member may have been upgraded
IN_USE_SECONDS = 1  # under memory pressure, a connection that was used this recently stays
_CERTIFICATE_ALERTS = ("CERTIFICATE_REQUIRED", "BAD_CERTIFICATE", "UNKNOWN_CA", "_EXPIRED")


class PoolOwner(Protocol):
    dialer: Dialer

    @property
    def activity(self) -> int: ...

    def dial_succeeded(self) -> None: ...
    def dial_failed(self, failure: Failure, activity_before: int) -> None: ...


class Pool:
    def __init__(
        self, endpoint: PoolOwner, settings: Cluster, dial_context: DialContext, *, privileged: bool
    ) -> None:
        self._endpoint = endpoint
        self._dialer = dialer = endpoint.dialer
        self._settings = settings
        self._descriptors = dial_context.descriptors
        self._privileged = privileged
        self.authority = dialer.server.authority.encode()
        self.base_path = dialer.server.path.encode()
        self.idle_timeout = settings.pool.idle_timeout
        self.deadlines = dial_context.deadlines
        self.pacer = dial_context.pacer
        self.read_buffer = dial_context.read_buffer
        self.account = dial_context.budget.account(settings.name)
        self.connections: set[Client] = set()
        # When the member last ended a connection, or a time without any connection ended.
        self.interrupted_at = monotonic()
        self._max_idle = settings.pool.max_idle
        self._http2_for_all = settings.pool.http2 == "always"
        self._http2_from = float("inf") if settings.pool.http2 == "never" else 0.0
        self._idle: dict[Client, None] = {}  # the longest idle first
        self._shared: list[Http2Client] = []
        # Each exists only while it is in use, which keeps a large fleet small and free of cycles.
        self._http1_line: WaitingLine | None = None
        self._http2_line: WaitingLine | None = None

    def connect(self, request: Request, waiter: Waiter) -> None:
        """Give the waiter a connection that suits the request, at once if one is free."""
        prefers_http2 = request.long_lived or request.is_one_of_many or self._http2_for_all
        if prefers_http2 and self._suits_http2(request):
            if client := self._take_shared():
                waiter.connected(client)
            else:
                self._wait_for_http2(waiter)
        elif not (self._http1_line and self._http1_line.waiters) and (client := self._take_idle()):
            waiter.connected(client)
        else:
            self._wait_for_http1(waiter)

    def cancel(self, waiter: Waiter) -> None:
        for line in (self._http1_line, self._http2_line):
            if line:
                line.leave(waiter)

    def regroup(self, waiter: Waiter) -> None:
        for line in (self._http1_line, self._http2_line):
            if line:
                line.regroup(waiter)

    def _wait_for_http1(self, waiter: Waiter) -> None:
        if not self._http1_line:
            self._http1_line = WaitingLine(self, self._take_idle, self._connect_http1, MAX_DIALS)
        self._http1_line.join(waiter)

    def _wait_for_http2(self, waiter: Waiter) -> None:
        if not self._http2_line:
            # One dial serves all that wait, or a burst of watches would each open a connection.
            self._http2_line = WaitingLine(self, self._take_shared, self._connect_http2, 1)
        self._http2_line.join(waiter)

    def _give_up_http2(self, seconds: float) -> None:
        self._http2_from = max(self._http2_from, monotonic() + seconds)
        if self._http2_line:
            self._http2_line.move_to(self._wait_for_http1)

    def _suits_http2(self, request: Request) -> bool:
        return not request.upgrade and monotonic() >= self._http2_from

    def _take_idle(self) -> Client | None:
        while self._idle:
            client = self._idle.popitem()[0]  # the newest, so that the spare ones age out
            if not client.transport.is_closing():
                return client
        return None

    def _take_shared(self) -> Client | None:
        return next((client for client in self._shared if client.has_room), None)

    # New connections.

    async def _connect_http1(self) -> None:
        self._add_http1(*await self._dial(["http/1.1"]))

    async def _connect_http2(self) -> None:
        buffered, negotiated = await self._dial(["h2", "http/1.1"])
        if negotiated.protocol == "h2" and await self._add_http2(buffered, negotiated):
            return
        self._give_up_http2(HTTP2_RETRY_SECONDS)
        if negotiated.protocol != "h2":
            self._add_http1(buffered, negotiated)

    async def _dial(self, alpn: list[str]) -> tuple[BufferingProtocol, Negotiated]:
        connection = await self._dialer.dial(self._privileged, alpn, wait_for_diagnosis=False)
        self._endpoint.dial_succeeded()
        return connection

    def _add_http1(self, buffered: BufferingProtocol, negotiated: Negotiated) -> None:
        client = Http1Client(buffered.transport, negotiated, self, self.deadlines)
        self._adopt(buffered, client)
        client.become_idle()

    async def _add_http2(self, buffered: BufferingProtocol, negotiated: Negotiated) -> bool:
        """False if the member allows it no streams."""
        ping_interval = self._settings.health.silence_timeout
        client = Http2Client(buffered.transport, negotiated, self, self.deadlines, ping_interval)
        self._adopt(buffered, client)
        try:
            await client.has_settings.wait()  # they say how many streams it takes
            if client.loss:
                client.loss.unprocessed = True
                raise client.loss
            if client.has_room:
                self._shared.append(client)
            return client.has_room
        finally:
            if client not in self._shared:
                client.retire()

    def _adopt(self, buffered: BufferingProtocol, client: Http1Client | Http2Client) -> None:
        if not self.connections:
            self.interrupted_at = monotonic()
            self._descriptors.pools.add(self)
            self.account.add_droppable(self)
        self.connections.add(client)
        self._descriptors.add(self.account)  # the dial gives its own back when it ends
        limit_unacknowledged(buffered.transport, 2 * self._settings.health.silence_timeout)
        buffered.hand_over(client)
        if client not in self.connections:
            loss = self.explain_loss(client, buffered.error)
            loss.unprocessed = True
            raise loss

    # Letting connections go.

    def retire(self, unwanted: Callable[[Client], bool] = lambda _: True) -> None:
        for client in [client for client in self.connections if unwanted(client)]:
            client.retire()

    def retire_idle(self) -> None:
        for client in list(self._idle):
            client.retire()

    def close(self) -> None:
        """Keep nothing for later. Running requests go on."""
        self._max_idle = 0
        self._give_up_http2(float("inf"))
        self.retire()

    def idle_clients(self) -> Iterator[Client]:
        yield from self._idle
        yield from (client for client in self._shared if not client.streams)

    def drop(self, wanted: int) -> None:
        goal = self.account.used - wanted
        for client in list(self.idle_clients()):
            if self.account.used > goal and client.idle_seconds >= IN_USE_SECONDS:
                client.retire()

    # For the waiting lines.

    def take_descriptor(self) -> bool:
        return self._descriptors.take(self.account)

    def give_back_descriptor(self) -> None:
        self._descriptors.give_back(self.account)

    @property
    def activity(self) -> int:
        return self._endpoint.activity

    def dial_failed(self, failure: Failure, activity_before: int) -> None:
        self._endpoint.dial_failed(failure, activity_before)

    def tidy(self) -> None:
        """Let go of the lines that nobody waits in, and of the idle connections beyond maxIdle."""
        if self._http1_line and self._http1_line.is_idle:
            self._http1_line = None
        if self._http2_line and self._http2_line.is_idle:
            self._http2_line = None
        if not (self._http1_line and self._http1_line.waiters):
            while len(self._idle) > self._max_idle:
                next(iter(self._idle)).retire()

    # For the connections.

    def idle(self, client: Client) -> None:
        self._idle[client] = None
        if self._http1_line and self._http1_line.waiters:
            self._http1_line.dispatch_soon()
        elif len(self._idle) > self._max_idle:
            self.tidy()

    def stream_freed(self) -> None:
        if self._http2_line:
            self._http2_line.dispatch_soon()

    def member_hung_up(self) -> None:
        self.interrupted_at = monotonic()

    def lost(self, client: Client) -> None:
        self.connections.remove(client)
        self._descriptors.give_back(self.account)
        self._idle.pop(client, None)
        if client in self._shared:
            self._shared.remove(client)
        if not self.connections:
            self._descriptors.pools.remove(self)
            self.account.remove_droppable(self)
        if self._http1_line:
            self._http1_line.dispatch_soon()  # a waiter may have lacked that descriptor

    def explain_loss(self, client: Client, error: Exception | None) -> Failure:
        dialer = self._dialer
        # In TLS 1.3 our handshake is over before the member has judged our certificate.
        reason = getattr(error, "reason", None) or ""
        if isinstance(error, ssl.SSLError) and reason.endswith(_CERTIFICATE_ALERTS):
            sent_one = dialer.sends_certificate(self._privileged)
            return dialer.refusal(explain.client_certificate_wanted(sent_one=sent_one), error)
        what = "went silent" if isinstance(error, TimeoutError) else "closed the connection"
        what += " before its answer was complete"
        if not client.used and dialer.negotiated and dialer.negotiated.tls == "1.3":
            what += " (so does one that demands a client certificate: see auth.certFile)"
        message = f"the member at {dialer.server} {what}"
        return Failure(message, cause=Cause.CLOSED, public=f"the member {what}")
