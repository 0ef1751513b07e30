"""Adding CAs to somebody else's bundle and taking them out, leaving every other byte alone."""

import re
from collections.abc import Collection

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm

from gateway.tls.certificates import fingerprint, parse_certificates, to_pem

_BLOCK = re.compile(rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]*-----END CERTIFICATE-----")


def read(bundle: bytes) -> dict[str, x509.Certificate]:
    """The certificates by fingerprint. As in Go, a damaged one is skipped."""
    found = (_certificate(match[0]) for match in _BLOCK.finditer(bundle))
    return {fingerprint(each): each for each in found if each}


def append(bundle: bytes, certificate: x509.Certificate) -> bytes:
    # Always with a line break of its own, so that `remove` can restore the very bytes.
    return bundle + b"\n" + to_pem([certificate])


def remove(bundle: bytes, fingerprints: Collection[str]) -> bytes:
    for match in reversed(list(_BLOCK.finditer(bundle))):
        certificate = _certificate(match[0])
        if certificate and fingerprint(certificate) in fingerprints:
            head = bundle[: match.start()].removesuffix(b"\n")
            tail = bundle[match.end() :].removeprefix(b"\n")
            joins_two_lines = head[-1:] not in (b"", b"\n") and tail[:1] not in (b"", b"\n")
            bundle = head + (b"\n" if joins_two_lines else b"") + tail
    return bundle


def members_only(bundle: bytes, own_ca: bytes | None, added: Collection[str] = ()) -> bytes:
    """The bundle without any CA of ours, which would let the gateway pass for the member."""
    own_keys = [each.public_key() for each in read(own_ca or b"").values()]
    others = (each for digest, each in read(bundle).items() if digest not in added)
    # By key, as a renewed certificate of the same CA has another fingerprint.
    return to_pem([each for each in others if each.public_key() not in own_keys])


def _certificate(block: bytes) -> x509.Certificate | None:
    try:
        (certificate,) = parse_certificates(block.decode())
        certificate.public_key()
    except (ValueError, UnsupportedAlgorithm):
        return None
    return certificate
