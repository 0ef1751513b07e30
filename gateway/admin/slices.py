"""Long work in short slices: a single worker serves its callers on the admin port's loop."""

import asyncio
from collections.abc import Iterable
from time import perf_counter
from typing import TypeVar

SLICE_SECONDS = 0.002

T = TypeVar("T")


async def in_slices(items: Iterable[T]) -> list[T]:
    """Like list(). Other tasks run meanwhile, so `items` must not walk anything they change."""
    found, due = [], perf_counter() + SLICE_SECONDS
    for item in items:
        found.append(item)
        if perf_counter() >= due:
            await asyncio.sleep(0)
            due = perf_counter() + SLICE_SECONDS
    return found
