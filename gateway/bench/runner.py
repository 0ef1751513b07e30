"""Runs a plan in worker processes and adds up what they report."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any

from gateway.bench.context import openssl_config
from gateway.bench.cpu import CpuMeter
from gateway.bench.messages import Finished, Progress
from gateway.bench.plan import LoadPlan
from gateway.bench.tally import Tally
from gateway.errors import CommandError


@dataclass(frozen=True, slots=True)
class LoadResult:
    plan: LoadPlan
    tally: Tally
    seconds: float
    group: str | None
    generator_busy: float  # of the busiest process, from 0 to 1
    server_cpu: float | None = None  # seconds
    server_changed: bool = False  # one of its processes ended, so its CPU is unknown

    @property
    def rate(self) -> float:
        return self.tally.succeeded / self.seconds

    @property
    def cpu_per_operation(self) -> float | None:
        if self.server_cpu is None or not self.tally.succeeded:
            return None
        return self.server_cpu / self.tally.succeeded


def run(
    plan: LoadPlan,
    *,
    pid: int | None = None,
    on_progress: Callable[[int], None] = lambda operations: None,
    python: str | Path = sys.executable,
) -> LoadResult:
    """Raises Unreachable if the first handshake fails. Later failures are in the tally."""
    with contextlib.ExitStack() as stack:
        environment = stack.enter_context(environment_for(plan))
        pipes = [stack.enter_context(_worker(s, python, environment)) for s in plan.shares()]
        ready = [_receive(pipe) for pipe in pipes]
        meter = CpuMeter(pid) if pid else None
        for pipe in pipes:
            pipe.send("go")
        reports = _collect(pipes, on_progress)
        server_cpu = meter.seconds() if meter else None
    tally = Tally()
    for report in reports:
        tally.merge(report.tally)
    return LoadResult(
        plan,
        tally,
        seconds=max(report.seconds for report in reports),
        group=ready[0].group,
        generator_busy=max(report.busy for report in reports),
        server_cpu=server_cpu,
        server_changed=meter is not None and server_cpu is None,
    )


@contextlib.contextmanager
def environment_for(plan: LoadPlan) -> Iterator[dict[str, str]]:
    """An environment in which OpenSSL offers the plan's groups and TLS 1.3 suites."""
    config = openssl_config(plan.offer)
    if config is None:
        yield dict(os.environ)
        return
    with tempfile.NamedTemporaryFile("w", prefix="skewgate-bench-", suffix=".cnf") as file:
        file.write(config)
        file.flush()
        yield {**os.environ, "OPENSSL_CONF": file.name}


@contextlib.contextmanager
def _worker(
    plan: LoadPlan, python: str | Path, environment: dict[str, str]
) -> Iterator[Connection]:
    ours, theirs = Pipe()
    with theirs:
        process = subprocess.Popen(
            [python, "-P", "-m", "gateway.bench.worker", str(theirs.fileno())],
            pass_fds=[theirs.fileno()],
            env=environment,
            stdin=subprocess.DEVNULL,
            process_group=0,  # Ctrl-C reaches us alone, and we end the workers
        )
    try:
        with ours:
            ours.send(plan)
            yield ours
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(5)
    finally:
        process.kill()
        process.wait()


def _collect(pipes: list[Connection], on_progress: Callable[[int], None]) -> list[Finished]:
    operations = dict.fromkeys(pipes, 0)
    finished: dict[Connection, Finished] = {}
    while running := [pipe for pipe in pipes if pipe not in finished]:
        readable = wait(running)
        for pipe in (pipe for pipe in running if pipe in readable):
            message = _receive(pipe)
            if isinstance(message, Progress):
                operations[pipe] = message.operations
                on_progress(sum(operations.values()))
            else:
                finished[pipe] = message
    return list(finished.values())


def _receive(pipe: Connection) -> Any:
    try:
        message = pipe.recv()
    except (EOFError, ConnectionError):
        raise CommandError("a generator process died; is the machine out of memory?") from None
    if isinstance(message, CommandError):
        raise message
    return message
