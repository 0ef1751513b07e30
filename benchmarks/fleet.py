"""The traffic of Karmada's controllers to a fleet of members, in real time."""

import json
import random
import time
from dataclasses import dataclass, field

import trio
from jh2 import events
from jh2.connection import H2Connection
from jh2.errors import ErrorCodes

from benchmarks import members
from benchmarks.proxies import Setup, fleet_prefixes
from benchmarks.stage import HEADERS, Subject
from benchmarks.work import Sample, Work, resident_bytes
from gateway.bench.connection import Connection, LoadTarget
from gateway.bench.cpu import CpuMeter
from gateway.bench.failures import FAILURES, ServerFault, cause_of
from gateway.bench.http import UNCHECKED_HTTP2
from gateway.bench.plan import LoadPlan, Mode, TlsOffer
from gateway.bench.worker import find_destination
from gateway.errors import CommandError

MEMBERS = 100
POLL_SECONDS = 10
WATCH_SECONDS = 32  # after which Karmada drops a watch, and starts another
PERIOD_SECONDS = 30  # three polls, and one refresh of the gateway's discovery cache
PERIODS = 5

_EVENT_SECONDS = {members.WATCH_PATH: 1, members.NODES_PATH: 10}
_JSON = "application/json, */*"
_AGGREGATED = "application/json;g=apidiscovery.k8s.io;v={};as=APIGroupDiscoveryList"
_DISCOVERY = ",".join([_AGGREGATED.format("v2"), _AGGREGATED.format("v2beta1"), "application/json"])
_HEADERS = [
    ("authorization", HEADERS["Authorization"]),
    ("user-agent", "karmada-controller-manager/v0.0.0 (linux/amd64) kubernetes/$Format"),
    ("accept-encoding", "gzip"),
]


@dataclass(frozen=True)
class Controllers(Work):
    """Readings: `cpu` in millicores, `memory` in MB, and `requests` a second at the members."""

    max_rounds = 1
    simultaneous = True

    def measure_periods(self, subject: Subject) -> list[Sample]:
        try:
            return trio.run(self._run, subject)
        except* FAILURES as errors:
            error: BaseException = errors
            while isinstance(error, BaseExceptionGroup):
                error = error.exceptions[0]
            raise CommandError(f"a controller's request failed: {cause_of(error)}") from None

    async def _run(self, subject: Subject) -> list[Sample]:
        offer = TlsOffer(ca_file=subject.ca_file, alpn=("h2",))
        destination, _ = await find_destination(
            LoadPlan(subject.target("/"), Mode.KEEPALIVE, offer, count=1)
        )
        async with trio.open_nursery() as nursery:
            controllers = [
                _Controller(each, subject.setup) for each in fleet_prefixes(subject.setup)
            ]
            for controller in controllers:
                nursery.start_soon(controller.run, destination)
            for controller in controllers:  # the first poll opens connections and fills caches
                await controller.has_polled.wait()
            samples = [await _measure_period(subject) for _ in range(PERIODS)]
            nursery.cancel_scope.cancel()
        return samples


async def _measure_period(subject: Subject) -> Sample:
    assert subject.pid
    assert subject.member_log
    requests_before = subject.member_log.read_bytes().count(b"\n")
    meter, started = CpuMeter(subject.pid), time.monotonic()
    await trio.sleep(PERIOD_SECONDS / subject.setup.pace)
    cpu, elapsed = meter.seconds(), time.monotonic() - started
    requests = subject.member_log.read_bytes().count(b"\n") - requests_before
    if cpu is None:
        raise CommandError("a process of the proxy ended")
    readings = {"cpu": cpu / elapsed * 1e3, "memory": resident_bytes(subject.pid) / 1e6}
    return Sample(readings["cpu"], readings | {"requests": requests / elapsed})


