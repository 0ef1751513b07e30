"""The command `repair` on one member: audit, say what will happen, repair, and audit again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from gateway.audit.fleet import connected, prepare_scan
from gateway.audit.repair import Repair, Repairer, RepairResult
from gateway.audit.report import listed
from gateway.audit.results import AuditedObject, MemberAudit, State
from gateway.audit.rollouts import Rollouts
from gateway.audit.scan import MEMBER_ERRORS, reason_for
from gateway.audit.works import ReadWorks
from gateway.members.client import MemberClient
from gateway.probe.targets import ProbeTarget
from gateway.text import printable


@dataclass(slots=True)
class MemberRepair:
    audit: MemberAudit  # the latest
    repairs: list[Repair] = field(default_factory=list)

    @property
    def by_hand(self) -> Iterator[tuple[AuditedObject, str, str]]:
        """What a repair cannot change: the object, its field and what to do."""
        stale = ((each, r) for each, r in self.audit.remarks() if r.state is State.STALE)
        return ((each, r.field, r.fix) for each, r in stale if not r.is_repairable)

    @property
    def is_complete(self) -> bool:
        has_failed = any(each.result is RepairResult.FAILED for each in self.repairs)
        return not (has_failed or self.audit.unread or any(self.by_hand))

    def to_json(self) -> dict[str, object]:
        return {
            "name": self.audit.cluster,
            "repairs": [
                each.subject.name._asdict()
                | {"result": each.result, "rolls": each.subject.rolls, "error": each.error or None}
                for each in self.repairs
            ],
            "byHand": [
                each.name._asdict() | {"field": path, "fix": fix}
                for each, path, fix in self.by_hand
            ],
            "unread": [{"kind": k or None, "error": why} for k, why in self.audit.unread.items()],
        }


@dataclass(frozen=True, slots=True)
class RepairRun:
    target: ProbeTarget
    read_works: ReadWorks | None
    say: Callable[[str], None]
    rollouts: int
    is_dry_run: bool

    async def run(self) -> MemberRepair:
        result = MemberRepair(MemberAudit(self.target.name))
        try:
            async with connected(self.target) as client:
                await self._repair(client, result)
        except MEMBER_ERRORS as error:
            result.audit.unread[""] = reason_for(error)
        result.audit.cluster = self.target.name
        for subject, path, fix in result.by_hand:
            self._say(f"{subject.name} stays stale in {path}: {fix}")
        for kind, why in result.audit.unread.items():
            self._say(f"not read: {f'{kind}: ' if kind else ''}{why}")
        if not result.repairs and result.is_complete:
            self._say("nothing is stale")
        return result

    async def _repair(self, client: MemberClient, result: MemberRepair) -> None:
        """One repair can make another object stale, such as a PriorityClass that it has freed."""
        rollouts = Rollouts(client, self.rollouts)
        while True:
            scan = await prepare_scan(client, self.read_works)
            result.audit = await scan.run()
            tried = {(each.subject.api_version, each.subject.name) for each in result.repairs}
            repairable = (each for each in result.audit.objects if each.is_repairable)
            due = [each for each in repairable if (each.api_version, each.name) not in tried]
            if not due:
                return
            rolling = [each.name for each in due if each.rolls]
            self._say(f"{len(due)} to repair, and {len(rolling)} will roll their pods")
            if rolling:
                self._say(f"will roll: {listed(rolling, None)}")
            async for done in Repairer(scan, rollouts, is_dry_run=self.is_dry_run).repair_all(due):
                result.repairs.append(done)
                self._say(done.description)
            if self.is_dry_run:
                return

    def _say(self, text: str) -> None:
        self.say(printable(f"{self.target.name}: {text}"))
