"""Telling a Cluster's owner what is wrong with it, where `kubectl describe` shows it."""

import asyncio
import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime

import structlog

from gateway.karmada.api import Api, ApiError, Json, explain
from gateway.karmada.objects import API_VERSION
from gateway.tls.certificates import timestamp

log = structlog.get_logger()

EVENTS = "/api/v1/namespaces/default/events"  # where those of cluster-scoped objects go
RETRY_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Complaint:
    cluster: str
    uid: str
    reason: str
    message: str

    def event(self) -> Json:
        # Every replica arrives at the same name, so the first one's Event is the only one.
        digest = hashlib.sha256(f"{self.uid} {self.reason} {self.message}".encode()).hexdigest()
        now = timestamp(datetime.now(UTC))
        about = {"apiVersion": API_VERSION, "kind": "Cluster", "name": self.cluster}
        return {
            "metadata": {"name": f"{self.cluster[:200]}.skewgate-{digest[:16]}"},
            "involvedObject": about | {"uid": self.uid},
            "type": "Warning",
            "reason": self.reason,
            "message": self.message,
            "source": {"component": "skewgate"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }


class Events:
    """Posts each complaint once, for as long as it stands."""

    def __init__(self) -> None:
        self.error = ""
        self._standing: set[Complaint] = set()
        self._posted: set[Complaint] = set()
        self._updated = asyncio.Event()

    def update(self, standing: set[Complaint]) -> None:
        for each in standing - self._standing:
            log.warning("check the Cluster", cluster=each.cluster, reason=each.message)
        self._standing = standing
        self._posted &= standing
        self._updated.set()

    async def run(self, api: Api) -> None:
        while await self._updated.wait():
            self._updated.clear()
            while complaint := next(iter(self._standing - self._posted), None):
                if not await self._post(api, complaint):
                    await asyncio.sleep(RETRY_SECONDS)
                elif complaint in self._standing:
                    self._posted.add(complaint)

    async def _post(self, api: Api, complaint: Complaint) -> bool:
        """Whether the matter is closed: to ask again after a refusal would be noise."""
        try:
            await api.request("POST", EVENTS, complaint.event())
        except Exception as error:
            status = error.status if isinstance(error, ApiError) else 0
            if status != 409:
                self.error = explain(error)
                log.warning("cannot post an Event", cluster=complaint.cluster, reason=self.error)
                return status in (400, 403, 404, 422)
        self.error = ""
        return True
