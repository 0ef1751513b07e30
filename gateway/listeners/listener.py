"""A listening socket, and what its mode makes of each connection."""

import asyncio

import structlog

from gateway.listeners.caller import HttpCaller
from gateway.listeners.connect import accept_connect
from gateway.listeners.contexts import Contexts
from gateway.listeners.pending import PendingConnection
from gateway.listeners.stream import accept_stream
from gateway.listeners.transparent import accept_transparent
from gateway.proxy.state import WorkerState

log = structlog.get_logger()

_ACCEPTORS = {"connect": accept_connect, "transparent": accept_transparent, "stream": accept_stream}


class Listener:
    def __init__(self, state: WorkerState, contexts: Contexts) -> None:
        self.contexts = contexts  # a reload replaces them
        self._state = state

    def accept(self) -> asyncio.Protocol:
        contexts = self.contexts
        plan = contexts.plan
        if not plan.certificates:
            return PendingConnection(self._state, lambda: self.contexts, _refuse)
        if plan.settings.mode == "reverse":
            return HttpCaller(self._state, plan, contexts.default)
        return PendingConnection(self._state, lambda: self.contexts, _ACCEPTORS[plan.settings.mode])


async def _refuse(pending: PendingConnection) -> None:
    plan = pending.contexts.plan
    reason = f"there is no usable certificate: {'; '.join(plan.faults)}"
    log.warning("connection refused", listener=str(plan.settings.address), reason=reason)
