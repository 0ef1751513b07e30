"""Events on resource templates. Karmada drops a member's Warnings, so their owners see none."""

import contextlib
import time
from collections.abc import Sequence

from gateway.audit.abilities import Abilities
from gateway.audit.works import Propagated
from gateway.audit.writes import findings_of
from gateway.karmada.client.events import Event, EventRecorder, Template
from gateway.kube.codec.documents import Malformed
from gateway.kube.translate.objects.findings import Finding
from gateway.kube.translate.rules.model import Outcome
from gateway.members.client import MemberClient

REPEAT_SECONDS = 3600  # for as long as an API server keeps an Event by default
MAX_FIELDS = 5  # in one message


class OwnerEvents:
    """At most one Event an hour for each template, member and outcome, over all replicas."""

    def __init__(self, client: MemberClient, recorder: EventRecorder) -> None:
        self._client, self._recorder = client, recorder
        self._cluster = client.settings.name
        self._abilities: Abilities | None = None
        self._period = 0
        self._told: dict[str, bytes] = {}  # the manifest that was judged, by the template's uid

    async def update(self, propagated: Sequence[Propagated]) -> None:
        """A refusal needs no Event of ours: Karmada posts the gateway's answer itself."""
        applied = {p.template_uid: p for p in propagated if p.template_uid and p.is_applied}
        if (period := int(time.time() // REPEAT_SECONDS)) != self._period:
            self.forget()
            self._period, self._abilities = period, None
        for uid in self._told.keys() - applied.keys():
            self._forget(uid)
        due = [each for uid, each in applied.items() if self._told.get(uid) != each.packed]
        if not due:
            return
        minor = (await self._client.release()).minor
        if not self._abilities or self._abilities.minor != minor:
            self._abilities = Abilities(self._client, minor)
        for each in due:
            findings: list[Finding] = []
            with contextlib.suppress(Malformed):  # one such manifest must not stop the others
                findings = await findings_of(each, self._abilities) or []
            self._recorder.update((self._cluster, each.template_uid), self._events(each, findings))
            self._told[each.template_uid] = each.packed

    def forget(self) -> None:
        for uid in list(self._told):
            self._forget(uid)

    def _forget(self, uid: str) -> None:
        del self._told[uid]
        self._recorder.update((self._cluster, uid), set())

    def _events(self, propagated: Propagated, findings: list[Finding]) -> set[Event]:
        translates = self._client.settings.translate.active
        adapted = [each for each in findings if translates and each.outcome is Outcome.ADAPTED]
        lost = [each for each in findings if not (translates and each.outcome is Outcome.ADAPTED)]
        is_mild = all(each.outcome is Outcome.ADVISORY for each in lost)
        events = set()
        for reason, verb, kind, some in (
            ("FieldAdapted", "needs a stand-in for", "Normal", adapted),
            ("FieldLost", "cannot honour", "Normal" if is_mild else "Warning", lost),
        ):
            if not some:
                continue
            message = self._describe(verb, some, translates)
            events.add(
                Event(
                    self._cluster,
                    propagated.template_uid,
                    reason,
                    message,
                    kind,
                    key=f"{self._period} {message}",
                    template=Template(propagated.api_version, *propagated.name),
                )
            )
        return events

    def _describe(self, verb: str, findings: list[Finding], translates: bool) -> str:
        by_field = {each.pattern: each for each in reversed(findings)}
        parts = [f"{each.path}: {_consequence(each, translates)}" for each in by_field.values()]
        more = [f"and {len(parts) - MAX_FIELDS} more"] if len(parts) > MAX_FIELDS else []
        return f"cluster {self._cluster} {verb} {'; '.join([*sorted(parts)[:MAX_FIELDS], *more])}"


def _consequence(finding: Finding, translates: bool) -> str:
    if finding.outcome is Outcome.ADAPTED and not translates:
        return "translation is off, so it has no stand-in"
    return finding.detail or "the value has no effect"
