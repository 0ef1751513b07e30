"""Exec plug-ins with several workers: the parent runs them, so each runs once for all."""

import asyncio
import contextlib
import socket
from typing import Any, Self

import structlog

from gateway.credentials.cache import CredentialSource
from gateway.credentials.credential import Credential
from gateway.credentials.plugins import PluginError
from gateway.runtime.channel import Channel
from gateway.tasks import spawn

log = structlog.get_logger()

_PARENT_GONE = "the process that runs plug-ins has ended; try again"


async def answer_worker(sock: socket.socket, source: CredentialSource) -> None:
    """The parent's end. It returns when the worker has gone."""
    channel = await Channel.over(sock)

    async def answer(credential: Credential) -> None:
        try:
            channel.send((credential, await source.get(credential)))
        except PluginError as error:
            channel.send((credential, str(error)))
        except Exception:  # a worker does not ask again until it has an answer
            log.exception("cannot run a plug-in for a worker")
            channel.send((credential, "an internal error; see the gateway's log"))

    with contextlib.closing(channel), contextlib.suppress(EOFError):
        while True:
            action, credential = await channel.receive()
            if action == "reject":
                source.reject(credential)
            else:
                spawn("credential for a worker", answer(credential))


class RemotePlugins:
    """A worker's end: the CredentialSource that asks the parent."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._asked: dict[Credential, asyncio.Future[Credential | str]] = {}
        self._reader = spawn("credentials from the parent", self._read())

    @classmethod
    async def over(cls, sock: socket.socket) -> Self:
        return cls(await Channel.over(sock))

    async def get(self, credential: Credential) -> Credential:
        if credential not in self._asked:
            self._asked[credential] = asyncio.Future()
            self._channel.send(("get", credential))
        answer = self._asked[credential]
        either: list[asyncio.Future[Any]] = [answer, self._reader]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        result = answer.result() if answer.done() else _PARENT_GONE
        if isinstance(result, str):
            raise PluginError(result)
        return result

    def reject(self, credential: Credential) -> None:
        self._channel.send(("reject", credential))

    async def _read(self) -> None:
        with contextlib.suppress(EOFError):
            while True:
                credential, result = await self._channel.receive()
                self._asked.pop(credential).set_result(result)
