"""Starts the member and the gateway, shows what the gateway changes, and keeps serving."""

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
SECCOMP = "seccomp.security.alpha.kubernetes.io/pod"

_APP = {"name": "app", "image": "example"}
_HARDENED = {
    "containers": [_APP],
    "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
}
_WITH_SIDECAR = {
    "containers": [_APP],
    "initContainers": [{"name": "proxy", "image": "example", "restartPolicy": "Always"}],
}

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
        "clusters": [
            {
                "name": "legacy",
                "server": member_url,
                "tls": {"caFile": member_ca.name},
            }
        ],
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
            await _create_pods(url, ca, member.token)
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


async def _create_pods(url: str, ca: Path, token: str) -> None:
    say("\nThe member predates two fields of today's Pods, and would drop them without a word.\n")
    for step, spec in (
        ("3. A Pod with a seccomp profile", _HARDENED),
        ("4. A Pod with a native sidecar", _WITH_SIDECAR),
    ):
        say(step)
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": spec}
        async with _session(ca, token) as session, session.post(url + PODS, json=pod) as response:
            answer = await response.json()
        if response.ok:
            profile = answer["metadata"]["annotations"][SECCOMP]
            say(f"   adapted: the member got the annotation {SECCOMP}: {profile}")
        else:
            cause = answer["details"]["causes"][0]
            say(f"   refused: {cause['field']}: {cause['message'].partition(';')[0]}")


async def _list_pods(url: str, ca: Path, token: str) -> list[str]:
    async with (
        _session(ca, token) as session,
        session.get(url + PODS, raise_for_status=True) as response,
    ):
        return [pod["metadata"]["name"] for pod in (await response.json())["items"]]


def _session(ca: Path, token: str) -> aiohttp.ClientSession:
    context = ssl.create_default_context(cafile=ca)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=context), headers={"Authorization": f"Bearer {token}"}
    )
