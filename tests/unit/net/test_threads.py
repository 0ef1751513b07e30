import asyncio
import threading

import pytest

from gateway.net.threads import THREADS_PER_LANE, run_in_thread

LARGE = 2**20


def start(cluster, function, *args, size=LARGE):
    return asyncio.create_task(run_in_thread(cluster, function, *args, size=size))


async def test_a_cluster_with_many_large_jobs_holds_up_no_other_cluster_and_no_small_job():
    release = threading.Event()
    stuck = [start("a", release.wait, 30) for _ in range(20)]
    assert await start("b", len, "ab") == 2
    assert await start("a", len, "a", size=1) == 1
    assert not any(each.done() for each in stuck)
    release.set()
    assert all(await asyncio.gather(*stuck))


async def test_clusters_take_turns():
    first, rest, order = threading.Event(), threading.Event(), []
    stuck = [start(f"busy{n}", (rest if n else first).wait, 30) for n in range(THREADS_PER_LANE)]
    jobs = [start(cluster, order.append, cluster) for cluster in "aaabb"]
    await asyncio.sleep(0)
    first.set()
    await asyncio.gather(*jobs)
    rest.set()
    await asyncio.gather(*stuck)
    assert "".join(order) == "ababa"


async def test_a_cancelled_job_never_runs_and_an_error_reaches_its_caller():
    release, ran = threading.Event(), []
    stuck, cancelled = start("a", release.wait, 30), start("a", ran.append, 1)
    await asyncio.sleep(0)
    cancelled.cancel()
    await asyncio.wait([cancelled])
    release.set()
    with pytest.raises(ValueError, match="literal"):
        await start("a", int, "x")
    assert (await stuck, ran) == (True, [])
