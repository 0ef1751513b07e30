"""Background tasks whose death is noticed. asyncio alone would report it late, or never."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, TypeVar

import structlog

log = structlog.get_logger()

T = TypeVar("T")

RESTART_SECONDS = 5.0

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


def _finished(task: asyncio.Task[Any]) -> None:
    _running.discard(task)
    if not task.cancelled() and (error := task.exception()):
        log.error("task failed", task=task.get_name(), exc_info=error)
