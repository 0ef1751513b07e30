"""A listening socket, and what its mode makes of each connection."""

import asyncio
from functools import partial

import structlog

from gateway.listeners.balancer import accept_balanced
from gateway.listeners.caller import HttpCaller
from gateway.listeners.connect import accept_connect
from gateway.listeners.contexts import Contexts
from gateway.listeners.pending import Acceptor, PendingConnection
from gateway.listeners.stream import accept_stream
from gateway.listeners.transparent import accept_transparent
from gateway.proxy.state import WorkerState

log = structlog.get_logger()


class Listener:
    def __init__(self, state: WorkerState, contexts: Contexts) -> None:
        self.contexts = contexts  # a reload replaces them
        self._state = state

    def accept(self) -> asyncio.Protocol:
        contexts = self.contexts
        plan = contexts.plan
        if not plan.certificates:
            return PendingConnection(self._state, lambda: self.contexts, _refuse)
        mode, proxy_protocol = plan.settings.mode, plan.settings.proxy_protocol
        if mode == "reverse" and not proxy_protocol:
            return HttpCaller(self._state, plan, contexts.default)
        accept = _ACCEPTORS[mode]
        if proxy_protocol:
            accept = partial(accept_balanced, proxy_protocol, accept)
        return PendingConnection(self._state, lambda: self.contexts, accept)


async def _accept_reverse(pending: PendingConnection) -> None:
    pending.pass_to(HttpCaller(pending.state, pending.contexts.plan, pending.contexts.default))


async def _refuse(pending: PendingConnection) -> None:
    plan = pending.contexts.plan
    reason = f"there is no usable certificate: {'; '.join(plan.faults)}"
    log.warning("connection refused", listener=str(plan.settings.address), reason=reason)


_ACCEPTORS: dict[str, Acceptor] = {
    "reverse": _accept_reverse,
    "connect": accept_connect,
    "transparent": accept_transparent,
    "stream": accept_stream,
}
