"""The gateway's life: binds its ports, starts its parts, and drains them when told to stop."""

import asyncio
import signal
from collections import Counter, defaultdict
from collections.abc import Iterator

import structlog
from cryptography import x509

from gateway import __version__
from gateway import log as logs
from gateway.admin.server import serve_admin
from gateway.config.values import Address
from gateway.credentials.cache import PluginCache
from gateway.plan.load import Source
from gateway.plan.model import Plan
from gateway.proxy.recent_writes import RecentWrite
from gateway.proxy.reports import Report
from gateway.runtime import host
from gateway.runtime.heap import keep_trimming
from gateway.runtime.reloader import Reloader
from gateway.runtime.supervisor import InProcess, Supervised, Workers
from gateway.runtime.watchdog import keep_beating
from gateway.signals import end_on
from gateway.tasks import supervise
from gateway.tls import certificates

log = structlog.get_logger()

WRITES_SECONDS = 5


class Gateway:
    workers: Workers
    admin_address: Address

    def __init__(self, source: Source) -> None:
        """Raises ConfigError."""
        self._reloader = Reloader(source, self._apply)
        self.plugins = PluginCache()
        self.files = self._reloader.files
        self.reloads: Counter[str] = self._reloader.reloads
        self.karmada = self._reloader.karmada
        self.addresses: list[Address] = []  # of the listeners, as bound
        self.started = asyncio.Event()
        self._stopping = asyncio.Event()

    @property
    def plan(self) -> Plan:
        return self._reloader.plan

    @property
    def reload_error(self) -> str:
        return self._reloader.error

    async def run(self) -> None:
        loop, config = asyncio.get_running_loop(), self._reloader.loaded.config
        logs.configure(config.log.level)
        loop.add_signal_handler(signal.SIGHUP, self.reload)
        loop.add_signal_handler(signal.SIGTERM, self.stop)
        loop.add_signal_handler(signal.SIGINT, self.stop)

        count = host.auto_workers(config.limits) if config.workers == "auto" else config.workers
        bound = [
            host.bind(listener.address, "the listener's address (--listen)", count)
            for listener in config.listeners
        ]
        (admin,) = host.bind(config.admin.address, "admin.address (--admin)")
        self.addresses = [Address(*copies[0].getsockname()[:2]) for copies in bound]
        self.admin_address = Address(*admin.getsockname()[:2])
        await self._reloader.start()
        sockets = list(zip(*bound, strict=True))
        self.workers = (
            Supervised(self.plan, sockets, self.plugins)
            if count > 1
            else InProcess(self.plan, sockets[0], self.plugins)
        )
        await self.workers.start()

        async with serve_admin(self, admin):
            tasks = [supervise("reloads", self._reloader.run)]
            tasks.append(supervise("trim the heap", keep_trimming))
            heartbeat = supervise("heartbeat", keep_beating)
            if self.karmada:
                tasks.append(supervise("karmada", self.karmada.run))
                tasks.append(supervise("writes for karmada", self._pass_writes_to_karmada))
            self._announce(count)
            await self._stopping.wait()
            log.info("shutting down")
            for task in tasks:
                task.cancel()
            await asyncio.sleep(self.plan.config.shutdown.delay)
            await self.workers.drain()
            heartbeat.cancel()
        self._reloader.close()
        self.plugins.close()
        log.info("stopped")

    def reload(self) -> None:
        self.plugins.rerun()
        if self.karmada:
            self.karmada.rerun_plugins()
        self._reloader.request_reload()

    def stop(self) -> None:
        end_on(signal.SIGINT)  # so that another Ctrl-C does not wait
        self._stopping.set()

    async def reports(self) -> list[Report]:
        return await self.workers.reports()

    def unready(self) -> list[str]:
        """Why callers should go elsewhere. No member counts: its outage must not stop the rest."""
        reasons = ["shutting down"] if self._stopping.is_set() else []
        if not self.workers.alive:
            reasons.append("no worker is running")
        karmada = self.plan.config.karmada
        if karmada and karmada.wait_for_sync and self.plan.awaiting_karmada:
            reasons.append("Karmada's Clusters are not listed yet (karmada.waitForSync)")
        return reasons + list(_certificate_faults(self.plan))

    def stuck_workers(self) -> int:
        return self.workers.stuck

    async def _apply(self, plan: Plan) -> None:
        await self.workers.apply(plan)
        credentials = (cluster.credential for cluster in plan.clusters.values())
        self.plugins.keep_only({each.plugin for each in credentials if each and each.plugin})

    async def _pass_writes_to_karmada(self) -> None:
        """Only the workers see writes, and only the feed can post Events about them."""
        while self.karmada:
            await asyncio.sleep(WRITES_SECONDS)
            if any(each.settings.translate.active for each in self.plan.clusters.values()):
                writes = defaultdict[str, list[RecentWrite]](list)
                for report in await self.reports():
                    for name, cluster in report.clusters.items():
                        writes[name] += cluster.recent_writes
                self.karmada.note_writes(writes)

    def _announce(self, workers: int) -> None:
        for fault in _certificate_faults(self.plan):
            log.error("not ready", reason=fault)
        log.info(
            "serving",
            version=__version__,
            listeners=[str(address) for address in self.addresses],
            admin=str(self.admin_address),
            clusters=len(self.plan.clusters),
            workers=workers,
            ca=str(self.plan.config.ca_cert_file) if self.plan.own_ca else "",
        )
        self.started.set()


def _certificate_faults(plan: Plan) -> Iterator[str]:
    for listener in plan.listeners:
        where = f"listener {listener.settings.address}"
        yield from (f"{where}: {fault}" for fault in listener.faults)
        leaves = [pair.leaf for pair in listener.certificates]
        if why := _out_of_date(leaves):
            yield f"{where}: the certificate {why}"
        elif plan.own_ca and not listener.settings.tls.given_pairs:
            bundle = certificates.readable(plan.own_ca)
            if why := _out_of_date([ca for ca in bundle if ca.subject == leaves[0].issuer]):
                yield f"{where}: its CA {why}"


def _out_of_date(alternatives: list[x509.Certificate]) -> str:
    """Empty while any of them is in date."""
    states = [certificates.lifetime_state(each) for each in alternatives]
    if not states or any(state in ("valid", "expiring") for state, _ in states):
        return ""
    return f"{certificates.subject(alternatives[0])} {states[0][1]}"
