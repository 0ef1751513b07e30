"""Asking a server which suite it takes, with a ClientHello of our own (RFC 5246 and RFC 8446).

OpenSSL cannot offer what its build leaves out, nor, from Python, a single TLS 1.3 suite. A server
states its choice before anything is encrypted, so asking needs no cryptography.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from gateway.config.values import is_ip
from gateway.tls.hello import parse_reply
from gateway.tls.suites import SUITES, Suite
from gateway.tls.versions import Version

MAX_ANSWER_BYTES = 256 * 1024

_SUPPORTED_VERSIONS = 43
_X25519 = 29
_GROUPS = (_X25519, 23, 24, 25, 30, 0x11EC, 256, 257)  # the curves, X25519MLKEM768 and FFDHE
_SIGNATURES = (
    *(0x0403, 0x0503, 0x0603, 0x0203),  # ECDSA
    *(0x0807, 0x0808),  # EdDSA
    *(0x0804, 0x0805, 0x0806, 0x0809, 0x080A, 0x080B),  # RSA-PSS
    *(0x0401, 0x0501, 0x0601, 0x0201),  # RSA
)
_ALERTS = {
    40: "handshake failure",
    47: "illegal parameter",
    70: "protocol version",
    71: "insufficient security",
    80: "internal error",
    112: "unrecognized name",
}

# IANA's numbers. Before TLS 1.3 a row has one for each key exchange.
_EXCHANGES = ("ECDHE_ECDSA", "ECDHE_RSA", "DHE_RSA", "RSA")
_NUMBERS = {
    "AES_128_GCM_SHA256": (0xC02B, 0xC02F, 0x9E, 0x9C),
    "AES_256_GCM_SHA384": (0xC02C, 0xC030, 0x9F, 0x9D),
    "CHACHA20_POLY1305_SHA256": (0xCCA9, 0xCCA8, 0xCCAA, 0),
    "AES_128_CBC_SHA256": (0xC023, 0xC027, 0x67, 0x3C),
    "AES_256_CBC_SHA384": (0xC024, 0xC028, 0, 0),
    "AES_256_CBC_SHA256": (0, 0, 0x6B, 0x3D),
    "AES_128_CBC_SHA": (0xC009, 0xC013, 0x33, 0x2F),
    "AES_256_CBC_SHA": (0xC00A, 0xC014, 0x39, 0x35),
    "3DES_EDE_CBC_SHA": (0xC008, 0xC012, 0x16, 0x0A),
    "RC4_128_SHA": (0xC007, 0xC011, 0, 0x05),
}
_TLS13_NUMBERS = {
    "AES_128_GCM_SHA256": 0x1301,
    "AES_256_GCM_SHA384": 0x1302,
    "CHACHA20_POLY1305_SHA256": 0x1303,
}


def number_of(suite: Suite) -> int:
    exchange, _, cipher = suite.name.removeprefix("TLS_").rpartition("_WITH_")
    return _NUMBERS[cipher][_EXCHANGES.index(exchange)] if exchange else _TLS13_NUMBERS[cipher]


_BY_NUMBER = {number_of(suite): suite for suite in SUITES}


@dataclass(frozen=True, slots=True)
class HelloReply:
    suite: Suite | None = None
    refusal: str = ""  # what the server did instead of choosing one


def _vector(length_size: int, body: bytes) -> bytes:
    return len(body).to_bytes(length_size) + body


def _numbers(length_size: int, numbers: Sequence[int]) -> bytes:
    return _vector(length_size, b"".join(number.to_bytes(2) for number in numbers))


def client_hello(version: Version, suites: Sequence[Suite], name: str) -> bytes:
    extensions = {
        10: _numbers(2, _GROUPS),
        11: _vector(1, b"\0"),  # uncompressed points
        0xFF01: _vector(1, b""),  # secure renegotiation
        23: b"",  # extended master secret
    }
    if not is_ip(name):
        extensions[0] = _vector(2, b"\0" + _vector(2, name.encode()))
    if version is Version.TLS1_3:
        extensions[_SUPPORTED_VERSIONS] = _numbers(1, [version.wire])
        # Any 32 bytes are an X25519 share. A server that wants another still names its suite.
        extensions[51] = _vector(2, _X25519.to_bytes(2) + _vector(2, os.urandom(32)))
    if version >= Version.TLS1_2:
        extensions[13] = _numbers(2, _SIGNATURES)
    hello = (
        min(version, Version.TLS1_2).wire.to_bytes(2)
        + os.urandom(32)
        + _vector(1, b"")  # no session
        + _numbers(2, [number_of(suite) for suite in suites])
        + _vector(1, b"\0")  # no compression
        + _vector(2, b"".join(k.to_bytes(2) + _vector(2, body) for k, body in extensions.items()))
    )
    return b"\x16\x03\x01" + _vector(2, b"\x01" + _vector(3, hello))


def read_answer(data: bytes, version: Version, offered: Sequence[Suite]) -> HelloReply | None:
    """None while more bytes are needed. Raises NotTls."""
    reply = parse_reply(data)
    if reply.has_hello:
        if reply.version is not version:
            other = f"TLS {reply.version}" if reply.version else "another version"
            return HelloReply(refusal=f"answers with {other}")
        suite = _BY_NUMBER.get(reply.suite or 0)
        if suite not in offered:
            return HelloReply(refusal="chooses a suite that was not offered")
        if reply.complete:  # before TLS 1.3 it may choose a suite, and then fail to sign for it
            return HelloReply(suite)
    if reply.alert is not None:
        return HelloReply(refusal=f"answers the alert '{_ALERTS.get(reply.alert, reply.alert)}'")
    return HelloReply(refusal="never ends its answer") if len(data) > MAX_ANSWER_BYTES else None
