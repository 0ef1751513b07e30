"""The access log: one line for each exchange that has ended."""

from datetime import UTC, datetime

from gateway.http.messages import Negotiated, header
from gateway.log import Line
from gateway.proxy.observed import Observed
from gateway.proxy.recent_writes import MAX_FIELDS, MAX_TEXT

_NOT_NEGOTIATED = Negotiated("", "", "")


def stream_line(fields: dict[str, object]) -> Line:
    """For a connection of mode stream."""
    return {"timestamp": datetime.now(UTC), "level": "info", "event": "stream", **fields}


def request_line(
    exchange: Observed, ended_at: float, cluster: str, status: int, microseconds: int, cause: str
) -> Line:
    # The query is left out: an exec has its command there, and so perhaps a secret.
    info, caller_info, response = exchange.info, exchange.caller_info, exchange.response
    caller, member = caller_info.negotiated, (response and response.negotiated) or _NOT_NEGOTIATED
    user = header(exchange.request.headers, b"impersonate-user")
    audit_id = header(response.headers, b"audit-id") if response else None
    line: Line = {
        "timestamp": datetime.fromtimestamp(ended_at, UTC),
        "level": "info",
        "event": "request",
        "cluster": cluster,
        "verb": info.verb,
        "resource": f"{info.resource}/{info.subresource}" if info.subresource else info.resource,
        "path": info.path[:1024],
        "user": user[:256].decode(errors="replace") if user else "",
        "status": status,
        "duration": microseconds / 1e6,
        "audit_id": audit_id[:64].decode(errors="replace") if audit_id else "",
        "cache": response.cache if response else "",
        "error": cause,
        "caller": caller_info.address,
        "caller_certificate": caller_info.identity.user if caller_info.identity else "",
        "caller_tls": caller.tls,
        "caller_cipher": caller.cipher,
        "caller_protocol": caller.protocol,
        "member_tls": member.tls,
        "member_cipher": member.cipher,
        "member_protocol": member.protocol,
    }
    if response and response.verdict:
        line["verdict"] = response.verdict
        line["fields"] = [path[:MAX_TEXT] for path in response.fields[:MAX_FIELDS]]
    return line
