"""What only a whole process shows: memory, descriptors, and a log that nobody reads."""

import contextlib
import os
import resource
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from h2.settings import SettingCodes
from hyperframe.frame import ContinuationFrame, DataFrame, Frame, HeadersFrame, WindowUpdateFrame

from tests.lab.client import client_context
from tests.lab.engines import BOTH_ENGINES
from tests.lab.gateway import Gateway, eventually
from tests.soak.usage import MB, cpu_seconds, descriptors, memory
from tests.wire.http2_peer import Http2Peer
from tests.wire.peers import OK, TIMEOUT, Cut, Wire, chunk, connect, head

pytestmark = pytest.mark.timeout(600)  # a gigabyte takes long on a busy machine

PIECE = bytes(2**20)
WIDEST_WINDOW = 2**31 - 1


@pytest.fixture
def member(new_member):
    return new_member(answer=OK)


@pytest.fixture
def new_gateway(tmp_path, member):
    """new_gateway(**config) has `member` as cluster "m", and is not started yet."""
    with contextlib.ExitStack() as stack:

        def new(env=None, **config):
            gateway = Gateway(tmp_path, {"clusters": [member.cluster()], **config}, env=env)
            stack.callback(gateway.kill)
            return gateway

        yield new


def call(gateway, **tls):
    return connect(gateway.port, gateway.ca_file, **tls)


def is_serving(gateway):
    with contextlib.suppress(OSError):
        return gateway.request("m", "GET", "/x").status == 200


def download_over_http1(gateway):
    """Yields the size of each piece, and reads only when asked for the next."""
    with contextlib.closing(call(gateway)) as caller:
        caller.send(head("GET", "/clusters/m/large", "Connection: close"))
        yield 0
        assert caller.read_head().status == 200
        yield len(caller.read(len(PIECE))) + len(caller._buffer)
        yield from map(len, iter(caller.receive, b""))


def download_over_http2(gateway, window):
    with contextlib.closing(call(gateway, alpn=["h2"])) as wire:
        caller = Http2Peer(wire, settings={SettingCodes.INITIAL_WINDOW_SIZE: window})
        caller.h2.increment_flow_control_window(WIDEST_WINDOW - 65535)
        stream = caller.request("GET", "/clusters/m/large")
        yield 0
        while True:  # h2 would take a minute over these frames
            frame, length = Frame.parse_frame_header(memoryview(wire.read(9)))
            wire.read(length)
            if isinstance(frame, DataFrame):
                yield length
                if "END_STREAM" in frame.flags:
                    return
                if window < WIDEST_WINDOW:
                    wire.send(WindowUpdateFrame(stream, length).serialize())


@pytest.mark.parametrize(
    ("download", "size"),
    [
        (download_over_http1, 2**30),
        (lambda gateway: download_over_http2(gateway, WIDEST_WINDOW), 2**30),
        (lambda gateway: download_over_http2(gateway, 2**20), 2**26),
    ],
    ids=["http1", "h2-held-by-tcp", "h2-held-by-its-window"],
)
def test_a_huge_answer_to_a_slow_reader_adds_under_20_mb(new_gateway, member, download, size):
    gateway = new_gateway().start()
    assert is_serving(gateway)
    before, sent = memory(gateway.pid), [0]

    def answer(request):
        request.wire.send(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size)
        while sent[0] < size:
            request.wire.send(PIECE)
            sent[0] += len(PIECE)
        return b""

    def member_is_held_up():
        earlier = sent[0]
        time.sleep(0.3)
        return sent[0] == earlier > 0

    member.answer = answer
    pieces = download(gateway)
    next(pieces)
    eventually(member_is_held_up)
    assert sent[0] < size
    assert sum(pieces) == size
    assert memory(gateway.pid, "VmHWM") - before < 20 * MB


POST = head("POST", "/clusters/m/x", "Transfer-Encoding: chunked")
ENDLESS = [  # its start, what repeats, and the refusal
    (b"GET /", b"a", 414),
    (b"GET / HTTP/1.1\r\nA: ", b"a", 431),
    (b"GET / HTTP/1.1\r\n", b"A: b\r\n", 431),
    (POST + b"1;", b"a", 431),
    (POST + b"0\r\n", b"A: b\r\n", 431),
    (POST, chunk(bytes(2**14)), 504),  # the member takes none of it
]


