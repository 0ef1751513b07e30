"""What is measured, what it is compared with, and the goals that the terminal reports on."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from benchmarks import members
from benchmarks.fleet import MEMBERS, Controllers
from benchmarks.proxies import USUAL, Setup
from benchmarks.toolchain import BASELINE, BORINGSSL, DIRECT, GATEWAY, PROXIES
from benchmarks.work import (
    CONCURRENCY,
    POST_QUANTUM,
    CacheHits,
    ExternalLoad,
    IdleWatches,
    Latency,
    Requests,
    Startup,
    Work,
    watch_events,
)
from benchmarks.writes import DeploymentWrites
from gateway.bench.plan import Mode


class Case(NamedTuple):
    """One thing to measure in each round. Rows that need the same case seconds its samples."""

    subject: str
    work: Work
    setup: Setup


@dataclass(frozen=True)
class Versus:
    """A case like the row's own, except for what is named here."""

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
    subject: str = GATEWAY


NGINX = Versus("nginx", "nginx")
HAPROXY = Versus("HAProxy", "haproxy")
TRAEFIK = Versus("Traefik", "traefik")
WITHOUT_PROXY = Versus("direct", DIRECT)
NO_WORSE_THAN_BASELINE = Goal(1, Versus("the baseline", BASELINE))


def below(versus: Versus, subject: str = GATEWAY) -> Goal:
    return Goal(1, versus, strictly=True, subject=subject)


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    work: Work
    unit: str = "µs"
    setup: Setup = USUAL
    versus: Versus | None = NGINX
    minus: Versus | None = None
    subjects: tuple[str, ...] = PROXIES
    reading: str | None = None  # which figure, for work that yields several
    table: str = "peers"  # in the docs: summary, fleet, peers or features
    targets: tuple[Goal, ...] = ()
    aims: tuple[Goal, ...] = ()
    charted: bool = False

    def cases(self, proxies: list[str]) -> list[Case]:
        return [Case(name, self.work, self.setup) for name in proxies if name in self.subjects]

    def all_cases(self, proxies: list[str]) -> list[Case]:
        """With those that they are compared with, but no proxy that was not asked for."""
        own = self.cases(proxies)
        others = [each.of(case) for each in (self.versus, self.minus) if each for case in own]
        return own + [case for case in others if case.subject in (*proxies, DIRECT)]


class Batch:
    """Rows that are interleaved with each other. `seconds` is their part of the run."""

    def __init__(self, seconds: int, *rows: Row) -> None:
        self.seconds = seconds
        self.rows = rows


def _feature(key: str, title: str, work: Work, versus: Versus | None, **options: object) -> Row:
    """A row that compares the gateway with itself."""
    options = {"subjects": (GATEWAY,), **options}
    return Row(key, title, work, versus=versus, table="features", **options)


def _fleet(key: str, title: str, unit: str) -> Row:
    setup, subjects = Setup(access_log=True, fleet=MEMBERS), (GATEWAY, "nginx")
    return Row(
        f"fleet-{key}",
        title,
        Controllers(),
        unit,
        setup,
        subjects=subjects,
        reading=key,
        table="fleet",
    )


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
_WITH_BASELINE = (*PROXIES, BASELINE)
_MANY = Setup(clusters=1000)
_ONE_CLUSTER = Versus("one cluster", setup=USUAL)
_USUAL_LOAD = Versus(f"{CONCURRENCY} callers", work=_KEEPALIVE)
_LOG_OFF = Versus("log off", setup=USUAL)

