"""What is recorded of each exchange: metrics, the access log, and the cluster's last error.

Exchanges are recorded in small batches. Between two requests this code drops out of the processor's
caches, which costs more than the work itself.
"""

import time
from bisect import bisect_left

import structlog

from gateway.counters import DURATION_BUCKETS, Counters
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Response
from gateway.kube.api.request_info import RequestInfo
from gateway.log import LineWriter
from gateway.net.timing import Deadlines
from gateway.proxy.access_log import request_line
from gateway.proxy.cluster import ServedCluster
from gateway.proxy.observed import Observed
from gateway.proxy.recent_writes import MAX_TEXT

log = structlog.get_logger()

MAX_FIELD_SERIES = 1000  # beyond these, fields are counted as "other"
BATCH_EXCHANGES = 32
MAX_KEPT_BYTES = 64 * 1024  # an exchange that waits for its batch is not charged to the budget


class Observer:
    def __init__(self, counters: Counters, deadlines: Deadlines) -> None:
        self.access_log: LineWriter | None = None
        self._counters = counters
        self._deadlines = deadlines
        self._ended: list[tuple[Observed, float, int, str]] = []  # when, status and cause

    def failed(self, cluster: ServedCluster, failure: Failure) -> None:
        """For a request. What its caller did wrong is in the access log alone."""
        if failure.status >= 500 or failure.status == 429:
            _report("request failed", cluster, failure)

    def stream_failed(self, cluster: ServedCluster, failure: Failure) -> None:
        """For a connection of mode stream, whose caller cannot be told why."""
        self._counters.failures[cluster.name, failure.cause] += 1
        _report("stream failed", cluster, failure)

    def ended(self, exchange: Observed, failure: Failure | None) -> None:
        waiting, request, response = self._ended, exchange.request, exchange.response
        status = response.status if response else failure.status if failure else 0
        waiting.append((exchange, time.monotonic(), status, failure.cause if failure else ""))
        kept = request.head_bytes + len(request.body) + (len(response.body) if response else 0)
        if len(waiting) >= BATCH_EXCHANGES or kept > MAX_KEPT_BYTES:
            self.flush()
        elif len(waiting) == 1:
            self._deadlines.set(self, 0)

    def expire(self) -> None:
        self.flush()

    def flush(self) -> None:
        """Record the exchanges that have ended. Whoever reads the counters calls this first."""
        batch, self._ended, lines = self._ended, [], []
        counters, clock_offset = self._counters, time.time() - time.monotonic()
        for exchange, ended_at, status, cause in batch:
            cluster, response = exchange.cluster, exchange.response
            name = cluster.name if cluster else ""
            seconds = ended_at - exchange.began
            microseconds = int(seconds * 1e6)
            counters.requests[name, exchange.info.verb, status] += 1
            if not exchange.request.long_lived:
                counters.durations[name, bisect_left(DURATION_BUCKETS, seconds)] += 1
                counters.duration_microseconds[(name,)] += microseconds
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
                when = ended_at + clock_offset
                lines.append(request_line(exchange, when, name, status, microseconds, cause))
        if lines and self.access_log:
            self.access_log(lines)

    def _count_verdict(self, cluster: ServedCluster, info: RequestInfo, response: Response) -> None:
        name, verdict, by_field = cluster.name, response.verdict, self._counters.verdict_fields
        self._counters.verdicts[name, verdict] += 1
        for path in response.fields:
            labels = (name, verdict, path[:MAX_TEXT])
            has_room = labels in by_field or len(by_field) < MAX_FIELD_SERIES
            by_field[labels if has_room else ("", verdict, "other")] += 1
        cluster.recent_writes.note(info, response.object_name, verdict, response.fields)


def _report(event: str, cluster: ServedCluster, failure: Failure) -> None:
    if failure.status >= 500 and failure.cause is not Cause.OVERLOAD:
        cluster.last_error = time.time(), failure.message
    side, cause = failure.side, failure.cause
    log.warning(event, cluster=cluster.name, side=side, cause=cause, reason=failure.message)
