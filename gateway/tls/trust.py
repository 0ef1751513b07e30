"""Which anchors OpenSSL is given for one peer's chain, so that it accepts what Go accepts.

Go tries every issuer that has the right name. OpenSSL commits to the first that looks right, and
checks extensions that Go ignores. Python has no verify callback to correct that, so we change what
OpenSSL trusts for the one handshake:

- cryptography's path validator builds paths as Go does, and here it has Go's rules for extensions.
  A leaf that it verifies becomes the only anchor. OpenSSL still checks the host name, and that the
  peer holds the leaf's key.
- Any other chain is OpenSSL's to judge, against the bundle less those CAs that have an issuer's
  name and not its key. That covers what cryptography does not do, such as Ed25519 and short keys.

Hazard: whatever `_verified_path` accepts is trusted. It must never accept more than Go does.
"""

import enum
import functools
from collections.abc import Sequence

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509 import verification
from cryptography.x509.oid import ExtendedKeyUsageOID
from cryptography.x509.verification import Criticality, ExtensionPolicy

from gateway.tls import certificates

MAX_CHAIN = 6  # a longer one is left to OpenSSL, so that a peer cannot make the search long
MAX_SECURITY_LEVEL = 3  # cryptography takes SHA-256, which OpenSSL refuses above this


class Purpose(enum.Enum):
    """What the peer is, and OpenSSL's mark (X509_CERT_AUX) for an anchor trusted as that."""

    SERVER = ExtendedKeyUsageOID.SERVER_AUTH, "300c300a06082b06010505070301"
    CLIENT = ExtendedKeyUsageOID.CLIENT_AUTH, "300c300a06082b06010505070302"

    def __init__(self, usage: x509.ObjectIdentifier, mark: str) -> None:
        self.usage, self.mark = usage, bytes.fromhex(mark)


def anchors_for(
    chain: Sequence[x509.Certificate], bundle: bytes, purpose: Purpose, level: int
) -> bytes:
    """The PEM to verify this chain against. Its leaf comes first."""
    if not 0 < len(chain) <= MAX_CHAIN:
        return bundle
    anchors = _anchors(bundle)
    try:
        if level <= MAX_SECURITY_LEVEL and (path := _verified_path(chain, anchors, purpose)):
            is_strong = not any(certificates.weakness(each, level) for each in path)
            if is_strong and not any(map(_constrains_names, path)):
                return _pin(path, chain, purpose)
        return _without_namesakes(chain, anchors, bundle)
    except certificates.UNREADABLE:
        return bundle


def is_trusted(chain: Sequence[x509.Certificate], bundle: bytes, purpose: Purpose) -> bool:
    """For checking a certificate before it is used. Its names are not looked at."""
    anchors = _anchors(bundle)
    return bool(anchors and _verified_path(chain, anchors, purpose))


def has_signed(issuer: x509.Certificate, certificate: x509.Certificate) -> bool:
    """For choosing among CAs and for explaining. It never makes a chain trusted."""
    try:
        certificate.verify_directly_issued_by(issuer)
    except (InvalidSignature, *certificates.UNREADABLE):
        return False
    return True


def _pin(
    path: list[x509.Certificate], chain: Sequence[x509.Certificate], purpose: Purpose
) -> bytes:
    """The leaf as an anchor. Its mark keeps OpenSSL from judging the purpose by its own rules."""
    # Even above a trusted leaf OpenSSL follows what the peer sent, and could take a namesake.
    issuers = {each.issuer for each in path}
    has_namesake = len(path) > 1 and any(each.subject in issuers for each in {*chain} - {*path})
    anchor = path[1] if has_namesake else path[0]
    marked = anchor.public_bytes(Encoding.DER) + purpose.mark
    return certificates.encode_pem("TRUSTED CERTIFICATE", marked)


@functools.lru_cache(maxsize=64)
def _anchors(bundle: bytes) -> list[x509.Certificate]:
    return certificates.readable(bundle)


def _verified_path(
    chain: Sequence[x509.Certificate], anchors: list[x509.Certificate], purpose: Purpose
) -> list[x509.Certificate]:
    ca_policy, leaf_policy = _extension_policies(purpose)
    verifier = (
        verification.PolicyBuilder()
        .store(verification.Store(anchors))
        .max_chain_depth(MAX_CHAIN - 1)
        .extension_policies(ca_policy=ca_policy, ee_policy=leaf_policy)
        .build_client_verifier()  # for servers too: it is the one that leaves host names alone
    )
    try:
        return verifier.verify(chain[0], list(chain[1:])).chain
    except verification.VerificationError:
        return []


@functools.cache
def _extension_policies(purpose: Purpose) -> tuple[ExtensionPolicy, ExtensionPolicy]:
    """For CAs, and for leaves. A check refuses by raising."""

    def allows_purpose(_: object, __: object, usages: x509.ExtendedKeyUsage | None) -> None:
        wanted = {purpose.usage, ExtendedKeyUsageOID.ANY_EXTENDED_KEY_USAGE}
        if usages is not None and wanted.isdisjoint(usages):
            raise ValueError("it is for another purpose")

    def is_ca(_: object, __: object, constraints: x509.BasicConstraints) -> None:
        if not constraints.ca:
            raise ValueError("it is not a CA")

    def may_sign(_: object, __: object, usage: x509.KeyUsage | None) -> None:
        if usage is not None and not usage.key_cert_sign:
            raise ValueError("it may not sign certificates")

    leaf = (
        ExtensionPolicy.permit_all()
        .may_be_present(x509.ExtendedKeyUsage, Criticality.AGNOSTIC, allows_purpose)
        .may_be_present(x509.AuthorityKeyIdentifier, Criticality.NON_CRITICAL, None)
        .may_be_present(x509.SubjectKeyIdentifier, Criticality.NON_CRITICAL, None)
        .may_be_present(x509.AuthorityInformationAccess, Criticality.NON_CRITICAL, None)
    )
    ca = leaf.require_present(x509.BasicConstraints, Criticality.AGNOSTIC, is_ca)
    return ca.may_be_present(x509.KeyUsage, Criticality.AGNOSTIC, may_sign), leaf


def _constrains_names(certificate: x509.Certificate) -> bool:
    """OpenSSL must see such a CA: it also holds a common name to the constraints."""
    return any(each.oid == x509.NameConstraints.oid for each in certificate.extensions)


def _without_namesakes(
    chain: Sequence[x509.Certificate], anchors: list[x509.Certificate], bundle: bytes
) -> bytes:
    named = [ca for ca in anchors if any(each.issuer == ca.subject for each in chain)]
    if len(named) < 2:
        return bundle
    signers = [ca for ca in named if any(ca == each or has_signed(ca, each) for each in chain)]
    if not signers:
        return bundle
    return certificates.to_pem([ca for ca in anchors if ca in signers or ca not in named])
