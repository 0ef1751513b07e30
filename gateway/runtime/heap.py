"""Gives freed memory back to the system.

glibc keeps the pages of a freed block unless the block lies at the top of the heap. Each burst of
connections touches other pages, so resident memory would climb although little is in use.
"""

import asyncio
import ctypes

TRIM_SECONDS = 30


async def keep_trimming() -> None:
    """Runs until cancelled. With another C library it returns at once."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        while True:
            await asyncio.sleep(TRIM_SECONDS)
            trim(ctypes.c_size_t(0))
