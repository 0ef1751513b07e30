"""From samples to the figures, ratios and verdicts of results.json."""

import itertools
import math
import statistics
from typing import Any

from benchmarks.rounds import Measurements
from benchmarks.rows import Case, Goal, Row, Versus
from benchmarks.toolchain import DIRECT

Json = dict[str, Any]


def summarize(row: Row, proxies: list[str], found: Measurements) -> Json:
    return {
        "key": row.key,
        "title": row.title,
        "unit": row.unit,
        "versus": row.versus and row.versus.label,
        "table": row.table,
        "figures": {case.subject: _figure(row, case, found) for case in row.cases(proxies)},
        "goals": [
            _judge(row, goal, found)
            for goal in row.goals
            if goal.subject in proxies and goal.versus.subject in (*proxies, DIRECT, None)
        ],
    }


def _values(row: Row, case: Case, found: Measurements) -> list[float]:
    return [each.readings.get(row.reading, each.value) for each in found.samples.get(case, ())]


def _ratios(row: Row, case: Case, versus: Versus, found: Measurements) -> list[float]:
    """Round by round, since the machine's speed drifts between rounds."""
    pairs = zip(_values(row, case, found), _values(row, versus.of(case), found), strict=False)
    return [ours / theirs for ours, theirs in pairs if theirs > 0]


def _spread(values: list[float]) -> Json | None:
    """The median and its 95% confidence interval. Up to eight rounds, that is their whole range."""
    if not values:
        return None
    ordered, count = sorted(values), len(values)
    # The true median lies below the value of a rank with the chance of so few heads in coin tosses.
    ways = itertools.accumulate(math.comb(count, heads) for heads in range(count))
    outside = max(0, sum(each / 2**count <= 0.025 for each in ways) - 1)
    return {
        "median": round(statistics.median(values), 4),
        "low": round(ordered[outside], 4),
        "high": round(ordered[-1 - outside], 4),
        "rounds": [round(value, 4) for value in values],
    }


def _figure(row: Row, case: Case, found: Measurements) -> Json:
    compared = row.versus if row.versus and row.versus.of(case) != case else None
    return {
        "value": _spread(_values(row, case, found)),
        "ratio": compared and _spread(_ratios(row, case, compared, found)),
        "failure": found.failures.get(case),
    }


def _judge(row: Row, goal: Goal, found: Measurements) -> Json:
    case = Case(goal.subject, row.work, row.setup)
    ratios = _ratios(row, case, goal.versus, found)

    def limit(value: float | None, *, strictly: bool = False) -> Json | None:
        if value is None:
            return None
        median = statistics.median(ratios) if ratios else math.inf
        met = median < value if strictly else median <= value
        return {"limit": value, "strictly": strictly, "met": met}

    return {
        "subject": goal.subject,
        "versus": goal.versus.label,
        "ratio": _spread(ratios),
        "theirs": _spread(_values(row, goal.versus.of(case), found)),
        "must": limit(goal.must, strictly=goal.strictly),
        "aim": limit(goal.aim),
    }
