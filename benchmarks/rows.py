"""What is measured, what it is compared with, and the goals that it is held to."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from benchmarks import members
from benchmarks.fleet import MEMBERS, Controllers
from benchmarks.objects import AdaptedWrites, NeedsNothing, TranslatedLists
from benchmarks.proxies import USUAL, Setup
from benchmarks.toolchain import BASELINE, BORINGSSL, DIRECT, GATEWAY, PROXIES
from benchmarks.work import (
    CONCURRENCY,
    ExternalLoad,
    IdleWatches,
    Latency,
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
    """A case like the row's own, except for what is named here."""

    label: str
    subject: str | None = None
    work: Work | None = None
    setup: Setup | None = None

    def of(self, case: Case) -> Case:
        return Case(self.subject or case.subject, self.work or case.work, self.setup or case.setup)


NGINX = Versus("nginx", "nginx")
API_SERVER = Versus("the API server", DIRECT)
OLDER = Versus("the baseline", BASELINE)


@dataclass(frozen=True)
class Goal:
    """Limits on the ratio to `versus`: one that it must reach, and one to aim for."""

    versus: Versus
    must: float | None
    aim: float | None = None
    strictly: bool = False  # it must be below, not at
    subject: str = GATEWAY


@dataclass(frozen=True)
class Row:
    key: str
    title: str
    work: Work
    unit: str = "µs"
    setup: Setup = USUAL
    versus: Versus | None = NGINX
    subjects: tuple[str, ...] = (GATEWAY,)
    reading: str | None = None  # which figure, for work that yields several
    table: str | None = None  # in the docs, besides that of the goals: peers or others
    goals: tuple[Goal, ...] = ()

    def cases(self, proxies: list[str]) -> list[Case]:
        return [Case(name, self.work, self.setup) for name in proxies if name in self.subjects]

    def all_cases(self, proxies: list[str]) -> list[Case]:
        """With those that they are compared with, but no proxy that was not asked for."""
        own = self.cases(proxies)
        others = [self.versus.of(case) for case in own if self.versus]
        others += [
            g.versus.of(case) for g in self.goals for case in own if case.subject == g.subject
        ]
        return own + [case for case in others if case.subject in (*proxies, DIRECT)]


class Batch:
    """Rows that are interleaved with each other. `seconds` is their part of the run."""

    def __init__(self, seconds: int, *rows: Row) -> None:
        self.seconds = seconds
        self.rows = rows


def _with_goal(key: str, title: str, work: Work, unit: str, setup: Setup, goal: Goal) -> Row:
    return Row(key, title, work, unit, setup, goal.versus, goals=(goal,))


def _among_peers(key: str, title: str, work: Work, *goals: Goal, unit: str = "µs") -> Row:
    return Row(key, title, work, unit, subjects=PROXIES, table="peers", goals=goals)


def _fleet(reading: str, title: str, unit: str, *goals: Goal) -> Row:
    row = Row(f"fleet-{reading}", f"{MEMBERS} members: {title}", Controllers(), unit, _FLEET)
    return replace(row, reading=reading, goals=goals, table=None if goals else "others")


def _needs_nothing(key: str, title: str, method: str, member: str) -> Row:
    off = Versus("translation off", setup=Setup(member=member, translate=False))
    goal = Goal(off, 1.15, 1.05)
    return _with_goal(key, title, NeedsNothing(method), "µs", Setup(member=member), goal)


def _floor(key: str, title: str, work: Work, *subjects: str) -> Row:
    setup, versus = Setup(empty_handler=True), replace(NGINX, setup=USUAL)
    return Row(key, f"Floor: {title}", work, "µs", setup, versus, subjects, table="others")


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
_FLEET = Setup(fleet=MEMBERS)
_OLD = Setup(member="old")
_MANY = Setup(clusters=1000)
_NO_WORSE = Goal(OLDER, 1)

