"""What is recorded of each exchange: metrics, the access log, and the cluster's last error."""

import time
from bisect import bisect_left
from dataclasses import dataclass
from typing import Protocol

import structlog

from gateway.counters import DURATION_BUCKETS, Counters
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Negotiated, Request, Response, header
from gateway.kube.api.request_info import RequestInfo
from gateway.log import AccessLog
from gateway.proxy.cluster import ServedCluster
from gateway.proxy.identity import Identity
from gateway.proxy.recent_writes import MAX_FIELDS, MAX_TEXT
from gateway.proxy.routes import Site

log = structlog.get_logger()

MAX_FIELD_SERIES = 1000  # beyond these, fields are counted as "other"

_NOT_NEGOTIATED = Negotiated("", "", "")


@dataclass(slots=True, eq=False)
class CallerInfo:
    """What we know of the connection that a request came on."""

    address: bytes
    negotiated: Negotiated
    server_name: str = ""
    site: Site | None = None
    identity: Identity | None = None


class Observed(Protocol):
    """An exchange, as far as the observer needs to know it."""

    caller_info: CallerInfo
    cluster: ServedCluster | None
    request: Request
    info: RequestInfo
    response: Response | None
    began: float


class Observer:
    def __init__(self, counters: Counters) -> None:
        self.access_log: AccessLog | None = None
        self._counters = counters

    def failed(self, cluster: ServedCluster, failure: Failure) -> None:
        """For a request. What its caller did wrong is in the access log alone."""
        if failure.status >= 500 or failure.status == 429:
            _report("request failed", cluster, failure)

    def stream_failed(self, cluster: ServedCluster, failure: Failure) -> None:
        """For a connection of mode stream, whose caller cannot be told why."""
        self._counters.failures[cluster.name, failure.cause] += 1
        _report("stream failed", cluster, failure)

    def ended(self, exchange: Observed, failure: Failure | None) -> None:
        counters, cluster, response = self._counters, exchange.cluster, exchange.response
        name = cluster.name if cluster else ""
        status = response.status if response else failure.status if failure else 0
        cause = failure.cause if failure else ""
        seconds = time.monotonic() - exchange.began
        counters.requests[name, exchange.info.verb, status] += 1
        if not exchange.request.long_lived:
            counters.durations[name, bisect_left(DURATION_BUCKETS, seconds)] += 1
            counters.duration_microseconds[(name,)] += int(seconds * 1e6)
        if response:
            if response.cache:
                counters.cache[name, response.cache] += 1
            if response.verdict and cluster:
                self._count_verdict(cluster, exchange.info, response)
                if response.verdict == "refused" and not response.negotiated:
                    cause = cause or Cause.TRANSLATE
        if cause:
            counters.failures[name, cause] += 1
        if self.access_log:
            self.access_log("request", _access_line(exchange, name, status, seconds, cause))

    def _count_verdict(self, cluster: ServedCluster, info: RequestInfo, response: Response) -> None:
        name, verdict, by_field = cluster.name, response.verdict, self._counters.verdict_fields
        self._counters.verdicts[name, verdict] += 1
        for path in response.fields:
            labels = (name, verdict, path[:MAX_TEXT])
            has_room = labels in by_field or len(by_field) < MAX_FIELD_SERIES
            by_field[labels if has_room else ("", verdict, "other")] += 1
        cluster.recent_writes.note(info, response.object_name, verdict, response.fields)


def _report(event: str, cluster: ServedCluster, failure: Failure) -> None:
    if failure.status >= 500:
        cluster.last_error = time.time(), failure.message
    side, cause = failure.side, failure.cause
    log.warning(event, cluster=cluster.name, side=side, cause=cause, reason=failure.message)


def _access_line(
    exchange: Observed, cluster: str, status: int, seconds: float, cause: str
) -> dict[str, object]:
    # The query is left out: an exec has its command there, and so perhaps a secret.
    info, caller_info, response = exchange.info, exchange.caller_info, exchange.response
    member = (response and response.negotiated) or _NOT_NEGOTIATED
    user = header(exchange.request.headers, b"impersonate-user") or b""
    audit_id = (response and header(response.headers, b"audit-id")) or b""
    line: dict[str, object] = {
        "cluster": cluster,
        "verb": info.verb,
        "resource": f"{info.resource}/{info.subresource}" if info.subresource else info.resource,
        "path": info.path[:1024],
        "user": user[:256].decode(errors="replace"),
        "status": status,
        "duration": round(seconds, 6),
        "audit_id": audit_id[:64].decode(errors="replace"),
        "cache": response.cache if response else "",
        "error": cause,
        "caller": caller_info.address.decode(),
        "caller_certificate": caller_info.identity.user if caller_info.identity else "",
        "caller_tls": caller_info.negotiated.tls,
        "caller_cipher": caller_info.negotiated.cipher,
        "caller_protocol": caller_info.negotiated.protocol,
        "member_tls": member.tls,
        "member_cipher": member.cipher,
        "member_protocol": member.protocol,
    }
    if response and response.verdict:
        line["verdict"] = response.verdict
        line["fields"] = [path[:MAX_TEXT] for path in response.fields[:MAX_FIELDS]]
    return line
