"""Exec plug-ins that fail."""

import asyncio
import json
from datetime import UTC, datetime, timedelta

import pytest
import uvloop

from gateway.credentials import plugins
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
    sleep = asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda _: sleep(0.01))

    async def after_an_answer_and_a_failure():
        changes = asyncio.Semaphore(0)
        running = plugins.Plugins(changes.release)
        with pytest.raises(ValueError, match="still running"):
            running.resolve(credential)
        await changes.acquire()
        await changes.acquire()
        return running.resolve(credential)

    if is_kept:
        assert uvloop.run(after_an_answer_and_a_failure()).token == "t"
    else:
        with pytest.raises(ValueError, match="exited with 1"):
            uvloop.run(after_an_answer_and_a_failure())
