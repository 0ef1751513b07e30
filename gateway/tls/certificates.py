"""Reading certificates and keys, and saying what they are."""

import base64
import contextlib
import re
import ssl
import textwrap
import warnings
from dataclasses import dataclass, field
from datetime import UTC, datetime

from cryptography import x509
from cryptography.exceptions import InternalError, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.utils import CryptographyDeprecationWarning
from cryptography.x509.oid import NameOID

PEM = serialization.Encoding.PEM
_BLOCK = re.compile(r"([A-Z0-9 ]{1,40})-----(.*?)-----END \1-----", re.DOTALL)
# cryptography parses a part of a certificate when it is first used, so any use may raise these.
UNREADABLE = (
    *(ValueError, TypeError, KeyError, UnsupportedAlgorithm),
    *(x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType),
)
_CUT_SHORT = "a PEM block is cut short; write the whole file again"
_NO_CERTIFICATE = "there is no certificate in it; expected PEM (BEGIN CERTIFICATE)"
_DAMAGED = "a certificate in it is damaged; export it again"
_RSA_BITS_AT_LEVEL = (0, 1024, 2048, 3072, 7680, 15360)
_CURVE_BITS_AT_LEVEL = (0, 160, 224, 256, 384, 512)

# cryptography warns of what Go and OpenSSL accept, such as kubeadm's serial number 0.
warnings.filterwarnings("ignore", category=CryptographyDeprecationWarning)
warnings.filterwarnings("ignore", "(Attribute's length|Country names|Invalid ASN.1)")


class Bundle(bytes):
    """CAs as PEM."""

    skipped: tuple[int, ...] = ()  # the positions of unreadable ones in the source, from 1


@dataclass(frozen=True, slots=True)
class KeyPair:
    chain: bytes  # PEM, the leaf first
    key: bytes = field(repr=False)

    @property
    def leaf(self) -> x509.Certificate:
        return x509.load_pem_x509_certificate(self.chain)


def _blocks(text: str, label: str) -> list[re.Match[str]]:
    """The PEM blocks of one kind, each as its label and its body."""
    matches = [_BLOCK.match(part) for part in text.split("-----BEGIN ")[1:]]
    if not all(matches):
        raise ValueError(_CUT_SHORT)
    return [match for match in matches if match and match[1].endswith(label)]


def _der(block: re.Match[str]) -> bytes:
    """Lines may have been indented, joined by YAML's folding, or escaped as in JSON."""
    return base64.b64decode(re.sub(r"\s+|\\[rn]", "", block[2]), validate=True)


def parse_certificates(text: str) -> list[x509.Certificate]:
    blocks = _blocks(text, "CERTIFICATE")
    if not blocks:
        raise ValueError(_NO_CERTIFICATE)
    try:
        return [x509.load_der_x509_certificate(_der(block)) for block in blocks]
    except UNREADABLE:
        raise ValueError(_DAMAGED) from None


def to_pem(certificates: list[x509.Certificate]) -> bytes:
    return b"".join(certificate.public_bytes(PEM) for certificate in certificates)


def encode_pem(label: str, der: bytes) -> bytes:
    lines = "\n".join(textwrap.wrap(base64.b64encode(der).decode(), 64))
    return f"-----BEGIN {label}-----\n{lines}\n-----END {label}-----\n".encode()


def parse_bundle(text: str) -> bytes:
    return to_pem(parse_certificates(text))


def parse_trust(text: str) -> Bundle:
    """CAs to verify peers with. As in Go, one that cannot be read is skipped.

    A file that ends early is refused, since it may be half written.
    """
    parts = text.split("-----BEGIN ")[1:]
    if parts and not _BLOCK.match(parts[-1]):
        raise ValueError(_CUT_SHORT)
    found = [_read_anchor(part) for part in parts if re.match(r"[A-Z0-9 ]*CERTIFICATE-", part)]
    if not any(found):
        raise ValueError(_DAMAGED if found else _NO_CERTIFICATE)
    bundle = Bundle(b"".join(found))
    bundle.skipped = tuple(position for position, pem in enumerate(found, 1) if not pem)
    return bundle


def _read_anchor(part: str) -> bytes:
    """Empty if neither library parses it. Like Go, OpenSSL takes some that are not strict DER."""
    block = _BLOCK.match(part)
    with contextlib.suppress(ValueError, ssl.SSLError):
        if block and (der := _der(block)):
            try:
                return x509.load_der_x509_certificate(der).public_bytes(PEM)
            except UNREADABLE:
                pem = encode_pem("CERTIFICATE", der)
                ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem.decode())
                return pem
    return b""


def readable(bundle: bytes | None) -> list[x509.Certificate]:
    """The CAs of a bundle that cryptography can parse. OpenSSL is more lenient."""
    found = []
    for block in _blocks((bundle or b"").decode(), "CERTIFICATE"):
        with contextlib.suppress(*UNREADABLE):
            found.append(x509.load_der_x509_certificate(_der(block)))
    return found


