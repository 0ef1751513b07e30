"""Hold many watches on a real member, then make many short TLS connections."""

import argparse
import contextlib
import json
import resource
import socket
from concurrent.futures import ThreadPoolExecutor

from tests.lab.client import client_context
from tests.lab.cluster import Lab
from tests.lab.engines import ENGINES
from tests.lab.gateway import Gateway, eventually
from tests.soak import usage
from tests.soak.callers import Http1Caller, Http2Caller, acting_as
from tests.soak.usage import MB
from tests.soak.verdict import Verdict, run_and_exit
from tests.wire.peers import Wire

STREAMS = 250  # on each of the callers' HTTP/2 connections
MOST_GROWTH = 1.5  # of the cost of one, when there are ten times as many
FLAT = 2 * MB


def hold_watches(verdict, gateway, member, count):
    """A fifth have an HTTP/1.1 connection each. Returns the CPU and the memory of one."""
    path = f"/api/v1/namespaces/{member.new_namespace()}/configmaps"
    request = ("GET", f"/clusters/m{path}?watch=1&resourceVersion=0", acting_as("watcher"))
    cpu, memory = usage.cpu_seconds(gateway.pid), usage.memory(gateway.pid)
    with contextlib.ExitStack() as stack:
        watches = []
        while left := count - len(watches):
            kind, many = (Http1Caller, 1) if left <= count // 5 else (Http2Caller, STREAMS)
            caller = stack.enter_context(kind(gateway))
            many = min(many, max(1, left - count // 5))
            watches += map(caller.stream, [caller.send(*request) for _ in range(many)])
        held = gateway.metric("skewgate_in_flight", kind="watch")
        verdict.require(held == count, f"watches held: {held:.0f} of {count}")

        member.create(path, {"metadata": {"name": "changed"}})
        told = sum(_first_event(pieces)["metadata"]["name"] == "changed" for _, pieces in watches)
        verdict.require(told == count, f"watches that got the event: {told}")
        connections = gateway.metric("skewgate_member_connections")
        text = f"connections to the member: {connections:.0f}"
        verdict.require(connections <= 2 + count / 100, text)
        now = usage.memory(gateway.pid)
        verdict.note(f"memory: {memory / MB:.1f} MB, then {now / MB:.1f} MB")
    eventually(lambda: not gateway.metric("skewgate_in_flight"))
    return (usage.cpu_seconds(gateway.pid) - cpu) / count, (now - memory) / count


def _first_event(pieces):
    line = b""
    while not line.endswith(b"\n"):
        line += next(pieces)
    return json.loads(line)["object"]


def connect_briefly(verdict, gateway, count):
    """As Karmada's proxy does: a full handshake for each request."""
    context = client_context(gateway.ca_file)
    headers = [f"{name}: {value}" for name, value in acting_as("visitor")]

    def visit(_):
        sock = socket.create_connection(("127.0.0.1", gateway.port))
        with context.wrap_socket(sock, server_hostname="localhost") as tls:
            wire = Wire(tls)
            answer = wire.ask("GET", "/clusters/m/livez/ping", *headers, "Connection: close")
            return answer.status == 200 and wire.is_closed()

    served, memory, cpu = 0, [], [usage.cpu_seconds(gateway.pid)]
    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            served += sum(pool.map(visit, range(count // 10)))
            memory.append(usage.memory(gateway.pid))
            cpu.append(usage.cpu_seconds(gateway.pid))
    verdict.require(served == count // 10 * 10, f"short connections served: {served}")
    figures = " ".join(f"{each / MB:.1f}" for each in memory)
    verdict.require(max(memory) - memory[0] < FLAT, f"MB of memory after each tenth: {figures}")
    tenth, whole = (cpu[1] - cpu[0]) / (count // 10), (cpu[-1] - cpu[0]) / count
    _compare(verdict, "CPU for a connection", tenth * 1e6, whole * 1e6, "µs")


def _compare(verdict, what, tenth, whole, unit):
    text = f"{what}: {whole:.0f} {unit}, against {tenth:.0f} {unit} at a tenth of the load"
    verdict.require(whole <= MOST_GROWTH * tenth, text)


def scale(folder, watches, connections):
    verdict, lab = Verdict(), Lab(folder)

    @contextlib.contextmanager
    def fresh_gateway(name, engine="openssl"):
        listeners = [{"tls": {"engine": engine}}]
        gateway = Gateway(
            folder / name, {"listeners": listeners, "clusters": [member.cluster("m")]}
        )
        try:
            gateway.start().request("m", "GET", "/livez")
            yield gateway
        finally:
            gateway.kill()

    try:
        member, costs = lab.member("1.34"), []
        for count in (watches // 10, watches):
            with fresh_gateway(f"watches-{count}") as gateway:
                costs.append(hold_watches(verdict, gateway, member, count))
        cpu, memory = zip(*costs, strict=True)
        _compare(verdict, "CPU for a watch", *(each * 1e6 for each in cpu), "µs")
        _compare(verdict, "memory for a watch", *memory, "bytes")
        for engine in ENGINES:
            verdict.note(f"short connections on {engine}")
            with fresh_gateway(f"connections-{engine}", engine) as gateway:
                connect_briefly(verdict, gateway, connections)
    finally:
        lab.stop()
    return verdict


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.soak.scale", description=__doc__)
    parser.add_argument("--watches", type=int, default=10_000, help="default: %(default)s")
    parser.add_argument("--connections", type=int, default=100_000, help="default: %(default)s")
    options = parser.parse_args()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    run_and_exit(lambda folder: scale(folder, options.watches, options.connections))
