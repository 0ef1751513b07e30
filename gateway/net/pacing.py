"""Keeps a turn of the event loop short when many members send at full speed."""

import asyncio
from collections import deque
from typing import Protocol

BULK_BYTES = 64 * 1024  # a smaller read is never counted
READS_PER_TURN = 8


class BulkReader(Protocol):
    def set_throttled(self, throttled: bool) -> None: ...


class ReadPacer:
    """Connections that make a large read beyond the turn's quota pause, and resume in order."""

    def __init__(self) -> None:
        self._reads = 0  # in this turn
        self._throttled: deque[BulkReader] = deque()
        self._next_turn: asyncio.Handle | None = None

    def count(self, reader: BulkReader) -> None:
        self._reads += 1
        if self._reads > READS_PER_TURN or self._throttled:
            self._throttled.append(reader)
            reader.set_throttled(True)
        self._schedule()

    def _schedule(self) -> None:
        if not self._next_turn:
            self._next_turn = asyncio.get_running_loop().call_soon(self._begin_turn)

    def _begin_turn(self) -> None:
        self._reads, self._next_turn = 0, None
        for _ in range(min(READS_PER_TURN, len(self._throttled))):
            self._throttled.popleft().set_throttled(False)
        if self._throttled:
            self._schedule()
