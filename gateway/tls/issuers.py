"""The limits that a CA's own certificate sets on the callers that it may vouch for.

Go and OpenSSL hold an anchor to them. BoringSSL takes an anchor for a name and a key, so there a
mere leaf in the bundle could issue any identity. This check follows BoringSSL's own verification.
It can refuse a chain, and never makes one trusted.
"""

from collections.abc import Sequence

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric import ec, padding, rsa
from cryptography.hazmat.primitives.hashes import SHA1
from cryptography.x509.oid import ExtendedKeyUsageOID, ExtensionOID

from gateway.tls.certificates import lifetime_state
from gateway.tls.trust import has_signed

MAX_INTERMEDIATES = 10  # further ones are ignored, so that a caller cannot make the search long

_FOR_CLIENTS = {ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE}
_MAY_BE_CRITICAL = {
    ExtensionOID.BASIC_CONSTRAINTS,
    ExtensionOID.CERTIFICATE_POLICIES,
    ExtensionOID.CRL_DISTRIBUTION_POINTS,
    ExtensionOID.EXTENDED_KEY_USAGE,
    ExtensionOID.KEY_USAGE,
    ExtensionOID.NAME_CONSTRAINTS,
    ExtensionOID.SUBJECT_ALTERNATIVE_NAME,
}


def is_within_limits(
    chain: Sequence[x509.Certificate], anchors: Sequence[x509.Certificate]
) -> bool:
    """Whether the leaf, which is first, leads to an anchor through CAs that may vouch for it."""
    if chain[0] in anchors:
        return _is_for_clients(chain[0])
    reached, unused = {chain[0]}, {*anchors, *chain[1 : 1 + MAX_INTERMEDIATES]}
    intermediates = 0
    while reached and reached.isdisjoint(anchors):
        signers = {ca for ca in unused if any(_has_signed(ca, each) for each in reached)}
        reached = {ca for ca in signers if _may_issue(ca, intermediates)}
        unused -= signers
        intermediates += 1
    return bool(reached)


def _has_signed(ca: x509.Certificate, certificate: x509.Certificate) -> bool:
    """cryptography's own check leaves out SHA-1, which securityLevel 0 allows."""
    digest = certificate.signature_hash_algorithm
    if certificate.issuer != ca.subject or not isinstance(digest, SHA1):
        return has_signed(ca, certificate)
    key, signed = ca.public_key(), (certificate.signature, certificate.tbs_certificate_bytes)
    try:
        if isinstance(key, rsa.RSAPublicKey):
            key.verify(*signed, padding.PKCS1v15(), digest)
        elif isinstance(key, ec.EllipticCurvePublicKey):
            key.verify(*signed, ec.ECDSA(digest))
        else:
            return False
    except InvalidSignature:
        return False
    return True


def _is_for_clients(certificate: x509.Certificate) -> bool:
    for each in certificate.extensions:
        if each.critical and each.oid not in _MAY_BE_CRITICAL:
            return False
        if isinstance(each.value, x509.ExtendedKeyUsage) and _FOR_CLIENTS.isdisjoint(each.value):
            return False
    return True


def _may_issue(ca: x509.Certificate, intermediates: int) -> bool:
    """`intermediates` is how many are between this CA and the leaf."""
    is_ca = ca.version is x509.Version.v1  # which has no extensions to say so
    for value in (each.value for each in ca.extensions):
        if isinstance(value, x509.KeyUsage) and not value.key_cert_sign:
            return False
        if isinstance(value, x509.BasicConstraints):
            is_ca = value.ca and (value.path_length is None or intermediates <= value.path_length)
    return is_ca and _is_for_clients(ca) and lifetime_state(ca)[0] != "expired"
