"""Failed handshakes, put in words: what was offered, what came back, and the setting to change."""

import ssl
from collections.abc import Sequence
from dataclasses import dataclass

from cryptography import x509

from gateway.net.proxy_protocol import starts_header
from gateway.tls import certificates
from gateway.tls.certificates import subject
from gateway.tls.hello import parse_hello
from gateway.tls.policy import Policy
from gateway.tls.suites import BY_NAME
from gateway.tls.trust import MAX_CHAIN, has_signed
from gateway.tls.versions import Version, describe_range

# OpenSSL's X509_V_ERR codes.
_OUT_OF_DATE = {9, 10}
_UNKNOWN_ISSUER = {2, 7, 18, 19, 20, 21}
_WRONG_NAME = {62, 64}
_TOO_WEAK = {66, 67, 68}


@dataclass(frozen=True, slots=True)
class Explanation:
    cause: str  # one of a few fixed words, for metrics
    text: str
    public: str = ""  # in place of a text that quotes the member's certificate or its TLS offer


def reason_of(error: BaseException) -> str:
    """OpenSSL's reason in plain words, without the protocol prefixes that mislead."""
    reason = (getattr(error, "reason", None) or "").lower().replace("_", " ")
    if "alert " in reason:
        return f"the alert '{reason.partition('alert ')[2]}'"
    if reason:
        return f"what OpenSSL calls '{reason}'"
    return "nothing in time" if isinstance(error, TimeoutError) else "by closing the connection"


def describe_offer(policy: Policy) -> str:
    older = [s.name for s in policy.suites if not s.is_tls13 and policy.admits(s)]
    if policy.lowest is Version.TLS1_3 or not older:
        return "TLS 1.3 only"
    return f"{policy} with {', '.join(older) if len(older) <= 4 else f'{len(older)} suites'}"


def not_tls() -> Explanation:
    return Explanation("not_tls", "the port does not speak TLS; check the port in `server`")


def legacy_server() -> Explanation:
    what = "it does not announce secure renegotiation (RFC 5746), as some old TLS fronts do not"
    fix = "upgrade it, or set tls.allowLegacyServer to true for this cluster"
    return Explanation("other", f"{what}; {fix}")


def leads_back() -> Explanation:
    fix = "set `server` to the member's own address, or exempt the gateway from the redirect"
    return Explanation("loop", f"it leads back to this gateway; {fix}")


def client_certificate_wanted(*, sent_one: bool) -> Explanation:
    if sent_one:
        text = "the member refused our client certificate; check auth.certFile and its CA"
    else:
        text = (
            "the member demands a client certificate, and a caller's cannot pass through; "
            "set auth.mode to lend or impersonate, with auth.certFile and auth.keyFile"
        )
    return Explanation("client_certificate", text)


def explain_mismatch(policy: Policy, version: Version, suite: str) -> Explanation:
    """The member refused our offer, and chose this version and suite from a wider one."""
    level = " and tls.securityLevel to 0" if version < Version.TLS1_2 else ""
    no_version = "it has no TLS version in common with the gateway"
    if version < policy.lowest:
        text = f"the member stops at TLS {version}; set tls.minVersion to {version}{level}"
        return Explanation("version", text, f"{no_version}; lower tls.minVersion")
    if version > policy.highest:
        text = f"the member starts at TLS {version}; set tls.maxVersion to {version}"
        return Explanation("version", text, f"{no_version}; raise tls.maxVersion")
    if policy.obstacle(version) == "securityLevel":
        text = f"the member stops at TLS {version}; set tls.securityLevel to 0"
        return Explanation("version", text, f"{no_version}; lower tls.securityLevel")
    what, listed = "it has no cipher suite in common", BY_NAME.get(suite) in policy.suites
    fix = "lower tls.securityLevel" if listed else "add that to tls.cipherSuites"
    public = f"{what}; {fix if listed else 'add one of its own to tls.cipherSuites'}"
    return Explanation("cipher", f"{what}, and takes {suite}; {fix}", public)


def explain_certificate(
    error: ssl.SSLCertVerificationError,
    chain: Sequence[x509.Certificate],
    trusted: Sequence[x509.Certificate],
    name: str,
    level: int,
) -> Explanation:
    """Why the member's `chain`, its leaf first, did not verify for `name`."""
    code = error.verify_code
    issuers = {certificate.issuer for certificate in chain}
    signer = _trusted_signer(chain, trusted)
    path = [*chain, *([signer] if signer else (ca for ca in trusted if ca.subject in issuers))]
    leaf = f"the member's certificate {subject(chain[0])}" if chain else "the member's certificate"

    if code in _WRONG_NAME and chain:
        return explain_name(chain[0], name)
    states = [(subject(each), *certificates.lifetime_state(each)) for each in path]
    lapsed = [f"{who} {why}" for who, state, why in states if state not in ("valid", "expiring")]
    if code in _OUT_OF_DATE or (code in _UNKNOWN_ISSUER and signer and lapsed):
        what = lapsed[0] if lapsed else f"{leaf}: {error.verify_message}"
        fix = "renew it (for a CA, also in tls.caFile), or correct the clock"
        public = f"its certificate or a CA has expired, or is not valid yet; {fix}"
        return Explanation("expired", f"the certificate {what}; {fix}", public)
    if code in _UNKNOWN_ISSUER and signer:
        return _explain_unbuilt_path(leaf, signer)
    if code in _UNKNOWN_ISSUER:
        issuer = chain[-1].issuer.rfc4514_string() if chain else "a CA"
        what = f"{leaf} is from {issuer}, which is not trusted"
        if any(anchor.subject in issuers for anchor in trusted):
            what += " (a trusted CA has that name, but another key)"
        fix = "set tls.caFile or tls.caData to the member's CA"
        return Explanation("unknown_ca", f"{what}; {fix}", f"its certificate is not trusted; {fix}")
    if code in _TOO_WEAK:
        weak = [
            (subject(each), found) for each in path if (found := certificates.weakness(each, level))
        ]
        what = " and ".join(f"the certificate {who} has {found[0]}" for who, found in weak)
        passes = min((found[1] for _, found in weak), default=0)
        fix = f"replace it, or set tls.securityLevel to {passes} for this cluster"
        public = "a certificate of its chain is too weak; replace it, or lower tls.securityLevel"
        return Explanation("weak", f"{what or f'{leaf}: {error.verify_message}'}; {fix}", public)
    fix = "reissue it, or check tls.caFile"
    text = f"{leaf} does not verify: {error.verify_message}; {fix}"
    return Explanation("certificate", text, f"its certificate does not verify; {fix}")


