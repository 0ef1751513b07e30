"""What is known of each member: the workers' reports added up, and the last probe's results."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from gateway.admin.probes import (
    CERTIFICATE_CAUSES,
    EndpointProbe,
    MemberProbe,
    MemberProbes,
    is_modern,
)
from gateway.credentials.cache import PluginCache
from gateway.credentials.credential import Credential
from gateway.http.messages import Negotiated
from gateway.plan.model import ClusterPlan, Plan
from gateway.proxy.recent_writes import RecentWrite
from gateway.proxy.reports import ClusterReport, EndpointReport, Report
from gateway.tls.versions import Version

_WORST_LAST = ("unknown", "up", "unready", "down", "silent")
_NOT_PROBED = EndpointProbe()


@dataclass(slots=True)
class KnownEndpoint:
    server: str
    health: str = "unknown"
    fault: str = ""
    connections: int = 0
    negotiated: Negotiated | None = None
    certificate: bytes = b""  # as DER
    rejected: bool = False  # the fault is its certificate's


@dataclass(slots=True)
class KnownMember:
    plan: ClusterPlan
    endpoints: list[KnownEndpoint]
    probe: MemberProbe | None
    reports: list[ClusterReport]
    credential: Credential | None  # with its exec plug-in's latest answer
    credential_fault: str

    @property
    def health(self) -> str:
        known = {endpoint.health for endpoint in self.endpoints} - {"unknown"}
        if "up" in known:
            return "up" if len(known) == 1 else "degraded"
        return "unready" if "unready" in known else "down" if known else "unknown"

    @property
    def endpoint_probes(self) -> list[EndpointProbe]:
        return list(self.probe.endpoint_probes.values()) if self.probe else []

    @property
    def kubernetes(self) -> str:
        """Where anonymous access is off, a caller's request may have shown it."""
        seen = [endpoint_probe.kubernetes for endpoint_probe in self.endpoint_probes] + [
            each.version for each in self.reports
        ]
        return next(filter(None, seen), "")

    @property
    def last_error(self) -> tuple[float, str] | None:
        return max(filter(None, (each.last_error for each in self.reports)), default=None)

    @property
    def last_held_back(self) -> tuple[float, str] | None:
        return max(filter(None, (each.last_held_back for each in self.reports)), default=None)

    @property
    def recent_writes(self) -> list[RecentWrite]:
        """The newest first, with each worker's repeats of a write added up."""
        merged: dict[RecentWrite, RecentWrite] = {}
        writes = (write for report in self.reports for write in report.recent_writes)
        for write in sorted(writes, key=lambda each: -each.last_time):
            key = replace(write, count=0, last_time=0)
            newer = merged.get(key)
            merged[key] = replace(newer, count=newer.count + write.count) if newer else write
        return list(merged.values())

    @property
    def hints(self) -> list[str]:
        """Where the member supports better TLS than its policy allows."""
        return list(dict.fromkeys(filter(None, map(self._hint, self.endpoint_probes))))

    def _hint(self, endpoint_probe: EndpointProbe) -> str:
        tls, negotiated, best = (
            self.plan.settings.tls,
            endpoint_probe.negotiated,
            endpoint_probe.best,
        )
        if best.version and best.version > tls.max_version:
            what = f"the member supports TLS {best.version}, and its policy stops at"
            return f"{what} {tls.max_version}; raise or remove tls.maxVersion"
        if negotiated and not is_modern(negotiated.cipher) and is_modern(best.suite):
            what = f"the member supports {best.suite}, and its policy leads to {negotiated.cipher}"
            return f"{what}; remove tls.cipherSuites"
        all_newer = all(
            each.negotiated and each.negotiated.tls >= Version.TLS1_2
            for each in self.endpoint_probes
        )
        if tls.min_version < Version.TLS1_2 and all_newer:
            return f"the member no longer needs TLS {tls.min_version}; remove tls.minVersion"
        return ""


def finished_handshakes(reports: Sequence[Report]) -> Counter[str]:
    finished: Counter[str] = Counter()
    for report in reports:
        for (cluster, side, _, result), count in report.counters.handshakes.items():
            if side == "member" and result == "ok":
                finished[str(cluster)] += count
    return finished


def known_members(
    plan: Plan, reports: Sequence[Report], probes: MemberProbes, plugins: PluginCache
) -> Iterator[KnownMember]:
    handshakes = finished_handshakes(reports)
    for name, cluster in plan.clusters.items():
        probe = probes.of(cluster)
        theirs = [report.clusters[name] for report in reports if name in report.clusters]
        endpoints = []
        for server in map(str, cluster.settings.server):
            endpoint = _from_traffic(
                server, [e for each in theirs for e in each.endpoints if e.server == server]
            )
            if probe:
                is_later = probe.handshakes == handshakes[name]
                _fill_in(endpoint, probe.endpoint_probes.get(server, _NOT_PROBED), is_later)
            endpoints.append(endpoint)
        credential, fault = plugins.latest(cluster.credential)
        fault = cluster.credential_fault or fault
        yield KnownMember(cluster, endpoints, probe, theirs, credential, fault)


def _from_traffic(server: str, reports: list[EndpointReport]) -> KnownEndpoint:
    known = KnownEndpoint(server)
    for report in reports:
        known.connections += report.connections
        if _WORST_LAST.index(report.health) > _WORST_LAST.index(known.health):
            known.health, known.fault = report.health, report.fault
            known.rejected = report.cause in CERTIFICATE_CAUSES
        if report.negotiated and (report.connections or not known.negotiated):
            known.negotiated, known.certificate = report.negotiated, report.certificate
    if known.rejected:
        known.certificate = b""  # that is the last one accepted
    return known


def _fill_in(known: KnownEndpoint, endpoint_probe: EndpointProbe, is_later: bool) -> None:
    if known.health == "unknown" or (known.health == "up" and is_later):
        if endpoint_probe.fault or endpoint_probe.certificate:
            known.health, known.fault = (
                "down" if endpoint_probe.fault else "up",
                endpoint_probe.fault,
            )
            known.rejected = endpoint_probe.rejected
            known.certificate = endpoint_probe.certificate or known.certificate
        known.negotiated = known.negotiated or endpoint_probe.negotiated
    elif known.rejected == endpoint_probe.rejected and not known.certificate:
        # A fault that traffic has shown wins over the probe, since requests are routed by it.
        known.certificate = endpoint_probe.certificate
