"""The TLS libraries that a listener can run on, behind one interface. `tls.engine` chooses."""

import abc
import importlib.util
import ssl
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

from gateway.tls.certificates import KeyPair
from gateway.tls.hello import normal_name
from gateway.tls.policy import Policy, server_context
from gateway.tls.records import RECORD_BYTES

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
    def read_record(tls: ssl.SSLObject) -> bytes:
        """Exactly one record's plaintext, so that the incoming buffer shows whether more waits."""

    @abc.abstractmethod
    def client_certificate(self, tls: ssl.SSLObject) -> bytes | None:
        """The caller's verified leaf, as DER. Raises ssl.SSLError if the policy refuses it."""

    @abc.abstractmethod
    def server_name(self, tls: ssl.SSLObject) -> str:
        """The SNI name of a finished handshake, or ""."""

    def standard_error(self, error: ssl.SSLError) -> ssl.SSLError:
        """A failed handshake's error, with the `reason` that the standard library would give."""
        return error


class OpenSslContext(ServerContext):
    def __init__(self, policy: Policy, identity: KeyPair, **options: Any) -> None:
        self._context = server_context(policy, identity, **options)
        self._select: Callable[[str], Self | None] | None = None
        self._context.sni_callback = self._on_server_name  # the only way to learn the name

    def select_by_name(self, select: Callable[[str], Self | None]) -> None:
        self._select = select

    def accept(self) -> Session:
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        return self._context.wrap_bio(incoming, outgoing, True), incoming, outgoing

    @staticmethod
    def read_record(tls: ssl.SSLObject) -> bytes:
        return tls.read(RECORD_BYTES)

    def client_certificate(self, tls: ssl.SSLObject) -> bytes | None:
        return tls.getpeercert(binary_form=True)  # OpenSSL has one only if it has verified it

    def server_name(self, tls: ssl.SSLObject) -> str:
        return getattr(tls, "sni", "")

    def _on_server_name(self, tls: Any, sent: str | None, _: object) -> None:
        if sent:
            tls.sni = normal_name(sent)
            if self._select and (selected := self._select(tls.sni)):
                tls.context = selected._context


def context_class(engine: str) -> type[ServerContext]:
    if engine == "boringssl":
        from gateway.tls.boringssl import BoringSslContext  # it imports an optional library

        return BoringSslContext
    return OpenSslContext


def unsupported_settings(
    engine: str, policy: Policy, *, suites_listed: bool
) -> list[tuple[str, str]]:
    """For each setting under `tls` that rules this engine out: its key, and why."""
    if engine == "boringssl" and not importlib.util.find_spec("utls"):
        fix = "install skewgate[boringssl], or set this to openssl"
        return [("engine", f"boringssl needs the package utls, which is missing; {fix}")]
    return list(context_class(engine).unsupported(policy, suites_listed=suites_listed))
