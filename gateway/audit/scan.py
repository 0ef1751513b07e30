"""Auditing one member: every object of every kind, a page at a time."""

import contextlib
import functools
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import replace

from gateway.audit import kinds, leftovers, manifests, removals, writes
from gateway.audit.abilities import Abilities, AbilitiesAfterUpgrade
from gateway.audit.examination import REPAIR, Examination
from gateway.audit.examine import examine, has_ended, is_the_servers_own
from gateway.audit.results import AuditedObject, MemberAudit, ObjectName, Remark, State
from gateway.audit.rollouts import would_roll
from gateway.audit.works import Propagated, ReadWorks
from gateway.errors import CommandError
from gateway.http.failures import Failure
from gateway.kube.api.paths import collection_path
from gateway.kube.api.subrequests import Refusal
from gateway.kube.api.versions import Release, parse_release
from gateway.kube.codec.documents import Malformed, Object, child, elements
from gateway.kube.codec.media_types import JSON
from gateway.kube.schema.history import OLDEST_MINOR
from gateway.kube.schema.lifetimes import served_in
from gateway.kube.translate.kinds import autoscaler, flow_control, ingress
from gateway.kube.translate.kinds.model import Kind, plain
from gateway.kube.translate.objects.convert import in_asked_version
from gateway.kube.translate.objects.undo.adapted import TEMPLATES
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.place import follow
from gateway.kube.translate.rules.scheduling import CRITICAL_CLASS
from gateway.members.client import MemberClient, error_message

MEMBER_ERRORS = (CommandError, Failure, Malformed, Refusal)
SPARE_CLASS = Remark(
    "metadata.name",
    State.STALE,
    "the gateway made this class, and nothing needs it any more",
    REPAIR,
    is_repairable=True,
)

_ONLY_METADATA = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
_FIRST_REMOVAL_OF_OWNERS = 16  # the minor release that first removed a version that owners have


