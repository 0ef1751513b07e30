"""Runs the upkeep of each enrolled member, for as long as it is enrolled."""

import asyncio
import contextlib

from gateway.config.files import Files
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api
from gateway.karmada.client.events import EventRecorder
from gateway.karmada.client.reflector import Reflector
from gateway.karmada.model.objects import CLUSTERS, ClusterObject
from gateway.karmada.upkeep.member import MemberUpkeep, Shared, write_summary
from gateway.plan.load import Loaded
from gateway.tasks import supervise

AUDITS_AT_ONCE = 2  # each may hold the findings of a large member
EVENT_PAUSE_SECONDS = 0.1


class Keeper:
    def __init__(self, api: Api, loaded: Loaded | None, files: Files) -> None:
        recorder = EventRecorder(EVENT_PAUSE_SECONDS)
        self._shared = Shared(api, loaded, files, recorder, asyncio.Semaphore(AUDITS_AT_ONCE))
        self._changed = asyncio.Event()
        self._clusters = Reflector(CLUSTERS, ClusterObject.of, self._changed.set)
        self._running: dict[str, tuple[object, asyncio.Task[None]]] = {}

    async def run(self) -> None:
        """Until cancelled."""
        try:
            async with asyncio.TaskGroup() as group:
                for part in (self._clusters, self._shared.events):
                    group.create_task(part.run(self._shared.api))
                while await self._changed.wait():
                    self._changed.clear()
                    await self._follow(dict(self._clusters.items))
        finally:
            for _, task in self._running.values():
                task.cancel()

    async def _follow(self, clusters: dict[str, ClusterObject]) -> None:
        enrolled = {
            n: each for n, each in clusters.items() if each.mode and not each.has_no_endpoint
        }
        for name, (settings, task) in list(self._running.items()):
            if name not in enrolled or settings != _settings_of(enrolled[name]):
                task.cancel()
                del self._running[name]
        for name, cluster in clusters.items():
            if name in enrolled and name not in self._running:
                upkeep = MemberUpkeep(self._shared, cluster)
                self._running[name] = _settings_of(cluster), supervise("upkeep", upkeep.run)
            elif name not in enrolled and cluster.audit:  # it would go out of date
                with contextlib.suppress(ApiError):
                    await write_summary(self._shared.api, name, None)


def _settings_of(cluster: ClusterObject) -> object:
    """What the upkeep of a member starts anew for."""
    return cluster.uid, cluster.annotations, cluster.api_endpoint, cluster.secret
