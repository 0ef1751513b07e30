"""Telling the owner of a Cluster or a resource template, where `kubectl describe` shows it."""

import asyncio
import hashlib
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import quote

import structlog

from gateway.karmada.client.answers import ApiError, explain
from gateway.karmada.client.api import Api
from gateway.karmada.model.objects import API_VERSION, ClusterObject, Json
from gateway.proxy.recent_writes import MILD_VERDICTS, RecentWrite
from gateway.tasks import wait_until_set
from gateway.text import printable
from gateway.tls.certificates import timestamp

log = structlog.get_logger()

MAX_MESSAGE_LENGTH = 1024
RETRY_SECONDS = 10
WRITE_EVENT_SECONDS = 600

_WRITE_OUTCOMES = {
    "adapted": "adapted to this member",
    "advisory": "stored without hints or checks that this member lacks",
    "lossy": "stored without fields that this member lacks",
    "refused": "refused, as this member cannot honour a field",
}


class Template(NamedTuple):
    """A resource template in Karmada."""

    apiVersion: str
    kind: str
    namespace: str
    name: str


@dataclass(frozen=True, slots=True)
class Event:
    cluster: str  # empty for one about the gateway itself
    uid: str
    reason: str
    message: str
    type: str = "Warning"
    delay: float = 0  # how long it must last before it is posted
    key: str = ""  # Events with one reason and key are one Event. Default: the message
    template: Template | None = None  # what it is about in place of the Cluster, and has `uid`

    @property
    def collection(self) -> str:
        """Those of cluster-scoped objects go into the namespace default."""
        namespace = (self.template and self.template.namespace) or "default"
        return f"/api/v1/namespaces/{quote(namespace, safe='')}/events"

    def to_json(self) -> Json:
        # Every replica arrives at the same name, so the first one's Event is the only one.
        identity = f"{self.uid} {self.reason} {self.key or self.message}"
        digest = hashlib.sha256(identity.encode()).hexdigest()
        now = timestamp(datetime.now(UTC))
        about = {"apiVersion": API_VERSION, "kind": "Cluster", "name": self.cluster}
        if self.template:
            about = self.template._asdict()
        elif not self.cluster:
            about = {"apiVersion": "v1", "kind": "Namespace", "name": "karmada-system"}
        # A name such as system:viewer cannot begin an Event's.
        prefix = re.sub(r"[^a-z0-9.-].*", "", about["name"][:200]).strip(".-")
        return {
            "metadata": {"name": f"{prefix or 'event'}.skewgate-{digest[:16]}"},
            "involvedObject": about | {"uid": self.uid},
            "type": self.type,
            "reason": self.reason,
            "message": printable(self.message)[:MAX_MESSAGE_LENGTH],
            "source": {"component": "skewgate"},
            "firstTimestamp": now,
            "lastTimestamp": now,
            "count": 1,
        }


class EventRecorder:
    """Posts each Event once, for as long as its cause lasts."""

    def __init__(self, pause: float = 0) -> None:
        """`pause` is the time between two posts, in seconds."""
        self.error = ""
        self._pause = pause
        self._current: dict[object, set[Event]] = {}
        self._due: dict[Event, float] = {}  # those still to be posted
        self._updated = asyncio.Event()

    def update(self, topic: object, events: set[Event]) -> None:
        """Replaces the Events of this topic."""
        before = self._current.pop(topic, set())
        if events:
            self._current[topic] = events
        for event in before - events:
            self._due.pop(event, None)
        for event in events - before:
            self._due[event] = time.monotonic() + event.delay
            self._updated.set()

    def post_once(self, event: Event) -> None:
        """For something that has happened, and does not last."""
        self._due[event] = time.monotonic()
        self._updated.set()

    async def run(self, api: Api) -> None:
        while True:
            self._updated.clear()
            for event in [each for each, due in self._due.items() if due <= time.monotonic()]:
                if event not in self._due:
                    continue
                if await self._post(api, event):
                    self._due.pop(event, None)
                    await asyncio.sleep(self._pause)
                else:
                    await asyncio.sleep(RETRY_SECONDS)
            wait = min(self._due.values()) - time.monotonic() if self._due else None
            await wait_until_set(self._updated, wait)

    async def _post(self, api: Api, event: Event) -> bool:
        """False if it is worth trying again."""
        if event.type == "Warning" and not event.template:
            log.warning("check the Cluster", cluster=event.cluster, reason=event.message)
        try:
            await api.request("POST", event.collection, event.to_json())
        except Exception as error:
            status = error.status if isinstance(error, ApiError) else 0
            if status != 409:
                self.error = explain(error)
                log.warning("cannot post an Event", cluster=event.cluster, reason=self.error)
                return status in (400, 403, 404, 422)
        self.error = ""
        return True


class WriteEvents:
    """At most one Event for each cluster and verdict in ten minutes, over all replicas."""

    def __init__(self, recorder: EventRecorder) -> None:
        self._recorder = recorder
        self._reported: dict[tuple[str, str], float] = {}  # Unix time, by cluster and verdict

    def note(self, cluster: ClusterObject, writes: Sequence[RecentWrite]) -> None:
        now = time.time()
        for verdict, outcome in _WRITE_OUTCOMES.items():
            topic = cluster.name, verdict
            since = self._reported.get(topic, 0)
            new = [each for each in writes if each.verdict == verdict and each.last_time > since]
            if not new or now - since < WRITE_EVENT_SECONDS:
                continue
            self._reported[topic] = now
            examples = "; ".join(dict.fromkeys(map(_describe_write, new)))
            event = Event(
                cluster.name,
                cluster.uid,
                f"Write{verdict.title()}",
                f"writes were {outcome}: {examples}",
                type="Normal" if verdict in MILD_VERDICTS else "Warning",
                key=str(now // WRITE_EVENT_SECONDS),
            )
            self._recorder.update(topic, {event})

    def forget(self, name: str) -> None:
        for verdict in _WRITE_OUTCOMES:
            self._reported.pop((name, verdict), None)
            self._recorder.update((name, verdict), set())


def _describe_write(write: RecentWrite) -> str:
    name = "/".join(filter(None, (write.namespace, write.name)))
    return f"{write.resource} {name} ({', '.join(write.fields)})"
