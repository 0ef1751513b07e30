"""Reading from a member on the direct route, to see what Karmada would get without the gateway."""

import dataclasses
import ssl
from dataclasses import dataclass

import aiohttp

from gateway.config.files import Files
from gateway.config.schema import Cluster
from gateway.karmada.answers import ApiError, describe_failure, read_body
from gateway.karmada.api import with_password
from gateway.kube.api.versions import Release, read_release
from gateway.tls.certificates import parse_trust
from gateway.tls.policy import client_context
from gateway.tls.versions import Version

DIRECT_SECONDS = 5


class HandshakeRefused(ApiError):
    """The member was reached, and took no TLS version that was offered."""


@dataclass(frozen=True, slots=True)
class Inspection:
    release: Release | None = None
    has_tls13: bool | None = None  # None: not seen
    error: str = ""  # why the release is not known


async def inspect_member(settings: Cluster, files: Files, token: str = "") -> Inspection:
    """Asks for /version over TLS 1.3, as the cluster proxy would, and then over TLS 1.2."""
    has_tls13 = True
    try:
        try:
            status, body = await get(settings, files, "/version", only_tls13=True)
        except HandshakeRefused:
            has_tls13 = False
            status, body = await get(settings, files, "/version")
        if status in (401, 403) and token:  # anonymous access is off
            status, body = await get(settings, files, "/version", token, only_tls13=has_tls13)
    except ApiError as error:
        return Inspection(error=str(error))
    release = read_release(body) if status == 200 else None
    return Inspection(release, has_tls13, "" if release else f"it answered {status} for /version")


async def get(
    settings: Cluster, files: Files, path: str, token: str = "", *, only_tls13: bool = False
) -> tuple[int, bytes]:
    """Raises ApiError."""
    server, proxy = settings.server[0], settings.proxy_url
    if proxy and proxy.scheme == "socks5":
        raise ApiError(f"{server} is behind a SOCKS proxy, which this check cannot use")
    try:
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(DIRECT_SECONDS)) as session,
            session.get(
                f"{server}{path}",
                headers={"Authorization": f"Bearer {token}"} if token else None,
                ssl=_ssl_context(settings, files, only_tls13),
                server_hostname=settings.tls.server_name,
                proxy=with_password(proxy) if proxy else None,
                proxy_headers=settings.proxy_headers or None,
                allow_redirects=False,
            ) as response,
        ):
            return response.status, await read_body(response)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        # Some fronts reset the connection instead of sending an alert.
        reset = isinstance(getattr(error, "os_error", None), ConnectionResetError)
        refused = reset or isinstance(error, aiohttp.ClientConnectorSSLError)
        kind = HandshakeRefused if refused else ApiError
        raise kind(f"cannot reach {server}: {describe_failure(error)}") from None


def _ssl_context(settings: Cluster, files: Files, only_tls13: bool) -> ssl.SSLContext:
    tls, policy = settings.tls, settings.tls.policy
    if only_tls13:
        policy = dataclasses.replace(policy, lowest=Version.TLS1_3, highest=Version.TLS1_3)
    return client_context(
        policy,
        files.load(parse_trust, tls.ca_file) if tls.ca_file else tls.ca_data,
        verify=not tls.insecure_skip_verify,
        allow_common_name=tls.allow_common_name,
    )
