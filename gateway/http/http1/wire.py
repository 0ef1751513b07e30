"""What both ends of HTTP/1.1 share: collecting a parser's output, and framing our own."""

from dataclasses import dataclass

from gateway.http.connection import BYTES_PER_HEADER, HOP_BY_HOP
from gateway.http.messages import Headers

# A front proxy may pass on a Connection header that its own caller wrote. If that could remove
# these, the caller would lose the impersonation and act as the owner of the proxy's token.
_NEVER_HOP_BY_HOP = (b"authorization", b"impersonate-", b"content-length")
_PLAIN_OPTIONS = frozenset({b"keep-alive", b"close"})  # the parser handles these itself
_NOT_FORWARDED = HOP_BY_HOP | {b"host"}
_NOT_FORWARDED_LENGTHS = frozenset(map(len, _NOT_FORWARDED))  # cheaper to check than the name

CHUNKED = b"Transfer-Encoding: chunked\r\n"


@dataclass(frozen=True, slots=True)
class HopFields:
    upgrade: bytes = b""
    codings: bytes | None = None


_NO_HOP_FIELDS = HopFields()


class ParserEvents:
    """The httptools callbacks that only gather. Nothing is acted on while the parser runs."""

    def __init__(self) -> None:
        self._fields: Headers = []
        self._hop_fields: Headers = []
        self._hosts = 0
        self._chunks: list[bytes] = []
        self.on_body = self._chunks.append

    def on_header(self, name: bytes, value: bytes) -> None:
        if len(name) not in _NOT_FORWARDED_LENGTHS or (lower := name.lower()) not in _NOT_FORWARDED:
            self._fields.append((name, value))
        elif lower == b"host":
            self._hosts += 1
        elif lower != b"connection" or value not in _PLAIN_OPTIONS:
            self._hop_fields.append((lower, value))

    def _take_head(self) -> tuple[Headers, HopFields]:
        headers, self._fields, self._hosts = self._fields, [], 0
        if not self._hop_fields:
            return headers, _NO_HOP_FIELDS
        values: dict[bytes, list[bytes]] = {}
        for name, value in self._hop_fields:
            values.setdefault(name, []).append(value.strip())
        self._hop_fields.clear()
        if options := values.get(b"connection"):
            named = (option.strip() for option in b",".join(options).lower().split(b","))
            removed = {name for name in named if not name.startswith(_NEVER_HOP_BY_HOP)}
            headers = [field for field in headers if field[0].lower() not in removed]
        codings = values.get(b"transfer-encoding")
        upgrade = b", ".join(values.get(b"upgrade", ()))
        return headers, HopFields(upgrade, b",".join(codings).lower() if codings else None)

    def _field_overhead(self) -> int:
        """The memory that the gathered fields take beyond their bytes."""
        return BYTES_PER_HEADER * (len(self._fields) + len(self._hop_fields))

    def _drop_fields(self) -> None:
        self._fields.clear()
        self._hop_fields.clear()

    def _take_body(self) -> bytes:
        body = b"".join(self._chunks)
        self._chunks.clear()
        return body


def encode_fields(headers: Headers) -> bytes:
    return b"\r\n".join(map(b": ".join, headers)) + b"\r\n" if headers else b""


def declares_length(fields: bytes) -> bool:
    if fields.find(b"\nContent-Length:") >= 0:  # as nearly everyone writes it
        return True
    return (b"\n" + fields).lower().find(b"\ncontent-length:") >= 0


def upgrade_fields(protocols: bytes) -> bytes:
    return b"Connection: Upgrade\r\nUpgrade: %s\r\n" % protocols


def chunk(data: bytes) -> bytes:
    # An empty chunk would end the body.
    return b"".join((b"%x\r\n" % len(data), data, b"\r\n")) if data else b""


def last_chunk(data: bytes, trailers: Headers | None = None) -> bytes:
    return b"".join((chunk(data), b"0\r\n", encode_fields(trailers or []), b"\r\n"))
