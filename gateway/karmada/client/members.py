"""Karmada's members as they are now, for commands that read them once."""

import base64
import contextlib
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from gateway.config.files import Files
from gateway.config.karmada import Karmada
from gateway.config.schema import Cluster, Config
from gateway.credentials.tokens import parse_token
from gateway.errors import CommandError
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api
from gateway.karmada.model.objects import CLUSTERS, ClusterObject, Json, SecretRef, Trust, read_time
from gateway.karmada.model.verdicts import CaSource, build_settings, ca_from_file
from gateway.kube.api.versions import Release, parse_release
from gateway.plan.load import Loaded
from gateway.probe.targets import ProbeTarget, from_cluster
from gateway.tasks import map_concurrently

LEASE = "/apis/coordination.k8s.io/v1/namespaces/karmada-system/leases/karmada-controller-manager"


@dataclass(frozen=True, slots=True)
class KarmadaMember:
    cluster: ClusterObject
    settings: Cluster | None  # with the member's own address and CA
    error: str = ""  # why the gateway cannot serve it
    trust: Trust | None = None  # None: it has no Secret, or that is unreadable
    token: str = field(default="", repr=False)

    @property
    def name(self) -> str:
        return self.cluster.name


async def list_members(
    loaded: Loaded | None, files: Files, karmada: Karmada | None = None
) -> list[KarmadaMember]:
    """Raises CommandError."""
    karmada = karmada or (loaded.config.karmada if loaded else None)
    assert karmada
    async with Api(karmada, files) as api:
        clusters = await list_clusters(api)
        return await map_concurrently(lambda each: read_member(api, each, loaded, files), clusters)


async def list_clusters(api: Api, selector: str | None = None) -> list[ClusterObject]:
    query = {"labelSelector": selector} if selector else {}
    found = [ClusterObject.of(each) async for each in api.items(CLUSTERS, query)]
    return sorted(found, key=lambda each: each.name)


async def read_member(
    api: Api,
    cluster: ClusterObject,
    loaded: Loaded | None,
    files: Files,
    own_ca: bytes | None = None,
) -> KarmadaMember:
    """With no config, the gateway's defaults apply."""
    loaded = loaded or Loaded(Config(), Path.cwd(), {}, (), lambda problem: problem)
    ca, token = CaSource(), ""
    if cluster.secret:
        place = f"caBundle in the Secret {cluster.secret}"
        try:
            secret = await read_secret(api, cluster.secret)
            ca = CaSource(place, Trust.of(secret))
            with contextlib.suppress(LookupError, ValueError):
                token = parse_token(base64.b64decode(secret["data"]["token"]).decode())
        except ApiError as error:
            ca = CaSource(place, fault=f"cannot read {place}: {error}")
    trust, config = ca.trust, loaded.config
    if in_file := next((each for each in config.clusters if each.name == cluster.name), None):
        return KarmadaMember(cluster, in_file, trust=trust, token=token)
    if cluster.has_no_endpoint:
        return KarmadaMember(cluster, None, "it is in pull mode and has no endpoint", trust)
    if config.karmada:
        ca = ca_from_file(config.karmada.ca_directory, cluster.name, files) or ca
    verdict = build_settings(cluster, ca, loaded, own_ca, files)
    return KarmadaMember(cluster, verdict.cluster, verdict.error, trust, token)


def target_of(member: KarmadaMember, files: Files) -> ProbeTarget:
    """For a command's own requests to the member, with the token that Karmada has for it."""
    if member.settings:
        return from_cluster(member.settings, files, member.token)
    fault = "it is in pull mode, and Karmada has no address for it; use its own kubeconfig"
    return ProbeTarget(member.name, fault=fault if member.cluster.has_no_endpoint else member.error)


async def read_secret(api: Api, ref: SecretRef) -> Json:
    try:
        return await api.request("GET", ref.path)
    except ApiError as error:
        if error.status == 403:  # the gateway's own role may list a Secret, and not get it
            async for secret in api.items(ref.collection, ref.query):
                return secret
        raise


async def controller_started(api: Api) -> datetime | None:
    """When the leading karmada-controller-manager took over, if its Lease can be read."""
    try:
        return read_time((await api.request("GET", LEASE)).get("spec", {}).get("acquireTime"))
    except ApiError:
        return None


def true_release(reported: str, settings: Cluster | None) -> Release | None:
    """A version that Karmada has seen, unless it is the one that `reportVersion` pretends."""
    pretended = settings.translate.report_version if settings else None
    return None if reported == pretended else parse_release(reported)


def no_such_cluster(name: str) -> CommandError:
    return CommandError(f"Karmada has no cluster {name}; see `kubectl get clusters`")
