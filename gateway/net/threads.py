"""CPU-heavy work, off the event loop and shared fairly between clusters.

Every running thread competes with the loop for the interpreter, so there are few of them. Each
cluster runs one large and one small job at a time, and then goes to the back of the queue.
"""

import asyncio
import functools
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")

LARGE_BYTES = 64 * 1024
THREADS_PER_LANE = 2


class _Lane:
    def __init__(self, name: str) -> None:
        self._threads = ThreadPoolExecutor(THREADS_PER_LANE, name)
        self._lock = threading.Lock()
        self._queues: dict[str, deque[Future[Any]]] = {}  # of the clusters that have a turn coming
        self._work: dict[Future[Any], Callable[[], Any]] = {}

    def submit(self, cluster: str, work: Callable[[], T]) -> Future[T]:
        result: Future[T] = Future()
        self._work[result] = work
        result.add_done_callback(self._work.pop)  # a cancelled job lets go of its input at once
        with self._lock:
            if cluster not in self._queues:
                self._queues[cluster] = deque()
                self._threads.submit(self._take_turn, cluster)
            self._queues[cluster].append(result)
        return result

    def _take_turn(self, cluster: str) -> None:
        with self._lock:
            result = self._queues[cluster].popleft()
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(self._work[result]())
            except BaseException as error:
                result.set_exception(error)
        with self._lock:
            if self._queues[cluster]:
                self._threads.submit(self._take_turn, cluster)
            else:
                del self._queues[cluster]


_SMALL, _LARGE = _Lane("small-work"), _Lane("large-work")


async def run_in_thread(cluster: str, function: Callable[..., T], *args: Any, size: int = 0) -> T:
    """`size` is the length of the input in bytes, so that small jobs never queue behind large."""
    lane = _LARGE if size > LARGE_BYTES else _SMALL
    return await asyncio.wrap_future(lane.submit(cluster, functools.partial(function, *args)))
