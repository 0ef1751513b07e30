"""The memory budget sheds in four steps, in order, and at the largest holder's cost."""

import asyncio

import pytest

from gateway.net import budget as module
from gateway.net.budget import Budget, NoRoom

MB = 2**20


@pytest.fixture
def budget():
    return Budget(100 * MB)


@pytest.fixture
def clock(monkeypatch):
    """clock.append(seconds) moves the budget's time on."""
    steps = []
    monkeypatch.setattr(module, "monotonic", lambda: sum(steps))
    monkeypatch.setattr(module, "CHECK_SECONDS", 0)
    return steps


class Cache:
    def __init__(self, account, size):
        self.account, self.size = account, size
        account.charge(size)
        account.add_droppable(self)

    def drop(self, wanted):
        dropped = min(wanted, self.size)
        self.size -= dropped
        self.account.release(dropped)


class Stream:
    ended = False

    def __init__(self, account, size):
        account.stalled(self, size)

    def shed(self):
        self.ended = True


class Work:
    """Holds a reservation until it is cancelled."""

    running = False

    def __init__(self, account, size):
        self.task = asyncio.create_task(self._run(account, size))

    async def _run(self, account, size):
        async with account.reserve(size):
            self.running = True
            await asyncio.Future()


async def settle():
    for _ in range(10):
        await asyncio.sleep(0)


async def test_what_is_cached_goes_first_and_the_largest_holders_before_others(budget, clock):
    small, large = Cache(budget.account("a"), 10 * MB), Cache(budget.account("b"), 40 * MB)
    stream = Stream(budget.account("c"), 20 * MB)
    clock.append(60)
    budget.shared.charge(35 * MB)
    assert large.size == 40 * MB  # a charge calls nobody back
    await settle()
    assert (small.size, large.size, stream.ended) == (10 * MB, 15 * MB, False)
    assert budget.shed == {("b", "dropped"): 1}


async def test_optional_work_passes_uncached_if_dropping_makes_no_room(budget):
    account = budget.account("a")
    cache = Cache(account, 20 * MB)
    account.charge(50 * MB)
    assert account.try_charge(20 * MB)
    assert cache.size == 10 * MB
    assert not account.try_charge(20 * MB)
    assert budget.shed["a", "uncached"] == 1


async def test_large_work_waits_and_the_cluster_that_holds_least_goes_first(budget, clock):
    greedy, modest = budget.account("greedy"), budget.account("modest")
    first, second, third = (Work(greedy, 40 * MB) for _ in range(3))
    late, small = Work(modest, 40 * MB), Work(modest, 1000)
    await settle()
    assert [each.running for each in (first, second, third, late, small)] == [1, 1, 0, 0, 1]
    assert budget.report().waiting == 2
    small.task.cancel()
    first.task.cancel()
    await settle()
    assert (third.running, late.running) == (False, True)
    for each in (second, third, late):
        each.task.cancel()
    await settle()
    assert (budget.used, budget.report().waiting) == (0, 0)


async def test_work_that_runs_alone_may_use_the_whole_budget_but_no_more(budget):
    async with budget.shared.reserve(95 * MB):
        assert budget.used == 95 * MB
    with pytest.raises(NoRoom):
        await Work(budget.shared, 101 * MB).task


async def test_waiting_has_an_end(budget, monkeypatch):
    monkeypatch.setattr(module, "WAIT_SECONDS", 0.01)
    budget.shared.charge(90 * MB)
    with pytest.raises(NoRoom):
        await Work(budget.account("a"), 20 * MB).task
    assert (budget.used, budget.report().waiting) == (90 * MB, 0)


async def test_the_longest_stalled_streams_of_the_largest_holder_are_ended(budget, clock):
    bystander = Stream(budget.account("small"), 10 * MB)
    clock.append(60)
    streams = [Stream(budget.account("large"), 15 * MB) for _ in range(6)]
    await settle()
    assert not any(each.ended for each in streams)  # they may be about to move
    clock.append(module.STALL_SECONDS)
    await settle()
    assert [each.ended for each in (bystander, *streams)] == [0, 1, 1, 0, 0, 0, 0]
    assert budget.report().by_cluster == {"small": 10 * MB, "large": 60 * MB}


async def test_stalled_streams_give_way_to_work_only_once_it_has_waited(budget, clock):
    stream = Stream(budget.account("stalled"), 75 * MB)
    clock.append(60)
    work = Work(budget.account("a"), 30 * MB)
    await settle()
    assert (stream.ended, work.running) == (False, False)
    clock.append(module.STALL_SECONDS)
    await settle()
    assert (stream.ended, work.running) == (True, True)
    work.task.cancel()


async def test_over_the_limit_streams_are_ended_at_once_and_nobody_is_refused(budget, clock):
    streams = [Stream(budget.account("a"), 30 * MB) for _ in range(4)]
    await settle()
    assert [each.ended for each in streams] == [True, True, False, False]
    assert not budget.exhausted


async def test_thousands_of_streams_are_ended_over_several_turns_of_the_loop(budget, clock):
    streams = [Stream(budget.account("a"), 2**16) for _ in range(2200)]
    await asyncio.sleep(0)
    assert sum(each.ended for each in streams) == module.MAX_ENDED_AT_ONCE
    assert not budget.exhausted
    await settle()
    assert budget.used <= budget.limit


async def test_last_of_all_the_large_holders_are_refused(budget, clock):
    large, small = budget.account("large"), budget.account("small")
    pausing = Stream(small, MB)
    large.charge(110 * MB)
    await settle()
    assert budget.exhausted
    assert (large.is_refused(), small.is_refused(), pausing.ended) == (True, False, False)
    large.release(20 * MB)
    assert not large.is_refused()
    assert budget.report().peak == 111 * MB
