"""The access log: one line for each exchange that has ended.

Lines are made in small batches. Between two requests this code drops out of the processor's caches,
which costs more than the work itself.
"""

import asyncio
import time
from datetime import UTC, datetime

from gateway.http.messages import Negotiated, header
from gateway.log import LineWriter
from gateway.proxy.observed import Observed
from gateway.proxy.recent_writes import MAX_FIELDS, MAX_TEXT

BATCH_LINES = 32
BATCH_SECONDS = 0.25
MAX_KEPT_BYTES = 64 * 1024  # an exchange that waits for its line is not charged to the budget

_NOT_NEGOTIATED = Negotiated("", "", "")


class AccessLog:
    def __init__(self, write: LineWriter) -> None:
        self._write = write
        self._waiting: list[tuple[float, Observed, str, int, float, str]] = []
        self._timer: asyncio.TimerHandle | None = None

    def add(
        self, exchange: Observed, cluster: str, status: int, seconds: float, cause: str
    ) -> None:
        self._waiting.append((time.time(), exchange, cluster, status, seconds, cause))
        request, response = exchange.request, exchange.response
        kept = request.head_bytes + len(request.body) + (len(response.body) if response else 0)
        if len(self._waiting) >= BATCH_LINES or kept > MAX_KEPT_BYTES:
            self.flush()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(BATCH_SECONDS, self._on_timer)

    def add_stream(self, fields: dict[str, object]) -> None:
        """For a connection of mode stream."""
        self._write("stream", {"timestamp": datetime.now(UTC), **fields})

    def flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        for each in waiting:
            self._write("request", _line(*each))

    def _on_timer(self) -> None:
        self._timer = None
        self.flush()


def _line(
    ended_at: float, exchange: Observed, cluster: str, status: int, seconds: float, cause: str
) -> dict[str, object]:
    # The query is left out: an exec has its command there, and so perhaps a secret.
    info, caller_info, response = exchange.info, exchange.caller_info, exchange.response
    caller, member = caller_info.negotiated, (response and response.negotiated) or _NOT_NEGOTIATED
    user = header(exchange.request.headers, b"impersonate-user")
    audit_id = header(response.headers, b"audit-id") if response else None
    line: dict[str, object] = {
        "timestamp": datetime.fromtimestamp(ended_at, UTC),
        "cluster": cluster,
        "verb": info.verb,
        "resource": f"{info.resource}/{info.subresource}" if info.subresource else info.resource,
        "path": info.path[:1024],
        "user": user[:256].decode(errors="replace") if user else "",
        "status": status,
        "duration": int(seconds * 1e6) / 1e6,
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
