"""A listening socket, and what its mode makes of each connection."""

import asyncio

import structlog

from gateway.proxy.caller import HttpCaller
from gateway.proxy.connect import greet_connect
from gateway.proxy.contexts import Contexts
from gateway.proxy.doorway import Doorway
from gateway.proxy.shared import Shared
from gateway.proxy.stream import greet_stream
from gateway.proxy.transparent import greet_transparent

log = structlog.get_logger()

_GREETINGS = {"connect": greet_connect, "transparent": greet_transparent, "stream": greet_stream}


class Listener:
    def __init__(self, shared: Shared, contexts: Contexts) -> None:
        self.contexts = contexts  # a reload replaces them
        self._shared = shared

    def accept(self) -> asyncio.Protocol:
        contexts = self.contexts
        plan = contexts.plan
        if not plan.certificates:
            return Doorway(self._shared, contexts, _turn_away)
        if plan.settings.mode == "reverse":
            return HttpCaller(self._shared, plan, contexts.default)
        return Doorway(self._shared, contexts, _GREETINGS[plan.settings.mode])


async def _turn_away(door: Doorway) -> None:
    plan = door.contexts.plan
    reason = f"there is no usable certificate: {'; '.join(plan.faults)}"
    log.warning("connection refused", listener=str(plan.settings.address), reason=reason)
