import asyncio

import structlog.testing

from gateway import tasks


async def test_a_task_that_dies_is_logged_by_name():
    async def crash():
        raise KeyError

    with structlog.testing.capture_logs() as logged:
        await asyncio.wait([tasks.spawn("doomed", crash())])
    assert [(each["log_level"], each["task"]) for each in logged] == [("error", "doomed")]


async def test_a_cancelled_task_is_no_error():
    with structlog.testing.capture_logs() as logged:
        task = tasks.supervise("idle", asyncio.Event().wait)
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
    assert logged == []


async def test_a_supervised_task_starts_again_until_it_returns(monkeypatch):
    monkeypatch.setattr(tasks, "RESTART_SECONDS", 0)
    outcomes = [KeyError, ValueError, None]

    async def work():
        if error := outcomes.pop(0):
            raise error

    with structlog.testing.capture_logs() as logged:
        await tasks.supervise("flaky", work)
    assert (outcomes, [each["task"] for each in logged]) == ([], ["flaky", "flaky"])


async def test_a_cancellation_that_comes_with_the_event_is_not_lost():
    event = asyncio.Event()
    waiting = asyncio.create_task(tasks.wait_until_set(event, 60))
    await asyncio.sleep(0)
    event.set()
    waiting.cancel()
    await asyncio.wait([waiting])
    assert waiting.cancelled()


async def test_waiting_for_an_event_ends_quietly_when_the_time_is_up():
    assert await tasks.wait_until_set(asyncio.Event(), 0) is None
