"""The counts of a member's last audit, which `reconcile` leaves on its Cluster.

The serving gateway may read neither Works nor the members' objects, so it learns them from there.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import orjson

from gateway.audit.results import MemberAudit, State
from gateway.tls.certificates import timestamp

ANNOTATION = "audit.skewgate/summary"

_COUNTS = {
    "adapted": "adapted",
    "lost": "lost",
    "stale": "stale",
    "refusedWorks": "refused_works",
    "strandedReplicas": "stranded_replicas",
    "unread": "unread",
}
_MAX_RELEASE_LENGTH = 100


@dataclass(frozen=True, slots=True)
class AuditSummary:
    checked_at: datetime
    release: str  # the member's gitVersion at that time; empty if it was not known
    adapted: int = 0  # objects, as are the next two
    lost: int = 0
    stale: int = 0
    refused_works: int = 0
    stranded_replicas: int = 0
    unread: int = 0  # kinds that could not be read

    @classmethod
    def of(cls, audit: MemberAudit) -> "AuditSummary":
        return cls(
            datetime.now(UTC),
            audit.release.git_version if audit.release else "",
            adapted=len(audit.in_state(State.ADAPTED)),
            lost=len(audit.in_state(State.LOST)),
            stale=len(audit.in_state(State.STALE)),
            refused_works=len(audit.in_state(State.REFUSED)),
            stranded_replicas=audit.stranded_replicas,
            unread=len(audit.unread),
        )

    def to_json(self) -> dict[str, Any]:
        counts = {key: getattr(self, name) for key, name in _COUNTS.items()}
        return {"checkedAt": timestamp(self.checked_at), "release": self.release, **counts}

    def to_annotation(self) -> str:
        return orjson.dumps(self.to_json()).decode()

    @classmethod
    def from_annotation(cls, text: str | None) -> "AuditSummary | None":
        """Unknown keys are ignored. A missing count gives None, since zero would read as clean."""
        try:
            written = orjson.loads(text or "")
            checked_at = datetime.fromisoformat(written["checkedAt"]).astimezone(UTC)
            counts = {name: written[key] for key, name in _COUNTS.items()}
        except (ValueError, LookupError, TypeError, OverflowError):
            return None
        if not all(type(count) is int and count >= 0 for count in counts.values()):
            return None
        return cls(checked_at, str(written.get("release") or "")[:_MAX_RELEASE_LENGTH], **counts)
