"""The one way to inspect a member's TLS: make a handshake, note all that it shows, and hang up.

Diagnosis, the admin port's probes and `skewgate probe` use it. Its connections never carry a
caller's traffic, so a wide offer or an unverified certificate here downgrades nothing.
"""

import asyncio
import contextlib
import functools
import ssl
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from typing import TypeVar

from cryptography import x509

from gateway.http.failures import Failure
from gateway.members.connector import Connector
from gateway.members.version import VersionAnswer
from gateway.net.sockets import BufferingProtocol
from gateway.tls import records
from gateway.tls.hello import parse_reply
from gateway.tls.layer import peer_chain
from gateway.tls.policy import Policy, client_context
from gateway.tls.suites import iana_name
from gateway.tls.versions import Version

T = TypeVar("T")

INSPECT_SECONDS = 5
_KEPT_BYTES = 128 * 1024  # of what a server sends: enough for the longest chain OpenSSL takes


@dataclass
class HandshakeResult:
    error: OSError | None = None
    speaks_tls: bool = True
    version: Version | None = None  # None: the member did not take our offer
    suite: str = ""
    protocol: str | None = None  # by ALPN
    chain: list[x509.Certificate] = field(default_factory=list)  # empty if it did not verify
    asked_for_certificate: bool = False
    refused_us: bool = False  # we accepted it, and it refused our certificate or the lack of one
    answer: VersionAnswer = field(default_factory=VersionAnswer)  # to the request, if one was sent

    @property
    def passed(self) -> bool:
        """Whether we accepted the member."""
        return self.error is None or self.refused_us


@dataclass
class Inspector:
    connector: Connector
    name: str  # to send, and to verify
    timeout: float = INSPECT_SECONDS  # for connecting, and again for each answer

    @contextlib.asynccontextmanager
    async def connect(self) -> AsyncIterator[BufferingProtocol]:
        """A connection with no TLS on it yet. Raises Failure or TimeoutError."""
        async with asyncio.timeout(self.timeout):
            connection = await self.connector.open()
        try:
            yield connection
        finally:
            connection.transport.close()

    async def offer(self, policy: Policy) -> HandshakeResult:
        """What the member chooses from this policy, unverified. Empty if it is out of reach."""
        try:
            return await self.handshake(_unverified_context(policy))
        except (Failure, TimeoutError):
            return HandshakeResult()

    async def handshake(
        self,
        context: ssl.SSLContext,
        version_request: bytes = b"",
        check: Callable[[ssl.SSLObject], None] = lambda tls: None,
    ) -> HandshakeResult:
        """Raises as `connect` does.

        The request is sent once the handshake has passed, and `check` has raised no ssl.SSLError.
        """
        result = HandshakeResult()
        async with self.connect() as connection:
            client = _Client(connection, context, self.name)
            try:
                async with asyncio.timeout(self.timeout):
                    await client.run(client.tls.do_handshake)
                check(client.tls)
            except OSError as error:
                result.error = error
            client.describe_handshake(result)
            if result.error is None and version_request:
                await client.ask(version_request, result, self.timeout)
            client.close()
        return result


@functools.lru_cache(maxsize=64)
def _unverified_context(policy: Policy) -> ssl.SSLContext:
    return client_context(policy, None, verify=False)


class _Client:
    """TLS on memory buffers, which unlike a TLS transport can be examined after it has failed."""

    def __init__(self, connection: BufferingProtocol, context: ssl.SSLContext, name: str) -> None:
        self._connection = connection
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._sent = self._received = b""
        self.tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=name)

    async def run(self, operation: Callable[[], T]) -> T:
        """Repeat an operation of `tls` until enough has arrived for it. Raises OSError."""
        while True:
            try:
                return operation()
            except ssl.SSLWantReadError:
                pass
            finally:
                self._flush()
            data = await receive(self._connection)
            self._received = (self._received + data)[:_KEPT_BYTES]
            self._incoming.write(data)

    def describe_handshake(self, result: HandshakeResult) -> None:
        result.chain = peer_chain(self.tls)
        try:
            reply = parse_reply(self._received)
        except records.NotTls:
            result.speaks_tls = False
            return
        sent = [kind for kind, _ in records.split_records(self._sent)]
        if reply.version is Version.TLS1_3:
            # Our side of the handshake is one record, Finished, unless a Certificate precedes it.
            result.asked_for_certificate = sent.count(records.ENCRYPTED) > 1
        elif reply.asks_for_certificate:
            result.asked_for_certificate = True
            result.refused_us = (
                records.CHANGE_CIPHER_SPEC in sent
                and result.error is not None
                and not isinstance(result.error, TimeoutError | ssl.SSLCertVerificationError)
            )
        if result.passed:
            result.version, result.suite = reply.version, iana_name((self.tls.cipher() or [""])[0])
            result.protocol = self.tls.selected_alpn_protocol()

    async def ask(self, request: bytes, result: HandshakeResult, timeout: float) -> None:
        answer = result.answer
        try:
            async with asyncio.timeout(timeout):
                self.tls.write(request)
                while not answer.done:
                    answer.feed(
                        await self.run(functools.partial(self.tls.read, records.RECORD_BYTES))
                    )
        except TimeoutError:
            return
        except OSError:
            answer.feed(b"")
        # In TLS 1.3 our handshake ends before the server has judged our certificate.
        if result.version is Version.TLS1_3 and result.asked_for_certificate:
            has_ticket = self.tls.session and self.tls.session.has_ticket
            result.refused_us = not (answer.size or has_ticket)

    def close(self) -> None:
        with contextlib.suppress(ssl.SSLError):
            self.tls.unwrap()
        self._flush()

    def _flush(self) -> None:
        data = self._outgoing.read()
        self._sent += data
        send(self._connection, data)


def send(connection: BufferingProtocol, data: bytes) -> None:
    if data and not (connection.lost or connection.transport.is_closing()):
        connection.transport.write(data)


async def receive(connection: BufferingProtocol) -> bytes:
    """Take what has arrived, or else wait for it. Raises ConnectionError if no more will."""
    while not connection.received:
        await connection.more()
    data, connection.received = connection.received, b""
    return data
