"""The latest writes that did not suit a member as they were sent."""

import time
from dataclasses import dataclass

from gateway.kube.api.request_info import RequestInfo

MAX_RECENT = 32  # for each cluster
MAX_FIELDS = 16
MILD_VERDICTS = ("adapted", "advisory")  # the object does what it was meant to
MAX_TEXT = 256


@dataclass(frozen=True)
class RecentWrite:
    group: str
    version: str
    resource: str
    namespace: str
    name: str  # empty for a create, unless the response names the object
    verdict: str  # adapted, advisory, lossy or refused
    fields: tuple[str, ...]
    count: int
    last_time: float  # Unix time


class RecentWrites:
    def __init__(self) -> None:
        self._writes: dict[object, RecentWrite] = {}  # the newest last

    def note(self, info: RequestInfo, name: str, verdict: str, fields: tuple[str, ...]) -> None:
        group, version, resource, namespace, name = (
            text[:MAX_TEXT]
            for text in (info.group, info.version, info.resource, info.namespace, info.name or name)
        )
        fields = tuple(each[:MAX_TEXT] for each in fields[:MAX_FIELDS])
        key = (group, version, resource, namespace, name, verdict, fields)
        earlier = self._writes.pop(key, None)
        self._writes[key] = RecentWrite(*key, earlier.count + 1 if earlier else 1, time.time())
        if len(self._writes) > MAX_RECENT:
            # A rollout's many adapted writes must not push out the one that lost a field.
            adapted = (key for key, each in self._writes.items() if each.verdict in MILD_VERDICTS)
            del self._writes[next(adapted, next(iter(self._writes)))]

    def newest_first(self) -> tuple[RecentWrite, ...]:
        return tuple(reversed(self._writes.values()))
