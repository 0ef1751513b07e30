"""The ConfigMap in Karmada from which the other commands learn of the installed gateway."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

import structlog

from gateway.config.problems import ConfigError
from gateway.errors import CommandError
from gateway.install.karmada import objects
from gateway.install.manifests import file_of, manifest, object_path, owner_of, title
from gateway.karmada.client.answers import ApiError, explain
from gateway.karmada.client.api import Api
from gateway.karmada.model import bundles
from gateway.karmada.model.objects import Json
from gateway.kube.codec.documents import child

log = structlog.get_logger()

CONFIG_MAP = manifest("v1", "ConfigMap", objects.GATEWAY, objects.SYSTEM_NAMESPACE)
POLL_SECONDS = 1
RETRY_SECONDS = 30

_KEYS = {
    "namespace": "hostNamespace",
    "ca": "ca.crt",
    "ca_secret_uid": "caSecretUID",
    "host_server": "hostServer",
    "host_context": "hostContext",
    "host_kubeconfig": "hostKubeconfig",
}


@dataclass(frozen=True, slots=True)
class Record:
    namespace: str
    ca: str  # a copy of tls.crt, for those who cannot read the host cluster's Secret
    ca_secret_uid: str
    # How `install` reached the host cluster, by which a later command finds a context for it.
    host_server: str
    host_context: str
    host_kubeconfig: str

    @property
    def url(self) -> str:
        return objects.gateway_url(self.namespace)

    def to_manifest(self) -> Json:
        return CONFIG_MAP | {"data": {key: getattr(self, name) for name, key in _KEYS.items()}}

    def shares_ca_with(self, bundle: bytes) -> bool:
        """Each step of a rotation keeps a CA of the step before."""
        return not bundles.read(self.ca.encode()).keys().isdisjoint(bundles.read(bundle))

    def describes(self, ca_secret: Json | None) -> bool:
        """A rotation keeps the Secret's uid, and a restore from a backup its CA."""
        same_uid = child(ca_secret or {}, "metadata").get("uid") == self.ca_secret_uid
        return same_uid or self.shares_ca_with(file_of(ca_secret, "tls.crt"))


async def read_record(karmada: Api) -> Record | None:
    """None if nothing is installed, or the user may not know."""
    try:
        return _parse(await karmada.find(object_path(CONFIG_MAP)))
    except ApiError as error:
        if error.status != 403:
            raise
        return None


def _parse(live: Json | None) -> Record | None:
    if live is None or owner_of(live) != objects.OWNER:
        return None
    try:
        return Record(**{name: live["data"][key] for name, key in _KEYS.items()})
    except KeyError as error:
        raise CommandError(
            f"in Karmada, the {title(CONFIG_MAP)} has lost {error}; restore it, or delete it and "
            "run `skewgate karmada install` again"
        ) from None


async def keep_ca_recorded(karmada: Api, read_ca: Callable[[], bytes]) -> None:
    """Follows rotations until cancelled. The record of a gateway with another CA is left alone."""
    recorded = None
    while True:
        try:
            if (ca := read_ca()) != recorded:
                record = await read_record(karmada)
                if record and record.ca.encode() != ca and record.shares_ca_with(ca):
                    patch = {"data": {_KEYS["ca"]: ca.decode()}}
                    await karmada.request("PATCH", object_path(CONFIG_MAP), patch)
                recorded = ca
        except (CommandError, ConfigError) as error:
            log.warning("cannot record the gateway's CA", reason=explain(error))
            await asyncio.sleep(RETRY_SECONDS)
        await asyncio.sleep(POLL_SECONDS)