class Scan:
    def __init__(
        self,
        client: MemberClient,
        release: Release,
        read_works: ReadWorks | None = None,
        to: int | None = None,
    ) -> None:
        """`to` is the minor release of an upgrade to look ahead to."""
        self.client, self.release = client, release
        self.now = Abilities(client, release.minor)
        self._then = AbilitiesAfterUpgrade(client, to) if to and to > release.minor else None
        self._abilities = self._then or self.now
        self._read_works = read_works
        self._propagated: Mapping[ObjectName, Propagated] = {}
        self._oldest_node: int | None = None
        self._uses_class = False
        self._custom: list[Kind] = []
        self._shared = functools.cache(lambda remarks: remarks)  # equal ones are kept only once

    async def run(self, advance: Callable[[], None] = lambda: None) -> MemberAudit:
        """`advance` is called for each object. Raises nothing: what is unread is in the result."""
        audit = MemberAudit(self.client.settings.name, self.release)
        try:
            await self._refuse_a_gateway()
            await self._read_all(audit, advance)
        except MEMBER_ERRORS as error:
            audit.unread[""] = reason_for(error)
        return audit

    async def outage(self) -> str:
        """Empty while the member answers. If it does not, each further request would time out."""
        try:
            await self.client.release()
        except MEMBER_ERRORS as error:
            return reason_for(error)
        return ""

    async def examine_anew(self, stored: Object, kind: Kind) -> Examination:
        """Against its Work as that is now, which may have lost a field since the audit."""
        name = _name_of(stored)
        propagated = self._propagated.get(name)
        if propagated and self._read_works:
            propagated = (await self._read_works(propagated.work)).get(name)
        return await self._examine(stored, kind, propagated)

    @contextlib.asynccontextmanager
    async def _reading(self, kind: str, audit: MemberAudit) -> AsyncIterator[None]:
        """A failure concerns only this kind, unless the member has stopped answering."""
        try:
            yield
        except MEMBER_ERRORS as error:
            if outage := await self.outage():
                raise CommandError(outage) from None
            audit.unread.setdefault(kind, reason_for(error))

    async def _read_all(self, audit: MemberAudit, advance: Callable[[], None]) -> None:
        if self._read_works:
            async with self._reading("Work", audit):
                self._propagated = await self._read_works()
        async with self._reading("Node", audit):
            await self._find_oldest_node()
        for propagated in self._propagated.values():
            async with self._reading(propagated.name.kind, audit):
                audit.objects += filter(None, [await self._refusal_of(propagated)])
        doomed = [kinds.POD_SECURITY_POLICY] if self._then else []
        for kind in (*doomed, *kinds.audited()):
            async with self._reading(kind.name, audit):
                await self._scan(kind, await self.now.versions_of(kind), JSON, audit, advance)
        for kind in self._custom if self._abilities.minor >= _FIRST_REMOVAL_OF_OWNERS else ():
            async with self._reading(kind.name, audit):
                await self._scan(kind, kind.api_versions, _ONLY_METADATA, audit, advance)

    async def _refusal_of(self, propagated: Propagated) -> AuditedObject | None:
        if propagated.is_applied:
            return None
        if self._then:  # what has failed so far says nothing about the new release
            propagated = replace(propagated, is_applied=None)
        findings = await writes.findings_of(propagated, self._abilities)
        if not (remarks := writes.refusals(propagated, findings, self._abilities)):
            return None
        return AuditedObject(
            propagated.name,
            propagated.api_version,
            "",
            self._shared(tuple(remarks)),
            stranded_replicas=propagated.unready_replicas,
        )

    async def _examine(
        self, stored: Object, kind: Kind, propagated: Propagated | None
    ) -> Examination:
        """`stored` has its apiVersion and kind."""
        name = _name_of(stored)
        step = functools.partial(examine, stored, propagated, self._oldest_node)
        view = await self._abilities.view(kind, stored["apiVersion"])
        exam = await self._abilities.settle(step, view, name.namespace)
        for finding in exam.relied_on:
            assert finding.prerequisite
            needed, consequence = finding.prerequisite
            if not await self._abilities.holds(needed):
                cause = f"what it relies on has gone: {consequence}"
                exam.remarks[finding.path] = Remark(finding.path, State.STALE, cause, REPAIR, True)
        return exam

    async def _scan(
        self,
        kind: Kind,
        versions: list[str],
        accept: str,
        audit: MemberAudit,
        advance: Callable[[], None],
    ) -> None:
        if not versions:
            return
        path = collection_path(versions[0], kind.resource, "")
        async for stored in self.client.items(path, accept):
            stored |= {"apiVersion": versions[0], "kind": kind.name}
            self._take_note(stored)
            try:
                found = await self._audit(stored, kind, versions, is_complete=not audit.unread)
            except Malformed as error:
                audit.unread[kind.name] = f"{_name_of(stored)} cannot be examined: {error}"
                continue
            audit.objects += [found] if found.remarks else []
            audit.examined += 1
            advance()

    async def _audit(
        self, stored: Object, kind: Kind, versions: list[str], *, is_complete: bool
    ) -> AuditedObject:
        name, remarks = _name_of(stored), []
        if self._then and not (has_ended(stored) or is_the_servers_own(stored)):
            remarks = await self._look_ahead(stored, kind, versions, self._then)
        exam = await self._examine(stored, kind, self._propagated.get(name))
        remarks += (
            map(removals.in_time, exam.remarks.values()) if self._then else exam.remarks.values()
        )
        is_unused = is_complete and not self._uses_class
        if is_unused and leftovers.is_spare_class(stored, self._abilities.minor):
            remarks.append(SPARE_CLASS)
        rolls = would_roll(stored, exam.repaired)
        return AuditedObject(name, versions[0], kind.resource, self._shared(tuple(remarks)), rolls)

    async def _look_ahead(
        self, stored: Object, kind: Kind, versions: list[str], then: Abilities
    ) -> list[Remark]:
        """It also converts the object to a version that the new release serves."""
        propagated = self._propagated.get(_name_of(stored))
        manifest = propagated.manifest if propagated else manifests.last_applied(stored)
        remarks = removals.about_storage(kind, versions, then.minor)
        remarks += removals.about_writers(kind, versions, then.minor, stored, manifest)
        if later := await then.versions_of(kind):
            in_asked_version(View(kind, later[0], versions[0]), stored)
        return remarks

    def _take_note(self, stored: Object) -> None:
        """Of what the audit of later kinds depends on."""
        if stored["kind"] == "CustomResourceDefinition":
            self._custom += _kind_defined_by(stored)
        classes = (follow(stored, (*steps, "spec", "priorityClassName")) for steps in TEMPLATES)
        self._uses_class |= CRITICAL_CLASS in classes and not has_ended(stored)

    async def _refuse_a_gateway(self) -> None:
        """Through one, objects show what was meant and not what is stored."""
        for kind in (ingress.KIND, autoscaler.KIND, flow_control.FLOW_SCHEMA):
            newest = kind.api_versions[0]
            is_too_old = self.release.minor < served_in(newest, kind.resource).start
            if newest in await self.now.versions_of(kind) and is_too_old:
                raise CommandError("this address is a gateway's; give the member's own")

    async def _find_oldest_node(self) -> None:
        if self._then:
            return
        self._oldest_node, oldest = OLDEST_MINOR, self.release.minor  # until all have been read
        async for node in self.client.items("/api/v1/nodes"):
            release = parse_release(str(child(node, "status", "nodeInfo").get("kubeletVersion")))
            oldest = min(oldest, release.minor) if release else oldest
        self._oldest_node = oldest if oldest < self.release.minor else None


def reason_for(error: Exception) -> str:
    if isinstance(error, Refusal):
        return f"it answered {error.response.status}: {error_message(error.response)}"
    return f"its answer cannot be read: {error}" if isinstance(error, Malformed) else str(error)


def _name_of(obj: Object) -> ObjectName:
    metadata = child(obj, "metadata")
    return ObjectName(
        obj["kind"], sys.intern(metadata.get("namespace", "")), metadata.get("name", "")
    )


def _kind_defined_by(definition: Object) -> list[Kind]:
    """In its stored version where that is served, so that no conversion webhook is called."""
    spec, status = child(definition, "spec"), child(definition, "status")
    served = [each for each in elements(spec, "versions") if each.get("served")]
    names = [each["name"] for each in sorted(served, key=lambda each: not each.get("storage"))]
    conditions = {each.get("type"): each.get("status") for each in elements(status, "conditions")}
    if not names or conditions.get("Established") != "True":
        return []
    return [plain(f"{spec['group']}/{names[0]}", spec["names"]["kind"], spec["names"]["plural"])]