def send_endlessly(wire, start, repeated):
    """Until the gateway answers, closes or stops reading."""
    wire.send(start)
    # A body must not stop just because the gateway is busy: that would make the timeout ours.
    most, stall = (2**20, 1) if len(repeated) < 9 else (2**26, TIMEOUT)
    with contextlib.suppress(OSError):
        wire.fill(repeated * (2**16 // len(repeated)), most, stall)


def test_oversized_requests_are_refused_under_a_memory_cap(new_gateway, member, new_member):
    deaf = new_member()
    hasty = deaf.cluster("hasty", timeouts={"request": "2s"})
    gateway = new_gateway(clusters=[member.cluster(), deaf.cluster("deaf"), hasty]).start()
    assert is_serving(gateway)
    cap = memory(gateway.pid, "VmData") + 64 * MB  # the callers have over 500 MB to send
    resource.prlimit(gateway.pid, resource.RLIMIT_DATA, (cap, cap))

    def over_http1(start, repeated, refusal):
        cluster = b"/hasty/" if refusal == 504 else b"/deaf/"
        with contextlib.closing(call(gateway)) as caller:
            send_endlessly(caller, start.replace(b"/m/", cluster), repeated)
            return caller.read_message().status

    def over_http2():
        with contextlib.closing(call(gateway, alpn=["h2"])) as wire:
            caller = Http2Peer(wire)
            more = ContinuationFrame(1, bytes(2**14)).serialize()
            send_endlessly(wire, HeadersFrame(1).serialize(), more)
            with contextlib.suppress(Cut):
                caller.wait_for(lambda: caller.go_aways)
            return "closed"

    with ThreadPoolExecutor(56) as pool:
        refusals = [pool.submit(over_http1, *case) for case in ENDLESS * 8]
        refusals += [pool.submit(over_http2) for _ in range(8)]
        while not all(each.done() for each in refusals):
            assert is_serving(gateway)
            time.sleep(0.1)
    assert [each.result() for each in refusals] == [c[2] for c in ENDLESS * 8] + ["closed"] * 8
    assert is_serving(gateway)
    assert "MemoryError" not in gateway.log_file.read_text()


@pytest.fixture
def cramped(new_gateway):
    gateway = new_gateway(limits={"handshakeTimeout": "5m"})
    gateway.command = ["prlimit", "--nofile=128", *gateway.command]
    return gateway.start()


def assert_ready_and_at_rest(gateway):
    def has_stopped_spinning():
        before = cpu_seconds(gateway.pid)
        time.sleep(0.5)
        return cpu_seconds(gateway.pid) - before < 0.1  # a busy machine only makes this smaller

    assert gateway.is_ready()
    eventually(has_stopped_spinning)


def test_more_callers_than_descriptors_are_refused_until_some_leave(cramped):
    with contextlib.ExitStack() as held:
        for _ in range(300):
            last = held.enter_context(socket.create_connection(("127.0.0.1", cramped.port)))
        assert Wire(last).is_closed()
        assert "ulimit -n" in cramped.wait_for_log(event="connection refused")["reason"]
        assert_ready_and_at_rest(cramped)
    eventually(lambda: is_serving(cramped))


def test_silent_connections_to_the_admin_port_keep_out_neither_callers_nor_probes(cramped):
    host, _, port = cramped.config["admin"]["address"].partition(":")
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_connection((host, port))) for _ in range(300)]
        assert cramped.is_ready()
        assert is_serving(cramped)
        assert Wire(held[0]).is_closed()


def test_more_requests_than_descriptors_are_refused_until_some_end(cramped, member):
    release = threading.Event()
    member.answer = lambda _: release.wait(TIMEOUT) and OK
    with contextlib.closing(call(cramped, alpn=["h2"])) as wire:
        caller = Http2Peer(wire)
        streams = [caller.request("GET", "/clusters/m/x") for _ in range(150)]
        try:
            refusal = caller.read_message(streams[-1])
            assert_ready_and_at_rest(cramped)
            assert "ulimit -n" in refusal.complaint
        finally:
            release.set()
        assert caller.read_message(streams[0]).status == 200
    eventually(lambda: is_serving(cramped))


