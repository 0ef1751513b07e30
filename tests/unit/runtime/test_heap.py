import asyncio
import os
import platform

import pytest

from gateway.runtime import heap
from tests.soak.usage import MB, memory

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs glibc")


async def test_pages_freed_between_blocks_in_use_go_back_to_the_system(monkeypatch):
    monkeypatch.setattr(heap, "TRIM_SECONDS", 0)
    blocks = [bytes([number % 256]) * 64_000 for number in range(1000)]
    blocks = blocks[::20]
    before = memory(os.getpid())
    trimming = asyncio.create_task(heap.keep_trimming())
    for _ in range(3):
        await asyncio.sleep(0)
    trimming.cancel()
    assert before - memory(os.getpid()) > 40 * MB
    assert blocks == [bytes([number % 256]) * 64_000 for number in range(0, 1000, 20)]
