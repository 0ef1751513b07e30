"""A listener behind a load balancer, which says in a PROXY header whose connection it passes on."""

import asyncio
from ipaddress import ip_address

import structlog

from gateway.config.schema import ProxyProtocol
from gateway.listeners.pending import Acceptor, PendingConnection
from gateway.net.proxy_protocol import parse_header, starts_header
from gateway.net.sockets import plain_address

log = structlog.get_logger()


async def accept_balanced(
    settings: ProxyProtocol, accept: Acceptor, pending: PendingConnection
) -> None:
    """The listed peers must send a header, and the others must not. Then `accept` goes on."""
    if not pending.address:  # it has left already
        return
    peer = ip_address(pending.address)
    is_balancer = any(peer in network for network in settings.balancers)
    try:
        async with asyncio.timeout(pending.state.handshake_timeout):
            await (_take_header(pending) if is_balancer else _expect_no_header(pending))
    except TimeoutError:
        if not is_balancer:
            raise
        _refuse(pending, "its PROXY header did not come within limits.handshakeTimeout")
    except ConnectionError:
        if pending.received:  # else it was a TCP probe
            _refuse(pending, "it closed the connection within a PROXY header")
    except ValueError as error:
        _refuse(pending, str(error))
    else:
        await accept(pending)


async def _take_header(pending: PendingConnection) -> None:
    try:
        while (header := parse_header(pending.received)) is None:
            await pending.more()
    except ValueError as error:
        fix = "have the balancer send one, or take its address out of proxyProtocol.from"
        raise ValueError(f"its PROXY header {error}; {fix}") from None
    pending.consume(header.size)
    if header.source:
        pending.address = plain_address(header.source)


async def _expect_no_header(pending: PendingConnection) -> None:
    while (has_header := starts_header(pending.received)) is None:
        await pending.more()
    if has_header:
        raise ValueError(
            "it sent a PROXY header; if it is a balancer, add it to proxyProtocol.from"
        )


def _refuse(pending: PendingConnection, reason: str) -> None:
    pending.state.counters.closed_connections["", "proxy_protocol"] += 1
    log.warning(
        "connection closed",
        listener=str(pending.contexts.plan.settings.address),
        caller=pending.address,
        cause="proxy_protocol",
        reason=reason,
    )
