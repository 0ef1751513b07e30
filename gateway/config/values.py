"""Durations, sizes, addresses and URLs, as people write them.

An error repeats only a short word: longer text may be a secret in the wrong place.
"""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, quote, unquote, urlsplit

from gateway.text import join_address

EVERY_INTERFACE = ("", "0.0.0.0", "::")

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_NUMBER = r"(\d{1,15}(?:\.\d{1,9})?|\.\d{1,9})"
_DURATION_PART = _NUMBER + r" ?(ms|s|m|h|d) ?"
_BYTES = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_DNS_NAME = re.compile(r"(?:[a-z0-9_-]{1,63}\.)*(?!\d+$)[a-z0-9_-]{1,63}")
_PROXY_PORTS = {"http": 80, "https": 443, "socks5": 1080}


def _shown(value: str) -> str:
    return repr(value) if re.fullmatch(r"[\w .,-]{1,8}", value) else "this"


def parse_duration(value: str) -> float:
    """Seconds, from Go's format (1m30s) or a bare number."""
    text = value.strip().lower()
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if not re.fullmatch(f"(?:{_DURATION_PART}){{1,5}}", text):
        raise ValueError(f"{_shown(value)} is not a duration; write it like 500ms, 30s or 1h30m")
    return sum(float(count) * _SECONDS[unit] for count, unit in re.findall(_DURATION_PART, text))


def format_duration(seconds: float) -> str:
    for unit in ("d", "h", "m", "s"):
        if seconds >= _SECONDS[unit] and seconds % _SECONDS[unit] == 0:
            return f"{seconds // _SECONDS[unit]:.0f}{unit}"
    return f"{seconds * 1000:.12g}ms" if seconds else "0s"


def parse_size(value: str) -> int:
    match = re.fullmatch(_NUMBER + r" ?((?:[kmg]i?)?)b?", value.strip().lower())
    if not match:
        raise ValueError(f"{_shown(value)} is not a size; write it like 65536, 64Ki or 256Mi")
    return int(float(match[1]) * _BYTES[match[2]])


def format_size(size: int) -> str:
    for unit in ("gi", "mi", "ki"):
        if size % _BYTES[unit] == 0:
            return f"{size // _BYTES[unit]}{unit.title()}"
    return str(size)


def is_ip(host: str) -> bool:
    if ":" not in host and not host[-1:].isdigit():
        return False  # as below, without the cost of three exceptions
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def parse_host(value: str) -> str:
    """A DNS name or an IP address, in the one form that we compare."""
    host = value.strip().removeprefix("[").removesuffix("]")
    if re.fullmatch(r"[\w.:%-]+", host, re.ASCII) and is_ip(host):
        return str(ipaddress.ip_address(host))
    try:
        host = host[:300].removesuffix(".").encode("idna").decode().lower()
    except UnicodeError:
        host = ""
    if len(host) > 253 or not _DNS_NAME.fullmatch(host):
        raise ValueError(
            "this is not a host; give one DNS name or IP address, with no scheme or port"
        )
    return host


@dataclass(frozen=True, slots=True)
class Address:
    host: str  # empty: every interface
    port: int

    def __str__(self) -> str:
        return join_address(self.host, self.port)

    @property
    def local(self) -> "Address":
        """Where this machine reaches a socket that is bound here."""
        return Address("127.0.0.1", self.port) if self.host in EVERY_INTERFACE else self


def parse_address(value: str) -> Address:
    match = re.fullmatch(r"(\[.+\]|[^:/]*):(\d{1,5})", value.strip())
    if not match or int(match[2]) > 65535:
        raise ValueError(
            f"{_shown(value)} is not an address; write 127.0.0.1:8443, [::1]:8443 or :8443"
        )
    return Address(match[1] and parse_host(match[1]), int(match[2]))


@dataclass(frozen=True, slots=True)
class Server:
    """One of a member's URLs."""

    host: str
    port: int
    path: str = ""  # never ends in a slash

    @property
    def authority(self) -> str:
        return join_address(self.host, self.port).removesuffix(":443")

    def __str__(self) -> str:
        return f"https://{self.authority}{self.path}"


def _split_url(value: str, default_scheme: str, example: str) -> tuple[SplitResult, str]:
    text = value.strip()
    if is_ip(text) and ":" in text:
        text = f"[{text}]"
    try:
        url = urlsplit(text if "://" in text else f"{default_scheme}://{text}")
        if url.port == 0 or re.search(r"\s", text):
            raise ValueError
        return url, parse_host(url.hostname or "")
    except ValueError:
        # The text may hold a password, so it is not repeated.
        raise ValueError(f"this is not a URL; write it like {example}") from None


def parse_server(value: str) -> Server:
    url, host = _split_url(value, "https", "https://192.0.2.10:6443 or https://[2001:db8::1]")
    if url.scheme != "https":
        raise ValueError("members are reached over TLS; start the URL with https://")
    if "@" in url.netloc or url.query or url.fragment:
        raise ValueError("a server has a host, a port and a path; remove its user, ? or # part")
    return Server(host, url.port or 443, quote(url.path.rstrip("/"), safe="/%:@!$&'()*+,;="))


def parse_member(value: str) -> Server:
    """A URL, or `in-cluster` for the address that the kubelet gives a pod, which needs no DNS."""
    if value.strip() != "in-cluster":
        return parse_server(value)
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}", "") for part in ("HOST", "PORT"))
    if not (host and port.isdecimal()):
        raise ValueError(
            "in-cluster needs KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT, "
            "which a pod has; elsewhere give the member's URL"
        )
    return parse_server(join_address(host, int(port)))


@dataclass(frozen=True, slots=True)
class Proxy:
    scheme: str
    host: str
    port: int
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{join_address(self.host, self.port)}"


def parse_proxy(value: str) -> Proxy:
    url, host = _split_url(value, "http", "http://proxy.example:3128")
    scheme = url.scheme.replace("socks5h", "socks5")  # we always let the proxy resolve names
    if scheme not in _PROXY_PORTS:
        raise ValueError("start a proxy's URL with http://, https:// or socks5://")
    if url.path.strip("/") or url.query or url.fragment:
        raise ValueError("a proxy has no path; in a password, write / ? # as %2F %3F %23")
    port = url.port or _PROXY_PORTS[scheme]
    return Proxy(scheme, host, port, unquote(url.username or ""), unquote(url.password or ""))
