"""A process that generates load: `python -m gateway.bench.worker FD`.

The plan comes over the pipe FD, which keeps tokens out of the command line. The worker gets
ready, waits for the start signal, runs and reports. It ends when the pipe closes.
"""

import contextlib
import gc
import math
import resource
import socket
import ssl
import sys
from multiprocessing.connection import Connection as Pipe

import trio

from gateway.bench.callers import CALLERS, LoadClient, OperationBudget, now
from gateway.bench.connection import LoadTarget, RecordedConnection
from gateway.bench.context import client_context
from gateway.bench.cpu import own_busy_seconds
from gateway.bench.failures import FAILURES, cause_of, with_fix
from gateway.bench.groups import chosen_group, offered_groups
from gateway.bench.messages import Finished, FirstHandshakeFailed, Progress, Ready
from gateway.bench.plan import LoadPlan
from gateway.bench.tally import Tally
from gateway.errors import CommandError, UsageError

_PROGRESS_SECONDS = 0.2


async def work(plan: LoadPlan, pipe: Pipe) -> None:
    destination, group = await find_destination(plan)
    callers = [CALLERS[plan.mode](plan, destination) for _ in range(plan.concurrency)]
    async with trio.open_nursery() as nursery:
        for caller in callers:
            nursery.start_soon(caller.warm_up)
    gc.freeze()  # a full collection would show as the server's latency
    pipe.send(Ready(group))
    pipe.recv()
    pipe.send(await _measure(plan, callers, pipe))
    try:
        pipe.recv()  # closing costs the server CPU, so wait until that has been read
    finally:
        for caller in callers:
            caller.close()


async def find_destination(plan: LoadPlan) -> tuple[LoadTarget, str | None]:
    """The first of the host's addresses that completes a handshake, and the group it chose."""
    target, context = plan.target, client_context(plan.offer)
    try:
        found = socket.getaddrinfo(target.host, target.port, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        raise FirstHandshakeFailed(f"cannot resolve {target.host}: {error.strerror}") from None
    causes = []
    for family, _, _, _, address in found:
        destination = LoadTarget(family, address, plan.offer.server_name or target.host, context)
        try:
            return destination, await _try_handshake(plan, destination)
        except FAILURES as error:
            causes.append(with_fix(cause_of(error)))
    raise FirstHandshakeFailed("; ".join(dict.fromkeys(causes)))


async def _try_handshake(plan: LoadPlan, destination: LoadTarget) -> str | None:
    with RecordedConnection(destination) as connection:
        with trio.fail_after(plan.timeout):
            await connection.open()
        await connection.shut_down()
    # OpenSSL passes over a setting that it cannot apply, and says nothing.
    if plan.offer.groups and not set(offered_groups(connection.sent)) <= set(plan.offer.groups):
        raise UsageError(f"{ssl.OPENSSL_VERSION} cannot offer these --groups; name others")
    return chosen_group(connection.received)


async def _measure(plan: LoadPlan, callers: list[LoadClient], pipe: Pipe) -> Finished:
    tally, busy_before, started = Tally(), own_busy_seconds(), now()
    budget = OperationBudget(plan.count or math.inf, started + (plan.duration or math.inf))
    async with trio.open_nursery() as reporting:
        reporting.start_soon(_report_progress, tally, pipe)
        async with trio.open_nursery() as running:
            for caller in callers:
                running.start_soon(caller.run, budget, tally)
        reporting.cancel_scope.cancel()
    seconds = now() - started
    return Finished(tally, seconds, min(1.0, (own_busy_seconds() - busy_before) / seconds))


async def _report_progress(tally: Tally, pipe: Pipe) -> None:
    while True:
        await trio.sleep(_PROGRESS_SECONDS)
        pipe.send(Progress(tally.succeeded + tally.failed))  # fails if the runner has died


def allow_many_sockets() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def main() -> None:
    allow_many_sockets()
    pipe = Pipe(int(sys.argv[1]))
    try:
        try:
            trio.run(work, pipe.recv(), pipe)
        except CommandError as error:
            pipe.send(error)
    except* (EOFError, ConnectionError):
        pass  # the runner has closed the pipe


if __name__ == "__main__":
    main()
