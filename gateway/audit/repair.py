"""Writing what an audit has found stale.

The hazards:

- Others write to the same objects. So each is read and examined again, and the patch names the
  resourceVersion that was read.
- A stand-in must not go unless its field stays. So a dry run shows first that the member keeps it.
- A Work may have changed since the audit. So it is read again too, after the object.
- Whoever owned the stand-in must own the field, or their next apply would meet a conflict.
"""

import enum
from collections.abc import AsyncIterator, Iterable
from typing import Any, NamedTuple
from urllib.parse import quote, urlencode

from gateway.audit import kinds
from gateway.audit.examination import Examination
from gateway.audit.results import AuditedObject
from gateway.audit.rollouts import Rollouts, RolloutsStalled, would_roll
from gateway.audit.scan import MEMBER_ERRORS, SPARE_CLASS, Scan, reason_for
from gateway.errors import CommandError
from gateway.http.messages import Response
from gateway.kube.api.paths import collection_path
from gateway.kube.api.subrequests import causes_in, object_in, succeeded
from gateway.kube.codec.documents import Object, child, contains, content_of, dump, elements
from gateway.kube.codec.media_types import MERGE_PATCH
from gateway.kube.schema.field_types import is_quantity
from gateway.kube.translate.draft import difference
from gateway.kube.translate.kinds.model import plain
from gateway.kube.translate.member.catalog import DRY_RUNS_FROM
from gateway.kube.translate.member.prerequisites import Prerequisites
from gateway.kube.translate.objects import undo
from gateway.kube.translate.quirks.apply.owners import writing_for
from gateway.members.client import error_message

MANAGER = "skewgate-repair"
MAX_WRITES = 20  # to one object, as others may keep writing to it


class RepairResult(enum.StrEnum):
    REPAIRED = "repaired"
    REPAIRABLE = "repairable"  # in a dry run
    UNCHANGED = "unchanged"  # it has been mended or deleted since the audit
    FAILED = "failed"


class Repair(NamedTuple):
    subject: AuditedObject
    result: RepairResult
    error: str = ""

    @property
    def description(self) -> str:
        name = self.subject.name
        if self.result is RepairResult.FAILED:
            return f"{name} is not repaired: {self.error}"
        if self.result is RepairResult.UNCHANGED:
            return f"{name} needs no repair any more"
        fields = [each.field for each in self.subject.remarks if each.is_repairable]
        more = f" and {len(fields) - 3} more" if len(fields) > 3 else ""
        verb = "is" if self.result is RepairResult.REPAIRED else "would be"
        rolls = "; its pods roll" if self.subject.rolls else ""
        return f"{name} {verb} repaired in {', '.join(fields[:3])}{more}{rolls}"


