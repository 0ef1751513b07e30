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
from typing import Any, TypeVar

from cryptography import x509

from gateway.http.failures import Failure
from gateway.members.connector import Connector
from gateway.members.version import VersionAnswer
from gateway.net.sockets import BufferingProtocol
from gateway.tls import records
from gateway.tls.hello import parse_reply
from gateway.tls.layer import RECORD_BYTES, peer_chain
from gateway.tls.policy import Policy, client_context
from gateway.tls.suites import iana_name
from gateway.tls.versions import Version

T = TypeVar("T")

INSPECT_SECONDS = 5

_TICKET, _CERTIFICATE, _CERTIFICATE_REQUEST = 4, 11, 13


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
        """Raises as `connect` does. It alters the context, so never pass one that traffic uses.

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


def _note_message(tls: Any, direction: str, _: int, kind: int, message: int, __: bytes) -> None:
    if kind == records.HANDSHAKE:
        tls.messages.add((direction, message))


class _Client:
    """TLS on memory buffers, which unlike a TLS transport can be examined after it has failed."""

    def __init__(self, connection: BufferingProtocol, context: ssl.SSLContext, name: str) -> None:
        self._connection = connection
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._first_bytes = b""
        self._messages: set[tuple[str, int]] = set()
        # Python has no public way to learn that a server asked for a certificate.
        context._msg_callback = _note_message  # type: ignore[attr-defined]
        self.tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=name)
        self.tls.messages = self._messages  # type: ignore[attr-defined]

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
            self._first_bytes = (self._first_bytes + data)[: 2 * RECORD_BYTES]
            self._incoming.write(data)

    def describe_handshake(self, result: HandshakeResult) -> None:
        result.chain = peer_chain(self.tls)
        result.asked_for_certificate = ("read", _CERTIFICATE_REQUEST) in self._messages
        result.refused_us = (
            self._answered_certificate_request
            and result.error is not None
            and not isinstance(result.error, TimeoutError | ssl.SSLCertVerificationError)
        )
        try:
            reply = parse_reply(self._first_bytes)
        except records.NotTls:
            result.speaks_tls = False
            return
        if result.passed:
            result.version, result.suite = reply.version, iana_name((self.tls.cipher() or [""])[0])
            result.protocol = self.tls.selected_alpn_protocol()

    async def ask(self, request: bytes, result: HandshakeResult, timeout: float) -> None:
        answer = result.answer
        try:
            async with asyncio.timeout(timeout):
                self.tls.write(request)
                while not answer.done:
                    answer.feed(await self.run(functools.partial(self.tls.read, RECORD_BYTES)))
        except TimeoutError:
            return
        except OSError:
            answer.feed(b"")
        # In TLS 1.3 our handshake ends before the server has judged our certificate.
        if result.version is Version.TLS1_3 and self._answered_certificate_request:
            result.refused_us = not (answer.size or ("read", _TICKET) in self._messages)

    def close(self) -> None:
        with contextlib.suppress(ssl.SSLError):
            self.tls.unwrap()
        self._flush()

    @property
    def _answered_certificate_request(self) -> bool:
        return ("write", _CERTIFICATE) in self._messages

    def _flush(self) -> None:
        send(self._connection, self._outgoing.read())


def send(connection: BufferingProtocol, data: bytes) -> None:
    if data and not (connection.lost or connection.transport.is_closing()):
        connection.transport.write(data)


async def receive(connection: BufferingProtocol) -> bytes:
    """Take what has arrived, or else wait for it. Raises ConnectionError if no more will."""
    while not connection.received:
        await connection.more()
    data, connection.received = connection.received, b""
    return data
