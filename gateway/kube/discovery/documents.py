"""A member's answer in a form that can be cached, and the responses made from it."""

import functools
import time
from dataclasses import dataclass
from email.utils import formatdate

from gateway.http.messages import Header, Headers, Response, header, without
from gateway.http.negotiation import etag_matches
from gateway.kube.api.status import warning
from gateway.kube.discovery.bodies import DocumentBody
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
    body: DocumentBody
    given: Headers  # those of its source that describe it
    headers: tuple[Header, ...]  # with a length, and an ETag
    digest: bytes  # equal for equal content
    etag: bytes  # the member's, or else ours
    member_etag: bytes | None
    is_plain_json: bool  # and a success
    may_be_stored: bool

    @classmethod
    def of(cls, status: int, headers: Headers, body: DocumentBody) -> "Document":
        given = _replayed(headers)
        kept = list(given)
        values = {name.lower(): value for name, value in reversed(kept)}
        # The dates change while the content does not, and would make a copy for each caller.
        content = digest(without(kept, b"expires", b"last-modified"), body.sha256)
        member_etag = values.get(b"etag")
        etag = member_etag or b'"%s"' % content[:16].hex().encode()
        if status == 200 and not member_etag:
            kept.append((b"ETag", etag))
        kept.append((b"Content-Length", b"%d" % body.size))
        is_json = values.get(b"content-type", b"").startswith(b"application/json")
        is_plain_json = status == 200 and is_json and not values.get(b"content-encoding")
        may_be_stored = b"no-store" not in values.get(b"cache-control", b"")
        return cls(
            status,
            body,
            given,
            tuple(kept),
            content,
            etag,
            member_etag,
            is_plain_json,
            may_be_stored,
        )

    def is_made_of(self, status: int, headers: Headers, body: DocumentBody) -> bool:
        is_alike = status == self.status and body.sha256 == self.body.sha256
        return is_alike and _replayed(headers) == self.given

    @property
    def header_bytes(self) -> int:
        return sum(len(name) + len(value) for name, value in self.headers)

    def header(self, name: bytes) -> bytes:
        return header(list(self.headers), name) or b""


@dataclass(slots=True)
class DiscoveryAnswer:
    document: Document
    requested_at: float  # when the request for it was sent to the member
    result: str  # "hit", "miss" or "stale"
    head: Response | None = None  # the member's, if it answered this very request
    stale_reason: str = ""
    member_status: int = 0  # the error that a stale answer replaces, if the member sent one

    def response(self, if_none_match: bytes) -> Response:
        """Not `complete` if the body is in several pieces, which the caller must then send."""
        document = self.document
        status, headers, pieces = document.status, self._headers(), document.body.pieces
        if self.result == "stale":
            # kubectl would keep the Warning on disk, and show it again after each 304.
            headers = without(headers, *_FOR_CALLERS_CACHES)
            headers.append((b"Cache-Control", b"no-store"))
            age = time.monotonic() - self.requested_at
            headers.append(warning(f"{self.stale_reason}; this is its answer of {age:.0f}s ago"))
        elif status == 200 and if_none_match and etag_matches(if_none_match, document.etag):
            status, pieces = 304, (b"",)
            headers = without(headers, b"content-length", b"content-encoding")
        negotiated = self.head.negotiated if self.head else None
        complete = len(pieces) == 1
        body = pieces[0] if complete else b""
        return Response(status, headers, body, complete, negotiated=negotiated, cache=self.result)

    def whole_response(self) -> Response:
        response = self.response(b"")
        response.body, response.complete = bytes(self.document.body), True
        return response

    def _headers(self) -> Headers:
        if self.head is None:
            return [*self.document.headers, _date(int(time.time()))]
        own = self.head.headers
        if self.head.status == 304:
            own = without(own, b"content-length", b"content-type", b"content-encoding")
        names = {name.lower() for name, _ in own}
        return [*own, *[field for field in self.document.headers if field[0].lower() not in names]]


def _replayed(headers: Headers) -> Headers:
    return [field for field in headers if field[0].lower() in _REPLAYED]


@functools.lru_cache(maxsize=1)
def _date(second: int) -> Header:
    return b"Date", formatdate(second, usegmt=True).encode()
