"""A member's answer in the form that can be given again, and the responses made from it."""

import functools
import hashlib
import time
from dataclasses import dataclass
from email.utils import formatdate

from gateway.http.messages import Header, Headers, Response, header, without
from gateway.http.negotiation import etag_matches
from gateway.kube.api.status import warning
from gateway.kube.discovery.request import digest

# What describes the document. The rest (Audit-Id, Date, cookies) describes one request for it.
_REPLAYED = frozenset(
    {
        b"cache-control",
        b"content-encoding",
        b"content-type",
        b"etag",
        b"expires",
        b"last-modified",
        b"location",
        b"retry-after",
        b"vary",
        b"www-authenticate",
        b"x-content-type-options",
    }
)
_FOR_CALLERS_CACHES = (b"cache-control", b"etag", b"expires", b"last-modified")


@dataclass(frozen=True, slots=True)
class Document:
    status: int
    headers: tuple[Header, ...]
    body: bytes
    digest: bytes  # equal for equal content
    etag: bytes  # the member's, or else ours
    member_etag: bytes | None

    @classmethod
    def of(cls, status: int, headers: Headers, body: bytes) -> "Document":
        kept = [field for field in headers if field[0].lower() in _REPLAYED]
        # The dates change while the content does not, and would make a copy for each caller.
        content = digest(without(kept, b"expires", b"last-modified"), hashlib.sha256(body).digest())
        member_etag = header(kept, b"etag")
        etag = member_etag or b'"%s"' % content[:16].hex().encode()
        if status == 200 and not member_etag:
            kept.append((b"ETag", etag))
        kept.append((b"Content-Length", b"%d" % len(body)))
        return cls(status, tuple(kept), body, content, etag, member_etag)

    @property
    def size(self) -> int:
        return len(self.body) + sum(len(name) + len(value) for name, value in self.headers)

    def header(self, name: bytes) -> bytes:
        return header(list(self.headers), name) or b""


@dataclass(slots=True)
class DiscoveryAnswer:
    document: Document
    asked_at: float  # when the request left that the member answered with this
    result: str  # "hit", "miss" or "stale"
    head: Response | None = None  # the member's, if it answered this very request
    trouble: str = ""  # why it is stale
    member_status: int = 0  # the error that it stands in for, if the member sent one

    def response(self, if_none_match: bytes) -> Response:
        document = self.document
        status, headers, body = document.status, self._headers(), document.body
        if self.result == "stale":
            # kubectl would keep the Warning on disk, and show it again after each 304.
            headers = without(headers, *_FOR_CALLERS_CACHES)
            headers.append((b"Cache-Control", b"no-store"))
            age = time.monotonic() - self.asked_at
            headers.append(warning(f"{self.trouble}; this is its answer of {age:.0f}s ago"))
        elif status == 200 and if_none_match and etag_matches(if_none_match, document.etag):
            status, body = 304, b""
            headers = without(headers, b"content-length", b"content-encoding")
        negotiated = self.head.negotiated if self.head else None
        return Response(status, headers, body, negotiated=negotiated, cache=self.result)

    def _headers(self) -> Headers:
        if self.head is None:
            return [*self.document.headers, _date(int(time.time()))]
        own = self.head.headers
        if self.head.status == 304:
            own = without(own, b"content-length", b"content-type", b"content-encoding")
        return [*own, *without(list(self.document.headers), *(name.lower() for name, _ in own))]


@functools.lru_cache(maxsize=1)
def _date(second: int) -> Header:
    return b"Date", formatdate(second, usegmt=True).encode()
