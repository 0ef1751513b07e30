"""One member's upkeep: an audit whenever its release or its Works have changed, then repairs."""

import asyncio
import dataclasses
import time
from dataclasses import dataclass

import structlog

from gateway.audit.fleet import connected, prepare_scan
from gateway.audit.repair import Repairer, RepairResult
from gateway.audit.report import listed
from gateway.audit.results import MemberAudit, ObjectName, State
from gateway.audit.rollouts import Rollouts
from gateway.audit.scan import MEMBER_ERRORS, Scan, reason_for
from gateway.audit.works import Propagated, propagated_by
from gateway.config.files import Files
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api
from gateway.karmada.client.events import Event, EventRecorder
from gateway.karmada.client.members import read_member, target_of
from gateway.karmada.client.reflector import Reflector
from gateway.karmada.client.works import works_path
from gateway.karmada.model import audit_summary
from gateway.karmada.model.audit_summary import AuditSummary
from gateway.karmada.model.objects import ClusterObject, cluster_path
from gateway.karmada.upkeep.owners import OwnerEvents
from gateway.members.client import MemberClient
from gateway.plan.load import Loaded

log = structlog.get_logger()

POLL_SECONDS = 5  # for the member's release, and for Works that have changed
ROLLOUT_PAUSE_SECONDS = 5
# The time between two audits is a multiple of how long one takes, within these bounds.
AFTER_A_CHANGE = (20, 10, 600)  # the multiple, and the least and the most seconds
OTHERWISE = (200, 300, 3600)
SUMMARY_SECONDS = 3600  # after which an unchanged one is written again


@dataclass(frozen=True, slots=True)
class Shared:
    api: Api
    loaded: Loaded | None
    files: Files
    events: EventRecorder
    audits: asyncio.Semaphore


class MemberUpkeep:
    def __init__(self, shared: Shared, cluster: ClusterObject) -> None:
        self._shared, self._cluster = shared, cluster
        self._works = Reflector(works_path(cluster.name), propagated_by, self._note_change)
        self._has_changed = False
        self._summary = cluster.audit
        self._fault = ""

    async def run(self) -> None:
        """Until cancelled. After a failure it reads the member's credential again."""
        api, loaded, files = self._shared.api, self._shared.loaded, self._shared.files
        async with asyncio.TaskGroup() as group:
            group.create_task(self._works.run(api))
            pause = POLL_SECONDS
            while True:
                try:
                    member = await read_member(api, self._cluster, loaded, files)
                    async with connected(target_of(member, files)) as client:
                        await self._serve(client)
                except* MEMBER_ERRORS as errors:
                    pause = min(2 * pause, 60) if self._fault else POLL_SECONDS
                    self._note_fault(errors.exceptions[0])
                await asyncio.sleep(pause)

    async def _serve(self, client: MemberClient) -> None:
        """Owners are told of their writes also while a repair waits for its rollouts."""
        while not (self._works.synced_at or self._works.error):
            await asyncio.sleep(0.1)
        owners = OwnerEvents(client, self._shared.events)
        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(self._keep_auditing(client))
                while True:
                    await owners.update(self._propagated())
                    await asyncio.sleep(POLL_SECONDS)
        finally:
            owners.forget()
            self._shared.events.update((self._cluster.name, "stale"), set())

    async def _keep_auditing(self, client: MemberClient) -> None:
        rollouts = Rollouts(client, pause=ROLLOUT_PAUSE_SECONDS)
        while True:
            self._has_changed = False
            async with self._shared.audits:
                began, scan = time.monotonic(), await prepare_scan(client, self._read_works)
                audit, took = await scan.run(), time.monotonic() - began
            self._fault = ""
            await self._publish(audit)
            if not self._cluster.repairs_manually:
                self._has_changed |= await self._repair(scan, audit, rollouts)
            release, ended = scan.release, time.monotonic()
            del scan, audit
            while await client.release() == release:
                multiple, least, most = AFTER_A_CHANGE if self._has_changed else OTHERWISE
                if time.monotonic() - ended >= min(max(multiple * took, least), most):
                    break
                await asyncio.sleep(POLL_SECONDS)

    async def _repair(self, scan: Scan, audit: MemberAudit, rollouts: Rollouts) -> bool:
        """Whether it has changed anything."""
        name, uid, has_repaired = self._cluster.name, self._cluster.uid, False
        async for done in Repairer(scan, rollouts).repair_all(audit.objects):
            if done.result is RepairResult.REPAIRED:
                has_repaired = True
                log.info("repaired", cluster=name, subject=str(done.subject.name))
                message = f"{done.description}, for {scan.release.git_version}"
                self._shared.events.post_once(Event(name, uid, "Repaired", message, "Normal"))
            elif done.result is RepairResult.FAILED:
                self._shared.events.post_once(Event(name, uid, "RepairFailed", done.description))
        return has_repaired

    async def _publish(self, audit: MemberAudit) -> None:
        cluster = self._cluster
        stale = audit.in_state(State.STALE)
        left = [each.name for each in stale if cluster.repairs_manually or not each.is_repairable]
        message = f"stale: {listed(left)}; `skewgate audit` gives the fix for each"
        events = {Event(cluster.name, cluster.uid, "StaleObjects", message)} if left else set()
        self._shared.events.update((cluster.name, "stale"), events)
        summary = AuditSummary.of(audit)
        if not (self._summary and _still_holds(self._summary, summary)):
            await write_summary(self._shared.api, cluster.name, summary)
            self._summary = summary

    async def _read_works(self, work: str = "") -> dict[ObjectName, Propagated]:
        if self._works.error and self._works.error_status != 404:
            raise ApiError(self._works.error)
        found = self._works.items.get(work, ()) if work else self._propagated()
        return {each.key: each for each in found}

    def _propagated(self) -> list[Propagated]:
        return [each for work in self._works.items.values() for each in work]

    def _note_change(self) -> None:
        self._has_changed = True

    def _note_fault(self, error: Exception) -> None:
        if (reason := reason_for(error)) != self._fault:
            log.warning("cannot audit a member", cluster=self._cluster.name, reason=reason)
        self._fault = reason


def _still_holds(old: AuditSummary, new: AuditSummary) -> bool:
    is_recent = (new.checked_at - old.checked_at).total_seconds() < SUMMARY_SECONDS
    return is_recent and dataclasses.replace(old, checked_at=new.checked_at) == new


async def write_summary(api: Api, name: str, summary: AuditSummary | None) -> None:
    annotations = {audit_summary.ANNOTATION: summary.to_annotation() if summary else None}
    await api.request("PATCH", cluster_path(name), {"metadata": {"annotations": annotations}})
