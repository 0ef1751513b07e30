"""Looks at members, for what traffic does not show: their version, and the TLS they could speak.

Only a request for the status starts one, so a gateway that nobody watches sends nothing. A look
has its own connections and counters, and carries no credential.
"""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

import structlog
from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from gateway.config.values import Server
from gateway.counters import Counters
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Negotiated
from gateway.members.diagnose import HandshakeResult, inspect_handshake
from gateway.members.dial import DialContext, Dialer
from gateway.members.version import VersionAnswer, version_request
from gateway.net.sockets import BufferingProtocol
from gateway.net.timing import Deadlines, TokenBucket
from gateway.plan.model import ClusterPlan, Plan
from gateway.tls.policy import ANYTHING, Policy
from gateway.tls.suites import BY_NAME, default_suites
from gateway.tls.versions import Version

log = structlog.get_logger()

FRESH_SECONDS = 300
AT_ONCE = 16
PER_SECOND = 25  # handshakes cost CPU that callers may need

_MODERN = Policy(Version.TLS1_2, Version.TLS1_3, default_suites(Version.TLS1_2), 0)
CERTIFICATE_CAUSES = (
    Cause.TLS_UNKNOWN_CA,
    Cause.TLS_EXPIRED,
    Cause.TLS_NAME,
    Cause.TLS_WEAK,
    Cause.TLS_CERTIFICATE,
)


@dataclass
class EndpointProbe:
    """What a look showed of one endpoint."""

    fault: str = ""
    rejected: bool = False  # the fault is its certificate's
    negotiated: Negotiated | None = None
    certificate: bytes = b""  # as DER
    kubernetes: str = ""
    kubernetes_fault: str = ""
    best: HandshakeResult = field(
        default_factory=HandshakeResult
    )  # its choice from a modern offer, if we asked


@dataclass
class MemberProbe:
    plan: ClusterPlan
    taken: float  # Unix time
    handshakes: int  # that traffic had finished by then; once it has more, its news is the later
    endpoint_probes: dict[str, EndpointProbe]  # by server


class MemberProbes:
    def __init__(self) -> None:
        self._probes: dict[str, MemberProbe] = {}
        self._waiting: dict[str, MemberProbe] = {}
        self._running: set[str] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._streams: set[str] = set()
        self._deadlines = Deadlines()
        self._pace = TokenBucket(PER_SECOND, burst=2 * AT_ONCE)

    def of(self, cluster: ClusterPlan) -> MemberProbe | None:
        """The latest look, if it was taken under these settings."""
        probe = self._probes.get(cluster.settings.name)
        if probe and (probe.plan is cluster or probe.plan == cluster):
            probe.plan = cluster  # so that the next comparison is quick
            return probe
        return None

    @property
    def pending(self) -> int:
        return len(self._running | self._waiting.keys())

    def keep_only(self, plan: Plan) -> None:
        for probes in (self._probes, self._waiting):
            for name in probes.keys() - plan.clusters.keys():
                del probes[name]

    async def refresh(self, plan: Plan, handshakes: Mapping[str, int], timeout: float) -> None:
        """Start the looks that are due, and wait this long for them. They go on afterwards."""
        self.keep_only(plan)
        self._streams = {each.cluster for each in plan.config.listeners if each.cluster}
        now = time.time()
        for name, cluster in plan.clusters.items():
            probe = self.of(cluster)
            if name not in self._running and not (probe and 0 <= now - probe.taken < FRESH_SECONDS):
                self._waiting[name] = MemberProbe(cluster, now, handshakes.get(name, 0), {})
        self._tasks = {task for task in self._tasks if not task.done()}
        for _ in range(min(AT_ONCE - len(self._tasks), len(self._waiting))):
            self._tasks.add(asyncio.create_task(self._work()))
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=timeout)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _work(self) -> None:
        while self._waiting:
            if not self._pace.take():
                await asyncio.sleep(AT_ONCE / PER_SECOND / 2)
                continue
            name = next(iter(self._waiting))
            probe = self._waiting.pop(name)
            self._running.add(name)
            try:
                for server in probe.plan.settings.server:
                    probe.endpoint_probes[str(server)] = await self._see(server, probe.plan)
            except Exception:  # one odd member must not end the looks at the others
                log.exception("cannot look at a member", cluster=name)
            finally:
                self._running.discard(name)
            self._probes[name] = dataclasses.replace(probe, taken=time.time())

    async def _see(self, server: Server, plan: ClusterPlan) -> EndpointProbe:
        dialer = Dialer(server, plan, DialContext(self._deadlines, Counters()))
        speaks_http = plan.settings.name not in self._streams
        endpoint_probe = EndpointProbe()
        try:
            buffered, negotiated = await dialer.dial(False, ["http/1.1"] if speaks_http else [])
        except Failure as failure:
            if not failure.cause.is_tls:
                return EndpointProbe(failure.message)
            endpoint_probe.best = seen = await inspect_handshake(
                dialer.connector, dialer.name, ANYTHING, self._deadlines
            )
            endpoint_probe.certificate = _der(seen.chain[0]) if seen.chain else b""
            endpoint_probe.rejected = failure.cause in CERTIFICATE_CAUSES
            if failure.cause is Cause.TLS_CLIENT_CERTIFICATE and plan.credential:
                endpoint_probe.kubernetes_fault = "it demands a client certificate"
            else:
                endpoint_probe.fault = failure.message
            return endpoint_probe

        endpoint_probe.negotiated, endpoint_probe.certificate = negotiated, dialer.certificate
        try:
            if speaks_http:
                answer = await _ask_version(buffered, server, plan.settings.health.timeout)
                endpoint_probe.kubernetes, endpoint_probe.kubernetes_fault = (
                    answer.version,
                    answer.fault,
                )
        finally:
            buffered.transport.close()
        capped = plan.settings.tls.max_version < Version.TLS1_3
        if capped or not is_modern(negotiated.cipher):
            endpoint_probe.best = await inspect_handshake(
                dialer.connector, dialer.name, _MODERN, self._deadlines
            )
        return endpoint_probe


def is_modern(suite: str) -> bool:
    return suite in BY_NAME and BY_NAME[suite].is_modern


def _der(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(Encoding.DER)


async def _ask_version(
    buffered: BufferingProtocol, server: Server, timeout: float
) -> VersionAnswer:
    answer = VersionAnswer()
    with contextlib.suppress(TimeoutError, ConnectionError):
        async with asyncio.timeout(timeout):
            if not buffered.lost:
                buffered.transport.write(version_request(server))
            while not answer.done:
                if not buffered.received:
                    await buffered.more()
                data, buffered.received = buffered.received, b""
                answer.feed(data)
    return answer
