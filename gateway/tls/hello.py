"""What a client offered and what a server chose, read from their hellos (RFC 8446, 4.1)."""

import contextlib
from dataclasses import dataclass

from gateway.tls import records
from gateway.tls.records import Reader
from gateway.tls.versions import Version

MAX_HELLO_BYTES = 32 * 1024

_CLIENT_HELLO, _SERVER_HELLO = 1, 2
_SERVER_KEY_EXCHANGE, _CERTIFICATE_REQUEST, _SERVER_HELLO_DONE = 12, 13, 14
_SERVER_NAME, _SUPPORTED_GROUPS, _ALPN, _SUPPORTED_VERSIONS, _KEY_SHARE = 0, 10, 16, 43, 51
_RANDOM_BYTES = 32
_FATAL = 2
_NAMED_CURVE = b"\x03"


@dataclass(frozen=True, slots=True)
class ClientHello:
    server_name: str
    protocols: tuple[str, ...]
    versions: tuple[Version, ...]  # oldest first
    groups: tuple[int, ...] = ()  # key exchanges, by IANA's numbers


@dataclass(slots=True)
class ServerReply:
    """What a server has said so far in answer to a ClientHello. The numbers are IANA's."""

    has_hello: bool = False
    version: Version | None = None  # None also for one that we do not know
    suite: int | None = None
    group: int | None = None
    asks_for_certificate: bool = False  # TLS 1.3 encrypts that request
    complete: bool = False  # it has said all that it says unencrypted
    alert: int | None = None  # a fatal one


def parse_hello(data: bytes) -> ClientHello | None:
    """None while more bytes are needed. Raises ValueError if these are no ClientHello."""
    message = _client_hello_message(data)
    if message is None:
        return None
    hello = Reader(message)
    newest = hello.number(2)
    hello.take(_RANDOM_BYTES)
    for length_size in (1, 2, 1):  # session, suites, compression
        hello.vector(length_size)

    name, protocols, groups = b"", list[bytes](), list[int]()
    versions = [v for v in Version if v.wire <= min(newest, Version.TLS1_2.wire)]
    for kind, body in hello.extensions().items():
        if kind == _SERVER_NAME:
            names = body.vector(2)
            names.take(1)
            name = names.vector(2).rest
        elif kind == _ALPN:
            protocols = [each.rest for each in body.vector(2).vectors(1)]
        elif kind == _SUPPORTED_GROUPS:
            groups = body.vector(2).numbers()
        elif kind == _SUPPORTED_VERSIONS:
            numbers = body.vector(1).numbers()
            versions = [version for version in Version if version.wire in numbers]
    return ClientHello(
        normal_name(name.decode("ascii", "replace")),
        tuple(each.decode() for each in protocols if each and each.isascii()),
        tuple(versions),
        tuple(groups),
    )


def normal_name(server_name: str) -> str:
    return server_name.lower().removesuffix(".")


def _client_hello_message(data: bytes) -> bytes | None:
    """The first handshake message, which may span records."""
    handshake, offset = b"", 0
    for kind, body in records.split_records(data):
        if kind != records.HANDSHAKE or offset > MAX_HELLO_BYTES:
            raise ValueError("this is not a TLS handshake")
        offset += records.RECORD_HEADER_BYTES + len(body)
        handshake += body
        if len(handshake) >= 4 and (
            handshake[0] != _CLIENT_HELLO or int.from_bytes(handshake[1:4]) > MAX_HELLO_BYTES
        ):
            raise ValueError("this is not a ClientHello")
        for _, message in records.split_messages(handshake):
            return message
    return None


def parse_reply(data: bytes) -> ServerReply:
    """From the first bytes that a server sent. Raises NotTls."""
    reply, handshake = ServerReply(), []
    for kind, body in records.split_records(data):
        if kind == records.HANDSHAKE:
            handshake.append(body)
        elif kind != records.ALERT:
            break  # encryption starts here
        elif len(body) == 2 and body[0] == _FATAL:
            reply.alert = body[1]
            break
    for kind, body in records.split_messages(b"".join(handshake)):
        if kind == _SERVER_HELLO:  # or a HelloRetryRequest, which names the same choices
            reply.has_hello = True
            with contextlib.suppress(ValueError):  # a malformed one names no choice
                _read_server_hello(Reader(body), reply)
        elif kind == _SERVER_KEY_EXCHANGE and body.startswith(_NAMED_CURVE):
            reply.group = int.from_bytes(body[1:3])
        elif kind == _CERTIFICATE_REQUEST:
            reply.asks_for_certificate = True
        elif kind == _SERVER_HELLO_DONE:
            reply.complete = True
    return reply


def _read_server_hello(hello: Reader, reply: ServerReply) -> None:
    version = hello.number(2)
    hello.take(_RANDOM_BYTES)
    hello.vector(1)  # session
    reply.suite = hello.number(2)
    hello.take(1)  # compression
    extensions = hello.extensions()
    if _SUPPORTED_VERSIONS in extensions:
        version = extensions[_SUPPORTED_VERSIONS].number(2)
    if _KEY_SHARE in extensions:
        reply.group = extensions[_KEY_SHARE].number(2)
    reply.version = next((each for each in Version if each.wire == version), None)
    reply.complete = reply.version is Version.TLS1_3
