"""The control loop: loads, plans, and keeps the workers on the latest good plan until told to stop.

Start-up, a changed file, SIGHUP, a renewal and news from Karmada all go the same way: build a
whole new plan, and swap only if that worked.
"""

import asyncio
import contextlib
import signal
import time
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

import structlog
from cryptography import x509

from gateway import __version__
from gateway import log as logs
from gateway.admin.server import serve_admin
from gateway.config.files import Files
from gateway.config.problems import ConfigError, KeyPath, Problem
from gateway.config.schema import Config
from gateway.config.values import Address
from gateway.credentials.plugins import Plugins
from gateway.errors import CommandError
from gateway.plan.load import Loaded, Source
from gateway.plan.model import Plan
from gateway.proxy.reports import Report
from gateway.runtime import host
from gateway.runtime.planner import Planner
from gateway.runtime.supervisor import InProcess, Supervised, Workers
from gateway.tasks import supervise
from gateway.tls import certificates
from gateway.tls.authority import Authority

if TYPE_CHECKING:
    from gateway.karmada import KarmadaFeed

log = structlog.get_logger()

POLL_SECONDS = 0.5
SETTLE_SECONDS = 0.2
PLUGIN_WAIT_SECONDS = 10


class Gateway:
    plan: Plan
    workers: Workers
    admin_address: Address
    _authority: Authority | None  # the last that could be opened

    def __init__(self, source: Source) -> None:
        """Raises ConfigError."""
        self.files = Files()
        self.reloads: Counter[str] = Counter()  # by result
        self.reload_error = ""
        self.karmada: KarmadaFeed | None = None
        self.addresses: list[Address] = []  # of the listeners, as bound
        self.started = asyncio.Event()
        self._source = source
        self._loaded = source(self.files)
        self._wake = asyncio.Event()
        self._plugins = Plugins(self._wake.set)
        self._planner = Planner(self.files, self._plugins)
        self._reload_asked = self._stopping = False

    async def run(self) -> None:
        loop, config = asyncio.get_running_loop(), self._loaded.config
        logs.configure(config.log.level)
        _warn(self._loaded.warnings)
        loop.add_signal_handler(signal.SIGHUP, self.reload)
        loop.add_signal_handler(signal.SIGTERM, self.stop)
        loop.add_signal_handler(signal.SIGINT, self.stop)
        if config.karmada:
            from gateway.karmada import KarmadaFeed

            self.karmada = KarmadaFeed(config.karmada, self.files, self._wake.set)

        count = host.usable_cores() if config.workers == "auto" else config.workers
        bound = [
            host.bind(listener.address, "the listener's address (--listen)", count)
            for listener in config.listeners
        ]
        (admin,) = host.bind(config.admin.address, "admin.address (--admin)")
        self.addresses = [Address(*copies[0].getsockname()[:2]) for copies in bound]
        self.admin_address = Address(*admin.getsockname()[:2])
        self.plan = await self._first_plan()
        sockets = list(zip(*bound, strict=True))
        self.workers = (
            Supervised(self.plan, sockets) if count > 1 else InProcess(self.plan, *sockets)
        )
        await self.workers.start()

        async with serve_admin(self, admin):
            following = supervise("karmada", self.karmada.run) if self.karmada else None
            self._announce(count)
            await self._follow_changes()
            log.info("shutting down")
            await asyncio.sleep(self.plan.config.shutdown.delay)
            await self.workers.drain()
            if following:
                following.cancel()
        self._plugins.keep_only(set())
        log.info("stopped")

    def reload(self) -> None:
        self._reload_asked = True
        self._wake.set()

    def stop(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # so that another Ctrl-C does not wait
        self._stopping = True
        self._wake.set()

    async def reports(self) -> list[Report]:
        return await self.workers.reports()

    def unready(self) -> list[str]:
        """Why callers should go elsewhere. Members have no say: one must not take out all."""
        reasons = ["shutting down"] if self._stopping else []
        if not self.workers.alive:
            reasons.append("no worker is running")
        return reasons + list(_certificate_faults(self.plan))

    async def _first_plan(self) -> Plan:
        self._authority = self._planner.authority(self._loaded.config)
        self._build_plan(self._loaded, self._authority)  # which starts the plug-ins
        give_up = time.monotonic() + PLUGIN_WAIT_SECONDS
        while not (self._plugins.settled or self._stopping) and time.monotonic() < give_up:
            await asyncio.sleep(0.02)
        return self._build_plan(self._loaded, self._authority)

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

    def _build_plan(self, loaded: Loaded, authority: Authority | None) -> Plan:
        config = loaded.config
        if self.karmada is None:
            return self._planner.plan(config, authority, [], {})
        found, rejected = self.karmada.clusters(loaded, authority.bundle if authority else None)
        return self._planner.plan(config, authority, found, rejected)

    async def _follow_changes(self) -> None:
        while not self._stopping:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(POLL_SECONDS):
                    await self._wake.wait()
            woken = self._wake.is_set()
            self._wake.clear()
            if self.files.changed():
                self._reload_asked = True
                await asyncio.sleep(SETTLE_SECONDS)
                if self.files.changed():  # somebody is still writing
                    await asyncio.sleep(SETTLE_SECONDS)
            if self._reload_asked:
                self._reload_asked = False
                await self._reload()
            elif (woken or time.time() >= self._planner.renew_at) and not self._stopping:
                await self._replan()

    async def _reload(self) -> None:
        self.files.start_round()
        try:
            loaded = self._source(self.files)
            if problems := list(_needs_restart(self._loaded.config, loaded.config)):
                raise ConfigError(map(loaded.locate, problems))
            authority = self._planner.authority(loaded.config)
            plan = self._build_plan(loaded, authority)
            for old, new in zip(self.plan.listeners, plan.listeners, strict=True):
                if new.faults and not old.faults:
                    raise CommandError(new.faults[0])
        except (CommandError, ValueError) as error:
            self.reloads["failed"] += 1
            self.reload_error = str(error)
            log.error("reload failed, keeping the running configuration", reason=str(error))
            await self._replan()  # certificates and tokens still follow their files
            return
        self.files.forget_unused()
        _warn(tuple(each for each in loaded.warnings if each not in self._loaded.warnings))
        for fault in self.files.faults():
            log.error("a file is unusable, keeping its last good contents", reason=fault)
        self._loaded, self._authority, self.reload_error = loaded, authority, ""
        await self._apply(plan)
        self.reloads["ok"] += 1
        log.info("reloaded", clusters=len(plan.clusters))
        logs.configure(plan.config.log.level)

    async def _replan(self) -> None:
        with contextlib.suppress(CommandError, ValueError):  # a reload reports it
            self._authority = self._planner.authority(self._loaded.config)
        try:
            await self._apply(self._build_plan(self._loaded, self._authority))
        except (CommandError, ValueError) as error:
            log.error("cannot renew the running plan", reason=str(error))

    async def _apply(self, plan: Plan) -> None:
        if plan != self.plan:
            await self.workers.apply(plan)
            self.plan = plan


def _warn(warnings: tuple[Problem, ...]) -> None:
    if warnings:  # in one line, so that the rate limit hides none
        log.warning("check the configuration", warnings=[str(each) for each in warnings])


def _certificate_faults(plan: Plan) -> Iterator[str]:
    for listener in plan.listeners:
        where = f"listener {listener.settings.address}"
        yield from (f"{where}: {fault}" for fault in listener.faults)
        leaves = [pair.leaf for pair in listener.certificates]
        if why := _out_of_date(leaves):
            yield f"{where}: the certificate {why}"
        elif plan.own_ca and not listener.settings.tls.given_pairs:
            bundle = x509.load_pem_x509_certificates(plan.own_ca)
            if why := _out_of_date([ca for ca in bundle if ca.subject == leaves[0].issuer]):
                yield f"{where}: its CA {why}"


def _out_of_date(alternatives: list[x509.Certificate]) -> str:
    """Empty while any of them is in date."""
    states = [certificates.lifetime_state(each) for each in alternatives]
    if not states or any(state in ("valid", "expiring") for state, _ in states):
        return ""
    return f"{certificates.subject(alternatives[0])} {states[0][1]}"


def _needs_restart(running: Config, wanted: Config) -> Iterator[Problem]:
    def fixed(config: Config) -> dict[KeyPath, object]:
        return {
            ("listeners",): [listener.address for listener in config.listeners],
            ("admin", "address"): config.admin.address,
            ("workers",): config.workers,
            ("stateDir",): config.state_dir,
            ("limits", "discoveryCacheBytes"): config.limits.discovery_cache_bytes,
            ("karmada",): config.karmada,
        }

    for (key, before), after in zip(fixed(running).items(), fixed(wanted).values(), strict=True):
        if before != after:
            what = "their addresses change" if key == ("listeners",) else "this changes"
            yield Problem(key, f"{what} only with a restart; restart, or put it back")
