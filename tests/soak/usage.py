"""What a process uses, as Linux reports it."""

import contextlib
import os
import re
from pathlib import Path

MB = 10**6


def memory(pid, field="VmRSS"):
    """In bytes. VmHWM is the most that it has ever held."""
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def descriptors(pid):
    return sum(1 for _ in Path(f"/proc/{pid}/fd").iterdir())


def cpu_seconds(pid):
    return sum(map(int, _stat(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def is_stopped(pid):
    return _stat(pid)[0] == "T"


def children(pid):
    """The oldest first."""
    found = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            stat = _stat(entry.name)
            if int(stat[1]) == pid:
                found.append((int(stat[19]), int(entry.name)))
    return [child for _, child in sorted(found)]


def _stat(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
