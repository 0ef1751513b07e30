"""Finding out why a member's handshake failed.

An alert says little: `handshake_failure` stands for a version, a suite or a missing certificate.
So we repeat the handshake with wider offers, and see what the member takes.
"""

import dataclasses
import ssl

from cryptography.hazmat.primitives.serialization import Encoding

from gateway.members.connector import Connector
from gateway.members.inspection import Inspector
from gateway.plan.model import ClusterPlan
from gateway.tls import certificates, explain
from gateway.tls.explain import Explanation
from gateway.tls.policy import ANYTHING
from gateway.tls.versions import Version


def is_legacy_server(error: OSError | None) -> bool:
    """Whether the handshake failed because the server lacks RFC 5746."""
    return getattr(error, "reason", "") == "UNSAFE_LEGACY_RENEGOTIATION_DISABLED"


async def diagnose(
    error: OSError,
    connector: Connector,
    name: str,
    plan: ClusterPlan,
    *,
    sent_one: bool,
    own_certificates: frozenset[bytes],
) -> Explanation:
    """`sent_one`: whether the failed handshake had a client certificate."""
    if is_legacy_server(error):
        return explain.legacy_server()
    inspector, policy = Inspector(connector, name), plan.settings.tls.policy
    if isinstance(error, ssl.SSLCertVerificationError):
        chain = (await inspector.offer(dataclasses.replace(policy, security_level=0))).chain
        if chain and chain[0].public_bytes(Encoding.DER) in own_certificates:
            return explain.leads_back()
        trusted = certificates.readable(plan.trust)
        return explain.explain_certificate(error, chain, trusted, name, policy.security_level)

    result = await inspector.offer(policy)
    if not result.speaks_tls:
        return explain.not_tls()
    if result.refused_us or (result.version and sent_one and isinstance(error, ssl.SSLError)):
        return explain.client_certificate_wanted(sent_one=sent_one)
    if result.version:
        return Explanation("closed", "a second handshake worked, so try again")
    for highest in dict.fromkeys((policy.highest, Version.TLS1_3)):
        result = await inspector.offer(dataclasses.replace(ANYTHING, highest=highest))
        if result.version:
            return explain.explain_mismatch(policy, result.version, result.suite)
    fix = "check `server` and tls.serverName, or run `skewgate probe` on it"
    return Explanation("closed", f"it takes no version or suite that we have; {fix}")
