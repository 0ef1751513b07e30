"""Short sequences that pass one field between owners, for each rule's field that has two values.

Drawn sequences seldom bring two owners and two values to the same rare field.
"""

import itertools
from random import Random

from tests.laws.parts import ruled_fields
from tests.laws.samples import WITH_STAND_INS
from tests.laws.sequences import PATCHES, Sequence, Step


def handovers(parts_by_kind, seed):
    """The seed picks the kind, the place and the values with which each field is tried."""
    random, choices = Random(seed), {}
    for kind, parts in parts_by_kind.items():
        ruled = [part for part in parts if part.key in ruled_fields() or part.key in WITH_STAND_INS]
        for old, new in itertools.permutations(ruled, 2):
            if (old.key, old.path) == (new.key, new.path) and old.value != new.value:
                choices.setdefault(old.key, []).append((kind, old, new))
    for kind, old, new in map(random.choice, choices.values()):
        update = random.choice((*PATCHES, "edit"))
        lossy = "warn" if old.key in WITH_STAND_INS else "reject"  # some stand-ins are lossy
        for steps in _plots(old, new, update):
            yield Sequence(kind, lossy, steps)


def _plots(old, new, update):
    def apply(manager, *parts, force=False):
        return Step("apply", parts, manager, force)

    first, taken, updated = apply("one", old), apply("two", new, force=True), Step(update, (new,))
    return [
        (first, taken, apply("two")),
        (first, taken, first, apply("one")),
        (first, updated, first, apply("one")),
        (first, apply("two", old), apply("one"), apply("two")),
        (Step("create", (old,)), taken, first),
        (apply("one"), apply("two", old), first, apply("two"), apply("one")),
    ]
