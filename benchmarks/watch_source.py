"""Watch events over plain HTTP, for the member to serve: `python watch_source.py PORT`."""

import asyncio
import json
import sys

INTERVAL = 0.01
_POD = {"kind": "Pod", "apiVersion": "v1", "metadata": {"annotations": {"padding": "x" * 900}}}
EVENT = json.dumps({"type": "MODIFIED", "object": _POD}).encode() + b"\n"


def main() -> None:
    import uvloop
    from aiohttp import web

    async def watch(request: web.Request) -> web.StreamResponse:
        """Sends `events` events, `interval` apart. Then it ends, or with `idle` stays open."""
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        await response.prepare(request)
        for _ in range(int(request.query["events"])):
            await asyncio.sleep(float(request.query.get("interval", INTERVAL)))
            await response.write(EVENT)
        if "idle" in request.query:
            await asyncio.Event().wait()
        return response

    app = web.Application()
    app.router.add_get("/{path:.*}", watch)
    web.run_app(
        app,
        host="127.0.0.1",
        port=int(sys.argv[1]),
        backlog=4096,
        access_log=None,
        handler_cancellation=True,
        loop=uvloop.new_event_loop(),
    )


if __name__ == "__main__":
    main()
