"""Which repairs replace pods, and keeping only a few such rollouts under way on a member."""

import asyncio
import time

from gateway.kube.api.subrequests import object_in, succeeded
from gateway.kube.codec.documents import Object, child
from gateway.members.client import MemberClient

AT_ONCE = 3
POLL_SECONDS = 2
PATIENCE_SECONDS = 600  # as a Deployment's own progress deadline

_ROLLING = ("DaemonSet", "Deployment", "StatefulSet")


class RolloutsStalled(Exception):
    """No rollout has finished in time, so no further one should start."""


def would_roll(stored: Object, repaired: Object) -> bool:
    spec = child(stored, "spec")
    waits = spec.get("paused") or child(spec, "updateStrategy").get("type") == "OnDelete"
    is_changed = spec.get("template") != child(repaired, "spec").get("template")
    return stored["kind"] in _ROLLING and is_changed and not waits


class Rollouts:
    def __init__(self, client: MemberClient, at_once: int = AT_ONCE, pause: float = 0) -> None:
        """`pause` is the least time between the starts of two, in seconds."""
        self._client, self._at_once, self._pause = client, at_once, pause
        self._under_way: set[str] = set()  # the workloads' paths
        self._next_start = 0.0

    async def wait_for_room(self) -> None:
        """Raises RolloutsStalled."""
        await asyncio.sleep(max(0, self._next_start - time.monotonic()))
        deadline = time.monotonic() + PATIENCE_SECONDS
        while len(self._under_way) >= self._at_once:
            self._under_way = {each for each in self._under_way if not await self._is_done(each)}
            if len(self._under_way) < self._at_once:
                return
            if time.monotonic() > deadline:
                names = ", ".join(sorted(each.rpartition("/")[2] for each in self._under_way))
                raise RolloutsStalled(
                    f"the rollouts of {names} have not finished; see to those first"
                )
            await asyncio.sleep(POLL_SECONDS)

    def started(self, path: str, before: Object) -> None:
        """A workload that had no pod ready has nothing to lose, and may never finish."""
        self._next_start = time.monotonic() + self._pause
        status = child(before, "status")
        if status.get("readyReplicas") or status.get("numberReady"):
            self._under_way.add(path)

    async def _is_done(self, path: str) -> bool:
        response = await self._client.send(b"GET", path)
        return has_rolled(object_in(response)) if succeeded(response) else response.status == 404


def has_rolled(workload: Object) -> bool:
    spec, status = child(workload, "spec"), child(workload, "status")
    if status.get("observedGeneration", 0) < child(workload, "metadata").get("generation", 0):
        return False
    if workload.get("kind") == "DaemonSet":
        wanted = status.get("desiredNumberScheduled", 0)
        return bool(
            min(status.get(key, 0) for key in ("updatedNumberScheduled", "numberReady")) >= wanted
        )
    wanted = spec.get("replicas", 1)
    held_back = child(spec, "updateStrategy", "rollingUpdate").get("partition", 0)
    is_updated = status.get("updatedReplicas", 0) >= wanted - held_back
    return bool(
        is_updated and status.get("replicas", 0) == status.get("readyReplicas", 0) == wanted
    )
