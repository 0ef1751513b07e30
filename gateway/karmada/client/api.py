"""The one client of karmada-apiserver. It follows its kubeconfig as that changes on disk."""

import asyncio
import contextlib
import functools
import importlib
import itertools
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from typing import TYPE_CHECKING, Self
from urllib.parse import quote

import aiohttp

from gateway.config import schema
from gateway.config.files import Files
from gateway.config.karmada import Karmada
from gateway.config.validate import validate
from gateway.config.values import Proxy
from gateway.credentials.cache import PluginCache
from gateway.credentials.credential import Credential, from_context
from gateway.credentials.kubeconfig import Context, read_kubeconfig
from gateway.credentials.plugins import PluginError
from gateway.karmada.client.answers import (
    MAX_BODY_BYTES,
    ApiError,
    decode,
    describe_failure,
    read_body,
    retry_delay,
    status_message,
)
from gateway.karmada.model.objects import Json
from gateway.tasks import MAX_CONCURRENT
from gateway.tls.certificates import parse_trust
from gateway.tls.policy import client_context

if TYPE_CHECKING:
    from gateway.karmada.client.transport import Destination, Transport

REQUEST_SECONDS = 30
# Requests that wait for their answer's head; open watches do not count. There is one for each
# member that a command works on, or the cluster proxy's silent members would hold up the others.
MAX_OPENING = MAX_CONCURRENT
MAX_RETRIES = 10  # as in client-go
MAX_RETRY_SECONDS = 60
KARMADA = "Karmada"

_ssl_context = functools.lru_cache(maxsize=4)(client_context)


