"""A worker's report, for the admin port."""

from collections import Counter
from dataclasses import dataclass, field

from gateway.counters import Counters
from gateway.http.messages import Negotiated
from gateway.members.endpoint import Endpoint
from gateway.net.budget import MemoryReport
from gateway.proxy.cluster import ServedCluster
from gateway.proxy.recent_writes import RecentWrite
from gateway.text import printable


@dataclass(frozen=True)
class EndpointReport:
    server: str
    health: str  # unknown, up, unready, down or silent
    fault: str
    connections: int
    negotiated: Negotiated | None  # of the latest handshake
    certificate: bytes  # likewise, as DER; empty before the first
    cause: str = ""  # of the fault, as in Failure


@dataclass(frozen=True)
class ClusterReport:
    endpoints: list[EndpointReport]
    version: str  # of Kubernetes, if a request has needed it
    last_error: tuple[float, str] | None  # Unix time, and the message
    recent_writes: tuple[RecentWrite, ...] = ()  # the newest first
    last_held_back: tuple[float, str] | None = None  # Unix time, and the caller


@dataclass(frozen=True)
class Report:
    counters: Counters
    connections: int = 0  # from callers
    tasks: int = 0
    running: Counter[tuple[str, str]] = field(default_factory=Counter)  # by cluster and Work.kind
    clusters: dict[str, ClusterReport] = field(default_factory=dict)
    pid: int | None = None  # None: what workers that have died had counted
    memory: MemoryReport = field(default_factory=MemoryReport)


def report_cluster(cluster: ServedCluster) -> ClusterReport:
    endpoints = [_report_endpoint(endpoint) for endpoint in cluster.member.endpoints]
    held_back = cluster.member.admission.last_held_back
    return ClusterReport(
        endpoints,
        cluster.streaming_lists.version,
        cluster.last_error,
        cluster.recent_writes.newest_first(),
        (held_back[0], printable(str(held_back[1]))) if held_back else None,
    )


def _report_endpoint(endpoint: Endpoint) -> EndpointReport:
    dialer = endpoint.dialer
    health = endpoint.health.name.lower() if dialer.negotiated or endpoint.fault else "unknown"
    connections = sum(len(pool.connections) for pool in endpoint.pools.values())
    return EndpointReport(
        str(dialer.server),
        health,
        endpoint.fault,
        connections,
        dialer.negotiated,
        dialer.certificate,
        endpoint.cause,
    )
