"""How a write to a CRD or an APIService reaches the cache of every worker.

A message between workers could arrive after the caller's next request. So the workers share a
little memory instead, and the one that relays the write marks it before the caller hears back.
"""

import functools
import mmap
import os
import re
import tempfile
import time
import zlib
from collections.abc import Callable

from gateway.http.failures import Failure
from gateway.http.messages import Headers, Request, Response
from gateway.http.stream import Reply
from gateway.kube.api.request_info import request_info

# A member accepts a CRD before it serves the type, and one of several API servers waits 5 s on
# purpose. What it says during this time is passed on, but is not given out again as fresh.
SETTLE_SECONDS = 10.0

_SLOTS = 4096  # clusters that share a slot only cost each other some misses
_SLOT_BYTES = 8
_SCHEMA_RESOURCES = {
    ("apiextensions.k8s.io", "customresourcedefinitions"),
    ("apiregistration.k8s.io", "apiservices"),
}
_may_name_schema = re.compile(rb"/apis/api(?:extensions|registration)\.|[^?%]*+%").match


class SchemaChanges:
    """For each cluster, the `time.monotonic()` at which its last change will have settled."""

    def __init__(self, fd: int) -> None:
        """Use, and from now on own, the descriptor that `fileno` gave in the parent."""
        self._fd = fd
        self._memory = mmap.mmap(fd, _SLOTS * _SLOT_BYTES)
        self._times = memoryview(self._memory).cast("d")

    @classmethod
    def create(cls) -> "SchemaChanges":
        if hasattr(os, "memfd_create"):  # needs no writable file system
            fd = os.memfd_create("skewgate-schema-changes")
        else:
            with tempfile.TemporaryFile() as file:
                fd = os.dup(file.fileno())
        os.ftruncate(fd, _SLOTS * _SLOT_BYTES)
        return cls(fd)

    def fileno(self) -> int:
        return self._fd

    def record(self, cluster: str) -> None:
        if not self._memory.closed:
            self._times[_slot(cluster)] = time.monotonic() + SETTLE_SECONDS

    def settled_at(self, cluster: str) -> float:
        return float("inf") if self._memory.closed else self._times[_slot(cluster)]

    def close(self) -> None:
        if not self._memory.closed:
            self._times.release()
            self._memory.close()
            os.close(self._fd)


@functools.lru_cache(maxsize=_SLOTS)
def _slot(cluster: str) -> int:
    return zlib.crc32(cluster.encode()) % _SLOTS  # `hash` differs from process to process


def changes_schema(request: Request) -> bool:
    if not _may_name_schema(request.target):
        return False
    info = request_info(request)
    return (
        (info.group, info.resource) in _SCHEMA_RESOURCES
        and info.verb in ("create", "update", "patch", "delete", "deletecollection")
        and "dryRun" not in info.query
    )


class SchemaWrite:
    """The reply to such a write. Calls `changed` first, unless the write surely did nothing."""

    def __init__(self, reply: Reply, changed: Callable[[], None]) -> None:
        self._reply = reply
        self._changed = changed

    def start(self, response: Response) -> None:
        if 200 <= response.status < 300 or response.status >= 500:
            self._changed()
        self._reply.start(response)

    def abort(self, failure: Failure) -> None:
        if not failure.unprocessed:
            self._changed()
        self._reply.abort(failure)

    def write(self, data: bytes) -> None:
        self._reply.write(data)

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        self._reply.finish(data, trailers)

    def pause(self) -> None:
        self._reply.pause()

    def resume(self) -> None:
        self._reply.resume()