def _trusted_signer(
    chain: Sequence[x509.Certificate], trusted: Sequence[x509.Certificate]
) -> x509.Certificate | None:
    """The trusted CA whose key the leaf's signatures lead to, if there is one."""
    current, rest = list(chain[:1]), list(chain[1:MAX_CHAIN])
    while current:
        if signer := next((ca for ca in trusted if has_signed(ca, current[0])), None):
            return signer
        current = [each for each in rest if has_signed(each, current[0])][:1]
        rest = [each for each in rest if each not in current]
    return None


def _explain_unbuilt_path(leaf: str, signer: x509.Certificate) -> Explanation:
    what = f"{leaf} is signed under the trusted {subject(signer)}, but OpenSSL finds no valid path"
    why = "a name is repeated, a key id differs, or the CA may not issue it"
    fix = "reissue it, or add that certificate itself to tls.caFile"
    public = f"its certificate has no valid path to a trusted CA; {fix}"
    return Explanation("certificate", f"{what} ({why}); {fix}", public)


def explain_name(leaf: x509.Certificate, name: str) -> Explanation:
    who = f"the member's certificate {subject(leaf)}"
    if names := certificates.alternative_names(leaf):
        listed = ", ".join(names[:8])
        public = "its certificate is for another name; set tls.serverName"
        text = f"{who} is for {listed}, not {name}; set tls.serverName to one of those"
        if (wildcard := f"*.{name.partition('.')[2]}") in names:
            what = f"OpenSSL takes no wildcard such as {wildcard} for {name}"
            text = f"{who} is for {listed}, and {what}; reissue it, or set tls.serverName"
    else:
        common_name = certificates.common_name(leaf)
        also = "" if common_name.lower() == name else f" and tls.serverName to {common_name}"
        text = f"{who} has a common name and no SAN; set tls.allowCommonName to true{also}"
        public = "its certificate has no SAN; set tls.allowCommonName, and check tls.serverName"
    return Explanation("name", text, public)


def explain_caller(error: Exception, first_bytes: bytes, policy: Policy) -> Explanation:
    """Why a caller's handshake with a listener failed."""
    if isinstance(error, TimeoutError):
        return Explanation("timeout", "the handshake took longer than limits.handshakeTimeout")
    if starts_header(first_bytes):
        fix = "list its load balancer in this listener's proxyProtocol.from"
        return Explanation("not_tls", f"the caller sent a PROXY header; {fix}")
    try:
        hello = parse_hello(first_bytes)
    except ValueError:
        return Explanation("not_tls", "the caller does not speak TLS; give it an https:// URL")
    reason = getattr(error, "reason", None) or ""

    if hello and not set(hello.versions) & set(policy.versions):
        theirs = hello.versions
        offered = describe_range(theirs[0], theirs[-1]) if theirs else "no TLS version"
        setting = "maxVersion" if theirs and theirs[0] > policy.highest else "minVersion"
        text = f"the caller offered {offered}, and this listener takes {policy}"
        return Explanation("version", f"{text}; upgrade the caller, or change tls.{setting}")
    if reason == "NO_SHARED_CIPHER":
        text = f"the caller has no cipher suite in common with {describe_offer(policy)}"
        return Explanation("cipher", f"{text}; add one of its own to tls.cipherSuites")
    if isinstance(error, ssl.SSLCertVerificationError):
        text = f"the caller's certificate does not verify: {error.verify_message}"
        return Explanation("client_certificate", f"{text}; reissue it, or check tls.clientCAFile")
    if reason == "PEER_DID_NOT_RETURN_A_CERTIFICATE":
        text = "the caller sent no certificate; give it one from tls.clientCAFile"
        return Explanation("client_certificate", text)
    if reason.endswith(("UNKNOWN_CA", "BAD_CERTIFICATE", "CERTIFICATE_UNKNOWN", "_EXPIRED")):
        text = f"the caller refused our certificate with {reason_of(error)}"
        fix = "give it the gateway's CA, and list the name it uses in tls.hosts"
        return Explanation("unknown_ca", f"{text}; {fix}")
    if not reason:
        text = "the caller closed the connection during the handshake; does it trust our CA?"
        return Explanation("closed", text)
    return Explanation("other", f"we take {policy}, and the caller answered {reason_of(error)}")
