import fcntl
import itertools
import os
from pathlib import Path

import pytest
from cryptography import x509

from gateway.errors import CommandError, UsageError
from gateway.runtime.state import StateFolder
from gateway.tls.rotation import drop_previous, publish_next, switch

STEPS = (publish_next, switch, drop_previous)


class Killed(BaseException):
    pass


def published(state):
    return set(x509.load_pem_x509_certificates(state.published.read_bytes()))


def keys(folder):
    return {path.read_bytes() for path in folder.rglob("*.key")}


def test_each_step_of_a_rotation_can_be_repeated(tmp_path):
    state = StateFolder(tmp_path)
    old = state.open().certificate
    seen = []
    for step in STEPS:
        state.rotate(step)
        once = state.open().certificate, published(state)
        state.rotate(step)
        assert (state.open().certificate, published(state)) == once
        seen.append(once)
    new = seen[-1][0]
    assert new != old
    assert seen == [(old, {old, new}), (new, {old, new}), (new, {new})]


@pytest.mark.parametrize("step", STEPS)
def test_a_kill_at_any_point_loses_no_key_and_breaks_no_trust(tmp_path, monkeypatch, step):
    for survived in itertools.count():
        state = StateFolder(tmp_path / str(survived))
        state.open()
        for earlier in STEPS[: STEPS.index(step)]:
            state.rotate(earlier)
        before, calls = keys(state.folder), itertools.count()

        def dying(real, calls=calls, survived=survived):
            def call(*args):
                if next(calls) == survived:
                    raise Killed
                return real(*args)

            return call

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", dying(os.fsync))
            patch.setattr(Path, "replace", dying(Path.replace))
            try:
                state.rotate(step)
                break
            except Killed:
                pass

        assert before <= keys(state.folder)
        assert state.authorities()["signing"].certificate in published(state)
        for later in STEPS[STEPS.index(step) :]:
            state.rotate(later)
        assert published(state) == {state.open().certificate}
        assert len(keys(state.folder)) == 2
    assert survived >= 3


def test_steps_out_of_order_say_what_comes_first(tmp_path):
    state = StateFolder(tmp_path)
    with pytest.raises(UsageError, match="there is no CA"):
        state.rotate(publish_next)
    state.open()
    with pytest.raises(UsageError, match="run `skewgate ca rotate` first"):
        state.rotate(switch)
    state.rotate(publish_next)
    with pytest.raises(UsageError, match="--switch"):
        state.rotate(drop_previous)
    state.rotate(switch)
    with pytest.raises(UsageError, match="--drop-old"):
        state.rotate(publish_next)


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_text("garbage")])
def test_a_lost_key_is_never_silently_replaced(tmp_path, damage):
    state = StateFolder(tmp_path)
    trusted = state.open().bundle
    damage(tmp_path / "ca.key")
    with pytest.raises(CommandError, match="restore"):
        state.open()
    assert state.published.read_bytes() == trusted


def test_a_lock_that_is_never_released_is_reported(tmp_path, monkeypatch):
    monkeypatch.setattr("gateway.runtime.state.LOCK_SECONDS", 0.1)
    folder = os.open(tmp_path, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    with pytest.raises(CommandError, match="another process"):
        StateFolder(tmp_path).open()
    os.close(folder)
    assert StateFolder(tmp_path).open()
