"""A connection on a listener that has work to do before the handshake."""

import asyncio
from collections.abc import Awaitable, Callable

import structlog

from gateway.listeners.caller import Caller, HttpCaller, admit, note_failed_handshake
from gateway.listeners.contexts import Contexts, trusts_less
from gateway.net.sockets import HalfOpen, peer_address
from gateway.proxy.routes import Site
from gateway.proxy.state import WorkerState
from gateway.tasks import spawn
from gateway.tls.hello import MAX_HELLO_BYTES, ClientHello, parse_hello

log = structlog.get_logger()

Acceptor = Callable[["PendingConnection"], Awaitable[None]]


class PendingConnection(HalfOpen):
    """Runs `accept` for as long as it takes, and closes the connection unless that passed it on."""

    idle_seconds = 0.0
    is_stranger = True
    verified_name = ""
    address = ""  # the peer's, until a PROXY header gives the caller's

    def __init__(
        self,
        state: WorkerState,
        current_contexts: Callable[[], Contexts],
        accept: Acceptor,
    ) -> None:
        super().__init__()
        self.state = state
        self.contexts = current_contexts()
        self._current_contexts = current_contexts
        self._accept = accept
        self._task: asyncio.Task[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self.address = peer_address(transport)
        if admit(self.state, self):
            self._task = spawn("accepting a connection", self._run())

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if len(self.received) > 2 * MAX_HELLO_BYTES:
            self.transport.pause_reading()

    def consume(self, size: int) -> None:
        """Take bytes that are not for whoever comes next."""
        self.received = self.received[size:]
        if not self.transport.is_closing():
            self.transport.resume_reading()

    async def _run(self) -> None:
        try:
            await self._accept(self)
        except ConnectionError:
            pass
        except TimeoutError as error:
            self.note_failure(error)
        except Exception:
            log.exception("connection failed inside the gateway")
        finally:
            self.state.callers.discard(self)
            if not self.lost and self.transport.get_protocol() is self:
                self.transport.close()

    def note_failure(self, error: Exception) -> None:
        note_failed_handshake(self.state, self.contexts.plan, self.address, error, self.received)

    async def hello(self) -> ClientHello | None:
        """None if the caller does not speak TLS. Its bytes stay unread for whoever comes next."""
        async with asyncio.timeout(self.state.handshake_timeout):
            try:
                while (hello := parse_hello(self.received)) is None:
                    await self.more()
            except ValueError:
                return None
        return hello

    def serve_as(self, site: Site) -> None:
        """Serve the connection as that member would, under a certificate for its name."""
        caller = HttpCaller(self.state, self.contexts.plan, self.contexts.named(site[0]))
        caller.site = site
        self.pass_to(caller)

    def pass_to(self, caller: Caller) -> None:
        current = self._current_contexts()
        if current is not self.contexts and trusts_less(current.plan, self.contexts.plan):
            self.abort()  # its handshake would still accept a CA that a reload has removed
            return
        self.state.callers.discard(self)
        caller.known_address = self.address
        self.hand_over(caller)

    def drain(self) -> None: ...

    def abort(self) -> None:
        self.transport.abort()
        if self._task:
            self._task.cancel()
