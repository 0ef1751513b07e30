"""A certificate authority: making one, and issuing from it."""

import ipaddress
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from gateway.tls import certificates
from gateway.tls.certificates import KeyPair

CA_LIFETIME = timedelta(days=3650)
CLOCK_SKEW = timedelta(minutes=5)
CA_BACKDATING = timedelta(days=365)  # one made under a wrong clock cannot simply be made again

SigningKey = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey | ed25519.Ed25519PrivateKey


@dataclass(frozen=True)
class Authority:
    certificate: x509.Certificate
    key: SigningKey = field(repr=False, compare=False)
    bundle: bytes  # what callers should trust: this CA, and others while it is rotated

    @classmethod
    def create(cls) -> "Authority":
        key = ec.generate_private_key(ec.SECP256R1())
        # Each CA has a name of its own, so that two can share a bundle during a rotation.
        name = _name(f"skewgate CA {secrets.token_hex(4)}")
        certificate = (
            _builder(name, name, key, CA_BACKDATING, CA_LIFETIME)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(_key_usage(signs_certificates=True), critical=True)
            .sign(key, hashes.SHA256())
        )
        return cls(certificate, key, certificates.to_pem([certificate]))

    @classmethod
    def parse(cls, cert_text: str, key_text: str) -> "Authority":
        certificate = certificates.parse_key_pair(cert_text, key_text).leaf
        key = certificates.parse_key(key_text)
        constraints = [
            e.value for e in certificate.extensions if isinstance(e.value, x509.BasicConstraints)
        ]
        if not any(constraint.ca for constraint in constraints):
            raise ValueError("this certificate is no CA; issue it with isCA or CA:TRUE")
        if not isinstance(key, SigningKey):
            raise ValueError("this kind of key cannot sign here; use ECDSA, RSA or Ed25519")
        return cls(certificate, key, certificates.parse_bundle(cert_text))

    def to_pem(self) -> bytes:
        return certificates.key_to_pem(self.key) + certificates.to_pem([self.certificate])

    def issue_server(self, hosts: Iterable[str], lifetime: timedelta) -> KeyPair:
        names = x509.SubjectAlternativeName([_general_name(host) for host in hosts])
        return self._issue(_name("skewgate"), ExtendedKeyUsageOID.SERVER_AUTH, lifetime, names)

    def issue_client(self, user: str, groups: Sequence[str], lifetime: timedelta) -> KeyPair:
        return self._issue(_name(user, groups), ExtendedKeyUsageOID.CLIENT_AUTH, lifetime)

    def _issue(
        self,
        subject: x509.Name,
        purpose: x509.ObjectIdentifier,
        lifetime: timedelta,
        *extensions: x509.ExtensionType,
    ) -> KeyPair:
        key = ec.generate_private_key(ec.SECP256R1())
        builder = (
            _builder(subject, self.certificate.subject, key, CLOCK_SKEW, lifetime)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(_key_usage(signs_certificates=False), critical=True)
        )
        for extension in (x509.ExtendedKeyUsage([purpose]), self._identifier(), *extensions):
            builder = builder.add_extension(extension, critical=False)
        digest = None if isinstance(self.key, ed25519.Ed25519PrivateKey) else hashes.SHA256()
        chain = [builder.sign(self.key, digest)]
        if self.certificate.issuer != self.certificate.subject:
            chain += x509.load_pem_x509_certificates(self.bundle)
        return KeyPair(certificates.to_pem(chain), certificates.key_to_pem(key))

    def _identifier(self) -> x509.AuthorityKeyIdentifier:
        # It must repeat the CA's own identifier, however that was computed.
        for extension in self.certificate.extensions:
            if isinstance(extension.value, x509.SubjectKeyIdentifier):
                return x509.AuthorityKeyIdentifier(extension.value.digest, None, None)
        return x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key())


def parse_authority(cert_text: str, key_text: str) -> Authority:
    authority = Authority.parse(cert_text, key_text)
    certificates.refuse_out_of_date(authority.certificate)
    return authority


def _builder(
    subject: x509.Name,
    issuer: x509.Name,
    key: ec.EllipticCurvePrivateKey,
    backdating: timedelta,
    lifetime: timedelta,
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .issuer_name(issuer)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - backdating)
        .not_valid_after(now + lifetime)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(common_name: str, organizations: Sequence[str] = ()) -> x509.Name:
    attributes = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, name) for name in organizations]
    return x509.Name([*attributes, x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _general_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _key_usage(*, signs_certificates: bool) -> x509.KeyUsage:
    return x509.KeyUsage(
        digital_signature=True,
        key_cert_sign=signs_certificates,
        crl_sign=signs_certificates,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
