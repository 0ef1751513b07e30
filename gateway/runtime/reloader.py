"""Keeps the plan up to date with files, renewals and Karmada.

Each of them leads to a whole new plan, which is applied only if it could be built. Whatever reads
a file, waits for a lock or grows with the fleet runs in one thread, since a single worker forwards
requests on this loop.
"""

import asyncio
import contextlib
import threading
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TYPE_CHECKING, TypeVar

import structlog

from gateway import log as logs
from gateway.config.files import Files
from gateway.config.problems import ConfigError, KeyPath, Problem
from gateway.config.schema import Cluster, Config
from gateway.errors import CommandError
from gateway.plan.load import Loaded, Source
from gateway.plan.model import Plan
from gateway.runtime.garbage import full_collections_postponed
from gateway.runtime.planner import Planner
from gateway.tls.authority import Authority

if TYPE_CHECKING:
    from gateway.karmada.serving.feed import KarmadaFeed

log = structlog.get_logger()

T = TypeVar("T")

POLL_SECONDS = 0.5
SETTLE_SECONDS = 0.2


class Reloader:
    plan: Plan  # the one in force
    _authority: Authority | None  # the last that could be opened

    def __init__(self, source: Source, apply: Callable[[Plan], Awaitable[None]]) -> None:
        """Raises ConfigError. `apply` is given each plan after the first."""
        self.files = Files()
        self.loaded = source(self.files)
        self.reloads: Counter[str] = Counter()  # by result
        self.error = ""  # of the latest reload
        self.karmada: KarmadaFeed | None = None
        self._source = source
        self._apply = apply
        self._wake = threading.Event()
        self._reload_requested = False
        self._planner = Planner(self.files)
        self._thread = ThreadPoolExecutor(1, "reload")
        if settings := self.loaded.config.karmada:
            from gateway.karmada.serving import feed  # large, and not every gateway uses it

            self.karmada = feed.KarmadaFeed(settings, self.files, self._wake.set)

    async def start(self) -> None:
        """Build the first plan."""
        _warn(self.loaded.warnings)
        self._authority = await self._in_thread(self._planner.authority, self.loaded.config)
        self.plan = await self._build_plan(self.loaded, self._authority)

    def request_reload(self) -> None:
        self._reload_requested = True
        self._wake.set()

    async def run(self) -> None:
        """Follow changes until cancelled."""
        while True:
            try:
                files_changed = await self._in_thread(self._wait_for_news)
            except asyncio.CancelledError:
                self._wake.set()  # or the thread would keep the process from ending
                raise
            self._wake.clear()
            if files_changed:
                self._reload_requested = True
                await asyncio.sleep(SETTLE_SECONDS)
                if await self._in_thread(self.files.changed):  # somebody is still writing
                    await asyncio.sleep(SETTLE_SECONDS)
            with full_collections_postponed():
                if self._reload_requested:
                    self._reload_requested = False
                    await self._reload()
                else:
                    await self._replan()

    def _wait_for_news(self) -> bool:
        """True for a changed file. The loop hears nothing of the polls that find none."""
        while True:
            is_woken = self._wake.wait(POLL_SECONDS)
            if self.files.changed():
                return True
            if is_woken or self._planner.renewal_is_due():
                return False

    def close(self) -> None:
        self._thread.shutdown(wait=False)

    async def _reload(self) -> None:
        try:
            loaded, authority = await self._in_thread(self._load)
            plan = await self._build_plan(loaded, authority)
            for old, new in zip(self.plan.listeners, plan.listeners, strict=True):
                if new.faults and not old.faults:
                    raise CommandError(new.faults[0])
        except (CommandError, ValueError) as error:
            await self._reload_failed(str(error))
            return
        except Exception:
            log.exception("reload failed inside the gateway")
            await self._reload_failed("an internal error; see the gateway's log")
            return
        self.files.forget_unused()
        known = set(self.loaded.warnings)
        _warn(tuple(each for each in loaded.warnings if each not in known))
        for fault in self.files.faults():
            log.error("a file is unusable, keeping its last good contents", reason=fault)
        self.loaded, self._authority, self.error = loaded, authority, ""
        await self._swap(plan)
        self.reloads["ok"] += 1
        log.info("reloaded", clusters=len(plan.clusters))
        logs.configure(plan.config.log.level)

    def _load(self) -> tuple[Loaded, Authority | None]:
        self.files.start_round()
        loaded = self._source(self.files)
        if problems := list(_needs_restart(self.loaded.config, loaded.config)):
            raise ConfigError(map(loaded.locate, problems))
        return loaded, self._planner.authority(loaded.config)

    async def _reload_failed(self, reason: str) -> None:
        self.reloads["failed"] += 1
        self.error = reason
        log.error("reload failed, keeping the running configuration", reason=reason)
        await self._replan()  # certificates and tokens still follow their files

    async def _replan(self) -> None:
        with contextlib.suppress(CommandError, ValueError):  # a reload reports it
            self._authority = await self._in_thread(self._planner.authority, self.loaded.config)
        try:
            await self._swap(await self._build_plan(self.loaded, self._authority))
        except (CommandError, ValueError) as error:
            log.error("cannot renew the running plan", reason=str(error))

    async def _build_plan(self, loaded: Loaded, authority: Authority | None) -> Plan:
        found: list[Cluster] = []
        # Only --kubeconfig fills loaded.rejected, and it allows no Karmada.
        rejected = {name: "; ".join(map(str, why)) for name, why in loaded.rejected.items()}
        if self.karmada:
            own_ca = authority.bundle if authority else None
            found, rejected = await self.karmada.clusters(loaded, own_ca)
        plan = await self._in_thread(self._planner.plan, loaded.config, authority, found, rejected)
        if self.karmada and not self.karmada.has_synced:
            plan = replace(plan, awaiting_karmada=True)
        return plan

    async def _swap(self, plan: Plan) -> None:
        if not await self._in_thread(plan.__eq__, self.plan):
            await self._apply(plan)
            self.plan = plan

    async def _in_thread(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)


def _warn(warnings: tuple[Problem, ...]) -> None:
    if warnings:  # in one line, so that the rate limit hides none
        log.warning("check the configuration", warnings=[str(each) for each in warnings])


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
