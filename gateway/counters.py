"""What a worker counts. Plain dictionaries: cheap to update, and easy to add up across workers."""

from collections import defaultdict

DURATION_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 60.0)

Labels = tuple[str | int, ...]
Tally = defaultdict[Labels, int]


class Counters:
    """The first label of each is the cluster, or "" where there is none."""

    def __init__(self) -> None:
        self.requests = Tally(int)  # verb, code
        self.durations = Tally(int)  # bucket's index
        self.duration_microseconds = Tally(int)
        self.failures = Tally(int)  # cause
        self.retries = Tally(int)
        self.cache = Tally(int)  # result
        self.verdicts = Tally(int)  # verdict
        self.verdict_fields = Tally(int)  # verdict, field
        self.shed = Tally(int)  # step of the memory budget
        self.held_back = Tally(int)  # kind of caller, action
        self.closed_connections = Tally(int)  # the limit that a caller broke
        self.handshakes = Tally(int)  # side, version, result
        self.refused_connections = Tally(int)
        self.dropped_log_lines = Tally(int)

    def add(self, other: "Counters") -> None:
        for name, tally in vars(other).items():
            ours = getattr(self, name)
            for labels, count in tally.items():
                ours[labels] += count

    def keep_only(self, clusters: set[str]) -> None:
        for tally in vars(self).values():
            for labels in [key for key in tally if key[0] and key[0] not in clusters]:
                del tally[labels]
