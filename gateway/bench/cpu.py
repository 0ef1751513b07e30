"""The CPU time of processes, as Linux accounts it."""

import contextlib
import sys
import time
from collections import defaultdict
from pathlib import Path

from gateway.errors import UsageError


class CpuMeter:
    """Counts user and system time, from now on, of a process and all that descend from it."""

    def __init__(self, pid: int) -> None:
        if sys.platform != "linux":
            raise UsageError("--pid works on Linux only")
        self._pid = pid
        self._before = _clocks(pid)
        if pid not in self._before:
            raise UsageError(f"--pid {pid}: no such process on this machine")

    def seconds(self) -> float | None:
        """None if one of the processes has ended and taken its count with it."""
        after = _clocks(self._pid)
        if not self._before.keys() <= after.keys():
            return None
        return sum(after.values()) - sum(self._before.values())


def process_tree(pid: int) -> list[int]:
    children = defaultdict(list)
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError, IndexError):
            parent = stat.read_bytes().rpartition(b")")[2].split()[1]
            children[int(parent)].append(int(stat.parent.name))
    tree = [pid]
    for each in tree:
        tree.extend(children[each])
    return tree


def _clocks(pid: int) -> dict[int, float]:
    clocks = {}
    for each in process_tree(pid):
        # The id that clock_getcpuclockid(3) gives: all threads, exact, where /proc counts ticks.
        with contextlib.suppress(OSError, OverflowError):
            clocks[each] = time.clock_gettime(~each << 3 | 2)
    return clocks


def own_busy_seconds() -> float:
    """The time that this process has run, plus, where Linux tells, its waits for a core."""
    try:
        waited = int(Path("/proc/self/schedstat").read_text().split()[1]) / 1e9
    except OSError:
        waited = 0.0
    return time.process_time() + waited
