"""What the steps of an audit share while they look at one object."""

from dataclasses import dataclass, field

from gateway.audit.results import Remark, State
from gateway.kube.codec.documents import Object, copied
from gateway.kube.translate.objects.findings import Finding
from gateway.kube.translate.objects.undo.adapted import template_of
from gateway.kube.translate.objects.updates import IMMUTABLE_PODS
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.model import Outcome
from gateway.kube.translate.rules.place import Steps, path_of

REPAIR = "run `skewgate repair`"
_WRITE_AGAIN = "say it as this release does, or write the object again through the gateway"
HONOURED_NOW = "the member can honour the field by now"

_RECREATE = "it cannot be changed: delete the {} and create it again, or let it finish"
_UNTIL_UPGRADE = "nothing until the member is upgraded; then `skewgate repair`"
_DO_WITHOUT = "upgrade the member, do without the field, or keep the object off this member"


@dataclass(slots=True)
class Examination:
    view: View  # of the version that `stored` is in
    stored: Object
    # Each of these is `stored` itself until a step replaces it. No step edits one in place.
    meant: Object  # with every undo record undone
    repaired: Object  # with only the stale ones undone
    remarks: dict[str, Remark] = field(default_factory=dict)  # by path; the first one counts
    relied_on: list[Finding] = field(default_factory=list)  # those that have a prerequisite

    def edit(self) -> Object:
        self.repaired = copied(self.repaired)
        return self.repaired

    def can_change(self, steps: Steps) -> bool:
        kind = self.view.kind.name
        return not (kind == "Pod" or (kind in IMMUTABLE_PODS and template_of(steps)))

    def add(self, path: str, state: State, cause: str, fix: str, **flags: bool) -> None:
        kind, served = self.view.kind, self.view.served
        path = View(kind, kind.api_versions[0], served).rename_paths(path)
        self.remarks.setdefault(path, Remark(path, state, cause, fix, **flags))

    def add_stale(
        self, steps: Steps, cause: str, *, is_urgent: bool = False, path: str = ""
    ) -> bool:
        """Returns whether a repair may change it. `path` is the field to name, if it is another."""
        can_change = self.can_change(steps)
        fix = REPAIR if can_change else _RECREATE.format(self.view.kind.name)
        self.add(
            path or path_of(steps),
            State.STALE,
            cause,
            fix,
            is_repairable=can_change,
            is_urgent=is_urgent,
        )
        return can_change

    def add_finding(self, finding: Finding, *, has_stand_in: bool) -> None:
        """For a field that the member does not honour as it is written."""
        if finding.outcome is not Outcome.ADAPTED:
            self.add_lost(finding.path, finding.detail)
        elif has_stand_in:
            self.add_adapted(finding.path, finding.detail)
        else:
            cause = "the member does not honour it, and it has no stand-in yet"
            self.add(finding.path, State.LOST, cause, _WRITE_AGAIN)

    def add_adapted(self, path: str, how: str) -> None:
        self.add(path, State.ADAPTED, how, _UNTIL_UPGRADE)

    def add_lost(self, path: str, consequence: str = "") -> None:
        self.add(path, State.LOST, consequence or "the value has no effect", _DO_WITHOUT)


def is_within(path: str, outer: str) -> bool:
    return path == outer or path.startswith((f"{outer}.", f"{outer}["))