class Api:
    """Use it in an `async with` block. Requests raise ApiError, or ConfigError for the file."""

    def __init__(self, settings: Karmada, files: Files, peer: str = KARMADA) -> None:
        """`peer` names the server in messages. It is another for a member or the host cluster."""
        self._settings = settings
        self._files = files
        self.peer = peer
        self._opening = asyncio.Semaphore(MAX_OPENING)
        self._plugins = PluginCache()
        self._transport: Transport | None = None

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(importlib.import_module, "gateway.karmada.client.transport")
        return self

    async def __aexit__(self, *_: object) -> None:
        self._plugins.close()
        if self._transport:
            await self._transport.close()
        self._transport = None

    def rerun_plugins(self) -> None:
        self._plugins.rerun()

    async def request(
        self, method: str, path: str, body: Json | None = None, query: Mapping[str, str] = {}
    ) -> Json:
        async with self._open(method, path, body, query, REQUEST_SECONDS) as response:
            return decode(await read_body(response))

    async def find(self, path: str) -> Json | None:
        """None if there is no such object."""
        try:
            return await self.request("GET", path)
        except ApiError as error:
            if error.status != 404:
                raise
            return None

    async def pages(
        self, path: str, query: Mapping[str, str] = {}, size: int = 100
    ) -> AsyncIterator[Json]:
        query = {**query, "limit": str(size)}
        while True:
            page = await self.request("GET", path, None, query)
            yield page
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def items(self, path: str, query: Mapping[str, str] = {}) -> AsyncIterator[Json]:
        async for page in self.pages(path, query):
            for item in page["items"] or ():
                yield item

    async def watch(
        self, path: str, query: Mapping[str, str], seconds: int
    ) -> AsyncGenerator[Json]:
        """Events for that many seconds. A watch that lasts much longer has lost its connection."""
        # Not the library's Watch: each one loads the system's CAs, which blocks the loop.
        query = {**query, "watch": "true", "timeoutSeconds": str(seconds)}
        async with self._open("GET", path, None, query, seconds + REQUEST_SECONDS) as response:
            while line := await response.content.readline(max_line_length=MAX_BODY_BYTES):
                yield decode(line)

    @contextlib.asynccontextmanager
    async def websocket(
        self, path: str, query: Mapping[str, str], protocol: str
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        async with self._connected() as (transport, credential):
            try:
                async with asyncio.timeout(REQUEST_SECONDS):
                    socket = await transport.upgrade(path, query, credential.token, protocol)
            except aiohttp.WSServerHandshakeError as error:
                message = f"{self.peer} answered {error.status} to a WebSocket for {path}"
                raise ApiError(message, error.status) from None
            async with socket:
                yield socket

    def credential(self) -> Credential:
        """As the kubeconfig gives it. No plug-in is run."""
        return from_context(self.context(), self._files)

    @contextlib.asynccontextmanager
    async def _open(
        self, method: str, path: str, body: Json | None, query: Mapping[str, str], seconds: int
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful answer. A busy server that says when to ask again is asked again then."""
        for retries in itertools.count():
            async with self._send(method, path, body, query, seconds) as response:
                if response.status < 300:
                    yield response
                    return
                refusal = self._refusal(response.status, await read_body(response))
            delay = retry_delay(response)
            if delay is None or retries == MAX_RETRIES:
                raise refusal
            await asyncio.sleep(min(delay, MAX_RETRY_SECONDS))

    @contextlib.asynccontextmanager
    async def _send(
        self, method: str, path: str, body: Json | None, query: Mapping[str, str], seconds: int
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        async with self._connected() as (transport, credential):
            async with self._opening, asyncio.timeout(REQUEST_SECONDS):
                token = credential.token
                response = await transport.send(method, path, query, body, token, seconds)
            async with response:
                if response.status == 401:
                    self._plugins.reject(credential)
                yield response

    @contextlib.asynccontextmanager
    async def _connected(self) -> AsyncIterator[tuple["Transport", Credential]]:
        """As the kubeconfig is now. A connection that fails within the block is an ApiError."""
        context = self.context()
        try:
            credential = await self._plugins.get(from_context(context, self._files))
        except PluginError as error:
            raise ApiError(str(error)) from None
        destination = self._destination(context, credential)
        try:
            async with self._using(destination) as transport:
                yield transport, credential
        except (aiohttp.ClientError, OSError) as error:
            what = f"cannot reach {self.peer} at {destination.server}: {describe_failure(error)}"
            raise ApiError(f"{what}; check that it runs, and its kubeconfig") from None

    @contextlib.asynccontextmanager
    async def _using(self, destination: "Destination") -> AsyncIterator["Transport"]:
        """A transport that has been replaced stays open until its last request has ended."""
        from gateway.karmada.client.transport import Transport

        previous = transport = self._transport
        if transport is None or transport.destination != destination:
            transport = self._transport = Transport(destination)
        transport.users += 1
        try:
            if previous and not previous.users:
                await previous.close()
            yield transport
        finally:
            transport.users -= 1
            if transport is not self._transport and not transport.users:
                await transport.close()

    def context(self) -> Context:
        kubeconfig = read_kubeconfig(self._settings.kubeconfig, self._files)
        return kubeconfig.context(self._settings.context)

    def _destination(self, context: Context, credential: Credential) -> "Destination":
        from gateway.karmada.client.transport import Destination

        cluster = cluster_of(context)
        tls, proxy = cluster.tls, cluster.proxy_url
        if proxy and proxy.scheme == "socks5":
            raise context.cluster.error(f"for {self.peer}, use an http or https proxy-url")
        try:
            trust = self._files.load(parse_trust, tls.ca_file) if tls.ca_file else tls.ca_data
            verify, identity = not tls.insecure_skip_verify, credential.key_pair
            ssl_context = _ssl_context(tls.policy, trust, verify=verify, identity=identity)
        except (ValueError, ssl.SSLError) as error:
            raise context.cluster.error(str(error)) from None
        server, proxy_url = str(cluster.server[0]), with_password(proxy) if proxy else None
        return Destination(
            server, ssl_context, tls.server_name, proxy_url, credential.impersonation
        )

    def _refusal(self, status: int, body: bytes) -> ApiError:
        reason = status_message(body) or "no reason given"
        fixes = {401: "; renew the credential in the kubeconfig"}
        if self.peer == KARMADA:
            fixes[403] = "; grant that, as `karmada install` and config/karmada-rbac.yaml do"
            if reason.startswith(("no reason", "the server could not find")):
                fixes[404] = (
                    "; check that the kubeconfig leads to karmada-apiserver, not to its host"
                )
        message = f"{self.peer} answered {status}: {reason}{fixes.get(status, '')}"
        return ApiError(message, status, reason)


def cluster_of(context: Context) -> schema.Cluster:
    """Raises ConfigError."""
    cluster, problems = validate(schema.Cluster, context.cluster_entry(), context.cluster.folder)
    if cluster is None:
        raise context.cluster.error("; ".join(map(str, problems)))
    return cluster


def with_password(proxy: Proxy) -> str:
    """The proxy's URL for a client to use, never for a message."""
    if not proxy.user:
        return str(proxy)
    login = f"{quote(proxy.user, safe='')}:{quote(proxy.password, safe='')}"
    return str(proxy).replace("://", f"://{login}@")
