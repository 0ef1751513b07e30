"""A port on loopback that leads to one of the gateway's pods, as `kubectl port-forward` does.

Each connection is a WebSocket to the host's API server. A message begins with its channel: 0 for
data and 1 for errors. The first on each channel only repeats the port.
"""

import asyncio
import contextlib

import aiohttp

from gateway.config.values import Address
from gateway.errors import CommandError
from gateway.install.karmada.objects import GATEWAY, PORT, selector
from gateway.install.rollout import list_pods
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api
from gateway.karmada.model.objects import Json
from gateway.kube.codec.documents import child, elements

_PROTOCOL = "v4.channel.k8s.io"
_DATA = b"\0"
_PIECE_BYTES = 32 * 1024


class Tunnel:
    """Nothing is asked of the host cluster until somebody wants the address."""

    def __init__(self, host: Api, namespace: str) -> None:
        self._host = host
        self._namespace = namespace
        self._opening = asyncio.Lock()
        self._server: asyncio.Server | None = None
        self._connections: set[asyncio.Task[None]] = set()

    async def address(self) -> Address:
        """Raises CommandError."""
        async with self._opening:
            if self._server is None:
                try:
                    async with await self._websocket():
                        self._server = await asyncio.start_server(self._accept, "127.0.0.1", 0)
                except ApiError as error:
                    raise CommandError(
                        f"cannot forward a port to the gateway: {error}. That takes the rights to "
                        "list pods, and to get and create pods/portforward; or give --via"
                    ) from None
        return Address(*self._server.sockets[0].getsockname())

    async def close(self) -> None:
        if self._server:
            self._server.close()
        for each in self._connections:
            each.cancel()
        await asyncio.gather(*self._connections, return_exceptions=True)

    async def _websocket(
        self,
    ) -> contextlib.AbstractAsyncContextManager[aiohttp.ClientWebSocketResponse]:
        """To a pod that is ready now, since a rollout may be under way."""
        pods = await list_pods(self._host, self._namespace, selector(GATEWAY))
        if not (pod := next(filter(_is_ready, pods), None)):
            raise CommandError(
                f"no pod of the gateway is ready in the namespace {self._namespace}; "
                "`skewgate karmada install` waits for them, and says what holds them up"
            )
        path = f"/api/v1/namespaces/{self._namespace}/pods/{pod['metadata']['name']}/portforward"
        return self._host.websocket(path, {"ports": str(PORT)}, _PROTOCOL)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._forward(reader, writer))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    async def _forward(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """A failure closes the connection, and its client tries again."""
        with contextlib.closing(writer), contextlib.suppress(CommandError):
            async with await self._websocket() as socket:
                sending = asyncio.create_task(_send(reader, socket))
                try:
                    await _receive(socket, writer)
                finally:
                    sending.cancel()


async def _send(reader: asyncio.StreamReader, socket: aiohttp.ClientWebSocketResponse) -> None:
    with contextlib.suppress(OSError):
        while data := await reader.read(_PIECE_BYTES):
            await socket.send_bytes(_DATA + data)
    await socket.close()


async def _receive(socket: aiohttp.ClientWebSocketResponse, writer: asyncio.StreamWriter) -> None:
    opened = set()
    async for message in socket:
        if message.type is not aiohttp.WSMsgType.BINARY:
            return
        channel, data = message.data[:1], message.data[1:]
        if channel not in opened:
            opened.add(channel)
        elif channel == _DATA:
            writer.write(data)
            await writer.drain()
        else:
            return


def _is_ready(pod: Json) -> bool:
    conditions = elements(child(pod, "status"), "conditions")
    is_ready = any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)
    return is_ready and "deletionTimestamp" not in pod["metadata"]
