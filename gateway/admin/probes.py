"""Probes of members, for what traffic does not show: their version, and the TLS they could speak.

Only a request for the status starts a probe, so a gateway that nobody watches sends nothing. A
probe has its own connections and counters, and carries no credential.
"""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import Mapping
from dataclasses import dataclass, field

import structlog
from cryptography.hazmat.primitives.serialization import Encoding

from gateway.config.values import Server
from gateway.counters import Counters
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Negotiated
from gateway.members.dial import DialContext, Dialer
from gateway.members.inspection import HandshakeResult, Inspector, receive, send
from gateway.members.version import VersionAnswer, version_request
from gateway.net.sockets import BufferingProtocol
from gateway.net.timing import Deadlines, TokenBucket
from gateway.plan.advice import advise
from gateway.plan.model import ClusterPlan, Plan
from gateway.tasks import spawn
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
    """What a probe found at one endpoint."""

    fault: str = ""
    rejected: bool = False  # its certificate is the fault
    negotiated: Negotiated | None = None
    certificate: bytes = b""  # as DER
    kubernetes: str = ""
    kubernetes_fault: str = ""
    best: HandshakeResult = field(default_factory=HandshakeResult)  # from a wider offer, if made


@dataclass
class MemberProbe:
    plan: ClusterPlan
    taken: float  # Unix time
    handshakes: int  # that traffic had made by then; with more, traffic is the newer source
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
        """The latest probe, if it was made under these settings."""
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
        """Start the probes that are due, and wait this long for them. They go on afterwards."""
        self.keep_only(plan)
        self._streams = {name for each in plan.config.listeners if (name := each.streamed_cluster)}
        now = time.time()
        for name, cluster in plan.clusters.items():
            probe = self.of(cluster)
            if name not in self._running and not (probe and 0 <= now - probe.taken < FRESH_SECONDS):
                self._waiting[name] = MemberProbe(cluster, now, handshakes.get(name, 0), {})
        self._tasks = {task for task in self._tasks if not task.done()}
        for _ in range(min(AT_ONCE - len(self._tasks), len(self._waiting))):
            self._tasks.add(spawn("member probes", self._work()))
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
                    found = await self._probe_endpoint(server, probe.plan)
                    probe.endpoint_probes[str(server)] = found
            except Exception:  # one odd member must not stop the probes of the others
                log.exception("cannot probe a member", cluster=name)
            finally:
                self._running.discard(name)
            self._probes[name] = dataclasses.replace(probe, taken=time.time())

    async def _probe_endpoint(self, server: Server, plan: ClusterPlan) -> EndpointProbe:
        """Connect as traffic would, and inspect further where that shows too little."""
        dialer = Dialer(server, plan, DialContext(self._deadlines, Counters()))
        inspector = Inspector(dialer.connector, dialer.name)
        speaks_http = plan.settings.name not in self._streams
        try:
            connection, negotiated = await dialer.dial(False, ["http/1.1"] if speaks_http else [])
        except Failure as failure:
            return await _probe_failed_endpoint(inspector, plan, advise(plan.settings, failure))

        probe = EndpointProbe(negotiated=negotiated, certificate=dialer.certificate)
        try:
            if speaks_http:
                answer = await _ask_version(connection, server, plan.settings.health.timeout)
                probe.kubernetes, probe.kubernetes_fault = answer.version, answer.fault
        finally:
            connection.transport.close()
        if plan.settings.tls.max_version < Version.TLS1_3 or not is_modern(negotiated.cipher):
            probe.best = await inspector.offer(_MODERN)
        return probe


async def _probe_failed_endpoint(
    inspector: Inspector, plan: ClusterPlan, failure: Failure
) -> EndpointProbe:
    if not failure.cause.is_tls:
        return EndpointProbe(failure.message)
    best = await inspector.offer(ANYTHING)
    probe = EndpointProbe(best=best, rejected=failure.cause in CERTIFICATE_CAUSES)
    probe.certificate = best.chain[0].public_bytes(Encoding.DER) if best.chain else b""
    if failure.cause is Cause.TLS_CLIENT_CERTIFICATE and plan.credential:
        probe.kubernetes_fault = "it demands a client certificate"  # which traffic would send
    else:
        probe.fault = failure.message
    return probe


def is_modern(suite: str) -> bool:
    return suite in BY_NAME and BY_NAME[suite].is_modern


async def _ask_version(
    connection: BufferingProtocol, server: Server, timeout: float
) -> VersionAnswer:
    answer = VersionAnswer()
    with contextlib.suppress(TimeoutError, ConnectionError):
        async with asyncio.timeout(timeout):
            send(connection, version_request(server))
            while not answer.done:
                answer.feed(await receive(connection))
    return answer