# Batches of a fixed length come first, so that the others share whatever time those leave.
BATCHES = (
    Batch(
        185,
        _fleet("cpu", "CPU", "millicores", Goal(NGINX, 1, 0.7)),
        _fleet("requests", "requests that reach them", "a second", Goal(NGINX, 0.12, 0.08)),
        _fleet("memory", "memory", "MB"),
        Row(
            "fleet-floor",
            f"Floor: {MEMBERS} members, no discovery",
            Controllers(),
            "millicores",
            replace(_FLEET, polled=False),
            replace(NGINX, setup=_FLEET),
            table="others",
        ),
    ),
    Batch(150, _among_peers("memory", "Idle watch", IdleWatches(), _NO_WORSE, unit="KB")),
    Batch(
        10, Row("startup", "Start-up, 1,000 clusters", Startup(), "s", _MANY, None, table="others")
    ),
    Batch(
        80,
        _with_goal(
            "list",
            "Translated list, per MB",
            TranslatedLists(),
            "ms",
            _OLD,
            Goal(API_SERVER, 1, 0.5),
        ),
        _with_goal(
            "adapted",
            "Adapted write, 30 containers",
            AdaptedWrites(30),
            "ms",
            _OLD,
            Goal(API_SERVER, 0.75, 0.4),
        ),
        _with_goal(
            "adapted-tenfold",
            "Adapted write, 300 containers",
            AdaptedWrites(300),
            "ms",
            _OLD,
            Goal(Versus("30 containers", work=AdaptedWrites(30)), 12),
        ),
    ),
    Batch(
        65,
        _needs_nothing("plain-write", "Plain write, old member", "PUT", "old"),
        _needs_nothing("plain-read", "Plain read, old member", "GET", "old"),
    ),
    Batch(40, _needs_nothing("current-write", "Plain write, current member", "PUT", "current")),
    Batch(
        20,
        Row(
            "distant",
            "Median latency, member 20 ms away",
            Latency(Mode.CONNECT, members.REAL_PATH, body=None, warmup=1),
            "ms",
            Setup(member="distant"),
            Versus("direct", DIRECT),
            table="others",
        ),
    ),
    Batch(30, _among_peers("large", "Large body, per MB", _LARGE)),
    Batch(
        170,
        _among_peers(
            "handshake",
            "New connection and request",
            _CONNECT,
            Goal(NGINX, 1, 0.8, strictly=True, subject=BORINGSSL),
            Goal(NGINX, 1.25, 1.1),
        ),
        _floor("handshake-floor", "new connection", _CONNECT, GATEWAY, BORINGSSL),
    ),
    Batch(
        130,
        _among_peers(
            "keepalive",
            "Keep-alive request",
            ExternalLoad(_KEEPALIVE),
            _NO_WORSE,
            Goal(NGINX, None, 2),
        ),
        _floor("keepalive-floor", "keep-alive request", ExternalLoad(_KEEPALIVE), GATEWAY),
    ),
    Batch(90, _among_peers("http2", "HTTP/2 request", _HTTP2, _NO_WORSE)),
    Batch(100, _among_peers("watch", "Watch event", watch_events(), _NO_WORSE)),
)

# Only `--only` runs these: a check on our generator, and on costs that should not grow.
EXTRA_BATCHES = (
    Batch(60, _among_peers("wrk-handshake", "New connection, from wrk", ExternalLoad(_CONNECT))),
    Batch(
        60,
        _with_goal(
            "callers",
            f"Request with {CONCURRENCY * 10} callers",
            replace(_KEEPALIVE, concurrency=CONCURRENCY * 10, warmup=2),
            "µs",
            USUAL,
            Goal(Versus(f"{CONCURRENCY} callers", work=_KEEPALIVE), 1),
        ),
        _with_goal(
            "clusters",
            "Request with 1,000 clusters",
            _KEEPALIVE,
            "µs",
            _MANY,
            Goal(Versus("one cluster", setup=USUAL), 1.1),
        ),
    ),
)
ROWS = {row.key: row for batch in BATCHES + EXTRA_BATCHES for row in batch.rows}
DEFAULT_ROWS = [row.key for batch in BATCHES for row in batch.rows]
