"""The kinds of load. Each measures one subject once, and fails unless every answer was right."""

import re
import subprocess
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

import trio

from benchmarks import members, stage
from benchmarks.stage import Subject
from benchmarks.toolchain import executable, image_python
from benchmarks.watch_source import EVENT
from gateway.bench.connection import Connection, LoadTarget
from gateway.bench.cpu import CpuMeter, process_tree
from gateway.bench.failures import FAILURES, cause_of
from gateway.bench.http import Http1
from gateway.bench.plan import LoadPlan, Mode, TlsOffer
from gateway.bench.runner import LoadResult, environment_for, run
from gateway.bench.worker import find_destination
from gateway.errors import CommandError
from gateway.tls.suites import parse_suites

CONCURRENCY = 16
SUITES = parse_suites("TLS_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256")
GROUPS = ("X25519", "P-256")  # TLS 1.2 wants the certificate's curve listed too
HEADERS = tuple((name.encode(), value.encode()) for name, value in stage.HEADERS.items())


@dataclass(frozen=True)
class Sample:
    value: float
    readings: dict[str, float] = field(default_factory=dict)  # where there are several figures


@dataclass(frozen=True)
class Work:
    max_rounds: ClassVar[int | None] = None  # for what is slow to measure
    needs_fresh_proxy: ClassVar[bool] = False
    simultaneous: ClassVar[bool] = False  # a light load, which all proxies get at the same time

    @property
    def programs(self) -> tuple[str, ...]:
        return ()

    def measure(self, subject: Subject, seconds: float) -> Sample:
        raise NotImplementedError

    def measure_periods(self, subject: Subject) -> list[Sample]:
        """For `simultaneous` work: one run, with a sample for each of its periods."""
        raise NotImplementedError


@dataclass(frozen=True)
class Requests(Work):
    """Microseconds of the proxy's CPU for each request, or for each of `units` in one."""

    mode: Mode = Mode.KEEPALIVE
    path: str = members.SMALL_PATH
    body: bytes | None = field(default=members.SMALL, repr=False)
    units: float = 1
    alpn: str = "http/1.1"
    concurrency: int = CONCURRENCY
    streams: int = 1
    warmup: int = 4

    def plan(self, subject: Subject, seconds: float) -> LoadPlan:
        return LoadPlan(
            subject.target(self.path),
            self.mode,
            TlsOffer(suites=SUITES, groups=GROUPS, alpn=(self.alpn,), ca_file=subject.ca_file),
            headers=HEADERS,
            expect_body=self.body,
            concurrency=self.concurrency,
            streams=self.streams,
            warmup=self.warmup,
            duration=seconds,
        )

    def measure(self, subject: Subject, seconds: float) -> Sample:
        result = run(self.plan(subject, seconds), pid=subject.pid, python=image_python())
        if result.tally.errors or not result.tally.succeeded:
            raise CommandError(f"errors: {dict(result.tally.errors)}")
        if result.tally.reconnections:
            raise CommandError(f"{result.tally.reconnections} keep-alive connections were closed")
        alpns = {agreed.alpn for agreed in result.tally.negotiated}
        if alpns != {self.alpn} or result.group != GROUPS[0]:
            raise CommandError(f"negotiated {result.group} and {alpns}, unlike the others")
        return Sample(self.figure(result))

    def figure(self, result: LoadResult) -> float:
        if result.cpu_per_operation is None:
            raise CommandError("a process of the proxy ended")
        return result.cpu_per_operation * 1e6 / self.units


@dataclass(frozen=True)
class Latency(Requests):
    """The median, in milliseconds, that a lone caller waits."""

    concurrency: int = 1

    def figure(self, result: LoadResult) -> float:
        return result.tally.percentile(50) * 1e3


def watch_events(events: int = 50, watches: int = 50) -> Requests:
    path = f"{members.WATCH_PATH}?watch=true&events={events}"
    return Requests(path=path, body=EVENT * events, units=events, concurrency=watches, warmup=1)


