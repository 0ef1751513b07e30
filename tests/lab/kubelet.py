"""A stand-in for an old kubelet, which a real API server reaches for logs, exec and the rest.

It speaks SPDY and WebSocket v4, and refuses every newer WebSocket protocol. Commands run on this
machine, so it serves only a client with a certificate from the API server's authority.
"""

import asyncio
import contextlib
import http.client
import io
import itertools
import json
import ssl
import threading
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from tests.lab import spdy, websocket

PIECE = 32 * 1024
STREAM_OPTIONS = {"input": "stdin", "output": "stdout", "error": "stderr"}


@dataclass
class Pod:
    """The test's side of a pod."""

    name: str
    namespace: str
    folder: Path  # where its commands run
    command: list  # what attach talks to
    ports: dict  # the pod's port -> a port on loopback
    log: list = field(default_factory=list)  # append a line and followers get it
    finished: bool = False  # set it and followed logs end
    clients: int = 0  # connections from the API server that are open now
    upgrades: list = field(default_factory=list)  # (Upgrade header, our status), in order


@dataclass
class Request:
    pod: Pod
    query: dict
    headers: http.client.HTTPMessage
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    @property
    def wants_websocket(self):
        return self.headers["Upgrade"].lower() == "websocket"

    def reply(self, status, headers):
        lines = [f"HTTP/1.1 {status} {http.client.responses[status]}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        self.writer.write("\r\n".join([*lines, "", ""]).encode())
        if upgrade := self.headers["Upgrade"]:
            self.pod.upgrades.append((upgrade, status))

    def switch_to_spdy(self, protocol):
        upgrade = {"Connection": "Upgrade", "Upgrade": "SPDY/3.1"}
        self.reply(101, upgrade | {"X-Stream-Protocol-Version": protocol})
        return spdy.Session(self.reader, self.writer)

    def switch_to_websocket(self):
        headers = {
            "Connection": "Upgrade",
            "Upgrade": "websocket",
            "Sec-WebSocket-Accept": websocket.accept_key(self.headers["Sec-WebSocket-Key"]),
            "Sec-WebSocket-Protocol": websocket.PROTOCOL,
        }
        self.reply(101, headers)
        return websocket.Session(self.reader, self.writer)

    def refuse(self):
        """With no Content-Length, so that the body ends at the close."""
        self.reply(403, {})


class Kubelet:
    """Registers a node with the API server. Use it in a `with` block."""

    def __init__(self, folder, api_server):
        self._folder = folder
        self._api_server = api_server
        self._pods = {}
        self._numbers = itertools.count()
        self._listening = threading.Event()
        self._thread = threading.Thread(target=lambda: asyncio.run(self._serve()), daemon=True)

    def __enter__(self):
        self._thread.start()
        assert self._listening.wait(30), "the kubelet did not start"
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.port}},
        }
        node = {"metadata": {"generateName": "node-"}, "status": status}
        self.node = self._api_server.create("/api/v1/nodes", node)["metadata"]["name"]
        self.namespace = self._api_server.new_namespace()
        return self

    def __exit__(self, *_):
        self._loop.call_soon_threadsafe(self._stopping.set)
        self._thread.join(30)
        if self._api_server.running:
            self._api_server.request("DELETE", f"/api/v1/nodes/{self.node}")

    def new_pod(self, *, command=("cat",), ports=None, template=None):
        name = f"pod-{next(self._numbers)}"
        pod = Pod(name, self.namespace, self._folder / name, list(command), ports or {})
        pod.folder.mkdir(parents=True)
        self._pods[name] = pod
        path = f"/api/v1/namespaces/{self.namespace}/pods"
        containers = [{"name": "main", "image": "stand-in", "stdin": True}]
        template = template or {"metadata": {}, "spec": {"containers": containers}}
        metadata = template["metadata"] | {"name": name}
        spec = template["spec"] | {"nodeName": self.node}
        created = self._api_server.create(path, {"metadata": metadata, "spec": spec})
        created["status"]["phase"] = "Running"
        reply = self._api_server.request("PUT", f"{path}/{name}/status", created)
        assert reply.status == 200, reply.text
        return pod

    async def _serve(self):
        self._loop, self._stopping = asyncio.get_running_loop(), asyncio.Event()
        serving = self._api_server.authority.issue("kubelet")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(serving.cert_file, serving.key_file)
        context.load_verify_locations(self._api_server.ca_file)
        context.verify_mode = ssl.CERT_REQUIRED
        server = await asyncio.start_server(self._handle, "127.0.0.1", 0, ssl=context)
        self.port = server.sockets[0].getsockname()[1]
        self._listening.set()
        await self._stopping.wait()
        server.close()

    async def _handle(self, reader, writer):
        hung_up = contextlib.suppress(ConnectionError, asyncio.IncompleteReadError)
        with contextlib.closing(writer), hung_up:
            head = io.BytesIO(await reader.readuntil(b"\r\n\r\n"))
            target = urlsplit(head.readline().split()[1].decode())
            _, action, _namespace, name, *_ = target.path.split("/")
            pod, query = self._pods[name], parse_qs(target.query)
            pod.clients += 1
            try:
                headers = http.client.parse_headers(head)
                await ACTIONS[action](Request(pod, query, headers, reader, writer))
            finally:
                pod.clients -= 1


