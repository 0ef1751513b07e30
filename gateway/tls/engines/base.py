"""The interface that every TLS engine of a listener has."""

import abc
import ssl
from collections.abc import Callable, Iterator, Sequence
from typing import Self

from gateway.tls.certificates import KeyPair
from gateway.tls.policy import Policy

# A connection, its incoming buffer and its outgoing one. Every engine's have these types' methods.
Session = tuple[ssl.SSLObject, ssl.MemoryBIO, ssl.MemoryBIO]


class ServerContext(abc.ABC):
    """One certificate under one policy. Raises ssl.SSLError if the engine cannot use it."""

    @abc.abstractmethod
    def __init__(
        self,
        policy: Policy,
        identity: KeyPair,
        *,
        alpn: Sequence[str] = (),
        client_trust: bytes | None = None,
        require_client: bool = False,
        tickets: bool = False,
    ) -> None: ...

    @staticmethod
    def unsupported(policy: Policy, *, suites_listed: bool) -> Iterator[tuple[str, str]]:
        """The key of each setting that this engine cannot honour, and a message for the user."""
        return iter(())

    @abc.abstractmethod
    def select_by_name(self, select: Callable[[str], Self | None]) -> None:
        """Finish each handshake under the context that `select` gives for its SNI name, if any."""

    @abc.abstractmethod
    def accept(self) -> Session: ...

    @staticmethod
    @abc.abstractmethod
    def read_record(tls: ssl.SSLObject, arrived: int) -> bytes:
        """Exactly one record's plaintext, so that the incoming buffer shows whether more waits.

        That buffer holds `arrived` bytes. The record may have begun in an earlier read.
        """

    @abc.abstractmethod
    def client_certificate(self, tls: ssl.SSLObject) -> bytes | None:
        """The caller's verified leaf, as DER. Raises ssl.SSLError if the policy refuses it."""

    @abc.abstractmethod
    def server_name(self, tls: ssl.SSLObject) -> str:
        """The SNI name of a finished handshake, or ""."""

    def standard_error(self, error: ssl.SSLError) -> ssl.SSLError:
        """A failed handshake's error, with the `reason` that the standard library would give."""
        return error