def test_a_flood_of_errors_is_logged_as_a_few_lines_with_a_count(new_gateway, member):
    gateway = new_gateway(log={"access": False}).start()
    member.stop()
    began = time.monotonic()
    with contextlib.closing(call(gateway)) as caller:

        def fail_and_look():
            assert caller.ask("GET", "/clusters/m/x").status >= 502
            return any("suppressed" in line for line in gateway.logs(event="request failed"))

        assert all(caller.ask("GET", "/clusters/m/x").status >= 502 for _ in range(300))
        eventually(fail_and_look)
    assert len(gateway.logs(event="request failed")) <= 21 + time.monotonic() - began


@pytest.mark.parametrize("workers", [1, 2])
def test_a_log_that_nobody_reads_stalls_neither_requests_nor_shutdown(new_gateway, workers):
    gateway = new_gateway(workers=workers)
    os.mkfifo(gateway.log_file)
    gateway.log_tail = lambda: "(a pipe)"
    with os.fdopen(os.open(gateway.log_file, os.O_RDONLY | os.O_NONBLOCK)):
        gateway.start()
        with contextlib.closing(call(gateway)) as caller:
            for _ in range(1500):  # 6 KB a line
                assert caller.ask("GET", "/clusters/m/" + "%01" * 1024).status == 200
        assert 0 < gateway.metric("skewgate_dropped_log_lines_total") < 1500
        assert gateway.stop() == 0


CENSUS = """
import gc, pathlib, signal, sys

def census(*_):
    gc.collect()
    sys._clear_type_cache()  # it fills slowly with up to 4,096 names that C code has looked up
    pathlib.Path("census").write_text(f"{sys.getallocatedblocks()}\\n")

signal.signal(signal.SIGUSR1, census)
"""


@BOTH_ENGINES
def test_short_connections_leave_no_objects_or_descriptors(new_gateway, member, tmp_path, engine):
    (tmp_path / "sitecustomize.py").write_text(CENSUS)
    cluster = member.cluster(pool={"idleTimeout": "300ms"})
    gateway = new_gateway(
        env={"PYTHONPATH": str(tmp_path)},
        clusters=[cluster],
        listeners=[{"tls": {"engine": engine}}],
    ).start()
    contexts = {protocol: client_context(gateway.ca_file) for protocol in ("h2", "http/1.1")}
    for protocol, context in contexts.items():
        context.set_alpn_protocols([protocol])

    def visit(number):
        protocol = "h2" if number % 4 == 0 else "http/1.1"
        sock = socket.create_connection(("127.0.0.1", gateway.port))
        if number % 10 == 1:
            sock.sendall(b"\x16\x03\x01")
            return sock.close()
        wire = Wire(contexts[protocol].wrap_socket(sock, server_hostname="localhost"))
        caller = Http2Peer(wire) if protocol == "h2" else wire
        assert caller.ask("GET", "/clusters/m/x").status == 200
        return (wire.close, wire.drop, wire.reset)[number % 3]()

    def come_and_go(visits):
        with ThreadPoolExecutor(16) as pool:
            list(pool.map(visit, range(visits)))
        for gauge in ("skewgate_caller_connections", "skewgate_member_connections"):
            eventually(lambda gauge=gauge: gateway.metric(gauge) == 0)

    def count_objects():
        census = tmp_path / "census"
        census.write_text("")
        gateway.signal(signal.SIGUSR1)
        return int(eventually(lambda: gateway.is_ready() and census.read_text()))

    come_and_go(200)
    objects, open_files = count_objects(), descriptors(gateway.pid)
    come_and_go(2000)
    # The count sinks for a moment yet, and a leak would stay. 400 is fewer than the HTTP/2 visits.
    eventually(lambda: count_objects() - objects < 400)
    eventually(lambda: descriptors(gateway.pid) <= open_files)
