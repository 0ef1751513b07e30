"""A certificate in plain values. A peer may have made it, so nothing in it is taken on trust."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from cryptography import x509

from gateway.text import printable
from gateway.tls import certificates

MAX_TEXT = 256
MAX_NAMES = 100


@dataclass(frozen=True, slots=True)
class CertificateInfo:
    certificate: x509.Certificate
    subject: str
    issuer: str
    names: tuple[str, ...]
    key: str
    signature: str
    sha256: str
    not_before: str
    not_after: str

    @classmethod
    def of(cls, certificate: x509.Certificate) -> Self:
        names = certificates.alternative_names(certificate)[:MAX_NAMES]
        return cls(
            certificate,
            _read(certificates.subject, certificate),
            _read(lambda each: each.issuer.rfc4514_string(), certificate),
            tuple(printable(name[:MAX_TEXT]) for name in names),
            _read(certificates.describe_key, certificate),
            _read(_signature, certificate),
            certificates.fingerprint(certificate),
            certificates.timestamp(certificate.not_valid_before_utc),
            certificates.timestamp(certificate.not_valid_after_utc),
        )

    def describe(self, condition: tuple[str, str] | None = None) -> dict[str, Any]:
        """`condition` is a state and its reason. By default the calendar decides them."""
        state, reason = condition or certificates.lifetime_state(self.certificate)
        return {
            "subject": self.subject,
            "issuer": self.issuer,
            "names": list(self.names),
            "key": self.key,
            "signature": self.signature,
            "sha256": self.sha256,
            "notBefore": self.not_before,
            "notAfter": self.not_after,
            "state": state,
            "reason": reason,
        }


def _signature(certificate: x509.Certificate) -> str:
    digest = certificate.signature_hash_algorithm
    return digest.name.upper().replace("SHA", "SHA-") if digest else "EdDSA"


def _read(part: Callable[[x509.Certificate], str], certificate: x509.Certificate) -> str:
    with contextlib.suppress(*certificates.UNREADABLE):
        return printable(part(certificate)[:MAX_TEXT])
    return "(unreadable)"
