"""The ETag of an extended document: the member's, followed by the digest of our additions.

So the member still answers conditional requests, and judges each caller.
"""

from dataclasses import replace

from gateway.http.messages import Header, Request, Response, header, without


def members_condition(request: Request, digest: bytes) -> list[Header]:
    """The caller's If-None-Match as the member knows it, unless the additions have changed."""
    cached = header(request.headers, b"if-none-match") or b""
    mark = _mark(digest)
    return [(b"If-None-Match", cached.removesuffix(mark) + b'"')] if cached.endswith(mark) else []


def marked(response: Response, digest: bytes) -> Response:
    headers = without(response.headers, b"etag", b"accept-ranges", b"last-modified")
    if etag := header(response.headers, b"etag"):
        headers.append((b"ETag", etag.removesuffix(b'"') + _mark(digest)))
    return replace(response, headers=headers)


def _mark(digest: bytes) -> bytes:
    return b'-%s"' % digest
