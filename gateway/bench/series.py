"""Runs the plans of one command in turn, showing progress on a terminal."""

import time
from collections.abc import Sequence

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from gateway.bench.context import client_context
from gateway.bench.cpu import CpuMeter
from gateway.bench.messages import FirstHandshakeFailed
from gateway.bench.plan import LoadPlan
from gateway.bench.report import FailedOffer
from gateway.bench.runner import LoadResult, run


def run_series(plans: Sequence[LoadPlan], pid: int | None) -> list[LoadResult | FailedOffer]:
    # Wrong files and a wrong pid are found before any load is sent.
    for offer in {plan.offer for plan in plans}:
        client_context(offer)
    if pid:
        CpuMeter(pid)
    console = Console(stderr=True)
    columns = TextColumn("{task.description}"), BarColumn(), TextColumn("{task.fields[done]} done")
    with Progress(
        *columns, console=console, transient=True, disable=not console.is_terminal
    ) as bar:
        return [
            _run_one(plan, pid, bar, f"{number}/{len(plans)} {plan.mode}")
            for number, plan in enumerate(plans, 1)
        ]


def _run_one(
    plan: LoadPlan, pid: int | None, bar: Progress, title: str
) -> LoadResult | FailedOffer:
    task, started = bar.add_task(title, total=1, done=0), time.monotonic()

    def show(operations: int) -> None:
        by_count = operations / plan.count if plan.count else 0
        by_time = (time.monotonic() - started) / plan.duration if plan.duration else 0
        bar.update(task, completed=max(by_count, by_time), done=operations)

    try:
        return run(plan, pid=pid, on_progress=show)
    except FirstHandshakeFailed as error:
        return FailedOffer(plan, str(error))
    finally:
        bar.remove_task(task)
