"""What one measurement does, and the checks on what the user asked for."""

import enum
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import quote, urlsplit

from gateway.errors import UsageError
from gateway.text import join_address
from gateway.tls.suites import Suite, default_suites
from gateway.tls.versions import Version, describe_range

Header = tuple[bytes, bytes]

_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_OWN_HEADERS = {"host", "connection", "content-length", "transfer-encoding", "upgrade"}


class Mode(enum.StrEnum):
    HANDSHAKE = "handshake"  # a full handshake
    RESUMED = "resumed"  # a handshake that resumes the one before it
    CONNECT = "connect"  # a full handshake and one request, as Karmada's cluster proxy does it
    KEEPALIVE = "keepalive"  # a request on a connection that is already open

    @property
    def sends_requests(self) -> bool:
        return self in (Mode.CONNECT, Mode.KEEPALIVE)


@dataclass(frozen=True, slots=True)
class BenchTarget:
    host: str
    port: int
    path: str = "/"

    @property
    def authority(self) -> str:
        return join_address(self.host, self.port)

    def __str__(self) -> str:
        return f"https://{self.authority}{self.path}"


@dataclass(frozen=True, slots=True)
class TlsOffer:
    """Our side of the handshake. No suites or groups means the defaults."""

    lowest: Version = Version.TLS1_2
    highest: Version = Version.TLS1_3
    suites: tuple[Suite, ...] = ()
    groups: tuple[str, ...] = ()
    alpn: tuple[str, ...] = ("http/1.1",)
    server_name: str | None = None
    ca_file: Path | None = None
    insecure: bool = False
    cert_file: Path | None = None
    key_file: Path | None = None

    def __str__(self) -> str:
        names = [suite.name for suite in self.suites]
        return ", ".join([describe_range(self.lowest, self.highest), *names])


@dataclass(frozen=True, slots=True)
class LoadPlan:
    """The run ends at `duration` seconds or `count` operations, whichever comes first."""

    target: BenchTarget
    mode: Mode = Mode.HANDSHAKE
    offer: TlsOffer = TlsOffer()
    headers: tuple[Header, ...] = field(default=(), repr=False)  # may hold a token
    expect_status: int | None = None  # None: any 2xx
    expect_body: bytes | None = field(default=None, repr=False)
    concurrency: int = 1  # connections
    streams: int = 1  # requests in flight on each HTTP/2 connection
    processes: int = 1
    duration: float | None = None
    count: int | None = None
    warmup: int = 0  # operations for each connection before the clock starts
    timeout: float = 10.0

    def __post_init__(self) -> None:
        if self.duration is None and self.count is None:
            raise ValueError("a plan needs a duration or a count, or it would never end")

    def shares(self) -> list["LoadPlan"]:
        """One plan for each process. Together they do exactly this plan's work."""
        processes = min(self.processes, self.concurrency, self.count or self.processes)
        return [
            replace(
                self,
                processes=1,
                concurrency=_share(self.concurrency, processes, index),
                count=self.count and _share(self.count, processes, index),
            )
            for index in range(processes)
        ]


def _share(total: int, parts: int, index: int) -> int:
    return total // parts + (index < total % parts)


def parse_target(url: str) -> BenchTarget:
    # No message repeats the URL, which might hold a password.
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError:
        raise UsageError("the URL's host or port is malformed; use https://HOST:PORT/") from None
    if parts.scheme != "https":
        raise UsageError("bench measures TLS servers: the URL must start with https://")
    if parts.username is not None:
        raise UsageError("the URL holds a user name; give credentials by --token-file or --header")
    if not re.fullmatch(r"[\w.:%-]+", host):
        raise UsageError("the URL names no host; use https://HOST:PORT/")
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    return BenchTarget(host, 443 if port is None else port, quote(path, safe="%/?:@!$&'()*+,;=[]"))


def parse_header(line: str) -> Header:
    name, colon, value = (part.strip() for part in line.partition(":"))
    if not colon or not _HEADER_NAME.fullmatch(name) or not value.isprintable():
        raise UsageError("--header takes 'Name: value', on one line")
    if name.lower() in _OWN_HEADERS:
        raise UsageError(f"bench writes the {name} header itself; leave it out of --header")
    return name.encode(), value.encode()


def bearer(token: str) -> Header:
    token = token.strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise UsageError("the token must be one word of ASCII, with no 'Bearer' before it")
    return b"Authorization", b"Bearer " + token.encode()


def one_offer(base: TlsOffer, versions: Sequence[Version], suites: Sequence[Suite]) -> TlsOffer:
    """Offer all of these at once. Naming suites rules out the versions that none of them fits."""
    lowest, highest = (min(versions), max(versions)) if versions else (base.lowest, base.highest)
    span = [version for version in Version if lowest <= version <= highest]
    if suites:
        _require_a_version_for_each(suites, span)
        span = [version for version in span if any(s.works_with(version) for s in suites)]
        _require_a_suite_for_each(versions, suites)
    return replace(base, lowest=span[0], highest=span[-1], suites=tuple(suites))


def sweep(
    base: TlsOffer, versions: Sequence[Version], suites: Sequence[Suite]
) -> Iterator[TlsOffer]:
    """One offer for each pair of version and suite that can work together."""
    if suites:
        _require_a_suite_for_each(versions, suites)
    versions = sorted(set(versions or (base.lowest, base.highest)), reverse=True)
    _require_a_version_for_each(suites, versions)
    for version in versions:
        for suite in suites or default_suites(version):
            if suite.works_with(version):
                yield replace(base, lowest=version, highest=version, suites=(suite,))


def _require_a_version_for_each(suites: Iterable[Suite], versions: Sequence[Version]) -> None:
    for suite in suites:
        if not any(suite.works_with(version) for version in versions):
            needed = max(suite.since, Version.TLS1_2)
            raise UsageError(f"{suite.name} fits none of these TLS versions; add --tls {needed}")


def _require_a_suite_for_each(versions: Iterable[Version], suites: Sequence[Suite]) -> None:
    for version in versions:
        if not any(suite.works_with(version) for suite in suites):
            raise UsageError(f"none of --suites works with TLS {version}; add one that does")
