"""The admin port's routes."""

import asyncio
import contextlib
import ipaddress
import json
import socket
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import orjson
from aiohttp import web
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.metrics_core import Metric

from gateway.admin import page
from gateway.admin.collector import Collector
from gateway.admin.status import Status
from gateway.admin.summary import Summary
from gateway.admin.view import GatewayView
from gateway.config.values import is_ip
from gateway.tasks import supervise
from gateway.text import printable

MAX_CONNECTIONS = 32  # within the descriptors that the data path leaves spare
MAX_STATUS_REQUESTS = 16

_STATUS_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": page.CONTENT_SECURITY_POLICY,
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@dataclass
class _Collected:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


class _Routes:
    def __init__(self, view: GatewayView, collector: Collector, *, on_loopback: bool) -> None:
        self._view = view
        self._collector = collector
        self._on_loopback = on_loopback
        self._status_requests = asyncio.Semaphore(MAX_STATUS_REQUESTS)
        # A single worker shares this loop, and writing out a thousand clusters would stall it.
        self.writer = ThreadPoolExecutor(1, "admin")

    async def livez(self, _: web.Request) -> web.Response:
        """It runs on the loop of a single worker, so it does not answer if that one is stuck."""
        if self._view.stuck_workers():
            return web.Response(text="a worker is frozen and has not ended yet\n", status=503)
        return web.Response(text="ok\n")

    async def readyz(self, _: web.Request) -> web.Response:
        reasons = self._view.unready()
        text = "".join(f"{printable(reason)}\n" for reason in reasons or ["ok"])
        return web.Response(text=text, status=503 if reasons else 200)

    async def metrics(self, _: web.Request) -> web.Response:
        collected = _Collected(await self._collector.metrics())
        body = await asyncio.wrap_future(self.writer.submit(generate_latest, collected))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def status(self, request: web.Request) -> web.Response:
        return await self._show(request, _as_json, "application/json")

    async def page(self, request: web.Request) -> web.Response:
        return await self._show(request, _as_page, "text/html; charset=utf-8")

    async def _show(
        self, request: web.Request, write: Callable[[Status], bytes], content_type: str
    ) -> web.Response:
        if self._on_loopback and not self._is_our_name(request.host):
            # Any web page can point a name of its own at loopback, and then read from it.
            text = "this port is on loopback; reach it as localhost or by its address\n"
            return web.Response(text=text, status=403)
        if self._status_requests.locked():
            text = "too many requests for the status; try again\n"
            return web.Response(text=text, status=429, headers={"Retry-After": "1"})
        async with self._status_requests:
            status = await self._collector.status()
            body = await asyncio.wrap_future(self.writer.submit(write, status))
        return web.Response(body=body, headers={"Content-Type": content_type, **_STATUS_HEADERS})

    def _is_our_name(self, authority: str) -> bool:
        has_port = ":" in authority and not authority.endswith("]")
        host = (authority.rpartition(":")[0] if has_port else authority).strip("[]").lower()
        return is_ip(host) or host in ("localhost", self._view.plan.config.admin.address.host)


def _as_json(status: Status) -> bytes:
    try:
        return orjson.dumps(status)
    except TypeError:  # a file name that is not UTF-8
        return json.dumps(status).encode()


def _as_page(status: Status) -> bytes:
    return page.render(Summary(status)).encode()


def _bounded(runner: web.AppRunner) -> Callable[[], asyncio.Protocol]:
    """Closes the oldest connection when full, so that idle ones cannot block a liveness probe."""

    def accept() -> asyncio.Protocol:
        assert runner.server
        transports = [each.transport for each in runner.server.connections if each.transport]
        for transport in transports[: 1 - MAX_CONNECTIONS]:
            transport.abort()
        return runner.server()

    return accept


@contextlib.asynccontextmanager
async def serve_admin(view: GatewayView, sock: socket.socket) -> AsyncIterator[None]:
    collector = Collector(view)
    on_loopback = ipaddress.ip_address(sock.getsockname()[0]).is_loopback
    routes = _Routes(view, collector, on_loopback=on_loopback)
    app = web.Application()
    app.router.add_get("/livez", routes.livez)
    app.router.add_get("/readyz", routes.readyz)
    app.router.add_get("/metrics", routes.metrics)
    app.router.add_get("/status", routes.status)
    app.router.add_get("/", routes.page)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1, handler_cancellation=True)
    await runner.setup()
    listening = await asyncio.get_running_loop().create_server(_bounded(runner), sock=sock)
    following = supervise("certificates", collector.follow_certificates)
    try:
        yield
    finally:
        listening.close()
        following.cancel()
        await runner.cleanup()
        await collector.probes.close()
        routes.writer.shutdown(wait=False, cancel_futures=True)
