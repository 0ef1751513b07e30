"""A worker's requests to the parent for an exec plug-in's answer."""

import asyncio
import socket

import pytest

from gateway.credentials.plugins import PluginError
from gateway.runtime.plugin_channel import RemotePlugins, answer_worker


class BrokenSource:
    async def get(self, credential):
        raise RuntimeError


def test_a_worker_gets_an_answer_even_if_the_parent_raises():
    async def ask():
        ours, theirs = socket.socketpair()
        parent = asyncio.create_task(answer_worker(ours, BrokenSource()))
        plugins = await RemotePlugins.over(theirs)
        with pytest.raises(PluginError, match="an internal error"):
            async with asyncio.timeout(10):
                await plugins.get("a credential")
        plugins._channel.close()
        await parent

    asyncio.run(ask())
