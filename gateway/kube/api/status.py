"""The gateway's own answers, as Kubernetes `Status` objects that every client can show."""

from email.utils import formatdate

import orjson

from gateway.http.messages import Header, Response, with_length
from gateway.text import printable

MAX_WARNING_CHARACTERS = 2000

_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    405: "MethodNotAllowed",
    406: "NotAcceptable",
    408: "Timeout",
    409: "Conflict",
    413: "RequestEntityTooLarge",
    414: "BadRequest",
    415: "UnsupportedMediaType",
    422: "Invalid",
    429: "TooManyRequests",
    431: "BadRequest",
    500: "InternalError",
    503: "ServiceUnavailable",
    504: "Timeout",
}


def status_response(code: int, message: str, details: dict[str, object] | None = None) -> Response:
    headers = [(b"Content-Type", b"application/json"), (b"X-Content-Type-Options", b"nosniff")]
    headers.append(date())
    if code >= 500 or code in (401, 403, 429):  # during discovery kubectl shows only a Warning
        headers.append(warning(message.removeprefix("skewgate: ")[:MAX_WARNING_CHARACTERS]))
    if code == 429:
        headers.append((b"Retry-After", b"1"))
        details = {"retryAfterSeconds": 1}
    status: dict[str, object] = {
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        "message": printable(message),
        "code": code,
    }
    # Kubernetes has no reason for 502, and kubectl prints the message best without one.
    if code in _REASONS:
        status["reason"] = _REASONS[code]
    if details:
        status["details"] = details
    body = orjson.dumps(status, option=orjson.OPT_APPEND_NEWLINE)
    return Response(code, with_length(headers, body), body)


def date() -> Header:
    """For every answer that the gateway makes itself (RFC 9110, section 6.6.1)."""
    return b"Date", formatdate(usegmt=True).encode()


def warning(text: str) -> Header:
    """A Warning header that client-go shows (RFC 7234, section 5.5)."""
    escaped = printable(f"skewgate: {text}").encode("ascii", "backslashreplace")
    return b"Warning", b'299 - "%s"' % escaped.replace(b"\\", b"\\\\").replace(b'"', b'\\"')
