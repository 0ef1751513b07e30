"""What a worker counts. Plain dictionaries: cheap to update, and easy to add up across workers."""

from collections import Counter
from dataclasses import dataclass, field, fields

DURATION_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)

Labels = tuple[str | int, ...]


@dataclass(slots=True)
class Counters:
    """The first label of each is the cluster, or "" where there is none."""

    requests: Counter[Labels] = field(default_factory=Counter)  # verb, code
    durations: Counter[Labels] = field(default_factory=Counter)  # bucket's index
    duration_microseconds: Counter[Labels] = field(default_factory=Counter)
    failures: Counter[Labels] = field(default_factory=Counter)  # cause
    retries: Counter[Labels] = field(default_factory=Counter)
    cache: Counter[Labels] = field(default_factory=Counter)  # result
    handshakes: Counter[Labels] = field(default_factory=Counter)  # side, version, result
    refused_connections: Counter[Labels] = field(default_factory=Counter)
    dropped_log_lines: Counter[Labels] = field(default_factory=Counter)

    def add(self, other: "Counters") -> None:
        for each in fields(self):
            getattr(self, each.name).update(getattr(other, each.name))

    def keep_only(self, clusters: set[str]) -> None:
        for each in fields(self):
            counter = getattr(self, each.name)
            for labels in [key for key in counter if key[0] and key[0] not in clusters]:
                del counter[labels]
