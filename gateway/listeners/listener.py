"""A listening socket, and what its mode makes of each connection."""

import asyncio

import structlog

from gateway.listeners.caller import HttpCaller
from gateway.listeners.connect import greet_connect
from gateway.listeners.contexts import Contexts
from gateway.listeners.pending import Doorway
from gateway.listeners.stream import greet_stream
from gateway.listeners.transparent import greet_transparent
from gateway.proxy.state import Shared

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
