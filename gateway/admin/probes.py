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
from gateway.http.messages import Hop
from gateway.http.stream import Failure
from gateway.members.diagnose import Glance, glance_at
from gateway.members.dial import Dialer, Surroundings
from gateway.members.version import VersionAnswer, version_request
from gateway.net.sockets import Parked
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
CERTIFICATE_CAUSES = ("tls_unknown_ca", "tls_expired", "tls_name", "tls_weak", "tls_certificate")


@dataclass
class Sight:
    """What a look showed of one endpoint."""

    fault: str = ""
    rejected: bool = False  # the fault is its certificate's
    hop: Hop | None = None
    certificate: bytes = b""  # as DER
    kubernetes: str = ""
    kubernetes_fault: str = ""
    best: Glance = field(default_factory=Glance)  # its choice from a modern offer, if we asked


@dataclass
class Look:
    plan: ClusterPlan
    taken: float  # Unix time
    handshakes: int  # that traffic had finished by then; once it has more, its news is the later
    sights: dict[str, Sight]  # by server


class Looks:
    def __init__(self) -> None:
        self._looks: dict[str, Look] = {}
        self._waiting: dict[str, Look] = {}
        self._running: set[str] = set()
        self._lookers: set[asyncio.Task[None]] = set()
        self._streams: set[str] = set()
        self._deadlines = Deadlines()
        self._pace = TokenBucket(PER_SECOND, burst=2 * AT_ONCE)

    def of(self, cluster: ClusterPlan) -> Look | None:
        """The latest look, if it was taken under these settings."""
        look = self._looks.get(cluster.settings.name)
        if look and (look.plan is cluster or look.plan == cluster):
            look.plan = cluster  # so that the next comparison is quick
            return look
        return None

    @property
    def pending(self) -> int:
        return len(self._running | self._waiting.keys())

    def keep_only(self, plan: Plan) -> None:
        for looks in (self._looks, self._waiting):
            for name in looks.keys() - plan.clusters.keys():
                del looks[name]

    async def refresh(self, plan: Plan, handshakes: Mapping[str, int], patience: float) -> None:
        """Start the looks that are due, and wait this long for them. They go on afterwards."""
        self.keep_only(plan)
        self._streams = {each.cluster for each in plan.config.listeners if each.cluster}
        now = time.time()
        for name, cluster in plan.clusters.items():
            look = self.of(cluster)
            if name not in self._running and not (look and 0 <= now - look.taken < FRESH_SECONDS):
                self._waiting[name] = Look(cluster, now, handshakes.get(name, 0), {})
        self._lookers = {task for task in self._lookers if not task.done()}
        for _ in range(min(AT_ONCE - len(self._lookers), len(self._waiting))):
            self._lookers.add(asyncio.create_task(self._work()))
        if self._lookers:
            await asyncio.wait(self._lookers, timeout=patience)

    async def close(self) -> None:
        for task in self._lookers:
            task.cancel()
        await asyncio.gather(*self._lookers, return_exceptions=True)

    async def _work(self) -> None:
        while self._waiting:
            if not self._pace.take():
                await asyncio.sleep(AT_ONCE / PER_SECOND / 2)
                continue
            name = next(iter(self._waiting))
            look = self._waiting.pop(name)
            self._running.add(name)
            try:
                for server in look.plan.settings.server:
                    look.sights[str(server)] = await self._see(server, look.plan)
            except Exception:  # one odd member must not end the looks at the others
                log.exception("cannot look at a member", cluster=name)
            finally:
                self._running.discard(name)
            self._looks[name] = dataclasses.replace(look, taken=time.time())

    async def _see(self, server: Server, plan: ClusterPlan) -> Sight:
        dialer = Dialer(server, plan, Surroundings(self._deadlines, Counters()))
        speaks_http = plan.settings.name not in self._streams
        sight = Sight()
        try:
            parked, hop = await dialer.dial(False, ["http/1.1"] if speaks_http else [])
        except Failure as failure:
            if not failure.cause.startswith("tls_"):
                return Sight(failure.message)
            sight.best = seen = await glance_at(dialer.path, dialer.name, ANYTHING, self._deadlines)
            sight.certificate = _der(seen.chain[0]) if seen.chain else b""
            sight.rejected = failure.cause in CERTIFICATE_CAUSES
            if failure.cause == "tls_client_certificate" and plan.credential:
                sight.kubernetes_fault = "it demands a client certificate"
            else:
                sight.fault = failure.message
            return sight

        sight.hop, sight.certificate = hop, dialer.certificate
        try:
            if speaks_http:
                answer = await _ask_version(parked, server, plan.settings.health.timeout)
                sight.kubernetes, sight.kubernetes_fault = answer.version, answer.fault
        finally:
            parked.transport.close()
        capped = plan.settings.tls.max_version < Version.TLS1_3
        if capped or not is_modern(hop.cipher):
            sight.best = await glance_at(dialer.path, dialer.name, _MODERN, self._deadlines)
        return sight


def is_modern(suite: str) -> bool:
    return suite in BY_NAME and BY_NAME[suite].is_modern


def _der(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(Encoding.DER)


async def _ask_version(parked: Parked, server: Server, timeout: float) -> VersionAnswer:
    answer = VersionAnswer()
    with contextlib.suppress(TimeoutError, ConnectionError):
        async with asyncio.timeout(timeout):
            if not parked.lost:
                parked.transport.write(version_request(server))
            while not answer.done:
                if not parked.received:
                    await parked.more()
                data, parked.received = parked.received, b""
                answer.feed(data)
    return answer
