"""What the admin port may know of the running gateway."""

from collections import Counter
from typing import Any, Protocol

from gateway.config.files import Files
from gateway.credentials.cache import PluginCache
from gateway.plan.model import Plan
from gateway.proxy.reports import Report


class Feed(Protocol):
    def status(self) -> dict[str, Any]: ...

    def audits(self) -> dict[str, dict[str, Any]]:
        """By cluster, the summary of its last audit, where one is known."""


class GatewayView(Protocol):
    files: Files
    plugins: PluginCache
    reloads: Counter[str]  # by result: ok or failed

    @property
    def plan(self) -> Plan: ...

    @property
    def reload_error(self) -> str:
        """Of the latest reload."""

    @property
    def karmada(self) -> Feed | None: ...

    async def reports(self) -> list[Report]:
        """One from each worker."""

    def unready(self) -> list[str]:
        """Empty when ready."""

    def stuck_workers(self) -> int:
        """Those that are frozen, and have not ended when killed."""
