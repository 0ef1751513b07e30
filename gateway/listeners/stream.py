"""Mode stream: any protocol inside TLS, sent on under one cluster's policy.

Both hops must agree on ALPN, so the member's handshake comes first: it picks from the caller's
list, and the caller is then offered that one. No byte crosses until the caller's own handshake
has shown that it may use our certificate.
"""

import asyncio
import ssl
import time
from collections.abc import Callable
from functools import partial

from gateway.http.failures import Cause, Failure
from gateway.http.messages import Negotiated, Request
from gateway.listeners.caller import Caller
from gateway.listeners.pending import PendingConnection
from gateway.listeners.relay import RelayEnd
from gateway.members.dial import Dialer
from gateway.net.budget import Account
from gateway.plan.advice import advise
from gateway.proxy.access_log import stream_line
from gateway.proxy.cluster import ServedCluster
from gateway.proxy.identity import check_caller
from gateway.proxy.observed import CallerInfo
from gateway.tls.layer import Application, TlsLayer


class _Relayed(TlsLayer):
    """A TLS connection whose contents go into a relay."""

    end: RelayEnd
    handshake_error: asyncio.Future[Exception | None]

    def prepare(self, account: Account) -> None:
        self.end = RelayEnd(self, self.cut, account)
        self.handshake_error = asyncio.get_running_loop().create_future()

    def established(self) -> Application:
        self._end_handshake(None)
        return self.end

    def failed(self, error: Exception) -> None:
        self._end_handshake(error if isinstance(error, OSError) else ConnectionResetError())

    def _end_handshake(self, error: Exception | None) -> None:
        if not self.handshake_error.done():
            self.handshake_error.set_result(error)


class _StreamCaller(Caller, _Relayed):
    def established(self) -> Application:
        self._record_caller()
        return super().established()

    def failed(self, error: Exception) -> None:
        Caller.failed(self, error)
        _Relayed.failed(self, error)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._end_handshake(ConnectionResetError())


class _Stream:
    kind = "stream"
    caller_has_sent_all = False  # so another may displace it, until its caller is verified

    def __init__(self, pending: PendingConnection, cluster: ServedCluster) -> None:
        self.cluster: ServedCluster | None = cluster
        self.request = Request(b"CONNECT", b"", [], long_lived=True, caller=pending)
        self._served = cluster
        self._pending = pending
        self._began = time.monotonic()

    def wind_down(self) -> None: ...

    def terminate(self) -> None:
        self._pending.abort()

    displace = terminate

    async def run(self, server_name: str, protocols: tuple[str, ...]) -> None:
        if self._served.holds_credential:
            await self._served.authenticator.credential()  # a plug-in may give the certificate
        dial = partial(self._dial, protocols=protocols)
        async with self._served.member.own_connection(self, dial) as (member, negotiated):
            try:
                await self._relay(member, negotiated, server_name)
            finally:
                member.abort()

    async def _relay(self, member: _Relayed, negotiated: Negotiated, server_name: str) -> None:
        pending = self._pending
        chosen = member.tls.selected_alpn_protocol()
        context = pending.contexts.named(server_name, (chosen,) if chosen else ())
        caller = _StreamCaller(pending.state, pending.contexts.plan, context)
        caller.prepare(self._served.account)
        pending.pass_to(caller)
        if await caller.handshake_error or caller.caller_info is None:
            return
        try:
            self._check(caller.caller_info)
        except Failure:
            caller.abort()
            raise
        self.caller_has_sent_all = True
        caller.end.join(member.end)
        await asyncio.wait([caller.end.closed, member.end.closed])
        self._log(caller.caller_info, negotiated, chosen or "", time.monotonic() - self._began)

    def _check(self, caller_info: CallerInfo) -> None:
        if self._served.holds_credential:
            if caller_info.identity is None:
                raise Failure("the caller has no verified certificate", 401, cause=Cause.IDENTITY)
            check_caller(caller_info.identity, self._served.plan.settings.auth)

    async def _dial(
        self, dialer: Dialer, protocols: tuple[str, ...]
    ) -> tuple[_Relayed, Negotiated]:
        privileged, deadlines = self._served.holds_credential, self._pending.state.deadlines

        async def handshake(connected: Callable[[], None]) -> _Relayed:
            context: ssl.SSLContext = dialer.context(privileged, protocols)
            member = _Relayed(context, deadlines, float("inf"), dialer.name)
            member.prepare(self._served.account)
            (await dialer.connector.open(connected=connected)).hand_over(member)
            try:
                if error := await member.handshake_error:
                    raise error
            except BaseException:
                member.abort()
                raise
            return member

        member = await dialer.run_handshake(handshake, privileged)
        try:
            return member, dialer.accept(member.tls)
        except Failure:
            member.abort()
            raise

    def _log(
        self, caller_info: CallerInfo, negotiated: Negotiated, protocol: str, seconds: float
    ) -> None:
        if write := self._pending.state.observer.access_log:
            line: dict[str, object] = {
                "cluster": self._served.name,
                "duration": round(seconds, 6),
                "protocol": protocol,
                "caller": caller_info.address,
                "caller_certificate": caller_info.identity.user if caller_info.identity else "",
                "caller_tls": caller_info.negotiated.tls,
                "caller_cipher": caller_info.negotiated.cipher,
                "member_tls": negotiated.tls,
                "member_cipher": negotiated.cipher,
            }
            write([stream_line(line)])


async def accept_stream(pending: PendingConnection) -> None:
    hello, state = await pending.hello(), pending.state
    settings = pending.contexts.plan.settings
    if hello is None or not set(hello.versions) & set(settings.tls.policy.versions):
        # The handshake will fail, with an alert for the caller and its explanation in the log.
        pending.pass_to(Caller(state, pending.contexts.plan, pending.contexts.named("")))
        return
    cluster = state.routes.clusters[str(settings.cluster)]
    stream = _Stream(pending, cluster)
    state.work.add(stream)
    try:
        await stream.run(hello.server_name, hello.protocols)
    except Failure as failure:
        state.observer.stream_failed(cluster, advise(cluster.plan.settings, failure))
    finally:
        state.work.discard(stream)
