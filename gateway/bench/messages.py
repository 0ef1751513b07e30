"""What a worker process tells the runner, in this order. It may send a CommandError instead."""

from dataclasses import dataclass

from gateway.bench.tally import Tally
from gateway.errors import CommandError


class FirstHandshakeFailed(CommandError):
    """The first handshake failed, so no load was sent."""


@dataclass(frozen=True, slots=True)
class Ready:
    group: str | None  # the key exchange of the first handshake


@dataclass(frozen=True, slots=True)
class Progress:
    operations: int


@dataclass(frozen=True, slots=True)
class Finished:
    tally: Tally
    seconds: float
    busy: float  # the share of that time in which the worker ran, or waited for a core
