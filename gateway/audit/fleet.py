"""One member's audit from start to end. Several run side by side, and none stops another."""

import contextlib
from collections.abc import AsyncIterator, Callable

from gateway.audit.results import MemberAudit
from gateway.audit.scan import MEMBER_ERRORS, Scan, reason_for
from gateway.audit.works import ReadWorks
from gateway.counters import Counters
from gateway.errors import CommandError
from gateway.members.client import MemberClient
from gateway.members.dial import DialContext
from gateway.net.timing import Deadlines
from gateway.probe.targets import ProbeTarget

MEMBERS_AT_ONCE = 8


@contextlib.asynccontextmanager
async def connected(target: ProbeTarget) -> AsyncIterator[MemberClient]:
    """Raises CommandError if the target has no usable settings."""
    if target.plan is None:
        raise CommandError(target.fault)
    dial_context = DialContext(Deadlines(), Counters())
    with contextlib.closing(MemberClient(target.plan, dial_context, "audit")) as client:
        yield client


async def audit_member(
    target: ProbeTarget,
    read_works: ReadWorks | None,
    to: int | None = None,
    advance: Callable[[], None] = lambda: None,
) -> MemberAudit:
    """Raises nothing: what could not be read is in the result."""
    try:
        async with connected(target) as client:
            scan = await prepare_scan(client, read_works, to)
            audit = await scan.run(advance)
    except MEMBER_ERRORS as error:
        audit = MemberAudit(target.name, unread={"": reason_for(error)})
    audit.cluster = target.name
    return audit


async def prepare_scan(
    client: MemberClient, read_works: ReadWorks | None, to: int | None = None
) -> Scan:
    return Scan(client, await client.release(), read_works, to)
