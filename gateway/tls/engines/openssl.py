"""The engine `openssl`: the standard library's `ssl` module."""

import ssl
from collections.abc import Callable
from typing import Any, Self

from gateway.tls import session_cache
from gateway.tls.certificates import KeyPair
from gateway.tls.engines.base import ServerContext, Session
from gateway.tls.hello import normal_name
from gateway.tls.policy import Policy, server_context
from gateway.tls.records import RECORD_BYTES
from gateway.tls.versions import Version


class OpenSslContext(ServerContext):
    def __init__(self, policy: Policy, identity: KeyPair, **options: Any) -> None:
        self._context = server_context(policy, identity, **options)
        if policy.lowest < Version.TLS1_3 and not options.get("tickets"):
            session_cache.turn_off(self._context)
        self._select: Callable[[str], Self | None] | None = None
        self._context.sni_callback = self._on_server_name  # the only way to learn the name

    def select_by_name(self, select: Callable[[str], Self | None]) -> None:
        self._select = select

    def accept(self) -> Session:
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        return self._context.wrap_bio(incoming, outgoing, True), incoming, outgoing

    @staticmethod
    def read_record(tls: ssl.SSLObject, arrived: int) -> bytes:
        # `read` allocates all that is asked for, and most records are tiny.
        record = tls.read(arrived if arrived < RECORD_BYTES else RECORD_BYTES)
        return (
            record + tls.read(tls.pending()) if len(record) == arrived and tls.pending() else record
        )

    def client_certificate(self, tls: ssl.SSLObject) -> bytes | None:
        return tls.getpeercert(binary_form=True)  # OpenSSL has one only if it has verified it

    def server_name(self, tls: ssl.SSLObject) -> str:
        return getattr(tls, "sni", "")

    def _on_server_name(self, tls: Any, sent: str | None, _: object) -> None:
        if sent:
            tls.sni = normal_name(sent)
            if self._select and (selected := self._select(tls.sni)):
                tls.context = selected._context
