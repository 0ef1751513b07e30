"""Background tasks whose death is noticed, and long work that lets other tasks run."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from time import perf_counter
from typing import Any, TypeVar

import structlog

log = structlog.get_logger()

T = TypeVar("T")
R = TypeVar("R")

RESTART_SECONDS = 5.0
SLICE_SECONDS = 0.002
MAX_CONCURRENT = 32

_running: set[asyncio.Task[Any]] = set()  # the loop holds its tasks only weakly


def spawn(name: str, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task that nobody awaits. If it raises, that is logged as an error at once."""
    task = asyncio.create_task(work, name=name)
    _running.add(task)
    task.add_done_callback(_finished)
    return task


def supervise(name: str, work: Callable[[], Awaitable[object]]) -> asyncio.Task[None]:
    """Run `work` until it returns or is cancelled. If it raises, log that and start it again."""

    async def keep_running() -> None:
        while True:
            try:
                await work()
            except Exception:
                log.exception("task failed, restarting it", task=name)
                await asyncio.sleep(RESTART_SECONDS)
            else:
                return

    return spawn(name, keep_running())


async def wait_until_set(event: asyncio.Event, seconds: float | None) -> None:
    """Or until the time is up. Python 3.11's `wait_for` can lose a cancellation."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()


async def in_slices(items: Iterable[T]) -> list[T]:
    """Like list(). Other tasks run meanwhile, so `items` must not walk anything they change."""
    found, due = [], perf_counter() + SLICE_SECONDS
    for item in items:
        found.append(item)
        if perf_counter() >= due:
            await asyncio.sleep(0)
            due = perf_counter() + SLICE_SECONDS
    return found


async def map_concurrently(
    work: Callable[[T], Awaitable[R]], items: Sequence[T], limit: int = MAX_CONCURRENT
) -> list[R]:
    """`limit` at a time. The first exception cancels the rest."""
    slots = asyncio.Semaphore(limit)

    async def run(item: T) -> R:
        async with slots:
            return await work(item)

    running = [asyncio.create_task(run(item)) for item in items]
    try:
        return await asyncio.gather(*running)
    finally:
        for task in running:
            if not task.cancelling():  # a second cancellation would cut its clean-up short
                task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


def _finished(task: asyncio.Task[Any]) -> None:
    _running.discard(task)
    if not task.cancelled() and (error := task.exception()):
        log.error("task failed", task=task.get_name(), exc_info=error)
