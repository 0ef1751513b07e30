"""Starts the member and the gateway, makes one request both ways, and keeps serving."""

import asyncio
import functools
import shlex
import ssl
from datetime import timedelta
from pathlib import Path

import aiohttp
import yaml

from gateway.config.values import Address
from gateway.demo.member import DemoMember
from gateway.errors import CommandError
from gateway.plan.load import load_file
from gateway.runtime import host
from gateway.runtime.gateway import Gateway
from gateway.tls.authority import Authority
from gateway.tls.explain import reason_of

PODS = "/api/v1/namespaces/default/pods"

say = functools.partial(print, flush=True)


async def run_demo(folder: Path, listen: str, admin: str) -> None:
    member, authority = DemoMember(), Authority.create()
    (sock,) = host.bind(Address("127.0.0.1", 0), "nothing")
    member_url = f"https://127.0.0.1:{sock.getsockname()[1]}"
    member_ca = folder / "member-ca.crt"
    member_ca.write_bytes(authority.bundle)
    config = {
        "stateDir": "state",
        "admin": {"address": admin},
        "listeners": [{"address": listen}],
        "clusters": [{"name": "legacy", "server": member_url, "tls": {"caFile": member_ca.name}}],
    }
    config_file = folder / "skewgate.yaml"
    config_file.write_text(yaml.safe_dump(config))
    gateway = Gateway(functools.partial(load_file, config_file))

    async with member.serving(sock, authority.issue_server(["127.0.0.1"], timedelta(days=365))):
        running = asyncio.create_task(gateway.run())
        started = asyncio.create_task(gateway.started.wait())
        await asyncio.wait([running, started], return_when=asyncio.FIRST_COMPLETED)
        if started.done():
            url = f"https://{gateway.addresses[0].local}/clusters/legacy"
            ca = gateway.plan.config.ca_cert_file
            await _compare(member.token, member_url, member_ca, url, ca)
            flags = ["--server", url, "--certificate-authority", str(ca), "--token", member.token]
            say("\nTry it, also with --watch:\n")
            say(f"  kubectl --kubeconfig /dev/null {shlex.join(flags)} get pods\n")
            say(f"Status page: http://{gateway.admin_address.local}/")
            say("Serving until Ctrl-C.")
        await running


async def _compare(token: str, member_url: str, member_ca: Path, url: str, ca: Path) -> None:
    say("A caller that speaks only TLS 1.3, as Karmada's cluster proxy does, lists pods.\n")
    say(f"1. Straight to the member, which stops at TLS 1.2: {member_url}")
    try:
        await _list_pods(member_url, member_ca, token)
    except aiohttp.ClientConnectorError as error:
        say(f"   failed: the member answered the handshake {_answer(error.os_error)}")
    else:
        raise CommandError("the demo's member took TLS 1.3, which it should refuse")
    say(f"2. Through skewgate: {url}")
    say(f"   served: {', '.join(await _list_pods(url, ca, token))}")


def _answer(error: OSError) -> str:
    return f"with {reason_of(error)}" if isinstance(error, ssl.SSLError) else reason_of(error)


async def _list_pods(url: str, ca: Path, token: str) -> list[str]:
    context = ssl.create_default_context(cafile=ca)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    async with (
        aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}) as session,
        session.get(url + PODS, ssl=context, raise_for_status=True) as response,
    ):
        return [pod["metadata"]["name"] for pod in (await response.json())["items"]]
