"""The admin port's routes."""

import contextlib
import socket
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass

from aiohttp import web
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.metrics_core import Metric

from gateway.admin import metrics
from gateway.admin.view import View
from gateway.text import printable


@dataclass
class _Collected:
    families: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


@contextlib.asynccontextmanager
async def serve_admin(view: View, sock: socket.socket) -> AsyncIterator[None]:
    async def livez(_: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def readyz(_: web.Request) -> web.Response:
        reasons = view.unready()
        text = "".join(f"{printable(reason)}\n" for reason in reasons or ["ok"])
        return web.Response(text=text, status=503 if reasons else 200)

    async def scrape(_: web.Request) -> web.Response:
        body = generate_latest(_Collected(metrics.collect(view, await view.reports())))
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    app = web.Application()
    app.add_routes(
        [web.get("/livez", livez), web.get("/readyz", readyz), web.get("/metrics", scrape)]
    )
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, sock).start()
        yield
    finally:
        await runner.cleanup()
