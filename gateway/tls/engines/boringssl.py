"""The engine `boringssl`: BoringSSL, through the public interface of utls.

utls mirrors the `ssl` module. Where it differs, this file makes up the difference:

- Hazard: on a server, `getpeercert(binary_form=True)` and the chain methods leave out the leaf.
  They start at the next certificate that the caller sent, which nothing has verified. So the leaf
  is read from the session, and compared with `getpeercert()`, which does describe the leaf.
- Its `read` runs on into later records, and hides a close_notify or an error that it meets there.
  So it is asked for one byte, and then for the rest of that record.
- BoringSSL has no security levels, so weak client certificates are refused after the handshake.
- Hazard: BoringSSL ignores an anchor's own limits, even that it is no CA. So those too are checked
  after the handshake.
- utls cannot turn off TLS 1.2 session tickets, so they are made useless instead.
- Its errors have no `reason`, so that is read from their text.
"""

import functools
import os
import re
import ssl
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Self

import utls
from cryptography import x509

from gateway.tls.certificates import UNREADABLE, KeyPair, readable, subject, weakness
from gateway.tls.engines.base import ServerContext
from gateway.tls.hello import normal_name
from gateway.tls.issuers import is_within_limits
from gateway.tls.policy import Policy
from gateway.tls.records import Reader
from gateway.tls.suites import SUITES, Suite
from gateway.tls.versions import Version

HIGHEST_SECURITY_LEVEL = 2  # higher ones also restrict key exchanges and signature algorithms

# OpenSSL 3.5's order. Without this list, utls's BoringSSL offers no post-quantum key exchange.
_GROUPS = "X25519MLKEM768:X25519:P-256:P-384:P-521"

_PEER_TAG = 0xA3
_NO_CERTIFICATE = 65  # the verify code that stands while no certificate has been verified
_OPENSSL_REASONS = {
    "WRONG_CURVE": "NO_SHARED_CIPHER",
    # A caller on OpenSSL that distrusts our certificate says so unencrypted.
    "DECRYPTION_FAILED_OR_BAD_RECORD_MAC": "TLSV1_ALERT_UNKNOWN_CA",
}


