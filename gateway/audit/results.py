"""What an audit finds. None of it holds a field's value."""

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from gateway.kube.api.versions import Release


class State(enum.StrEnum):
    """The worst first."""

    REFUSED = "refused"  # Karmada cannot write the object
    STALE = "stale"  # the object no longer says what was meant in the way that the member needs
    LOST = "lost"  # the member does not honour the field
    ADAPTED = "adapted"  # it is said in an older way


class Remark(NamedTuple):
    """About one field. Objects with the same remark share it."""

    field: str
    state: State
    cause: str
    fix: str
    is_repairable: bool = False
    is_urgent: bool = False  # it does harm as it is, so the fix cannot wait until after an upgrade


class ObjectName(NamedTuple):
    kind: str
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {'/'.join(filter(None, (self.namespace, self.name)))}"


@dataclass(frozen=True, slots=True)
class AuditedObject:
    name: ObjectName
    api_version: str  # in which it was read
    resource: str
    remarks: tuple[Remark, ...]
    rolls: bool = False  # a repair replaces its pods
    stranded_replicas: int = 0  # that Karmada has assigned here and cannot start

    def is_(self, state: State) -> bool:
        return any(each.state is state for each in self.remarks)

    @property
    def is_repairable(self) -> bool:
        return any(each.is_repairable for each in self.remarks)


@dataclass(slots=True)
class MemberAudit:
    cluster: str
    release: Release | None = None
    examined: int = 0  # objects
    objects: list[AuditedObject] = field(default_factory=list)  # those with a remark
    unread: dict[str, str] = field(default_factory=dict)  # why, by kind. "" is the whole member

    def in_state(self, state: State) -> list[AuditedObject]:
        return [each for each in self.objects if each.is_(state)]

    def remarks(self) -> Iterator[tuple[AuditedObject, Remark]]:
        return ((each, remark) for each in self.objects for remark in each.remarks)

    @property
    def stranded_replicas(self) -> int:
        return sum(each.stranded_replicas for each in self.objects)

    @property
    def needs_attention(self) -> bool:
        return bool(self.unread or self.in_state(State.REFUSED) or self.in_state(State.STALE))
