"""Mode connect: an HTTP proxy that opens tunnels only to members, and ends the TLS inside them."""

import asyncio
from http import HTTPStatus

import httptools
import structlog

from gateway.config.values import parse_address
from gateway.http.connection import bad_request
from gateway.http.failures import Cause, Failure
from gateway.http.http1.wire import encode_fields
from gateway.kube.api.status import status_response
from gateway.listeners.pending import PendingConnection
from gateway.proxy.routes import Site
from gateway.text import join_address

log = structlog.get_logger()

MAX_HEAD_BYTES = 32 * 1024


async def accept_connect(pending: PendingConnection) -> None:
    try:
        async with asyncio.timeout(pending.state.handshake_timeout):
            site = await _read_request(pending)
        if not pending.state.routes.knows(site):
            pending.state.routes.check_synced(join_address(*site))
            what = f"{join_address(*site)} is no member's server, and this is not an open proxy"
            raise Failure(
                f"{what}; add the cluster, or list it in NO_PROXY", 403, cause=Cause.NOT_MEMBER
            )
    except Failure as failure:
        _refuse(pending, failure)
        return
    # Nothing may follow this head: Go's client would take it for the start of TLS.
    pending.transport.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
    pending.serve_as(site)


class _Head:
    target = b""
    complete = False

    def on_url(self, part: bytes) -> None:
        self.target += part

    def on_headers_complete(self) -> None:
        self.complete = True


async def _read_request(pending: PendingConnection) -> Site:
    head, size = _Head(), 0
    parser = httptools.HttpRequestParser(head)
    while not head.complete:
        if not pending.received:
            await pending.more()
        data, pending.received = pending.received, b""
        size += len(data)
        try:
            parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            pending.received = data[upgrade.args[0] :]
        except httptools.HttpParserError:
            raise bad_request("this listener takes CONNECT, on an http:// proxy URL") from None
        if size > MAX_HEAD_BYTES:
            raise Failure("the CONNECT request is over 32 KiB", 431, cause=Cause.TOO_LARGE)
    if parser.get_method() != b"CONNECT":
        raise Failure("this listener takes only CONNECT", 405, cause=Cause.BAD_REQUEST)
    try:
        address = parse_address(head.target.decode("ascii"))
    except ValueError:
        raise bad_request("CONNECT needs host:port") from None
    return address.host, address.port


def _refuse(pending: PendingConnection, failure: Failure) -> None:
    pending.state.counters.failures["", failure.cause] += 1
    log.warning("tunnel refused", cause=failure.cause, reason=failure.message)
    response = status_response(failure.status, f"skewgate: {failure.message}")
    line = f"HTTP/1.1 {response.status} {HTTPStatus(response.status).phrase}\r\n".encode()
    fields = encode_fields([*response.headers, (b"Connection", b"close")])
    if not pending.lost:
        pending.transport.write(b"".join((line, fields, b"\r\n", response.body)))
