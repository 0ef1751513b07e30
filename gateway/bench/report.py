"""Results as people and programs read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gateway.bench.callers import MAX_FAILURES_IN_A_ROW
from gateway.bench.failures import with_fix
from gateway.bench.plan import LoadPlan
from gateway.bench.runner import LoadResult
from gateway.text import printable

GENERATOR_LIMIT = 0.9
_PERCENTILES = (50, 90, 99)
_WIDER_THAN_ANY_ROW = 10_000  # each run stays on one line, for grep


@dataclass(frozen=True, slots=True)
class FailedOffer:
    """An offer of a sweep with which no handshake succeeded."""

    plan: LoadPlan
    cause: str


def warnings_about(result: LoadResult) -> list[str]:
    plan, tally, found = result.plan, result.tally, []
    if result.generator_busy >= GENERATOR_LIMIT and tally.succeeded:
        found.append(
            "the generator was the limit, so the server may do more than this; "
            "use more cores and --processes, or judge by --pid"
        )
    if tally.callers_gave_up:
        found.append(
            f"{tally.callers_gave_up} of {plan.concurrency} callers stopped early, after "
            f"{MAX_FAILURES_IN_A_ROW} failures in a row"
        )
    if tally.reconnections:
        found.append(f"{tally.reconnections} requests had to open a new connection first")
    if plan.streams > 1 and any(agreed.alpn != "h2" for agreed in tally.negotiated):
        found.append("the server did not choose HTTP/2, so --streams had no effect")
    if result.server_changed:
        found.append("a process of the server ended during the run, so its CPU is unknown")
    return found


def as_json(outcome: LoadResult | FailedOffer) -> dict[str, Any]:
    plan, offer = outcome.plan, outcome.plan.offer
    asked = {
        "mode": plan.mode.value,
        "offered": {
            "minVersion": offer.lowest.value,
            "maxVersion": offer.highest.value,
            "suites": [suite.name for suite in offer.suites],
            "groups": list(offer.groups),
            "alpn": list(offer.alpn),
        },
        "concurrency": plan.concurrency,
        "streams": plan.streams,
        "processes": len(plan.shares()),
    }
    if isinstance(outcome, FailedOffer):
        return asked | {"refused": outcome.cause}
    tally, cpu = outcome.tally, outcome.cpu_per_operation
    return asked | {
        "seconds": round(outcome.seconds, 4),
        "succeeded": tally.succeeded,
        "failed": tally.failed,
        "perSecond": round(outcome.rate, 1),
        "bodyBytes": tally.body_bytes,
        "latencyMs": _latencies(outcome) or None,
        "negotiated": [
            agreed._asdict() | {"group": outcome.group, "connections": connections}
            for agreed, connections in tally.negotiated.most_common()
        ],
        "errors": dict(tally.errors.most_common()),
        "generatorBusy": round(outcome.generator_busy, 2),
        "serverCpuMicrosPerOperation": None if cpu is None else round(cpu * 1e6, 1),
        "warnings": warnings_about(outcome),
    }


def as_text(outcomes: Sequence[LoadResult | FailedOffer]) -> str:
    """A table with a line for each run, then errors, warnings and refusals."""
    results = [outcome for outcome in outcomes if isinstance(outcome, LoadResult)]
    lines = _table(results) if results else []
    notes: dict[str, list[int]] = {}
    for number, result in enumerate(results, 1):
        errors = result.tally.errors.most_common()
        for note in (
            *(f"error: {times} x {with_fix(cause)}" for cause, times in errors),
            *(f"warning: {warning}" for warning in warnings_about(result)),
        ):
            notes.setdefault(note, []).append(number)
    footer = [
        f"{note} [run {', '.join(map(str, numbers))}]" if len(results) > 1 else note
        for note, numbers in notes.items()
    ]
    footer += dict.fromkeys(
        f"refused: {outcome.plan.offer}: {outcome.cause}"
        for outcome in outcomes
        if isinstance(outcome, FailedOffer)
    )
    return "\n\n".join("\n".join(part) for part in (lines, footer) if part)


def _latencies(result: LoadResult) -> dict[str, float]:
    if not result.tally.succeeded:
        return {}
    seconds = {f"p{percent}": result.tally.percentile(percent) for percent in _PERCENTILES}
    seconds["max"] = result.tally.slowest
    return {name: round(value * 1000, 3) for name, value in seconds.items()}


def _table(results: Sequence[LoadResult]) -> list[str]:
    rows = [_cells(number, result) for number, result in enumerate(results, 1)]
    columns = [name for name in rows[0] if any(row[name] for row in rows)]
    if len(rows) == 1:
        columns.remove("RUN")
    table = Table(box=None, pad_edge=False)
    for name in columns:
        table.add_column(name, justify="left" if name in ("MODE", "NEGOTIATED") else "right")
    for row in rows:
        table.add_row(*(Text(row[name] or "-") for name in columns))
    console = Console(width=_WIDER_THAN_ANY_ROW, color_system=None)
    with console.capture() as capture:
        console.print(table)
    return [line.rstrip() for line in capture.get().splitlines()]


def _cells(number: int, result: LoadResult) -> dict[str, str]:
    latencies, cpu = _latencies(result), result.cpu_per_operation
    negotiated = (
        " ".join(filter(None, (f"TLS {agreed.version}", agreed.suite, result.group, agreed.alpn)))
        for agreed, _ in result.tally.negotiated.most_common()
    )
    return {
        "RUN": str(number),
        "MODE": result.plan.mode.value,
        "OK": str(result.tally.succeeded),
        "FAILED": str(result.tally.failed),
        "PER SEC": f"{result.rate:.0f}" if result.rate >= 100 else f"{result.rate:.1f}",
        **{
            f"{name.upper()} ms": f"{latencies[name]:.2f}" if latencies else ""
            for name in ("p50", "p90", "p99", "max")
        },
        "CPU us/op": "" if cpu is None else f"{cpu * 1e6:.0f}",
        "NEGOTIATED": printable("; ".join(negotiated)),
    }
