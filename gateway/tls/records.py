"""TLS records, and the handshake messages that travel in them unencrypted (RFC 8446, 4 and 5)."""

from collections.abc import Iterator

CHANGE_CIPHER_SPEC, ALERT, HANDSHAKE, ENCRYPTED = 20, 21, 22, 23
RECORD_HEADER_BYTES = 5
RECORD_BYTES = 16 * 1024  # the most plaintext that one holds


class NotTls(ValueError):
    """The peer speaks another protocol."""


class Reader:
    """Reads the fields of a message in order. Raises ValueError if one runs past the end."""

    def __init__(self, data: bytes) -> None:
        self.rest = data

    def take(self, size: int) -> bytes:
        if size > len(self.rest):
            raise ValueError("the TLS message is malformed")
        taken, self.rest = self.rest[:size], self.rest[size:]
        return taken

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size))

    def vector(self, length_size: int) -> "Reader":
        """A field that starts with its length."""
        return Reader(self.take(self.number(length_size)))

    def vectors(self, length_size: int) -> Iterator["Reader"]:
        while self.rest:
            yield self.vector(length_size)

    def numbers(self) -> list[int]:
        """The rest, as 16-bit numbers."""
        return [self.number(2) for _ in range(len(self.rest) // 2)]

    def extensions(self) -> dict[int, "Reader"]:
        """The block that ends a hello, by type. Before TLS 1.3 it may be absent."""
        block, found = self.vector(2) if self.rest else self, {}
        while block.rest:
            kind = block.number(2)
            found[kind] = block.vector(2)
        return found


def split_records(data: bytes) -> Iterator[tuple[int, bytes]]:
    """The type and body of each whole record at the start of a connection. Raises NotTls."""
    if data and (data[0] not in (ALERT, HANDSHAKE) or data[1:2] not in (b"", b"\x03")):
        raise NotTls("this is not a TLS handshake")
    return _split(data, type_size=3, length_size=2)  # the type is followed by a version


def split_messages(handshake: bytes) -> Iterator[tuple[int, bytes]]:
    """The type and body of each whole message in the joined bodies of handshake records."""
    return _split(handshake, type_size=1, length_size=3)


def _split(data: bytes, type_size: int, length_size: int) -> Iterator[tuple[int, bytes]]:
    start = 0
    while (body := start + type_size + length_size) <= len(data):
        end = body + int.from_bytes(data[start + type_size : body])
        if end > len(data):
            return
        yield data[start], data[body:end]
        start = end
