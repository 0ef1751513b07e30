"""What `audit` and `repair` share: each member's Works, and the progress of the audits."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Sequence

from gateway.audit.fleet import MEMBERS_AT_ONCE, audit_member
from gateway.audit.results import MemberAudit
from gateway.audit.works import ReadWorks
from gateway.cli.progress import progress
from gateway.cli.targets import FleetTarget
from gateway.config.files import Files
from gateway.tasks import map_concurrently


async def audit_fleet(targets: Sequence[FleetTarget], to: int | None = None) -> list[MemberAudit]:
    async with works_readers(targets) as reader_for:
        with progress(f"Auditing the objects of {len(targets)} clusters", None) as advance:
            return await map_concurrently(
                lambda each: audit_member(each.target, reader_for(each), to, advance),
                targets,
                MEMBERS_AT_ONCE,
            )


@contextlib.asynccontextmanager
async def works_readers(
    targets: Sequence[FleetTarget],
) -> AsyncIterator[Callable[[FleetTarget], ReadWorks | None]]:
    """The members of one control plane share a client."""
    if not any(each.karmada for each in targets):
        yield lambda target: None  # without the second that importing the client takes
        return
    from gateway.karmada.client.api import Api
    from gateway.karmada.client.works import read_propagated

    async with contextlib.AsyncExitStack() as stack:
        planes = {each.karmada for each in targets if each.karmada}
        apis = {each: await stack.enter_async_context(Api(each, Files())) for each in planes}
        yield (
            lambda each: (
                functools.partial(read_propagated, apis[each.karmada], each.target.name)
                if each.karmada
                else None
            )
        )