# Batches of a fixed length come first, so that the time they leave over goes to the summary's rows.
BATCHES = (
    Batch(
        55,
        _fleet("cpu", "CPU", "millicores"),
        _fleet("memory", "Resident memory", "MB"),
        _fleet("requests", "Requests that reach the members", "per second"),
    ),
    Batch(
        45,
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
    Batch(
        6,
        _feature(
            "startup",
            "Start-up with 1,000 clusters",
            Startup(),
            None,
            unit="s",
            setup=_MANY,
            targets=(Goal(3, strictly=True),),
        ),
    ),
    Batch(
        20,
        _feature(
            "checked-write",
            "CPU that translation adds to a 5 KB Deployment write",
            DeploymentWrites(),
            None,
            setup=Setup(member="old"),
            minus=Versus("unchecked", setup=Setup(member="old", translate=False)),
            targets=(Goal(1000, strictly=True),),
        ),
    ),
    Batch(
        15,
        _feature(
            "distant",
            "Karmada's pattern to an API server 20 ms away, p50",
            Latency(Mode.CONNECT, members.REAL_PATH, body=None, warmup=1),
            WITHOUT_PROXY,
            unit="ms",
            setup=Setup(member="distant"),
            targets=(Goal(0.5, WITHOUT_PROXY),),
            aims=(Goal(0.35, WITHOUT_PROXY),),
        ),
    ),
    Batch(
        22,
        _feature(
            "post-quantum",
            "New connection that offers X25519MLKEM768",
            replace(_CONNECT, groups=POST_QUANTUM),
            Versus("X25519 alone", work=_CONNECT),
            subjects=(GATEWAY, BORINGSSL),
        ),
        _feature(
            "http2-once",
            "New HTTP/2 connection for one request",
            replace(_CONNECT, alpn="h2"),
            Versus("HTTP/1.1", work=_CONNECT),
        ),
    ),
    Batch(
        15,
        _feature(
            "member-http2",
            "Request sent on over HTTP/2",
            _KEEPALIVE,
            Versus("HTTP/1.1", setup=USUAL),
            setup=Setup(member_http2=True),
        ),
        _feature(
            "cache",
            "Discovery cache hit",
            CacheHits(),
            Versus("a forwarded request", work=_KEEPALIVE),
        ),
    ),
    Batch(
        20,
        Row(
            "large",
            "Large body, per MB",
            _LARGE,
            targets=(Goal(1.25, NGINX),),
            aims=(below(NGINX),),
            charted=True,
        ),
    ),
    Batch(
        20,
        Row(
            "latency",
            "Added latency for one keep-alive caller, p50",
            Latency(warmup=50),
            unit="ms",
            minus=WITHOUT_PROXY,
            targets=(Goal(0.3),),
        ),
    ),
    Batch(
        35,
        Row(
            "keepalive",
            "Keep-alive request, below saturation",
            _KEEPALIVE,
            subjects=_WITH_BASELINE,
            targets=(Goal(2.5, NGINX), below(TRAEFIK), NO_WORSE_THAN_BASELINE),
            aims=(Goal(1.5, NGINX),),
        ),
    ),
    Batch(
        45,
        _feature(
            "access-log",
            "Request with the access log on",
            _KEEPALIVE,
            _LOG_OFF,
            setup=Setup(access_log=True),
            targets=(Goal(1.15, _LOG_OFF),),
            aims=(Goal(1.05, _LOG_OFF),),
        ),
    ),
    Batch(
        125,
        Row(
            "handshake",
            "New TLS 1.3 connection and a request",
            _CONNECT,
            subjects=_WITH_BASELINE,
            table="summary",
            targets=(
                *(below(peer, BORINGSSL) for peer in (NGINX, HAPROXY, TRAEFIK)),
                Goal(1.25, NGINX),
                NO_WORSE_THAN_BASELINE,
            ),
            aims=(Goal(0.8, NGINX, subject=BORINGSSL), Goal(1.1, NGINX)),
            charted=True,
        ),
    ),
    Batch(
        90,
        Row(
            "wrk-keepalive",
            "Keep-alive request, from wrk",
            ExternalLoad(_KEEPALIVE),
            subjects=_WITH_BASELINE,
            table="summary",
            targets=(Goal(2.5, NGINX), NO_WORSE_THAN_BASELINE),
            aims=(Goal(2, NGINX),),
            charted=True,
        ),
    ),
    Batch(
        70,
        Row(
            "http2",
            "HTTP/2 request",
            _HTTP2,
            table="summary",
            targets=(Goal(1, TRAEFIK),),
            aims=(Goal(0.75, TRAEFIK),),
            charted=True,
        ),
    ),
    Batch(
        77,
        Row(
            "watch",
            "Watch event",
            watch_events(),
            table="summary",
            targets=(Goal(1.3, NGINX),),
            aims=(Goal(1, NGINX),),
            charted=True,
        ),
    ),
)

# Only `--only` runs these: checks on our generator, and on costs that should not grow.
EXTRA_BATCHES = (
    Batch(
        60,
        Row("wrk-handshake", "New connection and a request, from wrk", ExternalLoad(_CONNECT)),
        Row("h2load", "HTTP/2 request, from h2load", ExternalLoad(_HTTP2)),
    ),
    Batch(
        60,
        _feature(
            "tenfold",
            f"Request with {CONCURRENCY * 10} callers",
            replace(_KEEPALIVE, concurrency=CONCURRENCY * 10, warmup=2),
            _USUAL_LOAD,
            targets=(Goal(1, _USUAL_LOAD),),
        ),
        _feature(
            "clusters",
            "Request with 1,000 clusters configured",
            _KEEPALIVE,
            _ONE_CLUSTER,
            setup=_MANY,
            targets=(Goal(1.1, _ONE_CLUSTER),),
        ),
    ),
)
ROWS = {row.key: row for batch in BATCHES + EXTRA_BATCHES for row in batch.rows}
DEFAULT_ROWS = [row.key for batch in BATCHES for row in batch.rows]
