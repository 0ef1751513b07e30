"""Measures a batch of rows in interleaved rounds."""

import sys
from collections import defaultdict
from dataclasses import dataclass, field

from benchmarks.rows import Case, Row
from benchmarks.stage import Stage
from benchmarks.work import Sample
from gateway.errors import CommandError


@dataclass
class Measurements:
    samples: dict[Case, list[Sample]] = field(default_factory=lambda: defaultdict(list))
    failures: dict[Case, str] = field(default_factory=dict)


def measure_batch(
    stage: Stage, rows: list[Row], proxies: list[str], rounds: int, seconds: float
) -> Measurements:
    """A case that fails loses all its samples, and the others go on."""
    cases = list(dict.fromkeys(case for row in rows for case in row.all_cases(proxies)))
    found = Measurements()
    for number in range(rounds):
        # Back and forth, so that a machine that drifts favours nobody.
        for case in reversed(cases) if number % 2 else cases:
            if case in found.failures or number >= (case.work.max_rounds or rounds):
                continue
            try:
                found.samples[case].append(_measure(stage, case, seconds))
            except (CommandError, OSError) as error:
                print(f"{case.subject} failed: {error}", file=sys.stderr)
                found.failures[case] = str(error)
                del found.samples[case]
    stage.clear()
    return found


def _measure(stage: Stage, case: Case, seconds: float) -> Sample:
    if not case.work.needs_fresh_proxy:
        return case.work.measure(stage.subject(case.subject, case.setup), seconds)
    with stage.fresh(case.subject, case.setup) as subject:
        return case.work.measure(subject, seconds)
