"""Mode transparent: connections that netfilter or a host alias has led here.

One that was meant for a member is served as that member. Any other goes on to where it was
going, byte for byte, with its TLS intact.
"""

import asyncio
import contextlib
import os
import socket
import struct
from functools import partial

import structlog

from gateway.listeners.pending import PendingConnection
from gateway.listeners.relay import RelayEnd
from gateway.net.sockets import HalfOpen, watch_for_silence
from gateway.proxy.routes import Site
from gateway.text import join_address

log = structlog.get_logger()

SO_ORIGINAL_DST = 80  # for IPv4 and IPv6 alike
CONNECT_SECONDS = 30
HELLO_SECONDS = 1  # in some protocols the server speaks first

_own_ports: set[int] = set()


async def accept_transparent(pending: PendingConnection) -> None:
    destination = _original_destination(pending.transport)
    routes = pending.state.routes
    if destination is None:  # through a host alias, so only the name can say which member
        hello = await pending.hello()
        name, port = hello.server_name if hello else "", pending.contexts.plan.settings.address.port
        site = (name, port) if routes.knows((name, port)) else routes.site_named(name)
        if site:
            pending.serve_as(site)
        else:
            reason = "it was not redirected, and its SNI is no member's name; check hostAliases"
            log.warning("connection refused", server_name=name[:256], reason=reason)
        return

    hello = None
    if routes.knows(destination):
        hello = await pending.hello()
    elif destination[1] in routes.ports:
        with contextlib.suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(HELLO_SECONDS):
                hello = await pending.hello()
    # A name says more than an address, which a member may share with other services.
    site = (hello.server_name or destination[0], destination[1]) if hello else None
    if site and pending.state.routes.knows(site):
        pending.serve_as(site)
    else:
        await _forward(pending, destination)


def _original_destination(transport: asyncio.Transport) -> Site | None:
    """Where the connection was going before a redirect, if it was redirected."""
    sock = transport.get_extra_info("socket")
    host, port = transport.get_extra_info("sockname")[:2]
    local = (host.removeprefix("::ffff:"), port)
    try:
        if ":" in local[0]:
            raw = sock.getsockopt(socket.IPPROTO_IPV6, SO_ORIGINAL_DST, 28)
            host = socket.inet_ntop(socket.AF_INET6, raw[8:24])
        else:
            raw = sock.getsockopt(socket.IPPROTO_IP, SO_ORIGINAL_DST, 16)
            host = socket.inet_ntop(socket.AF_INET, raw[4:8])
    except OSError:
        return None
    original = (host, int.from_bytes(raw[2:4]))
    return None if original == local else original


async def _forward(pending: PendingConnection, destination: Site) -> None:
    if pending.lost or pending.transport.is_closing():
        return
    pending.is_stranger = False  # it is another program of this pod
    if pending.transport.get_extra_info("peername")[1] in _own_ports:
        reason = "the redirect catches the gateway's own traffic; exempt the gateway's user id"
        log.error("connection refused", reason=reason)
        _reset(pending.transport)
        return
    loop = asyncio.get_running_loop()
    family = socket.AF_INET6 if ":" in destination[0] else socket.AF_INET
    with contextlib.ExitStack() as stack:
        try:
            sock = stack.enter_context(socket.socket(family))
            sock.setblocking(False)
            sock.bind(("", 0))
            _own_ports.add(port := sock.getsockname()[1])
            stack.callback(_own_ports.discard, port)
            watch_for_silence(sock, CONNECT_SECONDS)
            async with asyncio.timeout(CONNECT_SECONDS):
                await loop.sock_connect(sock, destination)
            _, far = await loop.create_connection(HalfOpen, sock=sock)
        except OSError as error:
            where = join_address(*destination)
            reason = os.strerror(error.errno) if error.errno else "timed out"
            log.warning("cannot pass a connection on", destination=where, reason=reason)
            _reset(pending.transport)
            return
        stack.callback(far.transport.abort)
        account = pending.state.budget.shared
        ends = [
            RelayEnd(each.transport, partial(_reset, each.transport), account)
            for each in (pending, far)
        ]
        ends[0].join(ends[1])
        if not pending.transport.is_closing():
            pending.transport.resume_reading()
        pending.hand_over(ends[0])
        far.hand_over(ends[1])
        # The pod's other containers stop before the gateway, so this holds up no shutdown.
        await asyncio.wait([end.closed for end in ends])


def _reset(transport: asyncio.Transport) -> None:
    """Passes a refusal or a reset on as one. A plain close would look like a whole answer."""
    if not transport.is_closing():
        sock = transport.get_extra_info("socket")
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        transport.abort()
