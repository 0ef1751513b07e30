"""What the listeners, connections and exchanges of one worker have in common."""

from dataclasses import dataclass, field
from typing import Protocol

from gateway.counters import Counters
from gateway.http.connection import Limits
from gateway.net.budget import Budget
from gateway.net.timing import Deadlines
from gateway.proxy.callers import Callers
from gateway.proxy.cluster import ServedCluster
from gateway.proxy.observer import Observer
from gateway.proxy.routes import Routes


class Work(Protocol):
    """An exchange, or a relayed stream."""

    cluster: ServedCluster | None

    @property
    def kind(self) -> str:
        """request, watch or stream (logs and tunnels)."""

    def wind_down(self) -> None:
        """End now if the caller can resume elsewhere."""

    def terminate(self) -> None: ...


@dataclass
class WorkerState:
    deadlines: Deadlines
    counters: Counters
    observer: Observer
    budget: Budget
    callers: Callers
    routes: Routes
    limits: Limits
    handshake_timeout: float = 0
    draining: bool = False
    work: set[Work] = field(default_factory=set)
