"""TLS versions, and the ways in which other programs write them."""

import enum
import re
import ssl


class Version(enum.StrEnum):
    """They sort as their text does, oldest first."""

    TLS1_0 = "1.0"
    TLS1_1 = "1.1"
    TLS1_2 = "1.2"
    TLS1_3 = "1.3"

    @property
    def wire(self) -> ssl.TLSVersion:
        return ssl.TLSVersion(0x0301 + int(self[-1]))


_VERSION = re.compile(r"(?:(?:tls\.)?version)?(?:tls)?[ _-]?v?1(?:[._]?([0-3]))?", re.IGNORECASE)


def parse_version(text: str) -> Version:
    """Read 1.2, TLS1.2 (etcd), TLSv1.2 (nginx, OpenSSL) or VersionTLS12 (Kubernetes)."""
    match = _VERSION.fullmatch(text.strip())
    if not match:
        # Other text is not repeated: it may be a secret in the wrong place.
        shown = repr(text) if re.fullmatch(r"(?i:tls|ssl)?v?[\d.]{1,4}", text) else "this"
        raise ValueError(f"{shown} is not a TLS version; use 1.0, 1.1, 1.2 or 1.3")
    return Version(f"1.{match[1] or 0}")


def describe_range(lowest: Version, highest: Version) -> str:
    return f"TLS {lowest} only" if lowest == highest else f"TLS {lowest} to {highest}"
