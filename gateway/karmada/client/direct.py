"""Reading from a member on the direct route, to see what Karmada would get without the gateway."""

import ssl
from dataclasses import dataclass

import aiohttp

from gateway.config.files import Files
from gateway.config.schema import Cluster
from gateway.credentials.credential import Credential
from gateway.karmada.client.answers import ApiError, describe_failure, read_body
from gateway.karmada.client.api import with_password
from gateway.kube.api.versions import Release, parse_release
from gateway.plan.model import ClusterPlan
from gateway.probe.endpoint import ProbedEndpoint, Unreachable
from gateway.tls.policy import client_context
from gateway.tls.versions import Version

DIRECT_SECONDS = 5


@dataclass(frozen=True, slots=True)
class Inspection:
    release: Release | None = None
    has_tls13: bool | None = None  # None: not seen
    error: str = ""  # why the release is not known


async def inspect_member(settings: Cluster, files: Files, token: str = "") -> Inspection:
    """Its newest TLS and its /version. The token is sent only if anonymous access is off."""
    server = settings.server[0]
    # The gateway's own limits for this member say nothing about what the member can do.
    lowest = min(settings.tls.min_version, Version.TLS1_2)
    tls = settings.tls.model_copy(update={"min_version": lowest, "max_version": Version.TLS1_3})
    try:
        endpoint = ProbedEndpoint(server, ClusterPlan.read(settings, files, None), DIRECT_SECONDS)
        result = await endpoint.handshake(tls, ask_version=True)
        if token and result.answer.status in (401, 403):
            result = await endpoint.handshake(tls, ask_version=True, credential=Credential(token))
    except (Unreachable, ValueError) as error:
        # Without the advice after the semicolon, which is about the options of `probe`.
        return Inspection(error=str(error).partition("; ")[0])
    if not result.passed:
        return Inspection(error=f"TLS with {server} failed; `skewgate probe` on it says why")
    release = parse_release(result.answer.version)
    return Inspection(release, result.version is Version.TLS1_3, result.answer.fault)


async def get(settings: Cluster, files: Files, path: str, token: str) -> tuple[int, bytes]:
    """A status and a body. Raises ApiError."""
    server, proxy = settings.server[0], settings.proxy_url
    if proxy and proxy.scheme == "socks5":
        raise ApiError(f"{server} is behind a SOCKS proxy, which this check cannot use")
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(DIRECT_SECONDS)) as session,
            session.get(
                f"{server}{path}",
                headers={"Authorization": f"Bearer {token}"} if token else None,
                ssl=_ssl_context(settings, files),
                server_hostname=settings.tls.server_name,
                proxy=with_password(proxy) if proxy else None,
                proxy_headers=settings.proxy_headers or None,
                allow_redirects=False,
            ) as response,
        ):
            return response.status, await read_body(response)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise ApiError(f"cannot reach {server}: {describe_failure(error)}") from None


def _ssl_context(settings: Cluster, files: Files) -> ssl.SSLContext:
    """It always verifies, as a member's token goes to no server that might be another."""
    trust, tls = ClusterPlan.read(settings, files, None).trust, settings.tls
    return client_context(tls.policy, trust, allow_common_name=tls.allow_common_name)
