"""What an audit of a member's objects means for the doctor, and for leaving."""

import functools
from collections.abc import Iterator

from gateway.audit.fleet import audit_member
from gateway.audit.report import listed
from gateway.audit.results import MemberAudit, State
from gateway.config.files import Files
from gateway.karmada.client.api import Api
from gateway.karmada.client.members import KarmadaMember, target_of
from gateway.karmada.client.works import read_propagated
from gateway.karmada.model.problems import Commands, MemberProblem

MAX_NAMED = 10


async def audit_objects(api: Api, member: KarmadaMember, files: Files) -> MemberAudit:
    """Nobody has asked for this audit, so the token goes to no server that might be another."""
    if member.settings and member.settings.tls.insecure_skip_verify:
        why = "its certificate is not verified; `skewgate audit` reads it all the same"
        return MemberAudit(member.name, unread={"": why})
    read_works = functools.partial(read_propagated, api, member.name)
    return await audit_member(target_of(member, files), read_works)


def problems_in(audit: MemberAudit, commands: Commands) -> Iterator[MemberProblem]:
    if stale := audit.in_state(State.STALE):
        command = "repair" if all(each.is_repairable for each in stale) else "audit"
        message = f"these objects are stale: {names_in(audit, State.STALE)}"
        yield MemberProblem("staleObjects", message, commands.for_objects(command, audit.cluster))
    if audit.in_state(State.REFUSED):
        message = f"Karmada cannot write {names_in(audit, State.REFUSED)}"
        if replicas := audit.stranded_replicas:
            message += f", so {replicas} replicas that it has assigned here do not run"
        yield MemberProblem("refusedWorks", message, commands.for_objects("audit", audit.cluster))


def names_in(audit: MemberAudit, state: State) -> str:
    return listed((each.name for each in audit.in_state(state)), MAX_NAMED)


def what_is_unread(audit: MemberAudit) -> str:
    """Empty if all has been read."""
    for kind, why in audit.unread.items():
        others = f" and {len(audit.unread) - 1} more kinds" if len(audit.unread) > 1 else ""
        return f"{kind}{others}: {why}" if kind else why
    return ""
