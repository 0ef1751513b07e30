"""TLS connections to one endpoint, verified under its cluster's policy."""

import asyncio
import contextlib
import functools
import ssl
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import TypeVar

import structlog
from cryptography import x509

from gateway.config.values import Server, is_ip
from gateway.counters import Counters
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Negotiated
from gateway.members.connector import Connector
from gateway.members.descriptors import Descriptors
from gateway.members.diagnose import diagnose
from gateway.net.budget import UNLIMITED, Budget
from gateway.net.pacing import ReadPacer
from gateway.net.sockets import BufferingProtocol
from gateway.net.timing import Deadlines
from gateway.net.transports import READ_BYTES
from gateway.plan.model import ClusterPlan
from gateway.tasks import spawn
from gateway.tls import certificates, explain
from gateway.tls.explain import Explanation
from gateway.tls.layer import read_negotiated
from gateway.tls.policy import client_context

log = structlog.get_logger()

DIALS_PER_TURN = 8  # of the event loop, to all members together
DIAGNOSIS_SECONDS = 5  # how long one diagnosis explains further failures of its kind
SLOW_CONTEXT_SECONDS = 300  # how long the fast context is skipped after it refused a chain
DIAGNOSIS_WAIT_SECONDS = 2  # and never beyond timeouts.connect

T = TypeVar("T")

# Clusters with the same policy and CA share a context, and the system's roots are read once.
_shared_context = functools.lru_cache(maxsize=256)(client_context)


@dataclass
class DialContext:
    """What all members of one worker share."""

    deadlines: Deadlines
    counters: Counters
    budget: Budget = UNLIMITED.budget
    own_certificates: frozenset[bytes] = frozenset()  # that our CA issued to us, as DER
    descriptors: Descriptors = field(default_factory=Descriptors)
    pacer: ReadPacer = field(default_factory=ReadPacer)
    read_buffer: memoryview = field(default_factory=lambda: memoryview(bytearray(READ_BYTES)))
    dial_gate: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(DIALS_PER_TURN))


class Undiagnosed(Failure):
    """A failed handshake whose cause is being looked for in the background."""

    def __init__(
        self, so_far: Failure, diagnosis: asyncio.Task[Failure], wait_until: float
    ) -> None:
        super().__init__(so_far.message, cause=so_far.cause, unprocessed=True, public=so_far.public)
        self.diagnosis = diagnosis
        self.wait_until = wait_until

    def when_diagnosed(self, then: Callable[[Failure], None]) -> None:
        def call_back(task: asyncio.Task[Failure]) -> None:
            if not task.cancelled():
                then(task.result())

        self.diagnosis.add_done_callback(call_back)


async def explained(failure: Failure) -> Failure:
    """For a request that has no endpoint left to try: the diagnosis, if it comes quickly."""
    if isinstance(failure, Undiagnosed):
        await asyncio.wait([failure.diagnosis], timeout=max(0, failure.wait_until - monotonic()))
        if failure.diagnosis.done() and not failure.diagnosis.cancelled():
            return failure.diagnosis.result()
    return failure