class Repairer:
    def __init__(self, scan: Scan, rollouts: Rollouts, *, is_dry_run: bool = False) -> None:
        self._scan, self._client, self._rollouts = scan, scan.client, rollouts
        self._is_dry_run = is_dry_run
        self._can_dry_run = scan.release.minor >= DRY_RUNS_FROM
        self._prerequisites = Prerequisites(scan.client.direct)

    async def repair_all(self, objects: Iterable[AuditedObject]) -> AsyncIterator[Repair]:
        """One failure stops no other. Rollouts come last, and among them the urgent ones first."""
        due = [each for each in objects if each.is_repairable]
        due.sort(key=lambda each: (each.rolls, not any(r.is_urgent for r in each.remarks)))
        stopped = ""  # why no more are tried
        for subject in due:
            done = Repair(subject, RepairResult.FAILED, stopped)
            try:
                if not stopped:
                    done = Repair(subject, await self._repair(subject))
            except RolloutsStalled as error:
                done, stopped = done._replace(error=str(error)), str(error)
            except MEMBER_ERRORS as error:
                done, stopped = done._replace(error=reason_for(error)), await self._scan.outage()
            yield done

    async def _repair(self, subject: AuditedObject) -> RepairResult:
        name, version = subject.name, subject.api_version
        kind = kinds.built_in(version, name.kind) or plain(version, name.kind, subject.resource)
        path = (
            f"{collection_path(version, kind.resource, name.namespace)}/{quote(name.name, safe='')}"
        )
        if self._is_dry_run and not self._can_dry_run:
            return RepairResult.REPAIRABLE
        if SPARE_CLASS in subject.remarks:
            return await self._delete(path)
        if subject.rolls and not self._is_dry_run:
            await self._rollouts.wait_for_room()
        result = RepairResult.UNCHANGED
        for _ in range(MAX_WRITES):
            response = await self._client.send(b"GET", path)
            if response.status == 404:
                return result
            exam = await self._scan.examine_anew(_object_or_error(response), kind)
            if await self._restore_prerequisites(exam):
                result = self._success
            if exam.repaired == exam.stored:
                return result
            if await self._write(path, exam):
                result = self._success
                if self._is_dry_run:
                    return result
        raise CommandError("it keeps changing; run the repair again")

    @property
    def _success(self) -> RepairResult:
        return RepairResult.REPAIRABLE if self._is_dry_run else RepairResult.REPAIRED

    async def _restore_prerequisites(self, exam: Examination) -> bool:
        needed = {each.prerequisite[0] for each in exam.relied_on if each.prerequisite}
        gone = [each for each in needed if not await self._scan.now.holds(each)]
        for each in gone:
            if command := await self._prerequisites.ensure(
                each, exam.view, self._client.caller, is_dry_run=self._is_dry_run
            ):
                raise CommandError(f"an administrator has to run `{command}`")
        return bool(gone)

    async def _write(self, path: str, exam: Examination) -> bool:
        """False if somebody else has written first."""
        patch = difference(exam.stored, exam.repaired)
        target = f"{path}?{urlencode({'fieldManager': _heir(exam)})}"
        if self._can_dry_run:
            trial = await self._client.send(b"PATCH", f"{target}&dryRun=All", MERGE_PATCH, patch)
            if trial.status == 409:
                return False
            if not _is_kept(content_of(_object_or_error(trial, exam)), content_of(exam.repaired)):
                raise CommandError(
                    "the member would not store it as it was meant, so it is left as it is; "
                    "check the member's feature gates and mutating webhooks"
                )
        if self._is_dry_run:
            return True
        response = await self._client.send(b"PATCH", target, MERGE_PATCH, patch)
        if response.status == 409:
            return False
        _object_or_error(response, exam)
        if would_roll(exam.stored, exam.repaired):
            self._rollouts.started(path, exam.stored)
        return True

    async def _delete(self, path: str) -> RepairResult:
        response = await self._client.send(
            b"DELETE", f"{path}?dryRun=All" if self._is_dry_run else path
        )
        if response.status == 404:
            return RepairResult.UNCHANGED
        _object_or_error(response)
        return self._success


def _heir(exam: Examination) -> str:
    """The manager to write as. `leftovers` then turns a write for an apply into that apply."""
    ours, kept = undo.annotations_of(exam.stored), undo.annotations_of(exam.repaired)
    changed = [dump(f"f:{key}") for key, text in ours.items() if kept.get(key) != text]
    for entry in elements(child(exam.stored, "metadata"), "managedFields"):
        if any(key in dump(entry.get("fieldsV1")) for key in changed):
            manager = str(entry.get("manager"))
            return writing_for(manager) if entry.get("operation") == "Apply" else manager
    return MANAGER


def _is_kept(answer: Any, meant: Any) -> bool:
    """Like `contains`, but a server has its own spelling of each quantity: 0.5 becomes 500m."""
    if isinstance(answer, dict) and isinstance(meant, dict):
        return all(_is_kept(answer.get(name), value) for name, value in meant.items())
    if isinstance(answer, list) and isinstance(meant, list):
        return len(answer) == len(meant) and all(map(_is_kept, answer, meant))
    is_respelled = isinstance(answer, str) and is_quantity(answer) and is_quantity(meant)
    return is_respelled or contains(answer, meant)


def _object_or_error(response: Response, written: Examination | None = None) -> Object:
    """A refusal may quote the object's values, so its text is left out wherever that can be."""
    if succeeded(response):
        return object_in(response)
    if fields := sorted({str(c["field"]) for c in causes_in(response) if c.get("field")}):
        raise CommandError(
            f"the member refuses a change to {', '.join(fields)}; "
            "delete the object and create it again"
        )
    is_secret = written and written.view.kind.name == "Secret"
    reason = "its reason is not shown for a Secret" if is_secret else error_message(response)
    raise CommandError(f"the member answered {response.status}: {reason}")