class BoringSslContext(ServerContext):
    def __init__(
        self,
        policy: Policy,
        identity: KeyPair,
        *,
        alpn: Sequence[str] = (),
        client_trust: bytes | None = None,
        require_client: bool = False,
        tickets: bool = False,
    ) -> None:
        self._context = context = utls.SSLContext(utls.PROTOCOL_TLS_SERVER)
        older = [s.openssl for s in policy.suites if s in _suites_before_tls13()]
        lowest = policy.lowest if older else Version.TLS1_3
        if older:
            context.set_ciphers(":".join(older))
        context.minimum_version = utls.TLSVersion(lowest.wire)
        context.maximum_version = utls.TLSVersion(policy.highest.wire)
        context.set_ecdh_curve(_GROUPS)
        context.num_tickets = int(tickets)
        if alpn:
            context.set_alpn_protocols(alpn)
        try:
            context.load_cert_chain(identity.chain, identity.key)
        except ssl.SSLError as error:
            raise self.standard_error(error) from None
        if client_trust:
            context.verify_mode = utls.CERT_REQUIRED if require_client else utls.CERT_OPTIONAL
            context.verify_flags = utls.VERIFY_X509_PARTIAL_CHAIN | utls.VERIFY_X509_TRUSTED_FIRST
            context.load_verify_locations(cadata=client_trust)

        self._client_trust = client_trust
        self._security_level = policy.security_level
        self._voids_tickets = lowest < Version.TLS1_3 and not tickets

    @staticmethod
    def unsupported(policy: Policy, *, suites_listed: bool) -> Iterator[tuple[str, str]]:
        other = "or set engine to openssl"
        if policy.lowest < Version.TLS1_2:
            yield "minVersion", f"engine boringssl starts at TLS 1.2; raise this, {other}"
        if policy.security_level > HIGHEST_SECURITY_LEVEL:
            what = f"engine boringssl stops at level {HIGHEST_SECURITY_LEVEL}"
            yield "securityLevel", f"{what}; lower this, {other}"
        listed = policy.suites if suites_listed else ()
        if lacking := [s.name for s in listed if not (s.is_tls13 or s in _suites_before_tls13())]:
            yield "cipherSuites", f"engine boringssl lacks {', '.join(lacking)}; remove it, {other}"
        if 0 < sum(suite.is_tls13 for suite in listed) < 3:
            what = "engine boringssl cannot restrict the suites of TLS 1.3"
            yield "cipherSuites", f"{what}; list all three, or none"

    def select_by_name(self, select: Callable[[str], Self | None]) -> None:
        def on_server_name(tls: Any, sent: str | None, _: object) -> None:
            if sent and (selected := select(normal_name(sent))):
                if selected._voids_tickets:
                    selected._void_tickets()
                tls.context = selected._context

        self._context.set_servername_callback(on_server_name)

    def accept(self) -> Any:
        if self._voids_tickets:
            self._void_tickets()
        incoming, outgoing = utls.MemoryBIO(), utls.MemoryBIO()
        return self._context.wrap_bio(incoming, outgoing, True), incoming, outgoing

    @staticmethod
    def read_record(tls: ssl.SSLObject, arrived: int) -> bytes:
        first = tls.read(1)
        rest = tls.pending()
        return first + tls.read(rest) if rest else first

    def _void_tickets(self) -> None:
        """A session is resumed only under the id it was made with, so give each its own."""
        self._context.set_session_id_context(os.urandom(16))

    def client_certificate(self, tls: Any) -> bytes | None:
        if not (self._client_trust and (described := tls.getpeercert())):
            return None
        leaf = _peer_of(tls.session.to_der())
        rest = tuple(each.public_bytes(each.ENCODING_DER) for each in tls.get_unverified_chain())
        serial = int(described["serialNumber"], 16)
        if fault := _chain_fault((leaf, *rest), serial, self._client_trust, self._security_level):
            error = ssl.SSLCertVerificationError(fault)
            error.verify_message = fault
            raise error
        return leaf

    def server_name(self, tls: ssl.SSLObject) -> str:
        name = tls.server_hostname
        return normal_name(name) if name else ""

    def standard_error(self, error: ssl.SSLError) -> ssl.SSLError:
        if getattr(error, "verify_code", None) == _NO_CERTIFICATE:
            error, reason = ssl.SSLError(*error.args), "PEER_DID_NOT_RETURN_A_CERTIFICATE"
        elif isinstance(error, ssl.SSLCertVerificationError):
            reason = "CERTIFICATE_VERIFY_FAILED"
        else:
            reason = "".join(re.findall(r"OPENSSL_internal:(\w+)", str(error))[-1:])
        error.reason = _OPENSSL_REASONS.get(reason, reason)
        return error


@functools.cache
def _suites_before_tls13() -> frozenset[Suite]:
    context, found = utls.SSLContext(utls.PROTOCOL_TLS_SERVER), set()
    for suite in SUITES:
        try:
            context.set_ciphers(suite.openssl)
        except ssl.SSLError:
            continue
        found.add(suite)
    return frozenset(suite for suite in found if not suite.is_tls13)


def _peer_of(session: bytes) -> bytes:
    """The field `peer [3] Certificate` of a serialized session (BoringSSL's ssl_asn1.cc)."""
    fields = _der_contents(Reader(session))[1]
    while fields.rest:
        tag, contents = _der_contents(fields)
        if tag == _PEER_TAG:
            return contents.rest
    return b""


def _der_contents(data: Reader) -> tuple[int, Reader]:
    tag, size = data.number(1), data.number(1)
    return tag, Reader(data.take(size)) if size < 0x80 else data.vector(size - 0x80)


@functools.lru_cache(maxsize=256)  # callers come back with the same certificate
def _chain_fault(chain: tuple[bytes, ...], serial: int, trust: bytes, level: int) -> str:
    """What OpenSSL would hold against this chain and its CA at this security level, if anything."""
    try:
        path = [x509.load_der_x509_certificate(each) for each in chain]
        if path[0].serial_number != serial:
            return "utls gives two different leaves for it"
        anchors, issuers = readable(trust), {certificate.issuer for certificate in path}
        for certificate in (*path, *(ca for ca in anchors if ca.subject in issuers)):
            if weak := weakness(certificate, level):
                return f"{subject(certificate)} has {weak[0]}, which tls.securityLevel refuses"
        if not is_within_limits(path, anchors):
            return "its issuer in tls.clientCAFile is not a CA that may sign it"
    except UNREADABLE:
        return "it is malformed, or of a kind whose strength is unknown"
    return ""