class Dialer:
    def __init__(self, server: Server, plan: ClusterPlan, dial_context: DialContext) -> None:
        self.server = server
        self.connector = Connector(server, plan)
        self.name = plan.settings.tls.server_name or server.host
        self.negotiated: Negotiated | None = None  # of the latest handshake
        self.certificate = b""  # likewise, as DER
        self.key_pair = plan.credential.key_pair if plan.credential else None  # our own
        self._plan = plan
        self._fast_from = 0.0
        self._dial_context = dial_context
        self._diagnosis: tuple[object, float, asyncio.Task[Failure]] | None = None
        # OpenSSL never compares an address with the common name, so then we do.
        self._checks_name = plan.settings.tls.allow_common_name and is_ip(self.name)

    def context(self, privileged: bool, alpn: Sequence[str]) -> ssl.SSLContext:
        tls = self._plan.settings.tls
        try:
            return _shared_context(
                tls.policy,
                self._plan.trust,
                verify=not tls.insecure_skip_verify,
                check_name=not self._checks_name,
                allow_common_name=tls.allow_common_name,
                identity=self.key_pair if privileged else None,
                alpn=tuple(alpn),
                fast=monotonic() >= self._fast_from,
            )
        except ssl.SSLError as error:
            what = f"our client certificate is unusable ({explain.reason_of(error)})"
            message = f"{what}; replace it, or lower tls.securityLevel"
            raise Failure(message, cause=Cause.CLIENT_CERTIFICATE, unprocessed=True) from None

    async def dial(
        self, privileged: bool, alpn: Sequence[str], *, wait_for_diagnosis: bool = True
    ) -> tuple[BufferingProtocol, Negotiated]:
        """Raises Failure, which may be Undiagnosed unless it is to `wait_for_diagnosis`."""

        async def handshake(connected: Callable[[], None]) -> BufferingProtocol:
            return await self.connector.open(self.context(privileged, alpn), self.name, connected)

        try:
            buffered = await self.run_handshake(handshake, privileged)
        except Undiagnosed as failure:
            if wait_for_diagnosis:
                raise await asyncio.shield(failure.diagnosis) from None
            raise
        try:
            tls = buffered.transport.get_extra_info("ssl_object")
            if tls.version() is None:  # an alert has followed a TLS 1.3 handshake already
                sent_one = self.sends_certificate(privileged)
                raise self.refusal(explain.client_certificate_wanted(sent_one=sent_one))
            return buffered, self.accept(tls)
        except Failure:
            buffered.transport.abort()
            raise

    async def run_handshake(
        self, handshake: Callable[[Callable[[], None]], Awaitable[T]], privileged: bool
    ) -> T:
        """Run a handshake within timeouts.connect, and turn its errors into a Failure."""
        async with self._dial_context.dial_gate:  # held for one turn of the loop, to pace dials
            await asyncio.sleep(0)
        seconds = self._plan.settings.timeouts.connect
        connected, deadline = asyncio.Event(), monotonic() + seconds
        try:
            async with asyncio.timeout(seconds):
                return await self._verified(lambda: handshake(connected.set))
        except TimeoutError:
            what = "answer the TLS handshake" if connected.is_set() else "take the connection"
            if connected.is_set():
                self._count("none", "timeout")
            self.connector.resolver.invalidate()
            fix = "check `server` and that its port speaks TLS, or raise timeouts.connect"
            what = f"did not {what} in {seconds:g}s; {fix}"
            message, public = f"{self.server} {what}", f"the member {what}"
            raise Failure(
                message, 504, cause=Cause.TIMEOUT, unprocessed=True, public=public
            ) from None
        except OSError as error:
            raise self._diagnose(error, privileged, deadline) from None

    async def _verified(self, handshake: Callable[[], Awaitable[T]]) -> T:
        """The fast context refuses a few chains that Go accepts, so a refusal gets a second try."""
        if self._plan.trust and monotonic() >= self._fast_from:
            with contextlib.suppress(ssl.SSLCertVerificationError):
                return await handshake()
            self._fast_from = monotonic() + SLOW_CONTEXT_SECONDS
        return await handshake()

    def accept(self, tls: ssl.SSLObject) -> Negotiated:
        """The checks that OpenSSL leaves to us, on a finished handshake. Raises Failure."""
        certificate = tls.getpeercert(binary_form=True) or b""
        if certificate in self._dial_context.own_certificates:
            raise self.refusal(explain.leads_back())
        if self._checks_name and not self._plan.settings.tls.insecure_skip_verify:
            leaf = x509.load_der_x509_certificate(certificate)
            names = certificates.alternative_names(leaf) or [certificates.common_name(leaf)]
            if self.name not in names:
                raise self.refusal(explain.explain_name(leaf, self.name))
        self.negotiated, self.certificate = read_negotiated(tls), certificate
        self._count(self.negotiated.tls, "ok")
        return self.negotiated

    def refusal(self, why: Explanation, error: OSError | None = None) -> Failure:
        self._count("none", why.cause)
        return self._failure(why, error)

    def _failure(self, why: Explanation, error: OSError | None) -> Failure:
        attempt = f"we offered {explain.describe_offer(self._plan.settings.tls.policy)}"
        if error and not isinstance(error, ssl.SSLCertVerificationError):
            attempt += f", and it answered {explain.reason_of(error)}"
        message = f"TLS handshake with the member at {self.server} failed ({attempt}): {why.text}"
        public = f"TLS handshake with the member failed: {why.public or why.text}"
        return Failure(message, cause=Cause(f"tls_{why.cause}"), unprocessed=True, public=public)

    def sends_certificate(self, privileged: bool) -> bool:
        return bool(privileged and self.key_pair)

    def _diagnose(self, error: OSError, privileged: bool, deadline: float) -> Undiagnosed:
        """Start a diagnosis in the background, unless a recent one of this kind will do."""
        kind = (getattr(error, "reason", ""), getattr(error, "verify_code", 0), privileged)
        known, now = self._diagnosis, monotonic()
        if not known or known[0] != kind or (known[2].done() and known[1] < now):
            task = spawn("handshake diagnosis", self._find_cause(error, privileged))
            known = self._diagnosis = (kind, now + DIAGNOSIS_SECONDS, task)
        unknown = "the cause is not known yet"
        so_far = getattr(error, "verify_message", "") or unknown
        why = Explanation("other", f"{so_far}; the log will have it", f"{unknown}; try again")
        wait_until = min(deadline, now + DIAGNOSIS_WAIT_SECONDS)
        failure = Undiagnosed(self._failure(why, error), known[2], wait_until)
        failure.when_diagnosed(lambda found: self._count("none", found.cause.removeprefix("tls_")))
        return failure

    async def _find_cause(self, error: OSError, privileged: bool) -> Failure:
        """Never raises, since requests and the endpoint's health wait for the result."""
        try:
            why = await diagnose(
                error,
                self.connector,
                self.name,
                self._plan,
                sent_one=self.sends_certificate(privileged),
                own_certificates=self._dial_context.own_certificates,
            )
        except Exception:
            log.exception("cannot diagnose a handshake", cluster=self._plan.settings.name)
            why = Explanation("other", "its diagnosis failed too; run `skewgate probe` on it")
        failure, cluster = self._failure(why, error), self._plan.settings.name
        log.warning("handshake diagnosed", cluster=cluster, cause=failure.cause, reason=why.text)
        return failure

    def _count(self, version: str, result: str) -> None:
        self._dial_context.counters.handshakes[
            self._plan.settings.name, "member", version, result
        ] += 1
