"""A small client of karmada-apiserver. It follows its kubeconfig as that changes on disk."""

import asyncio
import base64
import contextlib
import dataclasses
import functools
import os
import ssl
import time
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import Any, Self

import aiohttp
import orjson

from gateway import __version__
from gateway.config import schema
from gateway.config.files import Files
from gateway.config.karmada import Karmada
from gateway.config.problems import ConfigError
from gateway.config.validate import validate
from gateway.credentials.credential import Credential, Plugin, from_context
from gateway.credentials.kubeconfig import read_kubeconfig
from gateway.credentials.plugins import run_plugin
from gateway.errors import CommandError
from gateway.text import printable
from gateway.tls.certificates import parse_bundle
from gateway.tls.policy import client_context

Json = dict[str, Any]

REQUEST_SECONDS = 30
MAX_BODY_BYTES = 64 * 2**20
MAX_OPENING = 16  # requests that wait for their answer's head; open watches do not count

_context = functools.lru_cache(maxsize=4)(client_context)


class ApiError(CommandError):
    def __init__(self, message: str, status: int = 0) -> None:
        """`status` is 0 if no answer came."""
        super().__init__(printable(message))
        self.status = status


class Api:
    """Use it in an `async with` block. Requests raise ApiError, or ConfigError for the file."""

    def __init__(self, settings: Karmada, files: Files) -> None:
        self._settings = settings
        self._files = files
        self._opening = asyncio.Semaphore(MAX_OPENING)
        self._plugin_lock = asyncio.Lock()
        self._plugin_answer: tuple[Plugin, Credential, float] | None = None

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),  # one for each watch
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"Accept": "application/json", "User-Agent": f"skewgate/{__version__}"},
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def request(
        self, method: str, path: str, body: Json | None = None, query: Mapping[str, str] = {}
    ) -> Json:
        async with self._open(method, path, body, query, REQUEST_SECONDS) as response:
            return _decode(await read_body(response))

    async def watch(
        self, path: str, query: Mapping[str, str], seconds: int
    ) -> AsyncGenerator[Json]:
        """Events for that many seconds. A watch that outlasts them has died in silence."""
        query = {**query, "watch": "true", "timeoutSeconds": str(seconds)}
        async with self._open("GET", path, None, query, seconds + REQUEST_SECONDS) as response:
            pending = b""
            async for data in response.content.iter_any():
                *lines, pending = (pending + data).split(b"\n")
                for line in filter(None, lines):
                    yield _decode(line)
                if len(pending) > MAX_BODY_BYTES:
                    raise ApiError("Karmada sent an event of over 64 MiB")

    @contextlib.asynccontextmanager
    async def _open(
        self, method: str, path: str, body: Json | None, query: Mapping[str, str], seconds: float
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        server, options = await self._connection()
        if body is not None:
            kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
            options["headers"].append(("Content-Type", kind))
            options["data"] = orjson.dumps(body)
        options["timeout"] = aiohttp.ClientTimeout(total=seconds)
        try:
            async with self._opening, asyncio.timeout(REQUEST_SECONDS):
                response = await self._session.request(
                    method, server + path, params=query, allow_redirects=False, **options
                )
            async with response:
                if response.status >= 300:
                    if response.status == 401:
                        self._plugin_answer = None
                    raise _refusal(response.status, await read_body(response))
                yield response
        except (aiohttp.ClientError, OSError) as error:
            message = f"cannot reach Karmada at {server}: {describe_failure(error)}"
            raise ApiError(f"{message}; check that it runs, and its kubeconfig") from None

    async def _connection(self) -> tuple[str, dict[str, Any]]:
        """The server's URL, and aiohttp's options for a request to it."""
        kubeconfig = read_kubeconfig(self._settings.kubeconfig, self._files)
        context = kubeconfig.context(self._settings.context)
        cluster, problems = validate(
            schema.Cluster, context.cluster_entry(), context.cluster.folder
        )
        if cluster is None:
            raise context.cluster.error("; ".join(map(str, problems)))
        tls, proxy = cluster.tls, cluster.proxy_url
        credential = await self._resolve(from_context(context, self._files))
        try:
            trust = self._files.load(parse_bundle, tls.ca_file) if tls.ca_file else tls.ca_data
            verify, identity = not tls.insecure_skip_verify, credential.key_pair
            ssl_context = _context(tls.policy, trust, verify=verify, identity=identity)
        except (ValueError, ssl.SSLError) as error:
            raise context.cluster.error(str(error)) from None
        options: dict[str, Any] = {
            "ssl": ssl_context,
            "server_hostname": tls.server_name,
            "headers": [(name.decode(), value.decode()) for name, value in credential.headers],
        }
        if proxy:
            if proxy.scheme == "socks5":
                raise context.cluster.error("for Karmada, use an http or https proxy-url")
            options["proxy"] = str(proxy)
            if proxy.user:
                secret = base64.b64encode(f"{proxy.user}:{proxy.password}".encode()).decode()
                options["proxy_headers"] = {"Proxy-Authorization": f"Basic {secret}"}
        return str(cluster.server[0]), options

    async def _resolve(self, credential: Credential) -> Credential:
        if credential.plugin is None:
            return credential
        async with self._plugin_lock:
            known = self._plugin_answer
            if known is None or known[0] != credential.plugin or known[2] <= time.monotonic():
                try:
                    answer, lifetime = await run_plugin(credential.plugin)
                except ValueError as error:
                    raise ApiError(str(error)) from None
                known = credential.plugin, answer, time.monotonic() + lifetime / 2
                self._plugin_answer = known
        return dataclasses.replace(known[1], impersonation=credential.impersonation)


async def read_body(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    async for data in response.content.iter_any():
        body += data
        if len(body) > MAX_BODY_BYTES:
            raise ApiError(f"{response.url.origin()} sent an answer of over 64 MiB")
    return bytes(body)


def describe_failure(error: Exception) -> str:
    """In our own words: aiohttp's can quote a request, or a part of a Secret."""
    if isinstance(error, TimeoutError):
        return "it did not answer in time"
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return f"the proxy answered {error.status}"
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        why = getattr(error.certificate_error, "verify_message", "")
        return f"its certificate is refused ({why})"
    if isinstance(error, aiohttp.ClientConnectorError):
        cause = error.os_error
        if isinstance(cause, ssl.SSLError):
            return f"TLS failed ({cause.reason})"
        if cause.errno:
            return os.strerror(cause.errno) if cause.errno > 0 else str(cause.strerror)
    return f"the connection failed ({type(error).__name__})"


def explain(error: Exception) -> str:
    """Why an attempt failed, for a loop that goes on whatever it was."""
    if isinstance(error, ApiError | ConfigError):
        return str(error)
    return f"Karmada's answer is not understood ({type(error).__name__}); check the kubeconfig"


def status_message(body: bytes) -> str:
    """The message of a Kubernetes Status, or nothing if this is not one."""
    try:
        return printable(str(_decode(body).get("message", ""))[:1000])
    except ApiError:
        return ""


def _decode(data: bytes) -> Json:
    with contextlib.suppress(orjson.JSONDecodeError):
        if isinstance(value := orjson.loads(data), dict):
            return value
    raise ApiError("the answer is not JSON; check that the kubeconfig leads to karmada-apiserver")


def _refusal(status: int, body: bytes) -> ApiError:
    fixes = {
        401: "; renew the credential in the kubeconfig",
        403: "; grant that, as config/karmada-rbac.yaml does",
    }
    message = status_message(body) or "no reason given"
    if status == 404 and message.startswith(("no reason", "the server could not find")):
        fixes[404] = "; check that the kubeconfig leads to karmada-apiserver, not to its host"
    return ApiError(f"Karmada answered {status}: {message}{fixes.get(status, '')}", status)
