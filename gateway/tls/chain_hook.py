"""Seeing a peer's chain just before OpenSSL verifies it, and choosing the context that will.

OpenSSL takes the anchors from the context that a connection has at that moment. Only the message
callback runs between the arrival of the chain and its verification. Python keeps that callback
private, so this is the one file that uses it, and a test fails if it goes.
"""

import ssl
from collections.abc import Callable, Iterator
from typing import Any

from cryptography import x509

from gateway.net.transports import use_ssl_module
from gateway.tls.certificates import UNREADABLE
from gateway.tls.records import Reader

_HANDSHAKE = 22
_CERTIFICATE, _FINISHED = 11, 20

ChooseContext = Callable[[list[x509.Certificate]], ssl.SSLContext]


def on_peer_chain(context: ssl.SSLContext, choose: ChooseContext) -> None:
    """`choose` gets an empty list if no readable chain comes. Its result must have no hook."""

    def on_message(
        tls: Any, direction: str, version: int, content: int, kind: int, message: bytes
    ) -> None:
        if content == _HANDSHAKE and direction == "read" and kind in (_CERTIFICATE, _FINISHED):
            chain = _read_chain(message, version) if kind == _CERTIFICATE else []
            tls.first_context = tls.context  # OpenSSL keeps pointers into it
            tls.context = choose(chain)  # which also ends these calls

    # SSLContext's own setter adds a wrapper that makes three enums for each record.
    super(ssl.SSLContext, ssl.SSLContext)._msg_callback.__set__(context, on_message)  # type: ignore[misc]
    use_ssl_module(context)  # the callback needs an SSLObject


def _read_chain(message: bytes, version: int) -> list[x509.Certificate]:
    try:
        return [x509.load_der_x509_certificate(each) for each in _entries(message, version)]
    except UNREADABLE:
        return []


def _entries(message: bytes, version: int) -> Iterator[bytes]:
    """Reads a Certificate message (RFC 8446, section 4.4.2; RFC 5246, section 7.4.2)."""
    is_tls13, body = version == ssl.TLSVersion.TLSv1_3, Reader(message[4:])
    if is_tls13:
        body.vector(1)  # the request's context
    entries = body.vector(3)
    while entries.rest:
        yield entries.vector(3).rest
        if is_tls13:
            entries.vector(2)  # that certificate's extensions