async def _logs(request):
    pod, sent = request.pod, 0
    request.reply(200, {"Transfer-Encoding": "chunked", "Connection": "close"})
    while not request.reader.at_eof():
        is_last_round = pod.finished or "follow" not in request.query
        for line in pod.log[sent:]:
            data = f"{line}\n".encode()
            request.writer.write(b"%x\r\n%s\r\n" % (len(data), data))
            sent += 1
        if is_last_round:
            request.writer.write(b"0\r\n\r\n")
            return
        await asyncio.sleep(0.02)


async def _exec_or_attach(request):
    command = request.query.get("command", request.pod.command)
    wanted = {"error"} | {name for key, name in STREAM_OPTIONS.items() if key in request.query}

    async def over_spdy():
        streams = [await session.accept() for _ in wanted]
        await _run(command, request.pod, {each.headers["streamtype"]: each for each in streams})

    if not request.wants_websocket:
        session = request.switch_to_spdy("v4.channel.k8s.io")
        await _until_hang_up(session, over_spdy())
    elif websocket.PROTOCOL in request.headers["Sec-WebSocket-Protocol"]:
        session = request.switch_to_websocket()
        streams = {name: session.channels[name] for name in wanted}
        await _until_hang_up(session, _run(command, request.pod, streams))
    else:
        request.refuse()


async def _port_forward(request):
    if request.wants_websocket:
        await _port_forward_over_websocket(request)
        return
    session = request.switch_to_spdy("portforward.k8s.io")

    async def accept_connections():
        pairs = {}
        async with asyncio.TaskGroup() as tasks:
            while stream := await session.accept():
                pair = pairs.setdefault(stream.headers["requestid"], {})
                pair[stream.headers["streamtype"]] = stream
                if len(pair) == 2:
                    port = request.pod.ports[int(stream.headers["port"])]
                    tasks.create_task(_forward(port, **pair))

    await _until_hang_up(session, accept_connections())


async def _port_forward_over_websocket(request):
    """One connection to one port, on channels 0 and 1. Each begins with the port's number."""
    if websocket.PROTOCOL not in request.headers["Sec-WebSocket-Protocol"]:
        request.refuse()
        return
    session, port = request.switch_to_websocket(), int(request.query["port"][0])
    data, error, _, last = session.channels.values()
    for channel in (data, error):
        await channel.write(port.to_bytes(2, "little"))
    await _until_hang_up(session, _forward(request.pod.ports[port], data, last))


ACTIONS = {
    "containerLogs": _logs,
    "exec": _exec_or_attach,
    "attach": _exec_or_attach,
    "portForward": _port_forward,
}


async def _until_hang_up(session, work):
    task = asyncio.create_task(work)
    try:
        await session.run()
    finally:
        task.cancel()
        await asyncio.wait([task])


async def _run(command, pod, streams):
    pipes = {
        name: asyncio.subprocess.PIPE if name in streams else asyncio.subprocess.DEVNULL
        for name in STREAM_OPTIONS.values()
    }
    process = await asyncio.create_subprocess_exec(*command, cwd=pod.folder, **pipes)
    feeding = process.stdin and asyncio.create_task(_feed(streams["stdin"], process.stdin))
    try:
        outputs = streams.keys() & {"stdout", "stderr"}
        await asyncio.gather(*(_relay(getattr(process, name), streams[name]) for name in outputs))
        await streams["error"].write(json.dumps(_exit_status(await process.wait())).encode())
        await streams["error"].close()
    finally:
        if feeding:
            feeding.cancel()
        if process.returncode is None:
            process.kill()
            await process.wait()


def _exit_status(code):
    if code == 0:
        return {"status": "Success"}
    causes = [{"reason": "ExitCode", "message": str(code)}]
    return {"status": "Failure", "reason": "NonZeroExitCode", "details": {"causes": causes}}


async def _forward(port, data, error):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    with contextlib.closing(writer):
        await asyncio.gather(_feed(data, writer), _relay(reader, data))
    await error.close()


async def _feed(stream, writer):
    with contextlib.suppress(OSError):  # the far end may stop reading first
        while data := await stream.read():
            writer.write(data)
            await writer.drain()
        writer.write_eof()


async def _relay(reader, stream):
    while data := await reader.read(PIECE):
        await stream.write(data)
    await stream.close()
