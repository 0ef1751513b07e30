"""What a run counted. Its size does not grow with the run's length."""

import math
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

_BUCKETS_PER_E = 200  # so a bucket is half a percent wide
_MAX_CAUSES = 32


class Agreed(NamedTuple):
    version: str
    suite: str
    alpn: str | None


@dataclass(slots=True)
class Tally:
    succeeded: int = 0
    body_bytes: int = 0
    reconnections: int = 0
    callers_gave_up: int = 0
    slowest: float = 0.0
    latencies: Counter[int] = field(default_factory=Counter)
    errors: Counter[str] = field(default_factory=Counter)
    negotiated: Counter[Agreed] = field(default_factory=Counter)  # connections of each kind

    @property
    def failed(self) -> int:
        return self.errors.total()

    def succeed(self, seconds: float, body_bytes: int = 0) -> None:
        self.succeeded += 1
        self.body_bytes += body_bytes
        self.slowest = max(self.slowest, seconds)
        self.latencies[round(math.log(max(seconds, 1e-9)) * _BUCKETS_PER_E)] += 1

    def fail(self, cause: str, times: int = 1) -> None:
        if cause not in self.errors and len(self.errors) >= _MAX_CAUSES:
            cause = "other causes"
        self.errors[cause] += times

    def merge(self, other: "Tally") -> None:
        self.succeeded += other.succeeded
        self.body_bytes += other.body_bytes
        self.reconnections += other.reconnections
        self.callers_gave_up += other.callers_gave_up
        self.slowest = max(self.slowest, other.slowest)
        self.latencies += other.latencies
        self.negotiated += other.negotiated
        for cause, times in other.errors.items():
            self.fail(cause, times)

    def percentile(self, percent: int) -> float:
        """The seconds within which this share of the successful operations ended."""
        remaining = math.ceil(self.succeeded * percent / 100)
        for bucket in sorted(self.latencies):
            remaining -= self.latencies[bucket]
            if remaining <= 0:
                return min(math.exp(bucket / _BUCKETS_PER_E), self.slowest)
        raise ValueError("no operation succeeded")