@dataclass(frozen=True)
class ExternalLoad(Work):
    """The same requests from wrk, which checks the status but not the body."""

    like: Requests

    @property
    def programs(self) -> tuple[str, ...]:
        return ("wrk",)

    def measure(self, subject: Subject, seconds: float) -> Sample:
        assert subject.pid
        plan = self.like.plan(subject, seconds)
        flags = [f"-c{plan.concurrency}", "-t1", f"-d{max(1, round(seconds))}s"]
        if plan.mode is Mode.CONNECT:
            flags += ["-H", "Connection: close"]
        for header in plan.headers:
            flags += ["-H", b": ".join(header).decode()]
        command = [str(executable("wrk")), *flags, str(plan.target)]
        with environment_for(plan) as environment:
            meter = CpuMeter(subject.pid)
            done = subprocess.run(command, env=environment, capture_output=True, text=True)
            cpu = meter.seconds()
        found = re.search(r"(\d+) requests in", done.stdout)
        if not (cpu and found and int(found[1])) or re.search("Non-2xx|Socket errors", done.stdout):
            raise CommandError(f"wrk had trouble:\n{done.stdout}{done.stderr}")
        return Sample(cpu * 1e6 / int(found[1]))


@dataclass(frozen=True)
class Startup(Work):
    """Seconds from starting the process to its first proxied answer."""

    max_rounds = 3
    needs_fresh_proxy = True

    def measure(self, subject: Subject, seconds: float) -> Sample:
        return Sample(subject.startup_seconds)


@dataclass(frozen=True)
class IdleWatches(Work):
    """Kilobytes of resident memory for each watch, on a caller's connection of its own."""

    max_rounds = 2
    needs_fresh_proxy = True
    watches: int = 5000

    def measure(self, subject: Subject, seconds: float) -> Sample:
        work = replace(self, watches=100) if subject.smoke else self
        try:
            return Sample(trio.run(work._hold, subject) / work.watches / 1000)
        except* FAILURES as errors:
            raise CommandError(f"a watch failed: {cause_of(errors.exceptions[0])}") from None

    async def _hold(self, subject: Subject) -> int:
        assert subject.pid
        target = subject.target(f"{members.WATCH_PATH}?watch=true&events=1&idle=true")
        plan = LoadPlan(target, Mode.KEEPALIVE, TlsOffer(ca_file=subject.ca_file), HEADERS, count=1)
        destination, _ = await find_destination(plan)
        destination.context.set_ecdh_curve("X25519")
        held: list[Connection] = []
        before = resident_bytes(subject.pid)
        try:
            async with trio.open_nursery() as nursery:
                for _ in range(CONCURRENCY * 2):
                    nursery.start_soon(self._open_watches, plan, destination, held)
            grown = resident_bytes(subject.pid) - before
            with trio.move_on_after(0.5):
                async with trio.open_nursery() as nursery:
                    for connection in held:
                        nursery.start_soon(_expect_silence, connection)
            return grown
        finally:
            for connection in held:
                connection.close()

    async def _open_watches(
        self, plan: LoadPlan, destination: LoadTarget, held: list[Connection]
    ) -> None:
        while len(held) < self.watches:
            held.append(connection := Connection(destination))
            http, received = Http1(plan), b""
            http.send_request(0)
            with trio.fail_after(30):
                await connection.open()
                await connection.send(http.outgoing())
                while not received.endswith(EVENT[-20:] + b"\r\n"):
                    received += (data := await connection.receive())
                    for answer in http.feed(data):
                        raise ConnectionError(f"it ended, with HTTP {answer.status}")


async def _expect_silence(connection: Connection) -> None:
    await connection.receive()
    raise ConnectionError("it did not stay open")


def resident_bytes(pid: int) -> int:
    statuses = (Path(f"/proc/{each}/status").read_text() for each in process_tree(pid))
    return sum(int(kib) * 1024 for text in statuses for kib in re.findall(r"VmRSS:\s*(\d+)", text))
