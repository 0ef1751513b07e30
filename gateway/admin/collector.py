"""Gathers what the admin port shows, and logs changes in the certificates' states."""

import asyncio
import itertools
import time
from collections.abc import Iterable
from dataclasses import dataclass

from prometheus_client.metrics_core import Metric

from gateway.admin import metrics, status
from gateway.admin.inventory import CertificateLog, CertificateRecord, take_inventory
from gateway.admin.members import KnownMember, finished_handshakes, known_members
from gateway.admin.probes import MemberProbes
from gateway.admin.view import GatewayView
from gateway.proxy.reports import Report
from gateway.tasks import in_slices

PROBE_WAIT_SECONDS = 2
POLL_SECONDS = 1  # for a new plan, or a file gone bad
REFRESH_SECONDS = 30  # for dates that pass, and certificates that members have presented


@dataclass(frozen=True)
class _Gathered:
    reports: list[Report]
    members: list[KnownMember]
    inventory: list[CertificateRecord]


class Collector:
    def __init__(self, view: GatewayView) -> None:
        self.probes = MemberProbes()
        self._view = view
        self._certificate_log = CertificateLog()
        self._gathering = asyncio.Lock()  # so that an older state is never logged after a newer

    async def metrics(self) -> Iterable[Metric]:
        """Those that grow with the fleet are built as they are read, which a thread may do."""
        seen = await self._gather()
        own = list(metrics.of_gateway(self._view))
        return itertools.chain(metrics.of_reports(seen.reports, seen.inventory), own)

    async def status(self) -> status.Status:
        view = self._view
        handshakes = finished_handshakes(await view.reports())
        await self.probes.refresh(view.plan, handshakes, PROBE_WAIT_SECONDS)
        pending = self.probes.pending
        seen = await self._gather()
        return await status.describe(view, seen.reports, seen.members, seen.inventory, pending)

    async def follow_certificates(self) -> None:
        """Connects to nothing, and runs until cancelled."""
        view, plan, faults, due = self._view, None, None, 0.0
        while True:
            if view.plan is not plan or view.files.faults() != faults or time.monotonic() >= due:
                plan, faults, due = (
                    view.plan,
                    view.files.faults(),
                    time.monotonic() + REFRESH_SECONDS,
                )
                await self._gather()
            await asyncio.sleep(POLL_SECONDS)

    async def _gather(self) -> _Gathered:
        reports = await self._view.reports()
        async with self._gathering:
            plan = self._view.plan
            self.probes.keep_only(plan)
            members = await in_slices(known_members(plan, reports, self.probes, self._view.plugins))
            inventory = await take_inventory(plan, self._view.files, members)
            await self._certificate_log.note(inventory)
        return _Gathered(reports, members, inventory)
