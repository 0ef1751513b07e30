"""Notices when this process's event loop is stuck, and logs where."""

import asyncio
import sys
import threading
import traceback
from collections.abc import Callable

import structlog

from gateway.log import MAX_FRAMES, format_frames

log = structlog.get_logger()

BEAT_SECONDS = 1
STUCK_BEATS = 5


async def keep_beating(on_beat: Callable[[], object] = lambda: None) -> None:
    """Runs until cancelled. A thread listens to the beats."""
    beat, done = threading.Event(), threading.Event()
    arguments = (threading.get_ident(), beat, done)
    threading.Thread(target=_listen, args=arguments, name="watchdog", daemon=True).start()
    try:
        while True:
            beat.set()
            on_beat()
            await asyncio.sleep(BEAT_SECONDS)
    finally:
        done.set()


def _listen(loop_thread: int, beat: threading.Event, done: threading.Event) -> None:
    missed = 0  # counted and not timed, so that a suspended machine is no alarm
    while not done.wait(BEAT_SECONDS):
        missed = 0 if beat.is_set() else missed + 1
        beat.clear()
        if missed == STUCK_BEATS:
            frames = format_frames(traceback.walk_stack(sys._current_frames()[loop_thread]))
            log.error("the event loop is stuck", stack="\n".join(reversed(frames[:MAX_FRAMES])))
