"""What both ends of HTTP/1.1 share: collecting a parser's output, and framing our own."""

from dataclasses import dataclass

from gateway.http.connection import HOP_BY_HOP
from gateway.http.messages import Headers

# A front proxy may pass on a Connection header that its own caller wrote. Were these removed on
# its word, that caller would shed the impersonation and become the owner of the proxy's token.
_NEVER_HOP_BY_HOP = (b"authorization", b"impersonate-", b"content-length")
_TAKEN_OUT = HOP_BY_HOP | {b"host"}

CHUNKED = b"Transfer-Encoding: chunked\r\n"


@dataclass(slots=True)
class HopFields:
    hosts: int = 0
    upgrade: bytes = b""
    codings: bytes | None = None


class Collector:
    """The httptools callbacks that only gather. Nothing is acted on while the parser runs."""

    def __init__(self) -> None:
        self._fields: Headers = []
        self._hop_fields: Headers = []
        self._chunks: list[bytes] = []
        self.on_body = self._chunks.append

    def on_header(self, name: bytes, value: bytes) -> None:
        lower = name.lower()
        if lower in _TAKEN_OUT:
            self._hop_fields.append((lower, value))
        else:
            self._fields.append((name, value))

    def _take_head(self) -> tuple[Headers, HopFields]:
        headers, self._fields = self._fields, []
        hop = HopFields()
        named: set[bytes] = set()
        for name, value in self._hop_fields:
            if name == b"host":
                hop.hosts += 1
            elif name == b"connection":
                named.update(option.strip() for option in value.lower().split(b","))
            elif name == b"upgrade":
                hop.upgrade = b"%s, %s" % (hop.upgrade, value) if hop.upgrade else value
            elif name == b"transfer-encoding":
                coding = value.strip().lower()
                hop.codings = coding if hop.codings is None else b"%s,%s" % (hop.codings, coding)
        self._hop_fields.clear()
        if named:
            named = {name for name in named if not name.startswith(_NEVER_HOP_BY_HOP)}
            headers = [field for field in headers if field[0].lower() not in named]
        return headers, hop

    def _take_trailers(self) -> Headers:
        trailers, self._fields = self._fields, []
        self._hop_fields.clear()
        return trailers

    def _take_body(self) -> bytes:
        body = b"".join(self._chunks)
        self._chunks.clear()
        return body


def encode_fields(headers: Headers) -> bytes:
    return b"\r\n".join(map(b": ".join, headers)) + b"\r\n" if headers else b""


def declares_length(fields: bytes) -> bool:
    lower = fields.lower()
    return b"\ncontent-length:" in lower or lower.startswith(b"content-length:")


def upgrade_fields(protocols: bytes) -> bytes:
    return b"Connection: Upgrade\r\nUpgrade: %s\r\n" % protocols


def chunk(data: bytes) -> bytes:
    # An empty chunk would end the body.
    return b"".join((b"%x\r\n" % len(data), data, b"\r\n")) if data else b""


def last_chunk(data: bytes, trailers: Headers | None = None) -> bytes:
    return b"".join((chunk(data), b"0\r\n", encode_fields(trailers or []), b"\r\n"))
