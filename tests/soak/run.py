"""One soak: warm up, note the base, load with faults, rest, and judge."""

import contextlib
import statistics
import time
from collections import Counter

from prometheus_client.parser import text_string_to_metric_families

from tests.lab.gateway import eventually
from tests.soak import usage
from tests.soak.faults import Faults
from tests.soak.load import Load
from tests.soak.usage import MB
from tests.soak.verdict import Verdict, listed
from tests.soak.world import SHAKY, STEADY, WORKERS, World

MEMORY_SLACK = 8 * MB  # per process: an allocator keeps some of what a peak took
HEALTH_CONNECTIONS = 2 * WORKERS  # each worker keeps checking the two shaky endpoints
TRAFFIC = ("reads", "writes", "watch events", "tunnel echoes", "vanished callers")


def soak(folder, seconds, *, compare_latency=True):
    """Every fault happens at least once, however short the time."""
    verdict = Verdict()
    with World(folder) as world:
        world.start()
        gateway, load = world.gateway, Load(world)
        world.callback(load.stop_callers)
        load.start_callers()
        eventually(lambda: all(load.counts[c, "writes"] > 40 for c in world.members), timeout=120)
        load.stop_callers()
        lasting = {"supervisor": gateway.pid, "oldest worker": usage.children(gateway.pid)[0]}
        base = _base(gateway)
        memory = {name: usage.memory(pid) for name, pid in lasting.items()}

        load.start_watchers()
        load.start_callers()
        happened = _inflict(world, load, seconds)
        load.stop_callers()
        _await_quiet(gateway)
        load.stop_watchers()

        verdict.note(f"faults: {listed(happened)}")
        for cluster in (STEADY, SHAKY):
            _judge_cluster(verdict, world, load, cluster)
        _judge_faults(verdict, gateway, load)
        _judge_latency(verdict, load.latencies, compare_latency)
        _judge_rest(verdict, gateway, base)
        for name, pid in lasting.items():
            before, after = memory[name], usage.memory(pid)
            text = f"memory of the {name}: {before / MB:.1f} MB, then {after / MB:.1f} MB"
            verdict.require(after < before + MEMORY_SLACK, text)
        crashes = [line for line in gateway.logs() if line.get("exception") or line.get("raised")]
        verdict.require(not crashes, f"exceptions in the log: {len(crashes)} {crashes[:1] or ''}")
        code = gateway.stop()
        verdict.require(code == 0, f"exit code after SIGTERM: {code}")
    return verdict


def _inflict(world, load, seconds):
    # The longer freeze outlasts the health checks' timeout.
    faults = Faults(world, load, freeze_seconds=min(seconds / 20, 25)).all
    happened, end = Counter(), time.monotonic() + seconds
    while time.monotonic() < end or len(happened) < len(faults):
        fault = faults[happened.total() % len(faults)]
        load.phase = "calm"
        time.sleep(min(seconds / 40, 5))
        name = load.phase = fault.__name__.replace("_", " ")
        fault()
        happened[name] += 1
    return happened


def _judge_cluster(verdict, world, load, cluster):
    counts = {what: n for (name, what), n in sorted(load.counts.items()) if name == cluster}
    verdict.require(all(map(counts.get, TRAFFIC)), f"{cluster}: {listed(counts)}")
    stored = world.stored(cluster)
    acknowledged = load.acknowledged[cluster]
    verdict.note(f"{cluster}: {len(stored.keys() - acknowledged) - 1} writes applied unanswered")
    wrongs = {
        "writes applied twice": [number for number, times in stored.items() if times > 1],
        "acknowledged writes missing": acknowledged - stored.keys(),
        "unfinished writes applied": load.withheld & stored.keys(),
    }
    for (name, protocol), seen in load.watched.items():
        if name == cluster:
            wrongs[f"events missed over {protocol}"] = stored - Counter(seen)
            wrongs[f"events repeated or foreign over {protocol}"] = Counter(seen) - stored
    for what, numbers in wrongs.items():
        verdict.require(not numbers, f"{cluster}: {what}: {len(numbers)} {[*numbers][:5] or ''}")


def _judge_faults(verdict, gateway, load):
    wrong = load.violations
    verdict.require(not wrong, f"wrong answers, and errors without a fault: {len(wrong)}")
    for violation in wrong[:10]:
        verdict.note(violation)
    cut_off = load.counts[SHAKY, "writes cut off by a kill"]
    verdict.require(cut_off, f"applied writes whose answer a member's death cut off: {cut_off}")
    left = gateway.metric("skewgate_failures_total", cause="caller_left")
    verdict.require(left, f"requests that the gateway saw their caller leave: {left:.0f}")


def _judge_latency(verdict, latencies, compare):
    calm, frozen = (statistics.quantiles(latencies[phase], n=100) for phase in ("calm", "frozen"))
    verdict.note(f"steady reads while the other member was frozen: {len(latencies['frozen'])}")
    for percentile in (50, 95):
        usual, meanwhile = (1000 * each[percentile - 1] for each in (calm, frozen))
        text = f"their p{percentile}: {meanwhile:.1f} ms, against {usual:.1f} ms with no fault"
        if compare:
            verdict.require(meanwhile < 1.5 * usual + 2, text)
        else:
            verdict.note(text)


def _held(gateway):
    """From one scrape, so that the figures belong together."""
    total = Counter()
    for family in text_string_to_metric_families(gateway.admin("/metrics").text):
        total[family.name] += sum(sample.value for sample in family.samples)
    return {
        "requests": total["skewgate_in_flight"],
        "caller connections": total["skewgate_caller_connections"],
        "member connections": total["skewgate_member_connections"],
        "other descriptors": total["process_open_fds"] - total["skewgate_member_connections"],
        "tasks": total["skewgate_tasks"],
    }


def _await_quiet(gateway):
    eventually(lambda: not gateway.metric("skewgate_in_flight", kind="request"))


def _base(gateway):
    eventually(lambda: not _held(gateway)["caller connections"])
    # The median, since a health check may be opening or closing a connection.
    samples = [time.sleep(0.1) or _held(gateway) for _ in range(5)]
    base = {name: statistics.median(each[name] for each in samples) for name in samples[0]}
    return base | {"requests": 0, "member connections": HEALTH_CONNECTIONS}


def _judge_rest(verdict, gateway, base):
    now = {}

    def is_back():
        now.update(_held(gateway))
        return all(now[name] <= base[name] for name in base) or time.sleep(0.2)

    with contextlib.suppress(AssertionError):
        eventually(is_back, timeout=60)
    for name in base:
        text = f"{name} at rest: {now[name]:.0f}, against a base of {base[name]:.0f}"
        verdict.require(now[name] <= base[name], text)
