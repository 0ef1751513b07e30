"""Exec plug-ins that fail, and the cache of their answers."""

import asyncio
import contextlib
import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
import uvloop

from gateway.credentials import cache, plugins
from gateway.credentials.credential import Credential, Plugin


def shell(script):
    return Plugin(("sh", "-c", script), (), "client.authentication.k8s.io/v1", ())


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("echo secret; exit 3", "exited with 3"),
        ("echo secret", "no valid ExecCredential"),
        ("exec yes secret", "printed over 1 MiB"),
    ],
)
def test_a_failure_is_named_without_the_output(script, cause):
    with pytest.raises(ValueError, match=cause) as caught:
        uvloop.run(plugins.run_plugin(shell(script)))
    assert "secret" not in str(caught.value)


def test_one_that_never_ends_is_given_up(monkeypatch):
    monkeypatch.setattr(plugins, "RUN_TIMEOUT", 0.1)
    with pytest.raises(ValueError, match="did not finish"):
        uvloop.run(plugins.run_plugin(shell("exec sleep 30")))


@pytest.mark.parametrize(("seconds_left", "is_kept"), [(3600, True), (-1, False)])
def test_the_last_answer_outlives_a_failure_until_it_expires(
    tmp_path, monkeypatch, seconds_left, is_kept
):
    expiry = datetime.now(UTC) + timedelta(seconds=seconds_left)
    answer = tmp_path / "answer"
    answer.write_text(json.dumps({"status": {"token": "t", "expirationTimestamp": str(expiry)}}))
    credential = Credential(plugin=shell(f"cat {answer} && rm {answer}"))
    monkeypatch.setattr(cache, "MIN_USE_SECONDS", 0)

    async def after_an_answer_and_a_failure():
        running = cache.PluginCache()
        with contextlib.suppress(ValueError):
            await running.get(credential)
        running.rerun()
        return await running.get(credential)

    if is_kept:
        assert uvloop.run(after_an_answer_and_a_failure()).token == "t"
    else:
        with pytest.raises(ValueError, match="exited with 1"):
            uvloop.run(after_an_answer_and_a_failure())


def test_a_missing_one_comes_with_its_install_hint():
    plugin = Plugin(("no-such-login",), (), "v1", (), install_hint="Run:\n  brew install login\n")
    with pytest.raises(ValueError, match=r"cannot run .* no-such-login: .*Run: brew install login"):
        uvloop.run(plugins.run_plugin(plugin))


@pytest.fixture
def clock(monkeypatch):
    """The cache's time, and a plug-in whose token lasts `clock.lifetime`, or which fails."""
    clock = SimpleNamespace(now=1000.0, runs=[], lifetime=float("inf"))
    clock.time = clock.monotonic = lambda: clock.now

    async def run_plugin(plugin, interactive=False):
        clock.runs.append(clock.now - 1000)
        await asyncio.sleep(0)
        if clock.lifetime is None:
            raise plugins.PluginError("it failed")
        return Credential(f"token-{len(clock.runs)}"), clock.now + clock.lifetime

    monkeypatch.setattr(cache, "time", clock)
    monkeypatch.setattr(cache, "run_plugin", run_plugin)
    return clock


async def use_every_second(clock, seconds, *, rejected=False):
    running, credential = cache.PluginCache(), Credential(plugin=shell(""))
    for _ in range(seconds):
        with contextlib.suppress(plugins.PluginError):
            for answer in await asyncio.gather(*(running.get(credential) for _ in range(3))):
                if rejected:
                    running.reject(answer)
            await running.get(credential)
        clock.now += 1
    return clock.runs


async def test_an_expiry_is_a_time_and_not_a_lifetime(clock):
    clock.lifetime = 100
    assert await use_every_second(clock, 250) == [0, 100, 200]


async def test_an_answer_with_no_expiry_is_kept(clock):
    assert await use_every_second(clock, 1000) == [0]


async def test_a_failing_one_backs_off(clock):
    clock.lifetime = None
    assert await use_every_second(clock, 400) == [0, 2, 6, 14, 30, 62, 126, 246, 366]


async def test_so_does_one_whose_answers_are_rejected(clock):
    assert await use_every_second(clock, 100, rejected=True) == [0, 0, 2, 6, 14, 30, 62]
