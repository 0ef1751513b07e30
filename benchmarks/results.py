"""From samples to the figures, ratios and verdicts of results.json."""

import statistics
from typing import Any

from benchmarks.rounds import Measurements
from benchmarks.rows import Case, Goal, Row, Versus
from benchmarks.toolchain import BASELINE

Json = dict[str, Any]


def summarize(row: Row, proxies: list[str], found: Measurements) -> Json:
    cases = row.cases(proxies)

    def judge(goals: tuple[Goal, ...]) -> list[Json]:
        return [
            _judge(row, goal, found)
            for goal in goals
            if BASELINE in proxies or not (goal.versus and goal.versus.subject == BASELINE)
        ]

    return {
        "key": row.key,
        "title": row.title,
        "unit": row.unit,
        "versus": row.versus and row.versus.label,
        "table": row.table,
        "charted": row.charted,
        "figures": {case.subject: _figure(row, case, found) for case in cases},
        "targets": judge(row.targets),
        "aims": judge(row.aims),
    }


def _values(row: Row, case: Case, found: Measurements) -> list[float]:
    values = [each.readings.get(row.reading, each.value) for each in found.samples.get(case, ())]
    if row.minus is None:
        return values
    floors = found.samples.get(row.minus.of(case), ())
    return [value - floor.value for value, floor in zip(values, floors, strict=False)]


def _ratios(row: Row, case: Case, versus: Versus, found: Measurements) -> list[float]:
    """Round by round, since the machine's speed drifts between rounds."""
    pairs = zip(_values(row, case, found), _values(row, versus.of(case), found), strict=False)
    return [ours / theirs for ours, theirs in pairs if theirs > 0]


def _spread(values: list[float]) -> Json | None:
    """The median and the quartiles. The extremes would widen with every added round."""
    if not values:
        return None
    low, median, high = (
        statistics.quantiles(values, method="inclusive") if values[1:] else values * 3
    )
    return {
        "median": round(median, 4),
        "low": round(low, 4),
        "high": round(high, 4),
        "rounds": [round(value, 4) for value in values],
    }


def _figure(row: Row, case: Case, found: Measurements) -> Json:
    compared = row.versus if row.versus and row.versus.of(case) != case else None
    groups = {sample.group for sample in found.samples.get(case, ()) if sample.group}
    return {
        "value": _spread(_values(row, case, found)),
        "ratio": compared and _spread(_ratios(row, case, compared, found)),
        "groups": sorted(groups),
        "failure": found.failures.get(case),
    }


def _judge(row: Row, goal: Goal, found: Measurements) -> Json:
    def verdict(case: Case) -> Json | None:
        versus = goal.versus
        values = _ratios(row, case, versus, found) if versus else _values(row, case, found)
        if (spread := _spread(values)) is None:
            return None
        median = statistics.median(values)
        return spread | {"met": median < goal.limit if goal.strictly else median <= goal.limit}

    if goal.versus is None:
        text = f"{'under' if goal.strictly else 'at most'} {goal.limit:g} {row.unit}"
    elif goal.strictly:
        text = f"below {goal.versus.label}"
    else:
        text = f"at most {goal.limit:g}x {goal.versus.label}"
    return {
        "goal": text,
        "unit": "x" if goal.versus else f" {row.unit}",
        "verdicts": {goal.subject: verdict(Case(goal.subject, row.work, row.setup))},
    }
