"""The memory limit that the kernel holds this process to."""

import contextlib
from pathlib import Path, PurePosixPath

NO_LIMIT = 2**60  # cgroup v1 writes "no limit" as a number above this


def memory_limit(root: Path = Path("/")) -> int | None:
    """The lowest limit of our cgroup and those above it, in v1 or v2. None if there is none."""
    limits = [NO_LIMIT]
    for file in _limit_files(root):
        with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
            limits.append(int(file.read_text()))
    return min(limits) if min(limits) < NO_LIMIT else None


def _limit_files(root: Path) -> list[Path]:
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return []
    files = []
    for line in memberships:
        _, controllers, path = line.split(":", 2)
        if not controllers:
            mount, name = "sys/fs/cgroup", "memory.max"
        elif "memory" in controllers.split(","):
            mount, name = "sys/fs/cgroup/memory", "memory.limit_in_bytes"
        else:
            continue
        # In a container the mount begins at our own cgroup, so the longer paths do not exist.
        group = PurePosixPath(path.lstrip("/"))
        files += [root / mount / each / name for each in (group, *group.parents)]
    return files