def parse_key(text: str) -> PrivateKeyTypes:
    blocks = _blocks(text, "PRIVATE KEY")
    if not blocks:
        raise ValueError("there is no key in it; expected PEM (BEGIN PRIVATE KEY)")
    if "ENCRYPTED" in blocks[0][0]:
        raise ValueError("the key has a passphrase; remove it with `openssl pkey`")
    try:
        # The operator's own key needs no primality test, which takes 50 ms and more.
        return serialization.load_der_private_key(
            _der(blocks[0]), None, unsafe_skip_rsa_key_validation=True
        )
    except (*UNREADABLE, InternalError):
        raise ValueError("the key is damaged or of an unknown kind; export it again") from None


def key_to_pem(key: PrivateKeyTypes) -> bytes:
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def parse_key_pair(cert_text: str, key_text: str) -> KeyPair:
    chain, key = parse_certificates(cert_text), parse_key(key_text)
    try:
        leaf = next((cert for cert in chain if cert.public_key() == key.public_key()), None)
        if leaf:  # parts of a certificate are parsed only when they are first used
            _ = leaf.issuer, leaf.subject, leaf.signature_hash_algorithm, lifetime_state(leaf)
    except UNREADABLE:
        raise ValueError("the certificate is damaged or of an unknown kind; reissue it") from None
    if leaf is None:
        raise ValueError("the key does not belong to the certificate; replace both together")
    return KeyPair(to_pem([leaf, *(cert for cert in chain if cert != leaf)]), key_to_pem(key))


def alternative_names(certificate: x509.Certificate) -> list[str]:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except (x509.ExtensionNotFound, *UNREADABLE):
        return []
    addresses = names.get_values_for_type(x509.IPAddress)
    return [name.lower() for name in names.get_values_for_type(x509.DNSName)] + [
        str(address) for address in addresses
    ]


def _attributes(certificate: x509.Certificate, oid: x509.ObjectIdentifier) -> list[str]:
    return [str(attribute.value) for attribute in certificate.subject.get_attributes_for_oid(oid)]


def common_name(certificate: x509.Certificate) -> str:
    """The last one, as Go reads it."""
    return ["", *_attributes(certificate, NameOID.COMMON_NAME)][-1]


def organizations(certificate: x509.Certificate) -> list[str]:
    return _attributes(certificate, NameOID.ORGANIZATION_NAME)


def subject(certificate: x509.Certificate) -> str:
    return certificate.subject.rfc4514_string() or "(no subject)"


def fingerprint(certificate: x509.Certificate) -> str:
    return certificate.fingerprint(hashes.SHA256()).hex()


def describe_key(certificate: x509.Certificate) -> str:
    key = certificate.public_key()
    if isinstance(key, rsa.RSAPublicKey):
        return f"RSA {key.key_size}"
    if isinstance(key, ec.EllipticCurvePublicKey):
        return f"ECDSA {key.key_size}"
    return type(key).__name__.removesuffix("PublicKey")


def weakness(certificate: x509.Certificate, level: int) -> tuple[str, int] | None:
    """What OpenSSL holds against a certificate at this level, and the highest level it passes."""
    self_signed = certificate.issuer == certificate.subject
    digest = certificate.signature_hash_algorithm
    if level > 0 and digest and digest.name in ("md5", "sha1") and not self_signed:
        return f"a {digest.name.upper().replace('SHA', 'SHA-')} signature", 0
    key = certificate.public_key()
    if isinstance(key, rsa.RSAPublicKey | ec.EllipticCurvePublicKey):
        needed = _RSA_BITS_AT_LEVEL if isinstance(key, rsa.RSAPublicKey) else _CURVE_BITS_AT_LEVEL
        passes = max(index for index, bits in enumerate(needed) if key.key_size >= bits)
        if passes < level:
            return f"a {key.key_size}-bit key", passes
    return None


def timestamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")


def lifetime_state(certificate: x509.Certificate) -> tuple[str, str]:
    """Where a certificate is in its life: a state, and the reason for it."""
    start, end = certificate.not_valid_before_utc, certificate.not_valid_after_utc
    now = datetime.now(UTC)
    if now < start:
        return "notYetValid", f"is not valid before {timestamp(start)}"
    if now > end:
        return "expired", f"expired at {timestamp(end)}"
    if (end - now).days < 30 and end - now < (end - start) / 5:
        return "expiring", f"expires at {timestamp(end)}"
    return "valid", f"is valid until {timestamp(end)}"


def refuse_out_of_date(certificate: x509.Certificate) -> None:
    state, reason = lifetime_state(certificate)
    if state in ("expired", "notYetValid"):
        fix = "renew it" if state == "expired" else "wait, or correct the clock"
        raise ValueError(f"the certificate {reason}; {fix}")
