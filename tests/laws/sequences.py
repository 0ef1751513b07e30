"""Sequences of writes to one object, and the Hypothesis strategies that draw them."""

import dataclasses
import json
from dataclasses import dataclass
from random import Random

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from tests.laws.kinds import KINDS
from tests.laws.parts import Part, ruled_fields
from tests.laws.samples import WITH_STAND_INS

PATCHES = ("merge patch", "strategic patch", "json patch")
FIRST_MANAGER = "one"  # applies whole manifests. The others apply only their parts


@dataclass(frozen=True)
class Step:
    verb: str  # a key of writes.VERBS
    parts: tuple[Part, ...] = ()  # to a patch, a part whose value is None is one to remove
    manager: str = FIRST_MANAGER
    force: bool = False
    dry_run: bool = False
    caller: str = "admin"
    encoding: str = "json"
    variant: int = 0  # decides the order of keys, and any choice that the verb leaves open

    def as_json(self):
        usual = vars(Step(""))
        return json.dumps({name: each for name, each in vars(self).items() if each != usual[name]})


@dataclass(frozen=True)
class Sequence:
    kind: str  # a key of KINDS
    lossy: str
    steps: tuple[Step, ...]

    def as_json(self):
        steps = ",\n".join(f"  {step.as_json()}" for step in self.steps)
        return f'{{"kind": "{self.kind}", "lossy": "{self.lossy}", "steps": [\n{steps}]}}'

    @classmethod
    def from_json(cls, text):
        said = json.loads(text)
        steps = (
            Step(**step | {"parts": tuple(Part(*each) for each in step.get("parts", ()))})
            for step in said["steps"]
        )
        return cls(said["kind"], said["lossy"], tuple(steps))


def draw_sequences(parts_by_kind, count, seed_value):
    """The same sequences for the same seed."""
    drawn = []

    @seed(seed_value)
    @settings(
        max_examples=count,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(_sequences(parts_by_kind, seed_value))
    def keep(sequence):
        drawn.append(sequence)

    keep()
    return drawn


@st.composite
def _sequences(draw, parts_by_kind, seed_value):
    """Hypothesis draws the plot, and the plot seeds the details.

    Hypothesis likes near repeats, which would waste requests if it drew the details as well.
    """
    name = draw(_weighted({name: len(parts) // 40 + 2 for name, parts in parts_by_kind.items()}))
    lossy = draw(st.sampled_from(("reject", "warn")))
    applies = draw(st.sampled_from((30, 4, 0)))
    verbs = draw(st.lists(_weighted(_verbs(KINDS[name], applies)), min_size=8, max_size=14))
    random = Random(f"{seed_value} {name} {lossy} {applies} {verbs}")
    palette = _palette(random, parts_by_kind[name])
    steps = []
    for verb in verbs:
        if not steps or steps[-1].verb == "delete":
            first = "apply" if applies > random.randrange(8) else "create"
            steps.append(_step(random, first, palette))
        if verb == "again":
            steps.append(dataclasses.replace(steps[-1], **_spelling(random)))
        else:
            steps.append(_step(random, verb, palette))
    return Sequence(name, lossy, tuple(steps))


def _weighted(weights):
    return st.sampled_from([each for each, weight in weights.items() for _ in range(weight)])


def _palette(random, parts):
    """A few fields in all their places and values, so that the steps of a sequence meet."""
    keys = list(dict.fromkeys(part.key for part in parts))
    pools = [
        *[[key for key in keys if key in WITH_STAND_INS]] * random.randrange(3),
        *[[key for key in keys if key in ruled_fields()]] * random.randrange(2),
        [key for key in keys if key.startswith("ObjectMeta") or key == "PodSpec.containers"],
        [key for key in keys if key not in ruled_fields()],
    ]
    chosen = [random.choice(pool) for pool in pools if pool]
    return [[part for part in parts if part.key == key] for key in chosen]


def _verbs(kind, applies):
    """How often each is drawn."""
    return {
        "apply": applies,
        **dict.fromkeys(PATCHES, 4),
        "again": 6,
        "update": 4,
        "edit": 3,
        "write back": 3,
        "remove element": 6 if kind.name in ("NetworkPolicy", "Ingress") else 1,
        "status": 3 if kind.status else 0,
        "scale": 2 if kind.scales else 0,
        "delete": 1,
    }


def _step(random, verb, palette):
    count = random.randrange(5) if verb in ("create", "update", "apply") else 0
    if verb in (*PATCHES, "edit"):
        count = 1
    parts = [random.choice(random.choice(palette)) for _ in range(count)]
    if verb in PATCHES and random.random() < 0.35:
        parts = [part._replace(value=None) for part in parts]
    is_apply = verb == "apply"
    return Step(
        verb,
        tuple({part.path: part for part in parts}.values()),
        manager=random.choice((FIRST_MANAGER,) * 3 + ("two", "three") * is_apply),
        force=is_apply and random.random() < 0.3,
        dry_run=random.random() < 0.06,
        caller=random.choices(("admin", "no rights", "wrong token"), (30, 1, 1))[0],
        **_spelling(random),
    )


def _spelling(random):
    encoding = random.choices(("json", "yaml", "protobuf"), (4, 1, 1))[0]
    return {"encoding": encoding, "variant": random.randrange(100)}
