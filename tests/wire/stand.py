"""The data path in a thread of the test's process, which starts in milliseconds."""

import asyncio
import contextlib
import json
import os
import threading
import time
from unittest import mock

import uvloop

from gateway.config.files import Files
from gateway.kube.discovery import SchemaChanges
from gateway.plan.load import load_file
from gateway.runtime.host import bind
from gateway.runtime.planner import Planner
from gateway.runtime.worker import Worker
from tests.lab.processes import eventually
from tests.wire.http2_peer import Http2Peer
from tests.wire.peers import TIMEOUT, connect


def timeouts_held():
    """In this block no request or caller times out, however long the block takes."""
    return mock.patch("gateway.net.timing.monotonic", return_value=time.monotonic())


def wait_for_log(logged, event):
    """The entries of this event, once there is one. A peer may hear of it before the log does."""
    return eventually(lambda: [each for each in logged if each["event"] == event], what=event)


class Stand:
    def __init__(self, folder, config, engine="openssl"):
        self._engine = engine
        self.folder = folder
        self.ca_file = folder / "state" / "ca.crt"
        self.errors = []  # that escaped to the event loop
        self._wires = []
        self._files = Files()
        self._planner = Planner(self._files)
        plan = self._plan(config)
        sockets = [bind(each.address, "")[0] for each in plan.config.listeners]
        self.ports = [sock.getsockname()[1] for sock in sockets]
        self._loop = uvloop.new_event_loop()
        self._loop.set_exception_handler(self._note_error)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._changes = SchemaChanges.create()
        self._worker = self._call(Worker, plan, self._changes, plan.config.workers)
        self._begin(self._worker.listen(sockets)).result(TIMEOUT)

    def _note_error(self, _, context):
        if context.get("exception") is not ConnectionResetError:  # as in gateway.log
            self.errors.append(context)

    def _plan(self, config):
        listeners = [{"address": "127.0.0.1:0", **each} for each in config.get("listeners", [{}])]
        listeners = [
            {**each, "tls": {"engine": self._engine, **each.get("tls", {})}} for each in listeners
        ]
        config = {"stateDir": "state", **config, "listeners": listeners}
        path = self.folder / "config.json"
        path.write_text(json.dumps(config, default=os.fspath))
        settings = load_file(path, self._files).config
        return self._planner.plan(settings, self._planner.authority(settings), [], {})

    def _begin(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    def _call(self, function, *args):
        async def call():
            return function(*args)

        return self._begin(call()).result(TIMEOUT)

    def reload(self, **config):
        self._call(self._worker.apply, self._plan(config))

    def drain(self):
        """Returns once draining has begun, with a future for its end."""
        draining = self._begin(self._worker.drain())
        self._call(lambda: None)
        return draining

    def report(self):
        return self._call(self._worker.report)

    @contextlib.contextmanager
    def frozen(self):
        """Holds the gateway's loop still, so that it finds all that happens meanwhile at once."""
        stopped, thaw = threading.Event(), threading.Event()
        self._loop.call_soon_threadsafe(lambda: (stopped.set(), thaw.wait(TIMEOUT)))
        stopped.wait(TIMEOUT)
        try:
            yield
        finally:
            thaw.set()

    def interrupted_at(self, cluster="m"):
        return self._call(self._worker._state.routes.clusters[cluster].member.interrupted_at)

    def set_memory_limit(self, limit):
        """To any size, even one that the config would refuse."""
        self._call(self._worker._state.budget.set_limit, limit)

    def set_descriptor_limit(self, limit):
        """For connections to members."""
        self._call(self._worker._dial_context.descriptors.set_limit, limit, 1)

    def connect(self, listener=0, ca_file=None, **tls):
        tls.setdefault("lowest", "1.3" if tls.get("highest", "1.3") == "1.3" else "1.0")
        self._wires.append(connect(self.ports[listener], ca_file or self.ca_file, **tls))
        return self._wires[-1]

    def connect_h2(self, settings=None, **tls):
        return Http2Peer(self.connect(alpn=["h2"], **tls), settings=settings)

    def ask(self, target="/clusters/m/x", *headers, method="GET", **tls):
        caller = self.connect(**tls)
        try:
            return caller.ask(method, target, *headers)
        finally:
            caller.close()

    def stop(self):
        for wire in self._wires:
            wire.drop()
        self._begin(self._finish()).result(TIMEOUT + 10)
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        self._changes.close()

    async def _finish(self):
        await self._worker.drain()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        for _ in range(500):  # closed connections take a moment to say so
            if not (memory := self._worker.report().memory).used:
                return
            await asyncio.sleep(0.01)
        self.errors.append(f"still charged after the drain: {memory}")
