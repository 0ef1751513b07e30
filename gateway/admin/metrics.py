"""The workers' reports as Prometheus metrics.

Every label takes its values from the configuration, a certificate or a short fixed list, never
from a request, so a caller cannot add series.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.metrics_core import Metric
from prometheus_client.process_collector import ProcessCollector

from gateway import __version__
from gateway.admin.inventory import CertificateRecord
from gateway.admin.view import View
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


def collect(
    view: View, reports: list[Report], inventory: list[CertificateRecord]
) -> Iterator[Metric]:
    total = Counters()
    for report in reports:
        total.add(report.counters)
    yield from _counters(view, total)
    yield _durations(total)
    yield from _gauges(view, reports)
    yield from _certificates(inventory)
    yield from _processes(reports)


def _counters(view: View, total: Counters) -> Iterator[Metric]:
    reloads: dict[Labels, float] = {(key,): view.reloads[key] for key in ("ok", "failed")}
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
        ("reloads", "Reloads of the configuration.", "result", reloads),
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


def _gauges(view: View, reports: list[Report]) -> Iterator[Metric]:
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
    yield family(GaugeMetricFamily, "endpoint_up", "Whether it is well.", "cluster server", up)
    yield family(GaugeMetricFamily, "build_info", "Always 1.", "version", {(__version__,): 1})
    for name, meaning, value in (
        ("caller_connections", "Open now.", sum(report.connections for report in reports)),
        ("tasks", "The workers' asyncio tasks.", sum(report.tasks for report in reports)),
        ("workers", "Workers that are serving.", sum(bool(report.pid) for report in reports)),
        ("clusters", "Clusters that are served.", len(view.plan.clusters)),
        ("rejected_clusters", "Karmada's clusters that are not.", len(view.plan.rejected)),
        ("ready", "Whether /readyz passes.", not view.unready()),
        ("last_reload_successful", "Whether the files are in force.", not view.reload_error),
        ("stale_files", "Bad on disk, and kept as last good.", len(view.files.faults())),
    ):
        yield GaugeMetricFamily(f"skewgate_{name}", meaning, value=value)
    if view.karmada:
        synced = bool(view.karmada.status()["synced"])
        yield GaugeMetricFamily("skewgate_karmada_synced", "Whether it is heard.", value=synced)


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
