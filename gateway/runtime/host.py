"""What the gateway asks of its machine: sockets, descriptors, cores and an event loop."""

import contextlib
import errno
import gc
import math
import os
import resource
import socket
import sys
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, TypeVar

import uvloop

from gateway.config.schema import LimitSettings
from gateway.config.values import Address
from gateway.errors import CommandError
from gateway.net.cgroup import memory_limit
from gateway.net.sockets import watch_for_silence
from gateway.runtime.worker import BACKLOG

CALLER_SILENCE_SECONDS = 30
MAX_DESCRIPTORS = 2**20
PROCESS_BYTES = 96 * 2**20  # outside the budget: the program, members' schemas, sockets' buffers
THREAD_SWITCH_SECONDS = 0.0002

T = TypeVar("T")


def run(main: Coroutine[Any, Any, T]) -> T:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        wanted = MAX_DESCRIPTORS if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
    # The modules live for good, and walking them is most of what a collection would cost.
    gc.freeze()
    # While a thread is busy, the loop waits this long for the interpreter after each system call.
    sys.setswitchinterval(THREAD_SWITCH_SECONDS)
    return uvloop.run(main)


def bind(address: Address, setting: str, copies: int = 1) -> list[socket.socket]:
    """Listening sockets on one address. The kernel spreads connections over the copies."""
    try:
        # Alone at first: SO_REUSEPORT would share the port with another gateway, unnoticed.
        first = _listen(address, shared=False)
        if copies == 1:
            return [first]
        with first:
            address = Address(address.host, first.getsockname()[1])
        return [_listen(address, shared=True) for _ in range(copies)]
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        fix = "stop what uses it, or change" if error.errno == errno.EADDRINUSE else "change"
        raise CommandError(f"cannot listen on {address}: {why}; {fix} {setting}") from None


def _listen(address: Address, *, shared: bool) -> socket.socket:
    both = address.host in ("", "::") and socket.has_dualstack_ipv6()
    family = socket.AF_INET6 if both or ":" in address.host else socket.AF_INET
    sock = socket.create_server(
        (address.host, address.port),
        family=family,
        backlog=BACKLOG,
        reuse_port=shared,
        dualstack_ipv6=both,
    )
    watch_for_silence(sock, CALLER_SILENCE_SECONDS)  # accepted sockets inherit this
    return sock


def auto_workers(limits: LimitSettings) -> int:
    """One for each core, as far as they and their parent fit beside the memory budget."""
    cores, limit = usable_cores(), memory_limit()
    if limit is None:
        return cores
    processes = (limit - (limits.memory_bytes or limit // 2)) // PROCESS_BYTES
    return max(1, min(cores, processes - 1))


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that we may run on, or fewer if a container's CPU quota says so."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with contextlib.suppress(OSError, ValueError):  # no such cgroup, or a quota of "max"
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            if int(quota) > 0:
                return min(cores or 1, math.ceil(int(quota) / int(period)))
    return cores or 1
