"""The one cache of what exec plug-ins have answered.

A plug-in may open a browser each time that it runs. So it runs only when a credential is needed,
once for all who wait, and ever more rarely while it fails or its answers are rejected.
"""

import asyncio
import time
from dataclasses import dataclass, replace
from typing import Protocol

import structlog

from gateway.credentials.credential import Credential, Plugin
from gateway.credentials.plugins import PluginError, can_read_terminal, run_plugin
from gateway.tasks import spawn

log = structlog.get_logger()

FIRST_BACKOFF_SECONDS = 2
MAX_BACKOFF_SECONDS = 120
MIN_USE_SECONDS = 1  # of an answer that had expired when it came


class CredentialSource(Protocol):
    async def get(self, credential: Credential) -> Credential:
        """The credential with its plug-in's answer, if it has a plug-in. Raises PluginError."""

    def reject(self, credential: Credential) -> None:
        """A server has answered 401 to this result of `get`."""


@dataclass
class _Entry:
    answer: Credential | None = None
    is_stale: bool = False  # replace the answer, but use it for as long as that fails
    fault: str = ""  # of the latest run
    runs: int = 0
    running: asyncio.Task[None] | None = None
    backoff: float = 0
    finished_at: float = 0  # on the monotonic clock

    @property
    def usable(self) -> Credential | None:
        return self.answer if self.answer and time.time() < self.answer.expires else None

    @property
    def seconds_to_wait(self) -> float:
        return self.finished_at + self.backoff - time.monotonic()

    def back_off(self) -> None:
        self.backoff = min(self.backoff * 2 or FIRST_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS)


class PluginCache:
    """The CredentialSource that runs the plug-ins."""

    def __init__(self) -> None:
        self._entries: dict[Plugin, _Entry] = {}
        self._terminal = asyncio.Lock()

    async def get(self, credential: Credential) -> Credential:
        if credential.plugin is None:
            return credential
        entry = self._entries.setdefault(credential.plugin, _Entry())
        if not (entry.usable or entry.fault):  # it has expired, which is no reason to wait
            entry.backoff = 0
        if entry.is_stale or not entry.usable:
            self._start(credential.plugin, entry)
        if entry.running and not (entry.fault and entry.usable):
            await asyncio.wait([entry.running])  # which a caller that leaves does not cancel
        if answer := entry.usable:
            return replace(answer, impersonation=credential.impersonation)
        fault = entry.fault or "the exec plug-in was stopped"
        raise PluginError(f"{fault} (it may run again in {max(entry.seconds_to_wait, 1):.0f}s)")

    def reject(self, credential: Credential) -> None:
        entry = self._entries.get(credential.plugin) if credential.plugin else None
        if not (credential.plugin and entry and entry.answer):
            return
        if entry.is_stale or entry.answer.run != credential.run:  # another request came first
            return
        entry.is_stale = True
        if time.monotonic() - entry.finished_at > 2 * MAX_BACKOFF_SECONDS:
            entry.backoff = 0  # it was accepted for long, so this 401 is a new failure
        self._start(credential.plugin, entry)

    def rerun(self) -> None:
        """Run every plug-in that has been used, whatever its backoff."""
        for plugin, entry in self._entries.items():
            entry.is_stale, entry.backoff = True, 0
            self._start(plugin, entry)

    def latest(self, credential: Credential | None) -> tuple[Credential | None, str]:
        """The credential as far as it is known, and why its plug-in last failed. Runs nothing."""
        entry = self._entries.get(credential.plugin) if credential and credential.plugin else None
        return (entry.answer or credential, entry.fault) if entry else (credential, "")

    def keep_only(self, wanted: set[Plugin]) -> None:
        for plugin in self._entries.keys() - wanted:
            if running := self._entries.pop(plugin).running:
                running.cancel()

    def close(self) -> None:
        self.keep_only(set())

    def _start(self, plugin: Plugin, entry: _Entry) -> None:
        if entry.running is None and entry.seconds_to_wait <= 0:
            entry.running = spawn("exec plug-in", self._refresh(plugin, entry))

    async def _refresh(self, plugin: Plugin, entry: _Entry) -> None:
        entry.runs += 1
        try:
            answer, expires = await self._run(plugin)
        except PluginError as error:
            log.error("exec plug-in failed", reason=str(error))
            entry.fault = str(error)
            entry.back_off()
        else:
            if entry.is_stale:  # the next 401 must not rerun it at once
                entry.back_off()
            else:
                entry.backoff = 0
            expires = max(expires, time.time() + MIN_USE_SECONDS)
            entry.answer = replace(answer, plugin=plugin, expires=expires, run=entry.runs)
            entry.is_stale, entry.fault = False, ""
        finally:
            entry.running, entry.finished_at = None, time.monotonic()

    async def _run(self, plugin: Plugin) -> tuple[Credential, float]:
        """One plug-in at a time reads the terminal. Only those that insist wait for it."""
        mode = plugin.interactive_mode
        wants_terminal = mode == "Always" or (mode != "Never" and not self._terminal.locked())
        if not (wants_terminal and can_read_terminal()):
            return await run_plugin(plugin)
        async with self._terminal:
            return await run_plugin(plugin, interactive=True)
