"""Messages between the parent and a worker, on a socket pair that only those two hold.

The parent sends a `PlanUpdate` or `Signal.REPORT`, and the worker answers each with a `Report`.
"""

import asyncio
import enum
import io
import pickle
import socket
from dataclasses import dataclass, replace
from typing import Any

from gateway.plan.model import Plan
from gateway.tasks import in_slices


class Signal(enum.Enum):
    REPORT = enum.auto()
    DRAIN = enum.auto()  # the parent's last message, which gets no answer
    HEARTBEAT = enum.auto()  # from the worker, for as long as its loop runs


@dataclass(frozen=True)
class PlanUpdate:
    """A plan without the clusters that the worker has already, so that it costs what changed."""

    rest: Plan
    is_changed: dict[str, bool]  # for every cluster, in order
    changed: bytes  # a pickle for each, so that they can be read a few at a time

    @classmethod
    def between(cls, old: Plan | None, new: Plan) -> "PlanUpdate":
        known = old.clusters if old else {}
        is_changed = {name: known.get(name) != each for name, each in new.clusters.items()}
        pickler = pickle.Pickler(changed := io.BytesIO())
        for name, cluster in new.clusters.items():
            if is_changed[name]:
                pickler.dump(cluster)
        config = new.config.model_copy(update={"clusters": ()})
        return cls(replace(new, config=config, clusters={}), is_changed, changed.getvalue())

    async def applied_to(self, old: Plan | None) -> Plan:
        known, unpickler = old.clusters if old else {}, pickle.Unpickler(io.BytesIO(self.changed))
        clusters = await in_slices(
            (name, unpickler.load() if is_changed else known[name])
            for name, is_changed in self.is_changed.items()
        )
        return replace(self.rest, clusters=dict(clusters))


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer

    @classmethod
    async def over(cls, sock: socket.socket) -> "Channel":
        return cls(*await asyncio.open_unix_connection(sock=sock))

    def send(self, message: object) -> None:
        if not self._writer.is_closing():
            data = pickle.dumps(message)
            self._writer.writelines([len(data).to_bytes(4), data])

    async def receive(self) -> Any:
        """Raises EOFError once the other side has gone."""
        try:
            size = int.from_bytes(await self._reader.readexactly(4))
            return pickle.loads(await self._reader.readexactly(size))
        except ConnectionError:
            raise EOFError from None

    def close(self) -> None:
        self._writer.close()
