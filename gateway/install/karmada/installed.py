"""The gateway that `install` made, as the other commands find it: its host cluster and its CA."""

import asyncio
import contextlib
import os
from collections.abc import Callable
from pathlib import Path

from gateway.config.files import Files
from gateway.config.karmada import Karmada
from gateway.config.problems import ConfigError
from gateway.credentials.kubeconfig import read_kubeconfig
from gateway.errors import CommandError
from gateway.install.karmada import objects
from gateway.install.karmada.record import Record
from gateway.install.manifests import file_of, object_path, secret, title
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api, cluster_of
from gateway.tls.certificates import parse_bundle

HOST = "the host cluster"
HOST_SECONDS = 10


def find_host(record: Record, kubeconfigs: list[tuple[Path, ...]]) -> Karmada | None:
    """A context for the server that `install` used: in these files, or else in the one it read."""
    recorded = tuple(Path(each) for each in record.host_kubeconfig.split(os.pathsep))
    for paths in [*kubeconfigs, *([recorded] if all(map(os.path.isfile, recorded)) else [])]:
        with contextlib.suppress(ConfigError):
            kubeconfig = read_kubeconfig(paths, Files())
            for name in sorted(kubeconfig.context_names(), key=record.host_context.__ne__):
                with contextlib.suppress(ConfigError):
                    if str(cluster_of(kubeconfig.context(name)).server[0]) == record.host_server:
                        return Karmada.model_construct(kubeconfig=paths, context=name)
    return None


async def current_ca(record: Record, host: Karmada | None, note: Callable[[str], None]) -> bytes:
    """From its Secret if that can be read, as the record lags a rotation by a minute or two."""
    bundle, wanted = record.ca.encode(), secret(objects.CA_SECRET, record.namespace, {})
    try:
        if host:
            async with Api(host, Files(), HOST) as api, asyncio.timeout(HOST_SECONDS):
                live = await api.find(object_path(wanted))
            if not record.describes(live):
                raise CommandError(
                    f"the gateway's CA is not in the {title(wanted)} of {HOST}; check that "
                    f"--host-kubeconfig leads to {record.host_server}, where it was installed"
                )
            bundle = file_of(live, "tls.crt")
    except (ApiError, TimeoutError) as error:
        if getattr(error, "status", 0) != 403:
            note(f"using the CA that Karmada has on record: {str(error) or f'{HOST} is silent'}")
    try:
        return parse_bundle(bundle.decode())
    except ValueError as error:
        raise CommandError(f"the installed gateway's CA: {error}; give --ca-file") from None
