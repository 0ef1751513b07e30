"""The workers' reports as Prometheus metrics.

Every label takes its values from the configuration, a certificate or a short fixed list, never
from a request, so a caller cannot add series. The exception is the `field` of a write, whose
number of values the workers limit.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from itertools import accumulate
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.process_collector import ProcessCollector

from gateway import __version__
from gateway.admin.inventory import CertificateRecord
from gateway.admin.view import GatewayView
from gateway.counters import DURATION_BUCKETS, Counters, Labels
from gateway.proxy.reports import Report


def family(
    kind: type[CounterMetricFamily] | type[GaugeMetricFamily],
    name: str,
    meaning: str,
    labels: str,
    values: Mapping[Labels, float],
) -> Metric:
    """`labels` names the last parts of each key, with spaces between."""
    names = labels.split()
    metric = kind(f"skewgate_{name}", meaning, labels=names)
    for key, value in values.items():
        metric.add_metric([str(part) for part in key[len(key) - len(names) :]], value)
    return metric


def of_gateway(view: GatewayView) -> Iterator[Metric]:
    reloads: dict[Labels, float] = {(key,): view.reloads[key] for key in ("ok", "failed")}
    yield family(CounterMetricFamily, "reloads", "Reloads of the configuration.", "result", reloads)
    yield family(GaugeMetricFamily, "build_info", "Always 1.", "version", {(__version__,): 1})
    yield _gauge("clusters", "Clusters that are served.", len(view.plan.clusters))
    yield _gauge("rejected_clusters", "Clusters that cannot be served.", len(view.plan.rejected))
    yield _gauge("ready", "Whether /readyz passes.", not view.unready())
    yield _gauge("last_reload_successful", "Whether the files are in force.", not view.reload_error)
    yield _gauge("stale_files", "Bad on disk, and kept as last good.", len(view.files.faults()))
    if view.karmada:
        status = view.karmada.status()
        yield _gauge("karmada_synced", "Whether its Clusters are being followed.", status["synced"])
        problems: dict[Labels, float] = {
            (cluster, problem["code"]): 1
            for cluster, found in status["problems"].items()
            for problem in found
        }
        yield family(GaugeMetricFamily, "karmada_problems", "Always 1.", "cluster code", problems)
        yield from _audits(view.karmada.audits())


def _audits(audits: Mapping[str, Mapping[str, Any]]) -> Iterator[Metric]:
    """A cluster with no audit has no series, since a zero would read as clean."""
    counts: dict[Labels, float] = {
        (cluster, finding): audit[finding]
        for cluster, audit in audits.items()
        for finding in audit.keys() - {"checkedAt", "release"}
    }
    meaning = "The counts of a member's last audit."
    yield family(GaugeMetricFamily, "audit_findings", meaning, "cluster finding", counts)
    times: dict[Labels, float] = {
        (cluster,): datetime.fromisoformat(audit["checkedAt"]).timestamp()
        for cluster, audit in audits.items()
    }
    meaning = "When a member was last audited."
    yield family(GaugeMetricFamily, "audit_timestamp_seconds", meaning, "cluster", times)


def of_reports(reports: list[Report], inventory: list[CertificateRecord]) -> Iterator[Metric]:
    total = Counters()
    for report in reports:
        total.add(report.counters)
    yield from _counters(total)
    yield _durations(total)
    yield from _gauges(reports)
    yield from _memory(reports)
    yield from _certificates(inventory)
    yield from _processes(reports)


def _gauge(name: str, meaning: str, value: float) -> Metric:
    return GaugeMetricFamily(f"skewgate_{name}", meaning, value=value)


def _counters(total: Counters) -> Iterator[Metric]:
    # Exported from the start, or increase() would miss the first refusals.
    total.refused_connections.setdefault(("",), 0)
    for name, meaning, labels, values in (
        ("requests", "Finished requests.", "cluster verb code", total.requests),
        (
            "failures",
            "Requests that the gateway refused or broke.",
            "cluster cause",
            total.failures,
        ),
        ("retries", "Requests tried on another connection.", "cluster", total.retries),
        ("discovery_cache", "Discovery answers.", "cluster result", total.cache),
        ("tls_handshakes", "TLS handshakes.", "cluster side version result", total.handshakes),
        ("refused_connections", "Callers over the limit.", "", total.refused_connections),
        ("dropped_log_lines", "Lines that stderr did not take.", "", total.dropped_log_lines),
        ("closed_connections", "Callers that broke a limit.", "reason", total.closed_connections),
        ("held_back", "Requests over their share.", "cluster caller action", total.held_back),
        ("memory_shed", "Steps taken under memory pressure.", "cluster step", total.shed),
        (
            "write_verdicts",
            "Writes that did not suit the member.",
            "cluster verdict",
            total.verdicts,
        ),
        (
            "write_fields",
            "The fields they were about.",
            "cluster verdict field",
            total.verdict_fields,
        ),
    ):
        yield family(CounterMetricFamily, name, meaning, labels, values)


def _durations(total: Counters) -> Metric:
    meaning = "How long requests took. Watches, logs and tunnels are left out."
    metric = HistogramMetricFamily("skewgate_request_duration_seconds", meaning, labels=["cluster"])
    bounds = [*map(str, DURATION_BUCKETS), "+Inf"]
    for (cluster,), microseconds in total.duration_microseconds.items():
        counts = accumulate(total.durations[cluster, index] for index in range(len(bounds)))
        metric.add_metric(
            [str(cluster)], list(zip(bounds, counts, strict=True)), microseconds / 1e6
        )
    return metric


def _gauges(reports: list[Report]) -> Iterator[Metric]:
    running: Counter[Labels] = Counter()
    connections: Counter[Labels] = Counter()
    up: dict[Labels, float] = {}
    for report in reports:
        for labels, count in report.running.items():
            running[labels] += count
        for name, cluster in report.clusters.items():
            for endpoint in cluster.endpoints:
                connections[(name,)] += endpoint.connections
                if endpoint.health != "unknown":
                    key = (name, endpoint.server)
                    up[key] = min(up.get(key, 1), endpoint.health == "up")

    yield family(GaugeMetricFamily, "in_flight", "Running now.", "cluster kind", running)
    yield family(GaugeMetricFamily, "member_connections", "Open now.", "cluster", connections)
    yield family(GaugeMetricFamily, "endpoint_up", "Whether it is healthy.", "cluster server", up)
    yield _gauge("caller_connections", "Open now.", sum(each.connections for each in reports))
    yield _gauge("tasks", "The workers' asyncio tasks.", sum(each.tasks for each in reports))
    yield _gauge("workers", "Workers that are serving.", sum(bool(each.pid) for each in reports))


def _memory(reports: list[Report]) -> Iterator[Metric]:
    budgets = [report.memory for report in reports]
    used: Counter[Labels] = Counter({("",): 0})
    for budget in budgets:
        used.update({(cluster,): size for cluster, size in budget.by_cluster.items()})
    yield family(GaugeMetricFamily, "memory_used_bytes", "Charged to the budget.", "cluster", used)
    yield _gauge("memory_limit_bytes", "The memory budget.", sum(each.limit for each in budgets))
    yield _gauge(
        "memory_waiting", "Work that waits for room.", sum(each.waiting for each in budgets)
    )


def _certificates(inventory: list[CertificateRecord]) -> Iterator[Metric]:
    expiry: dict[Labels, float] = {}
    states: dict[Labels, float] = {}
    for record in inventory:
        info = record.info
        who = (info.subject, info.sha256[:16]) if info else ("", "")
        labels = (record.role, record.cluster, record.source, *who)
        states[(*labels, record.state, record.reason)] = 1
        if info:
            expiry[labels] = info.certificate.not_valid_after_utc.timestamp()

    names = "role cluster source subject fingerprint"
    yield family(
        GaugeMetricFamily, "certificate_info", "Always 1.", f"{names} state reason", states
    )
    yield family(
        GaugeMetricFamily, "certificate_expiry_timestamp_seconds", "Unix time.", names, expiry
    )


def _processes(reports: list[Report]) -> Iterator[Metric]:
    """The usual process metrics, added up over the workers."""
    wanted = ("process_cpu_seconds", "process_resident_memory_bytes", "process_open_fds")
    summed: dict[str, Metric] = {}
    for pid in filter(None, (report.pid for report in reports)):
        for metric in ProcessCollector(pid=pid.__int__, registry=None).collect():
            if (
                metric.name in wanted
                and (first := summed.setdefault(metric.name, metric)) is not metric
            ):
                value = first.samples[0].value + metric.samples[0].value
                first.samples[0] = first.samples[0]._replace(value=value)
    yield from summed.values()
