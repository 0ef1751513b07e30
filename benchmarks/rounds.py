"""Measures a batch of rows in interleaved rounds."""

import contextlib
import math
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from benchmarks.rows import Case, Row
from benchmarks.stage import Stage
from benchmarks.work import Sample
from gateway.errors import CommandError

MIN_ROUNDS = 3


@dataclass
class Measurements:
    samples: dict[Case, list[Sample]] = field(default_factory=lambda: defaultdict(list))
    failures: dict[Case, str] = field(default_factory=dict)

    @contextlib.contextmanager
    def catching(self, case: Case) -> Iterator[None]:
        """A case that fails loses all its samples, and the others go on."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, CommandError | OSError):
                traceback.print_exc()
            print(f"{case.subject} failed: {error}", file=sys.stderr)
            self.failures[case] = str(error) or repr(error)
            self.samples.pop(case, None)


def measure_batch(
    stage: Stage,
    rows: list[Row],
    proxies: list[str],
    rounds: int,
    seconds: float,
    deadline: float = math.inf,
) -> Measurements:
    """After MIN_ROUNDS, it starts no round that would end past the monotonic `deadline`."""
    cases = list(dict.fromkeys(case for row in rows for case in row.all_cases(proxies)))
    found, last_round = Measurements(), 0.0
    for number in range(rounds):
        started = time.monotonic()
        if number >= MIN_ROUNDS and started + last_round > deadline:
            break
        # Alternate rounds go in reverse, so that a machine that drifts favours no proxy.
        due = [
            case
            for case in (reversed(cases) if number % 2 else cases)
            if case not in found.failures and number < (case.work.max_rounds or rounds)
        ]
        if due and due[0].work.simultaneous:
            _measure_together(stage, due, found)
        else:
            for case in due:
                with found.catching(case):
                    found.samples[case].append(_measure(stage, case, seconds))
        last_round = time.monotonic() - started
    stage.clear()
    return found


def _measure(stage: Stage, case: Case, seconds: float) -> Sample:
    if not case.work.needs_fresh_proxy:
        return case.work.measure(stage.subject(case.subject, case.setup), seconds)
    with stage.fresh(case.subject, case.setup) as subject:
        return case.work.measure(subject, seconds)


def _measure_together(stage: Stage, cases: list[Case], found: Measurements) -> None:
    subjects = {}
    for case in cases:
        with found.catching(case):
            subjects[case] = stage.subject(case.subject, case.setup)
    with ThreadPoolExecutor(len(cases)) as pool:
        running = {case: pool.submit(case.work.measure_periods, s) for case, s in subjects.items()}
    for case, future in running.items():
        with found.catching(case):
            found.samples[case] += future.result()