class _Controller:
    """What Karmada's controllers ask of one member."""

    def __init__(self, prefix: str, setup: Setup) -> None:
        self.has_polled = trio.Event()
        self._prefix = prefix
        self._setup = setup
        # Members that kept step would share the proxy's wake-ups, and so cost it less.
        self._random = random.Random(prefix)

    async def run(self, destination: LoadTarget) -> None:
        await self._start_within(POLL_SECONDS)
        with Connection(destination) as connection:
            await connection.open()
            client = _Client(connection, self._prefix)
            async with trio.open_nursery() as nursery:
                nursery.start_soon(client.read_responses)
                for path, interval in _EVENT_SECONDS.items():
                    nursery.start_soon(self._watch, client, path, interval)
                while True:
                    next_poll = trio.current_time() + POLL_SECONDS / self._setup.pace
                    with trio.fail_after(WATCH_SECONDS):
                        await self._poll(client)
                    self.has_polled.set()
                    # Karmada waits from the end of a poll, so three never take less than a TTL.
                    await trio.sleep_until(next_poll + 0.1 / self._setup.pace)

    async def _start_within(self, seconds: float) -> None:
        await trio.sleep(self._random.uniform(0, seconds / self._setup.pace))

    async def _poll(self, client: "_Client") -> None:
        """As client-go does: each group version is fetched only if the index is not aggregated."""
        await client.get(["/readyz"])
        if not self._setup.polled:
            return
        await client.get(["/version"])
        bodies = []
        for path in ("/api", "/apis"):
            [index] = await client.get([path], _DISCOVERY)
            bodies += [index, *await client.get(members.listed_versions(json.loads(index)))]
        everything = b"".join(bodies)
        if not all(kind in everything for kind in (b'"Pod"', b'"Deployment"', b'"ClusterIssuer"')):
            raise ServerFault("discovery lacks a kind")

    async def _watch(self, client: "_Client", path: str, interval: int) -> None:
        await self._start_within(1)
        pace = self._setup.pace
        target = f"{path}?watch=true&events={2 * WATCH_SECONDS}&interval={interval / pace}"
        while True:
            events = await client.watch(target, WATCH_SECONDS / pace)
            if events.count(b"\n") < WATCH_SECONDS // interval // 2:
                raise ServerFault("a watch lost events")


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

    async def get(self, paths: list[str], accept: str = _JSON) -> list[bytes]:
        """Requests all of these at once, and returns their bodies."""
        responses = [self._request(f"{path}?timeout=32s", accept)[1] for path in paths]
        await self._flush()
        for path, response in zip(paths, responses, strict=True):
            await response.ended.wait()
            if response.status != b"200":
                raise ServerFault(f"HTTP {response.status.decode()} for {path}")
        return [response.body for response in responses]

    async def watch(self, target: str, seconds: float) -> bytes:
        """What comes until the stream is reset, as a client's timeout does it."""
        stream, response = self._request(target, _JSON)
        await self._flush()
        with trio.move_on_after(seconds):
            await response.ended.wait()
        if response.ended.is_set():
            raise ServerFault(f"a watch ended early, with HTTP {response.status.decode()}")
        self._h2.reset_stream(stream, ErrorCodes.CANCEL)
        await self._flush()
        return self._responses.pop(stream).body

    def _request(self, target: str, accept: str) -> tuple[int, _Response]:
        stream, response = self._h2.get_next_available_stream_id(), _Response()
        self._responses[stream] = response
        pseudo = [(":method", "GET"), (":scheme", "https"), (":authority", "localhost")]
        fields = [*pseudo, (":path", self._prefix + target), ("accept", accept), *_HEADERS]
        self._h2.send_headers(stream, fields, end_stream=True)
        return stream, response

    async def read_responses(self) -> None:
        while data := await self._connection.receive():
            for event in self._h2.receive_data(data):
                if not (response := self._responses.get(getattr(event, "stream_id", 0))):
                    continue
                if isinstance(event, events.ResponseReceived):
                    response.status = dict(event.headers)[b":status"]
                elif isinstance(event, events.DataReceived):
                    response.body += event.data
                    size = event.flow_controlled_length
                    self._h2.acknowledge_received_data(size, event.stream_id)
                elif isinstance(event, events.StreamEnded):
                    self._responses.pop(event.stream_id).ended.set()
                elif isinstance(event, events.StreamReset):
                    raise ServerFault("a stream was reset")
            await self._flush()
        raise ServerFault("the proxy closed a connection")

    async def _flush(self) -> None:
        async with self._sending:
            if data := self._h2.data_to_send():
                await self._connection.send(bytes(data))
