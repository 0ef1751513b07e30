"""Asking for a member's version through the gateway, the way Karmada is about to."""

import asyncio
import dataclasses
import time

import aiohttp

from gateway.config.schema import MemberTls
from gateway.config.values import Address, parse_proxy, parse_server
from gateway.errors import CommandError
from gateway.karmada.client.answers import describe_failure, read_body, status_message
from gateway.karmada.model.patches import GatewayRoute
from gateway.tls.policy import client_context
from gateway.tls.versions import Version

ATTEMPT_SECONDS = 15  # above timeouts.connect, so that the gateway gets to say what is wrong
PAUSE_SECONDS = 0.25

# The request has no credential, so a refusal is the member's as well. Ours are 429 and 5xx.
_FROM_THE_MEMBER = (200, 401, 403)


async def check_reach(
    name: str, member_url: str, route: GatewayRoute, ca: bytes, via: Address | None, timeout: float
) -> None:
    """Tries for `timeout` seconds, as the gateway may be catching up. Raises CommandError."""
    standalone = route.mode == "standalone"
    target = parse_server(route.spec(name)["apiEndpoint"] if standalone else member_url)
    proxy, server_name = None if standalone else parse_proxy(route.url), target.host
    if via and proxy:
        proxy = dataclasses.replace(proxy, host=via.host, port=via.port)
    elif via:
        target = dataclasses.replace(target, host=via.host, port=via.port)
    context = client_context(dataclasses.replace(MemberTls().policy, lowest=Version.TLS1_3), ca)

    deadline = time.monotonic() + timeout
    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(ATTEMPT_SECONDS)) as session:
        while True:
            try:
                async with session.get(
                    f"{target}/version",
                    headers={"Cache-Control": "no-cache"},
                    ssl=context,
                    server_hostname=server_name,
                    proxy=str(proxy) if proxy else None,
                    allow_redirects=False,
                ) as response:
                    if response.status in _FROM_THE_MEMBER:
                        return
                    message = status_message(await read_body(response))
                    fault = f"the gateway answered {response.status}: {message}"
            except (aiohttp.ClientError, OSError) as error:
                fault = f"{via or route.url}: {describe_failure(error)}; {_fix(error)}"
            if time.monotonic() >= deadline:
                raise CommandError(f"{name} is not reached through the gateway: {fault}")
            await asyncio.sleep(PAUSE_SECONDS)


def _fix(error: Exception) -> str:
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return "see the gateway's log for why it does not serve this cluster"
    if isinstance(error, aiohttp.ClientSSLError):
        return "check that the CA is this gateway's, and the name is in its listener's tls.hosts"
    return "check --gateway-url, or forward a port to the gateway and name it with --via"
