"""The traffic of Karmada's controllers to a fleet of members, in real time."""

import json
import time
from dataclasses import dataclass, field

import trio
from jh2 import events
from jh2.connection import H2Connection

from benchmarks import members
from benchmarks.proxies import fleet_prefixes
from benchmarks.stage import HEADERS, Subject
from benchmarks.work import Sample, Work, resident_bytes
from gateway.bench.connection import Connection, Destination
from gateway.bench.cpu import CpuMeter
from gateway.bench.failures import FAILURES, Failure, cause_of
from gateway.bench.http import UNCHECKED_HTTP2
from gateway.bench.plan import Mode, Offer, Plan
from gateway.bench.worker import find_destination
from gateway.errors import CommandError

MEMBERS = 100
POLL_SECONDS = 10
WATCH_SECONDS = 32  # after which Karmada renews a watch
MEASURED_SECONDS = 30  # three polls, and one lifetime of the gateway's discovery cache

_EVENTS_PER_WATCH = {members.WATCH_PATH: 32, members.NODES_PATH: 3}
_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v={};as=APIGroupDiscoveryList"
_DISCOVERY = ",".join([_AGGREGATED.format("v2"), _AGGREGATED.format("v2beta1"), "application/json"])


@dataclass(frozen=True)
class Controllers(Work):
    """Readings: `cpu` in millicores, `memory` in MB, and `requests` a second at the members."""

    max_rounds = 1
    simultaneous = True

    def measure(self, subject: Subject, seconds: float) -> Sample:
        try:
            return trio.run(self._run, subject)
        except* FAILURES as errors:
            error: BaseException = errors
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            raise CommandError(f"a controller's request failed: {cause_of(error)}") from None

    async def _run(self, subject: Subject) -> Sample:
        assert subject.pid
        assert subject.member_log
        offer = Offer(ca_file=subject.ca_file, alpn=("h2",))
        destination, _ = await find_destination(
            Plan(subject.target("/"), Mode.KEEPALIVE, offer, count=1)
        )
        prefixes = fleet_prefixes(subject.setup)
        async with trio.open_nursery() as nursery:
            for prefix in prefixes:  # spread over one interval, which also warms the proxy up
                nursery.start_soon(_control_member, destination, prefix)
                await trio.sleep(POLL_SECONDS / len(prefixes))
            await trio.sleep(1)
            requests_before = subject.member_log.read_bytes().count(b"\n")
            meter, started = CpuMeter(subject.pid), time.monotonic()
            await trio.sleep(MEASURED_SECONDS)
            cpu, elapsed = meter.seconds(), time.monotonic() - started
            requests = subject.member_log.read_bytes().count(b"\n") - requests_before
            memory = resident_bytes(subject.pid)
            nursery.cancel_scope.cancel()
        if cpu is None:
            raise CommandError("a process of the proxy ended")
        readings = {"cpu": cpu / elapsed * 1e3, "memory": memory / 1e6}
        return Sample(readings["cpu"], readings=readings | {"requests": requests / elapsed})


async def _control_member(destination: Destination, prefix: str) -> None:
    with Connection(destination) as connection:
        await connection.open()
        client = _Client(connection, prefix)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(client.read_responses)
            for path, count in _EVENTS_PER_WATCH.items():
                nursery.start_soon(_watch, client, path, count)
            while True:
                next_poll = trio.current_time() + POLL_SECONDS
                with trio.fail_after(POLL_SECONDS):
                    await _poll(client)
                await trio.sleep_until(next_poll)


async def _poll(client: "_Client") -> None:
    """As client-go does: each group version is fetched only if the index is not aggregated."""
    await client.get(["/readyz"])
    await client.get(["/version"])
    for index in ("/api", "/apis"):
        [body] = await client.get([index], _DISCOVERY)
        await client.get(members.listed_versions(json.loads(body)))


async def _watch(client: "_Client", path: str, count: int) -> None:
    target = f"{path}?watch=true&events={count}&interval={WATCH_SECONDS / count:.2f}"
    while True:
        with trio.fail_after(WATCH_SECONDS + 5):
            [body] = await client.get([target])
        if body.count(b"\n") != count:
            raise Failure("a watch lost events")


@dataclass
class _Response:
    status: bytes = b""
    body: bytes = b""
    ended: trio.Event = field(default_factory=trio.Event)


class _Client:
    """GET requests for one member, over one HTTP/2 connection."""

    def __init__(self, connection: Connection, prefix: str) -> None:
        self._connection = connection
        self._prefix = prefix
        self._h2 = H2Connection(UNCHECKED_HTTP2)
        self._h2.initiate_connection()
        self._responses: dict[int, _Response] = {}
        self._sending = trio.Lock()

    async def get(self, paths: list[str], accept: str = "application/json") -> list[bytes]:
        """Requests all of these at once, and returns their bodies."""
        common = [(":method", "GET"), (":scheme", "https"), (":authority", "localhost")]
        headers = [("authorization", HEADERS["Authorization"]), ("accept", accept)]
        responses = [_Response() for _ in paths]
        for path, response in zip(paths, responses, strict=True):
            stream = self._h2.get_next_available_stream_id()
            self._responses[stream] = response
            fields = [*common, (":path", self._prefix + path), *headers]
            self._h2.send_headers(stream, fields, end_stream=True)
        await self._flush()
        for path, response in zip(paths, responses, strict=True):
            await response.ended.wait()
            if response.status != b"200":
                raise Failure(f"HTTP {response.status.decode()} for {path}")
        return [response.body for response in responses]

    async def read_responses(self) -> None:
        while data := await self._connection.receive():
            for event in self._h2.receive_data(data):
                if isinstance(event, events.ResponseReceived):
                    self._responses[event.stream_id].status = dict(event.headers)[b":status"]
                elif isinstance(event, events.DataReceived):
                    self._responses[event.stream_id].body += event.data
                    size = event.flow_controlled_length
                    self._h2.acknowledge_received_data(size, event.stream_id)
                elif isinstance(event, events.StreamEnded):
                    self._responses.pop(event.stream_id).ended.set()
                elif isinstance(event, events.StreamReset):
                    raise Failure("a stream was reset")
            await self._flush()
        raise Failure("the proxy closed a connection")

    async def _flush(self) -> None:
        async with self._sending:
            if data := self._h2.data_to_send():
                await self._connection.send(bytes(data))
