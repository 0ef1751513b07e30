"""A deadline fires in the first sweep after it, however far ahead it was set."""

import asyncio

import pytest

from gateway.net import timing


class Clock:
    """Stands in for the event loop too."""

    now, call_soon = 100.0, None

    def __init__(self):
        self.timers = []

    def call_later(self, seconds, callback):
        self.timers.append(callback)

    def run_until(self, end):
        while self.now < end:
            self.now += timing.SWEEP_SECONDS
            timers, self.timers = self.timers, []
            for callback in timers:
                callback()


class Owner:
    def __init__(self, clock):
        self.expired_at = []
        self.expire = lambda: self.expired_at.append(clock.now)


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(timing, "monotonic", lambda: clock.now)
    monkeypatch.setattr(asyncio, "get_running_loop", lambda: clock)
    return clock


@pytest.mark.parametrize("start", [100, 100.25, 101, 103, 103.25, 103.5])
@pytest.mark.parametrize("seconds", [0.25, 1, 2.75, 3, 3.25, 20])
def test_the_latest_deadline_counts(clock, start, seconds):
    deadlines = timing.Deadlines()
    waiting, shortened, extended, cleared = (Owner(clock) for _ in range(4))
    deadlines.set(waiting, 50)
    deadlines.set(shortened, 50)
    clock.run_until(start)
    deadlines.set(extended, 0.1)
    for owner in (shortened, extended, cleared):
        deadlines.set(owner, seconds)
    deadlines.clear(cleared)
    clock.run_until(160)
    assert shortened.expired_at == extended.expired_at == [start + seconds]
    assert (waiting.expired_at, cleared.expired_at, clock.timers) == ([150], [], [])

    deadlines.set(waiting, seconds)
    clock.run_until(200)
    assert waiting.expired_at == [150, 160 + seconds]
