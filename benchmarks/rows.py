"""What is measured, what it is compared with, and what the gateway should reach."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from benchmarks import members
from benchmarks.proxies import USUAL, Setup
from benchmarks.toolchain import DIRECT, GATEWAYS
from benchmarks.work import (
    CONCURRENCY,
    POST_QUANTUM,
    CacheHits,
    IdleWatches,
    Latency,
    Outside,
    Requests,
    Startup,
    Work,
    watch_events,
)
from gateway.bench.plan import Mode


class Case(NamedTuple):
    """One thing to measure in each round. Rows that need the same case share its samples."""

    subject: str
    work: Work
    setup: Setup


@dataclass(frozen=True)
class Versus:
    """A case like the row's own, but for what is named here."""

    label: str
    subject: str | None = None
    work: Work | None = None
    setup: Setup | None = None

    def of(self, case: Case) -> Case:
        return Case(self.subject or case.subject, self.work or case.work, self.setup or case.setup)


@dataclass(frozen=True)
class Goal:
    """At most `limit` times the figure of `versus`; without that, at most `limit` itself."""

    limit: float
    versus: Versus | None = None
    strictly: bool = False


NGINX = Versus("nginx", "nginx")
TRAEFIK = Versus("Traefik", "traefik")
WITHOUT_PROXY = Versus("direct", DIRECT)


def below(versus: Versus) -> Goal:
    return Goal(1, versus, strictly=True)


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    work: Work
    unit: str = "µs"
    setup: Setup = USUAL
    versus: Versus | None = NGINX
    minus: Versus | None = None
    gateway_only: bool = False
    targets: tuple[Goal, ...] = ()
    aims: tuple[Goal, ...] = ()
    charted: bool = False
    per_second: bool = False  # also show how many one core would do

    def cases(self, proxies: list[str]) -> list[Case]:
        names = [name for name in proxies if name in GATEWAYS or not self.gateway_only]
        return [Case(name, self.work, self.setup) for name in names]

    def all_cases(self, proxies: list[str]) -> list[Case]:
        """With those that they are compared with, but no proxy that was not asked for."""
        own = self.cases(proxies)
        others = [each.of(case) for each in (self.versus, self.minus) if each for case in own]
        return own + [case for case in others if case.subject in (*proxies, DIRECT)]


_CONNECT = Requests(Mode.CONNECT, warmup=2)
_KEEPALIVE = Requests()
_HTTP2 = Requests(alpn="h2", concurrency=4, streams=CONCURRENCY // 4)
_LARGE = Requests(
    path=members.LARGE_PATH,
    body=members.LARGE,
    units=len(members.LARGE) / 1e6,
    concurrency=4,
    warmup=1,
)
_MANY = Setup(clusters=1000)
_ONE_CLUSTER = Versus("one cluster", setup=USUAL)
_USUAL_LOAD = Versus(f"{CONCURRENCY} callers", work=_KEEPALIVE)

# The rows of a batch are interleaved with each other, so a batch holds all that is compared.
BATCHES = (
    (
        Row(
            "handshake",
            "New TLS 1.3 connection and a 2 KB request",
            _CONNECT,
            targets=(Goal(1.25, NGINX), below(TRAEFIK)),
            aims=(below(NGINX),),
            charted=True,
            per_second=True,
        ),
        Row(
            "post-quantum",
            "New connection that offers X25519MLKEM768",
            replace(_CONNECT, groups=POST_QUANTUM),
            versus=Versus("X25519 alone", work=_CONNECT),
        ),
        Row(
            "http2-once",
            "New HTTP/2 connection for one request",
            replace(_CONNECT, alpn="h2"),
            versus=Versus("HTTP/1.1", work=_CONNECT),
        ),
    ),
    (
        Row(
            "keepalive",
            "Keep-alive request",
            _KEEPALIVE,
            targets=(Goal(2.5, NGINX), below(TRAEFIK)),
            aims=(Goal(1.5, NGINX),),
            charted=True,
        ),
        Row(
            "access-log",
            "Request with the access log on",
            _KEEPALIVE,
            setup=Setup(access_log=True),
            versus=Versus("log off", setup=USUAL),
            gateway_only=True,
        ),
        Row(
            "member-http2",
            "Request sent on over HTTP/2",
            _KEEPALIVE,
            setup=Setup(member_http2=True),
            versus=Versus("HTTP/1.1", setup=USUAL),
            gateway_only=True,
        ),
        Row(
            "cache",
            "Discovery cache hit",
            CacheHits(),
            versus=Versus("a forwarded request", work=_KEEPALIVE),
            gateway_only=True,
            per_second=True,
        ),
        Row(
            "tenfold",
            f"Request with {CONCURRENCY * 10} callers",
            replace(_KEEPALIVE, concurrency=CONCURRENCY * 10, warmup=2),
            versus=_USUAL_LOAD,
            gateway_only=True,
            targets=(Goal(1, _USUAL_LOAD),),
        ),
    ),
    (
        Row(
            "large",
            "Large body, per MB",
            _LARGE,
            targets=(Goal(1.25, NGINX),),
            aims=(below(NGINX),),
            charted=True,
        ),
        Row(
            "http2",
            "HTTP/2 request",
            _HTTP2,
            targets=(Goal(2, TRAEFIK),),
            aims=(below(TRAEFIK),),
            charted=True,
        ),
    ),
    (Row("watch", "Watch event", watch_events(), charted=True, per_second=True),),
    (
        Row(
            "latency",
            "Added latency for one keep-alive caller, p50",
            Latency(warmup=50),
            unit="ms",
            minus=WITHOUT_PROXY,
            targets=(Goal(0.3),),
        ),
    ),
    (
        Row(
            "memory",
            "Memory per idle watch, at 5,000",
            IdleWatches(),
            unit="KB",
            targets=(Goal(120),),
            aims=(below(NGINX),),
            charted=True,
        ),
    ),
    (
        Row(
            "distant",
            "Karmada's pattern to an API server 20 ms away, p50",
            Latency(Mode.CONNECT, members.REAL_PATH, body=None, warmup=1),
            unit="ms",
            setup=Setup(distant=True),
            versus=WITHOUT_PROXY,
            gateway_only=True,
            targets=(Goal(0.5, WITHOUT_PROXY),),
            aims=(Goal(0.35, WITHOUT_PROXY),),
        ),
    ),
    (
        Row(
            "clusters",
            "Request with 1,000 clusters configured",
            _KEEPALIVE,
            setup=_MANY,
            versus=_ONE_CLUSTER,
            gateway_only=True,
            targets=(Goal(1.1, _ONE_CLUSTER),),
        ),
    ),
    (
        Row(
            "startup",
            "Start-up with 1,000 clusters",
            Startup(),
            unit="s",
            setup=_MANY,
            versus=None,
            gateway_only=True,
            targets=(Goal(3, strictly=True),),
        ),
    ),
    (
        Row("wrk-handshake", "New connection and a request, from wrk", Outside(_CONNECT)),
        Row("wrk-keepalive", "Keep-alive request, from wrk", Outside(_KEEPALIVE)),
        Row("h2load", "HTTP/2 request, from h2load", Outside(_HTTP2)),
    ),
)
ROWS = {row.key: row for batch in BATCHES for row in batch}
