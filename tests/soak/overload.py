"""Strain one gateway in six ways at once, under a memory cap, beside one quiet caller."""

import argparse
import contextlib
import multiprocessing
import os
import resource
import statistics
import threading
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from gateway.config.schema import MemberLimits
from tests.lab.cluster import ADMIN_TOKEN, Lab
from tests.lab.gateway import Gateway, eventually
from tests.lab.pki import Authority
from tests.soak import usage
from tests.soak.abuse import DOCUMENT_BYTES, Abuse
from tests.soak.callers import BROKEN
from tests.soak.file_server import FileServer
from tests.soak.verdict import Verdict, listed, run_and_exit
from tests.wire.peers import Member, connect

MiB = 2**20
CAP = 1024 * MiB
LOADS = {
    Abuse.stalled_readers: 5000,
    Abuse.stalled_writers: 400,
    Abuse.fleet_wide_openapi: 150,
    Abuse.reconnect_storm: 3000,
    Abuse.hung_member: 500,
    Abuse.greedy_neighbour: MemberLimits().max_requests,
}


def overload(folder, lab, seconds, *, scale=1.0, cap=CAP):
    """The budget is half of the cap, as in a pod. Under the usual cap all settings are defaults."""
    verdict, counts = Verdict(), {load: round(count * scale) for load, count in LOADS.items()}
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with contextlib.ExitStack() as stack:
        config = {"clusters": _start_members(stack, folder, lab, counts[Abuse.fleet_wide_openapi])}
        if scale != 1:
            config["clusters"][0]["limits"] = {"maxRequests": counts[Abuse.greedy_neighbour]}
        if cap != CAP:
            config["limits"] = {"memoryBytes": cap // 2}
        gateway = Gateway(folder / "gateway", config)
        stack.callback(gateway.kill)
        idle = usage.memory(gateway.start().pid)
        watchdog = stack.enter_context(_MemoryWatchdog(gateway, cap))

        outcomes, (statuses, latencies) = _run_loads(gateway, counts, seconds)
        for load, seen in outcomes.items():
            happened = any(map(seen.get, (200, "sent", "held back")))
            verdict.require(happened, f"{load.__name__.replace('_', ' ')}: {listed(seen)}")
        text = (
            f"peak memory: {watchdog.peak / MiB:.0f} MiB of {cap // MiB}, {idle // MiB} when idle"
        )
        verdict.require(gateway.running and watchdog.peak <= cap, text)
        verdict.require(statuses.keys() == {200}, f"the quiet caller's answers: {listed(statuses)}")
        if gateway.running:
            cuts = statistics.quantiles(latencies, n=100, method="inclusive")
            p50, p99, worst = (1000 * each for each in (cuts[49], cuts[98], max(latencies)))
            verdict.note(f"its latency: p50 {p50:.0f} ms, p99 {p99:.0f} ms, worst {worst:.0f} ms")
            verdict.note(f"the gateway's CPU time: {usage.cpu_seconds(gateway.pid):.0f} s")
            _judge_recovery(verdict, gateway)
    return verdict


def _start_members(stack, folder, lab, fleet_size):
    """Real API servers, but for those that must hang or pour out gigabytes."""
    authority = Authority(folder)
    hung = Member(authority)
    stack.callback(hung.stop)
    # Two servers, or the one that feeds the stalled readers would be slow for the fleet.
    firehose, documents = (FileServer(folder / name, authority) for name in ("firehose", "fleet"))
    firehose.put("firehose/api/v1/pods", 2 * MiB)
    fleet = [f"fleet-{number}" for number in range(fleet_size)]
    for name in fleet:
        documents.put(f"{name}/openapi/v2", DOCUMENT_BYTES)
    for server in (firehose, documents):
        stack.callback(server.kill)
        server.start()
    return [
        lab.member("1.34").cluster("healthy"),
        *map(lab.member("1.16").cluster, ("old", "storm")),
        hung.cluster("hung"),
        firehose.cluster("firehose"),
        *map(documents.cluster, fleet),
    ]


def _run_loads(gateway, counts, seconds):
    stop, finished = threading.Event(), gateway.folder / "finished"
    # In a process of its own, so that the loads' threads do not add to its latency.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        process.submit(_quiet_caller, gateway.port, gateway.ca_file, gateway.folder).result()
        quiet = process.submit(_quiet_caller, gateway.port, gateway.ca_file, finished)
        try:
            with ThreadPoolExecutor(len(counts)) as threads:
                abuse = Abuse(gateway, stop)
                greedy, *others = sorted(counts, key=lambda load: load != Abuse.greedy_neighbour)
                running = {greedy: threads.submit(greedy, abuse, counts[greedy])}
                try:
                    # On a busy machine the other loads could keep it from ever filling the cluster.
                    eventually(lambda: gateway.metric("skewgate_held_back_total"), timeout=120)
                    running |= {load: threads.submit(load, abuse, counts[load]) for load in others}
                    time.sleep(seconds)
                finally:
                    stop.set()
        finally:
            finished.touch()
    # A load may fail to connect once the watchdog has killed the gateway.
    outcomes = {load: each.result() for load, each in running.items() if gateway.running}
    return outcomes, quiet.result()


def _quiet_caller(port, ca_file, until_exists):
    """One small request every 20 ms, every tenth on a new connection."""
    statuses, latencies, wire = Counter(), [], None
    request = ("GET", "/clusters/healthy/api/v1/namespaces/default")
    while not (latencies and until_exists.exists()):
        if not multiprocessing.parent_process().is_alive():
            os._exit(1)
        start = time.perf_counter()
        try:
            if wire is None or len(latencies) % 10 == 0:
                wire = connect(port, ca_file)
            statuses[wire.ask(*request, f"Authorization: Bearer {ADMIN_TOKEN}").status] += 1
        except BROKEN as error:
            statuses[type(error).__name__] += 1
            wire = None
        latencies.append(time.perf_counter() - start)
        time.sleep(0.02)
    return statuses, latencies


def _judge_recovery(verdict, gateway):
    def status():
        return time.sleep(0.2) or gateway.admin("/status").json()

    with contextlib.suppress(AssertionError):
        eventually(lambda: not status()["connections"], timeout=60)
    left = gateway.metric("skewgate_in_flight")
    verdict.require(not left, f"requests left once the callers have gone: {left:.0f}")
    memory = status()["memory"]
    peak, limit, used = (memory[key] // MiB for key in ("peakBytes", "limitBytes", "usedBytes"))
    verdict.note(f"the budget: {peak} MiB of {limit} at its peak, and {used} now")
    verdict.require(any(memory["shed"].values()), f"shed: {listed(memory['shed'])}")
    [held_back] = (each["heldBack"] for each in status()["clusters"] if each["name"] == "healthy")
    known = gateway.metric("skewgate_held_back_total", cluster="healthy", caller="known")
    text = f"held back at the quiet caller's cluster: {held_back}, of known callers {known:.0f}"
    verdict.require(held_back["displaced"] and not known, text)
    crashes = [line for line in gateway.logs() if "exception" in line]
    verdict.require(not crashes, f"exceptions in the log: {len(crashes)} {crashes[:1] or ''}")


class _MemoryWatchdog:
    """Kills the gateway when its resident memory passes the cap, as a pod's limit would."""

    def __init__(self, gateway, cap):
        self.peak = 0
        self._gateway, self._cap = gateway, cap
        self._done = threading.Event()

    def __enter__(self):
        self._thread = threading.Thread(target=self._watch, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()

    def _watch(self):
        while not self._done.wait(0.02) and self._gateway.running:
            self.peak = usage.memory(self._gateway.pid, "VmHWM")
            if self.peak > self._cap:
                self._gateway.kill()


def run_overload(folder, seconds, **options):
    lab = Lab(folder)
    try:
        return overload(folder, lab, seconds, **options)
    finally:
        lab.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.soak.overload", description=__doc__)
    parser.add_argument("--seconds", type=int, default=60, help="default: %(default)s")
    parser.add_argument("--cap", type=int, default=CAP // MiB, help="MiB (default: %(default)s)")
    given = parser.parse_args()
    run_and_exit(lambda folder: run_overload(folder, given.seconds, cap=given.cap * MiB))
