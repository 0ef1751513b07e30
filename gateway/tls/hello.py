"""Reading a ClientHello (RFC 8446, 4.1.2), to route by it or to say what a caller offered."""

from collections.abc import Iterator
from dataclasses import dataclass

from gateway.tls.versions import Version

MAX_HELLO_BYTES = 32 * 1024

_HANDSHAKE_RECORD = 22
_CLIENT_HELLO = 1
_SERVER_NAME, _ALPN, _SUPPORTED_VERSIONS = 0, 16, 43


@dataclass(frozen=True, slots=True)
class ClientHello:
    server_name: str
    protocols: tuple[str, ...]
    versions: tuple[Version, ...]  # oldest first


class _Reader:
    def __init__(self, data: bytes) -> None:
        self.rest = data

    def take(self, size: int) -> bytes:
        if size > len(self.rest):
            raise ValueError("the ClientHello is malformed")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size))

    def vector(self, length_size: int) -> "_Reader":
        return _Reader(self.take(self.number(length_size)))

    def vectors(self, length_size: int) -> Iterator["_Reader"]:
        while self.rest:
            yield self.vector(length_size)


def parse_hello(data: bytes) -> ClientHello | None:
    """None while more bytes are needed. Raises ValueError if these are no ClientHello."""
    message = _first_message(data)
    if message is None:
        return None
    hello = _Reader(message)
    newest = hello.number(2)
    hello.take(32)
    for length_size in (1, 2, 1):  # session, suites, compression
        hello.vector(length_size)

    name, protocols = b"", list[bytes]()
    versions = [v for v in Version if v.wire <= min(newest, Version.TLS1_2.wire)]
    extensions = hello.vector(2) if hello.rest else hello
    while extensions.rest:
        kind, body = extensions.number(2), extensions.vector(2)
        if kind == _SERVER_NAME:
            names = body.vector(2)
            names.take(1)
            name = names.vector(2).rest
        elif kind == _ALPN:
            protocols = [each.rest for each in body.vector(2).vectors(1)]
        elif kind == _SUPPORTED_VERSIONS:
            listed = body.vector(1)
            numbers = {listed.number(2) for _ in range(len(listed.rest) // 2)}
            versions = [version for version in Version if version.wire in numbers]
    return ClientHello(
        name.decode("ascii", "replace").lower().removesuffix("."),
        tuple(each.decode() for each in protocols if each and each.isascii()),
        tuple(versions),
    )


def _first_message(data: bytes) -> bytes | None:
    """The first handshake message, which may span records."""
    message, start = b"", 0
    while start < len(data):
        if data[start] != _HANDSHAKE_RECORD or start > MAX_HELLO_BYTES:
            raise ValueError("this is not a TLS handshake")
        end = start + 5 + int.from_bytes(data[start + 3 : start + 5])
        if end > len(data):
            break
        message += data[start + 5 : end]
        start = end
        if len(message) >= 4:
            size = int.from_bytes(message[1:4])
            if message[0] != _CLIENT_HELLO or size > MAX_HELLO_BYTES:
                raise ValueError("this is not a ClientHello")
            if len(message) >= 4 + size:
                return message[4 : 4 + size]
    return None
