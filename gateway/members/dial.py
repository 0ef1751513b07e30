"""TLS connections to one endpoint, verified under its cluster's policy."""

import asyncio
import functools
import ssl
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from time import monotonic
from typing import TypeVar

from cryptography import x509

from gateway.config.values import Server, is_ip
from gateway.counters import Counters
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Negotiated
from gateway.members.connector import Connector
from gateway.members.diagnose import diagnose
from gateway.net.budget import UNLIMITED, Budget
from gateway.net.sockets import BufferingProtocol
from gateway.net.timing import Deadlines
from gateway.plan.model import ClusterPlan
from gateway.tls import certificates, explain
from gateway.tls.explain import Explanation
from gateway.tls.layer import read_negotiated
from gateway.tls.policy import client_context

DIAGNOSIS_SECONDS = 5  # how long one diagnosis explains further failures of its kind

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
    connections: set[object] = field(default_factory=set)  # to all members, open or being opened
    max_connections: float = float("inf")


class Dialer:
    def __init__(self, server: Server, plan: ClusterPlan, dial_context: DialContext) -> None:
        self.server = server
        self.connector = Connector(server, plan)
        self.name = plan.settings.tls.server_name or server.host
        self.negotiated: Negotiated | None = None  # of the latest handshake
        self.certificate = b""  # likewise, as DER
        self._plan = plan
        self._dial_context = dial_context
        self._diagnosis: tuple[object, float, asyncio.Task[Explanation]] | None = None
        # OpenSSL never compares an address with the common name, so then we do.
        self._checks_name = plan.settings.tls.allow_common_name and is_ip(self.name)

    def context(self, privileged: bool, alpn: Sequence[str]) -> ssl.SSLContext:
        tls, credential = self._plan.settings.tls, self._plan.credential
        try:
            return _shared_context(
                tls.policy,
                self._plan.trust,
                verify=not tls.insecure_skip_verify,
                check_name=not self._checks_name,
                allow_common_name=tls.allow_common_name,
                identity=credential.key_pair if credential and privileged else None,
                alpn=tuple(alpn),
            )
        except ssl.SSLError as error:
            what = f"our client certificate is unusable ({explain.reason_of(error)})"
            message = f"{what}; replace it, or lower tls.securityLevel"
            raise Failure(message, cause=Cause.CLIENT_CERTIFICATE, unprocessed=True) from None

    async def dial(
        self, privileged: bool, alpn: Sequence[str]
    ) -> tuple[BufferingProtocol, Negotiated]:
        """Raises Failure."""

        async def shake_hands(connected: Callable[[], None]) -> BufferingProtocol:
            return await self.connector.open(self.context(privileged, alpn), self.name, connected)

        buffered = await self.explained(shake_hands, privileged)
        try:
            tls = buffered.transport.get_extra_info("ssl_object")
            if tls.version() is None:  # an alert has followed a TLS 1.3 handshake already
                sent_one = self.sends_certificate(privileged)
                raise self.refusal(explain.client_certificate_wanted(sent_one=sent_one))
            return buffered, self.accept(tls)
        except Failure:
            buffered.transport.abort()
            raise

    async def explained(
        self, shake_hands: Callable[[Callable[[], None]], Awaitable[T]], privileged: bool
    ) -> T:
        """Run a handshake within timeouts.connect, and turn its errors into a Failure."""
        seconds = self._plan.settings.timeouts.connect
        connected = asyncio.Event()
        try:
            async with asyncio.timeout(seconds):
                return await shake_hands(connected.set)
        except TimeoutError:
            what = "answer the TLS handshake" if connected.is_set() else "take the connection"
            if connected.is_set():
                self._count("none", "timeout")
            self.connector.resolver.distrust()
            fix = "check `server` and that its port speaks TLS, or raise timeouts.connect"
            message = f"{self.server} did not {what} in {seconds:g}s; {fix}"
            raise Failure(message, 504, cause=Cause.TIMEOUT, unprocessed=True) from None
        except OSError as error:
            raise self.refusal(await self._diagnose(error, privileged), error) from None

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
        story = f"we offered {explain.describe_offer(self._plan.settings.tls.policy)}"
        if error and not isinstance(error, ssl.SSLCertVerificationError):
            story += f", and it answered {explain.reason_of(error)}"
        message = f"TLS handshake with the member at {self.server} failed ({story}): {why.text}"
        return Failure(message, cause=Cause(f"tls_{why.cause}"), unprocessed=True)

    def sends_certificate(self, privileged: bool) -> bool:
        return bool(privileged and self._plan.credential and self._plan.credential.key_pair)

    async def _diagnose(self, error: OSError, privileged: bool) -> Explanation:
        kind = (getattr(error, "reason", ""), getattr(error, "verify_code", 0), privileged)
        known = self._diagnosis
        if not known or known[0] != kind or (known[2].done() and known[1] < monotonic()):
            work = diagnose(
                error,
                self.connector,
                self.name,
                self._plan,
                self._dial_context.deadlines,
                sent_one=self.sends_certificate(privileged),
                own_certificates=self._dial_context.own_certificates,
            )
            known = (kind, monotonic() + DIAGNOSIS_SECONDS, asyncio.create_task(work))
            self._diagnosis = known
        return await asyncio.shield(known[2])

    def _count(self, version: str, result: str) -> None:
        self._dial_context.counters.handshakes[
            self._plan.settings.name, "member", version, result
        ] += 1
