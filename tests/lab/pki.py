"""Throw-away certificate authorities, able to make the flawed certificates of old clusters.

A `key` argument is "p256", "rsa" (2048 bits), "rsa1024" and the like, or an RSA size as a number.
"""

import ipaddress
import re
import subprocess
import tempfile
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

PEM = serialization.Encoding.PEM
LIFETIME = timedelta(days=90)


@dataclass(frozen=True)
class Issued:
    """A leaf. cert_file also holds the intermediates that lead to the root."""

    cert_file: Path
    key_file: Path

    @property
    def certificate(self):
        return x509.load_pem_x509_certificate(self.cert_file.read_bytes())


class Authority:
    """A CA as bare as `openssl req -x509` makes it, which VERIFY_X509_STRICT refuses."""

    def __init__(
        self, folder, name="lab-ca", key="p256", *, sha1=False, expired=False, parent=None
    ):
        self.folder = Path(folder)
        self.subject = _name(name)
        self.key = _new_key(key)
        self.cert_file, self.key_file = _new_files(self.folder, name, self.key)
        builder = _builder(self.subject, self.key, expired, LIFETIME)
        builder = builder.add_extension(x509.BasicConstraints(True, None), critical=True)
        pem = (parent or self)._sign(builder, self.subject, self.key, sha1)
        self.cert_file.write_bytes(pem)
        self._intermediates = pem + parent._intermediates if parent else b""

    def intermediate(self, name="lab-intermediate", key="p256", *, sha1=False, expired=False):
        return Authority(self.folder, name, key, sha1=sha1, expired=expired, parent=self)

    def issue(
        self,
        common_name,
        *,
        hosts=("127.0.0.1", "localhost"),
        groups=(),
        client=False,
        expired=False,
        key="p256",
        sha1=False,
        lifetime=LIFETIME,
    ):
        private_key = _new_key(key)
        usage = ExtendedKeyUsageOID.CLIENT_AUTH if client else ExtendedKeyUsageOID.SERVER_AUTH
        subject = _name(common_name, groups)
        builder = _builder(subject, private_key, expired, lifetime)
        builder = builder.add_extension(x509.ExtendedKeyUsage([usage]), critical=False)
        if hosts:
            names = x509.SubjectAlternativeName([_general_name(host) for host in hosts])
            builder = builder.add_extension(names, critical=False)
        cert_file, key_file = _new_files(self.folder, common_name, private_key)
        cert_file.write_bytes(self._sign(builder, subject, private_key, sha1) + self._intermediates)
        return Issued(cert_file, key_file)

    def _sign(self, builder, subject, key, sha1):
        if not sha1:
            builder = builder.issuer_name(self.subject)
            return builder.sign(self.key, hashes.SHA256()).public_bytes(PEM)
        # cryptography refuses to sign with SHA-1, so openssl signs a self-signed draft again.
        pem = builder.issuer_name(subject).sign(key, hashes.SHA256()).public_bytes(PEM)
        is_root = key is self.key
        signer = [] if is_root else ["-CA", self.cert_file]
        signer += ["-signkey" if is_root else "-CAkey", self.key_file]
        command = ["openssl", "x509", "-sha1", "-preserve_dates", *signer]
        return subprocess.run(command, input=pem, capture_output=True, check=True).stdout


def _new_key(kind):
    if kind == "p256":
        return ec.generate_private_key(ec.SECP256R1())
    return rsa.generate_private_key(65537, int(str(kind).removeprefix("rsa") or 2048))


def _new_files(folder, name, key):
    """Writes the key in a folder of its own, so that a name can be issued twice."""
    folder.mkdir(parents=True, exist_ok=True)
    home = Path(tempfile.mkdtemp(prefix=re.sub(r"\W", "-", name) + "-", dir=folder))
    key_format = serialization.PrivateFormat.TraditionalOpenSSL
    (home / "tls.key").write_bytes(key.private_bytes(PEM, key_format, serialization.NoEncryption()))
    return home / "tls.crt", home / "tls.key"


def _name(common_name, groups=()):
    organizations = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, group) for group in groups]
    return x509.Name([*organizations, x509.NameAttribute(NameOID.COMMON_NAME, common_name)])


def _general_name(host):
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)


def _builder(subject, key, expired, lifetime):
    now = datetime.now(UTC)
    return (
        x509.CertificateBuilder()
        .subject_name(subject)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - timedelta(days=2))
        .not_valid_after(now - timedelta(days=1) if expired else now + lifetime)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )
