"""How a command finds the gateway: by its options, or else by what `install` has recorded.

It imports much, so a command imports it only when it runs.
"""

import asyncio
import contextlib
import dataclasses
import os
from collections.abc import Awaitable, Callable, Collection
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from gateway.cli.commands.karmada import options
from gateway.cli.output import note
from gateway.config.files import Files
from gateway.config.karmada import Karmada
from gateway.config.values import Address
from gateway.errors import CommandError, UsageError
from gateway.install import rights
from gateway.install.installation import Installation, refuse
from gateway.install.karmada import restart
from gateway.install.karmada.installed import HOST, current_ca, find_host
from gateway.install.karmada.objects import OWNER, SYSTEM_NAMESPACE
from gateway.install.karmada.record import Record, read_record
from gateway.install.karmada.tunnel import Tunnel
from gateway.karmada.client.api import Api
from gateway.karmada.enrolment.route import EnrollOptions
from gateway.karmada.model.objects import Json
from gateway.plan.load import Loaded

T = TypeVar("T")

_NAME_THE_HOST = "name the cluster that runs Karmada with --host-kubeconfig or --host-context"


@dataclasses.dataclass
class GatewayAccess:
    settings: Karmada
    loaded: Loaded | None
    ca_file: Path | None
    host_kubeconfig: str | None
    host_context: str | None
    _tunnel: Tunnel | None = dataclasses.field(default=None, init=False)

    @cached_property
    def record(self) -> Record | None:
        """None also where the options are about another gateway."""
        if self.loaded:
            return None
        given_ca = options.read_ca(None, self.ca_file) if self.ca_file else None
        found = options.run_with_api(self.settings, read_record)
        return found if found and (not given_ca or found.shares_ca_with(given_ca)) else None

    @cached_property
    def host(self) -> Karmada | None:
        """As named, or as recorded. Never just the current context, which may be any cluster."""
        given = options.host_settings(self.host_kubeconfig, self.host_context)
        if self.host_kubeconfig or self.host_context:
            return given
        files = [given.kubeconfig, self.settings.kubeconfig]
        return find_host(self.record, files) if self.record else None

    @cached_property
    def ca(self) -> bytes:
        if self.ca_file or not self.record:
            return options.read_ca(self.loaded, self.ca_file)
        return asyncio.run(current_ca(self.record, self.host, note))

    def enroll_options(
        self,
        via: str | None,
        timeout: str | None,
        mode: options.EnrolmentMode | None,
        url: str | None,
    ) -> EnrollOptions:
        wanted = options.enroll_options(
            self.loaded, self.ca_file, via, timeout, mode, url, lambda: self.ca
        )
        if not self.record:
            return wanted
        return dataclasses.replace(wanted, installed_url=self.record.url, forward=self._forward)

    def run(self, work: Callable[[Api], Awaitable[T]]) -> T:
        """With Karmada's client. Meanwhile, a port can be forwarded to the installed gateway."""
        record, host = self.record, self.host

        async def with_tunnel(karmada: Api) -> T:
            async with contextlib.AsyncExitStack() as stack:
                if record and host:
                    host_api = await stack.enter_async_context(Api(host, Files(), HOST))
                    self._tunnel = Tunnel(host_api, record.namespace)
                    stack.push_async_callback(self._tunnel.close)
                return await work(karmada)

        return options.run_with_api(self.settings, with_tunnel)

    async def _forward(self) -> Address | None:
        if self._tunnel:
            return await self._tunnel.address()
        if "KUBERNETES_SERVICE_HOST" in os.environ:  # a pod reaches the Service by itself
            return None
        raise CommandError(f"the gateway cannot be checked from here; {_NAME_THE_HOST}")

    def prepare_restart(self, say: Callable[[str], None]) -> "Restarter":
        """Before anything is changed, it finds the components and checks the right to do it."""
        if self.host is None:
            raise UsageError(f"--restart: {_NAME_THE_HOST}")
        if self.record:
            _ = self.ca  # which refuses a host that is not this gateway's
        namespace = self.record.namespace if self.record else SYSTEM_NAMESPACE

        async def find(host: Api) -> dict[str, Json]:
            found = await restart.find_components(host, namespace)
            needed = rights.rights_to(("get", "patch"), found.values())
            refuse(await Installation(host, OWNER, say).missing_rights(needed))
            return found

        return Restarter(self.settings, self.host, _in_host(self.host, find), say)


@dataclasses.dataclass(frozen=True)
class Restarter:
    karmada: Karmada
    host: Karmada
    deployments: dict[str, Json]
    say: Callable[[str], None]

    def restart(self, components: Collection[str], members: Collection[str]) -> None:
        """Those components, or else the ones that an earlier run for these members has left."""
        components = components or options.run_with_api(
            self.karmada, lambda api: restart.overdue(api, members)
        )
        if due := [each for name, each in self.deployments.items() if name in components]:
            _in_host(self.host, lambda host: restart.restart(host, due, self.say))
        else:
            self.say("Nothing was restarted: no route has changed, and no enrolled member waits.")


def _in_host(settings: Karmada, work: Callable[[Api], Awaitable[T]]) -> T:
    return options.run_with_api(settings, work, HOST)
