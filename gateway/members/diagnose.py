"""Finding out why a member's handshake failed.

An alert says little: `handshake_failure` stands for a version, a suite or a missing certificate.
So we shake hands again with wider offers and see what the member takes. These connections carry
no credential and no data, and end at once, so nothing is downgraded.
"""

import asyncio
import contextlib
import dataclasses
import functools
import ssl
from dataclasses import dataclass

from cryptography import x509
from cryptography.hazmat.primitives.serialization import Encoding

from gateway.http.failures import Failure
from gateway.http.messages import Negotiated
from gateway.members.connector import Connector
from gateway.net.timing import Deadlines
from gateway.plan.model import ClusterPlan
from gateway.tls import explain
from gateway.tls.explain import Explanation
from gateway.tls.layer import Application, TlsLayer, peer_chain, read_negotiated
from gateway.tls.policy import ANYTHING, Policy, client_context
from gateway.tls.suites import BY_NAME
from gateway.tls.versions import Version

INSPECT_SECONDS = 5
_ALERT, _HANDSHAKE = b"\x15", b"\x16"


@dataclass
class HandshakeResult:
    """What one handshake showed."""

    version: Version | None = None  # None: the member refused the offer
    suite: str = ""
    chain: list[x509.Certificate] = dataclasses.field(default_factory=list)
    refused_us: bool = False  # it took the offer, and then not our lack of a certificate
    speaks_tls: bool = True


class _Inspector(TlsLayer):
    result: asyncio.Future[HandshakeResult]

    def established(self) -> Application:
        negotiated: Negotiated = read_negotiated(self.tls)
        self._conclude(
            HandshakeResult(Version(negotiated.tls), negotiated.cipher, peer_chain(self.tls))
        )
        self.close()
        return asyncio.Protocol()

    def failed(self, error: Exception) -> None:
        glance = HandshakeResult(speaks_tls=self.first_bytes[:1] in (b"", _ALERT, _HANDSHAKE))
        if self.flights > 1 and (cipher := self.tls.cipher()):
            chosen = int.from_bytes(self.first_bytes[9:11])  # in the ServerHello
            glance.version = next((v for v in Version if v.wire == chosen), None)
            glance.suite = BY_NAME[cipher[0]].name if cipher[0] in BY_NAME else cipher[0]
            glance.chain, glance.refused_us = peer_chain(self.tls), True
        self._conclude(glance)

    def _conclude(self, glance: HandshakeResult) -> None:
        if not self.result.done():
            self.result.set_result(glance)


@functools.lru_cache(maxsize=64)
def _unverified(policy: Policy) -> ssl.SSLContext:
    return client_context(policy, None, verify=False)


async def inspect_handshake(
    connector: Connector, name: str, policy: Policy, deadlines: Deadlines
) -> HandshakeResult:
    """Shake hands under this policy without verifying, and hang up."""
    glancer = _Inspector(_unverified(policy), deadlines, INSPECT_SECONDS, name)
    glancer.result = asyncio.get_running_loop().create_future()
    with contextlib.suppress(Failure, TimeoutError):
        async with asyncio.timeout(INSPECT_SECONDS):
            buffered = await connector.open()
        buffered.hand_over(glancer)
        return await glancer.result
    return HandshakeResult()


async def diagnose(
    error: OSError,
    connector: Connector,
    name: str,
    plan: ClusterPlan,
    deadlines: Deadlines,
    *,
    sent_one: bool,
    own_certificates: frozenset[bytes],
) -> Explanation:
    """`sent_one`: whether the failed handshake had a client certificate."""
    policy = plan.settings.tls.policy
    if isinstance(error, ssl.SSLCertVerificationError):
        seen = await inspect_handshake(
            connector, name, dataclasses.replace(policy, security_level=0), deadlines
        )
        if seen.chain and seen.chain[0].public_bytes(Encoding.DER) in own_certificates:
            return explain.leads_back()
        trusted = x509.load_pem_x509_certificates(plan.trust) if plan.trust else []
        return explain.explain_certificate(error, seen.chain, trusted, name, policy.security_level)

    seen = await inspect_handshake(connector, name, policy, deadlines)
    if not seen.speaks_tls:
        return explain.not_tls()
    if seen.refused_us or (seen.version and sent_one and isinstance(error, ssl.SSLError)):
        return explain.client_certificate_wanted(sent_one=sent_one)
    if seen.version:
        return Explanation("closed", "a second handshake worked, so try again")
    for highest in dict.fromkeys((policy.highest, Version.TLS1_3)):
        seen = await inspect_handshake(
            connector, name, dataclasses.replace(ANYTHING, highest=highest), deadlines
        )
        if seen.version:
            return explain.explain_mismatch(policy, seen.version, seen.suite)
    fix = "check `server` and tls.serverName, or run `skewgate probe` on it"
    return Explanation("closed", f"it takes no version or suite that we have; {fix}")
