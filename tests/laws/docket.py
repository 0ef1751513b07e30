"""Many trials before one member, and the distinct faults that they find."""

import dataclasses
import itertools
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from tests.laws.handovers import handovers
from tests.laws.sequences import draw_sequences
from tests.laws.trial import Trial

BATCH = 20


class Docket:
    def __init__(self, courts):
        self.outcomes = Counter()
        self.faults = {}  # the shortest of each signature
        self.counts = Counter()
        self._courts = courts

    @property
    def operations(self):
        return self.outcomes.total()

    def hear_drawn(self, parts_by_kind, operations, seed):
        """Draws and hears sequences until at least so many operations have been judged."""
        parts = self._offered(parts_by_kind)
        for batch in itertools.count():
            if self.operations >= operations:
                return
            self.hear(draw_sequences(parts, BATCH, f"{seed}/{batch}"))

    def hear_handovers(self, parts_by_kind, seed):
        self.hear(list(handovers(self._offered(parts_by_kind), seed)))

    def _offered(self, parts_by_kind):
        offered = self._courts["reject"].held_as
        return {name: each for name, each in parts_by_kind.items() if name in offered}

    def hear(self, sequences):
        """The courts sit at the same time."""

        def hear_in(lossy):
            trials = [Trial(self._courts[lossy], each) for each in sequences if each.lossy == lossy]
            return [(trial.run(), trial.outcomes) for trial in trials]

        with ThreadPoolExecutor() as pool:
            for fault, outcomes in itertools.chain(*pool.map(hear_in, self._courts)):
                self.outcomes.update(outcomes)
                if fault:
                    self.counts[fault.signature] += 1
                    known = self.faults.get(fault.signature, fault)
                    self.faults[fault.signature] = min(known, fault, key=_length)

    def report(self, *, shorten=True):
        """Each fault, with a sequence that `--replay` takes."""
        return "\n\n".join(
            f"[{self.counts[signature]}x] {self._shortened(fault) if shorten else fault}"
            for signature, fault in sorted(self.faults.items())
        )

    def _shortened(self, fault):
        """Tries once without each step, and then without each part: a few dozen trials at most."""
        for index in reversed(range(_length(fault) - 1)):
            fault = self._with_step_as(fault, index)
        for index in range(_length(fault)):
            for step in fault.sequence.steps[index : index + 1]:
                for part in step.parts if step.verb in ("create", "update", "apply") else ():
                    fault = self._without_part(fault, index, part)
        return fault

    def _without_part(self, fault, index, part):
        steps = fault.sequence.steps[index : index + 1]
        fewer = [
            dataclasses.replace(step, parts=tuple(each for each in step.parts if each != part))
            for step in steps
        ]
        return self._with_step_as(fault, index, *fewer)

    def _with_step_as(self, fault, index, *replacement):
        steps = fault.sequence.steps
        sequence = dataclasses.replace(
            fault.sequence, steps=(*steps[:index], *replacement, *steps[index + 1 :])
        )
        found = Trial(self._courts[sequence.lossy], sequence).run()
        return found if found and found.signature == fault.signature else fault


def _length(fault):
    return len(fault.sequence.steps)
