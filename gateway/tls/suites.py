"""Cipher suites, by their IANA, Go and OpenSSL names."""

import functools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from gateway.text import nearest
from gateway.tls.versions import Version


@dataclass(frozen=True, slots=True)
class Suite:
    name: str  # IANA's, which is the one we print
    openssl: str = field(compare=False)
    since: Version = field(compare=False)

    @property
    def is_tls13(self) -> bool:
        return self.since is Version.TLS1_3

    @property
    def is_modern(self) -> bool:
        """Forward-secret and AEAD."""
        return self.is_tls13 or ("DHE_" in self.name and "_CBC_" not in self.name)

    def works_with(self, version: Version) -> bool:
        return self.is_tls13 == (version is Version.TLS1_3) and version >= self.since


_TLS13 = ("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256")

# Before TLS 1.3 a suite is a key exchange and a cipher. Both tables are in order of preference.
_EXCHANGES = {
    "ECDHE_ECDSA": "ECDHE-ECDSA-",
    "ECDHE_RSA": "ECDHE-RSA-",
    "DHE_RSA": "DHE-RSA-",
    "RSA": "",
}
_CIPHERS = {
    "AES_128_GCM_SHA256": "AES128-GCM-SHA256",
    "AES_256_GCM_SHA384": "AES256-GCM-SHA384",
    "CHACHA20_POLY1305_SHA256": "CHACHA20-POLY1305",
    "AES_128_CBC_SHA256": "AES128-SHA256",
    "AES_256_CBC_SHA384": "AES256-SHA384",
    "AES_256_CBC_SHA256": "AES256-SHA256",
    "AES_128_CBC_SHA": "AES128-SHA",
    "AES_256_CBC_SHA": "AES256-SHA",
    "3DES_EDE_CBC_SHA": "DES-CBC3-SHA",
    "RC4_128_SHA": "RC4-SHA",
}
_NEVER_ASSIGNED = {
    "ECDHE_ECDSA": {"AES_256_CBC_SHA256"},
    "ECDHE_RSA": {"AES_256_CBC_SHA256"},
    "DHE_RSA": {"AES_256_CBC_SHA384", "RC4_128_SHA"},
    "RSA": {"AES_256_CBC_SHA384", "CHACHA20_POLY1305_SHA256"},
}


def _all_suites() -> Iterator[Suite]:
    for name in _TLS13:
        yield Suite(name, name, Version.TLS1_3)
    for cipher, openssl_cipher in _CIPHERS.items():
        since = Version.TLS1_0 if cipher.endswith("_SHA") else Version.TLS1_2
        for exchange, openssl_exchange in _EXCHANGES.items():
            if cipher not in _NEVER_ASSIGNED[exchange]:
                yield Suite(
                    f"TLS_{exchange}_WITH_{cipher}", openssl_exchange + openssl_cipher, since
                )


SUITES = tuple(_all_suites())


def _names(suite: Suite) -> set[str]:
    # Go named its ChaCha20 suites before IANA did, without the hash.
    go_name = suite.name.replace("WITH_CHACHA20_POLY1305_SHA256", "WITH_CHACHA20_POLY1305")
    return {suite.name, suite.openssl, go_name}


BY_NAME = {name: suite for suite in SUITES for name in _names(suite)}


def iana_name(name: str) -> str:
    """For OpenSSL's name of a suite. One that we do not list keeps that name."""
    return BY_NAME[name].name if name in BY_NAME else name


def split_suites(text: str) -> list[str]:
    return [name for name in re.split(r"[,:\s]+", text) if name]


def parse_suites(value: str | Iterable[str]) -> tuple[Suite, ...]:
    """Read a list of names, or one string of them split at commas, colons or spaces."""
    names = split_suites(value if isinstance(value, str) else ",".join(value))
    if unknown := [(n, name) for n, name in enumerate(names, 1) if name.upper() not in BY_NAME]:
        raise ValueError("; ".join(_explain_unknown(*each) for each in unknown[:10]))
    return tuple(dict.fromkeys(BY_NAME[name.upper()] for name in names))


def _explain_unknown(number: int, name: str) -> str:
    if guess := nearest(name[:100], BY_NAME):
        return f"{name!r} is not a cipher suite: did you mean {guess}?"
    # Not repeated: it may be a secret in the wrong place.
    return f"item {number} is not a cipher suite: name each by its IANA, Go or OpenSSL name"


@functools.cache
def default_suites(lowest: Version) -> tuple[Suite, ...]:
    """Forward-secret AEAD. TLS 1.0 and 1.1 have no AEAD, so allowing them adds ECDHE with CBC."""
    modern = tuple(suite for suite in SUITES if suite.is_modern)
    if lowest >= Version.TLS1_2:
        return modern
    return modern + tuple(s for s in SUITES if re.search(r"ECDHE_.*_AES_\d+_CBC_SHA$", s.name))
