"""Files that change, turn bad and recover under a running gateway."""

import errno
import os
from datetime import timedelta
from pathlib import Path

import pytest

from gateway.config import files as files_module
from gateway.config.files import Files, read_text
from gateway.config.schema import ListenerTls
from gateway.credentials.credential import parse_token
from gateway.runtime.planner import given_certificates
from gateway.tls import authority


def fail_to_open(patch, code):
    def failing(*_):
        raise OSError(code, os.strerror(code))

    patch.setattr(Path, "open", failing)


@pytest.fixture
def files(monkeypatch):
    monkeypatch.setattr(files_module, "RETRY_SECONDS", 0)
    return Files()


def test_a_file_that_could_not_be_opened_is_tried_again(files, folder, monkeypatch):
    token = folder / "token"
    files.load(parse_token, token)
    token.write_text("new")
    assert files.changed()
    with monkeypatch.context() as patch:
        fail_to_open(patch, errno.EMFILE)
        assert files.load(parse_token, token) == "the-token"
        assert not files.changed()
    assert files.changed()
    assert (files.load(parse_token, token), files.faults()) == ("new", [])
    assert not files.changed()


def test_a_file_that_may_not_be_read_is_not_blamed_on_its_path(folder, monkeypatch):
    with monkeypatch.context() as patch:
        fail_to_open(patch, errno.EACCES)
        with pytest.raises(ValueError, match="Permission denied; check its owner and mode"):
            read_text(folder / "token")


def test_a_certificate_from_a_clock_that_is_ahead_waits_for_its_time(files, folder, monkeypatch):
    tls = ListenerTls.model_validate({"certFile": "tls.crt", "keyFile": "tls.key"})
    old = given_certificates(tls, files)
    monkeypatch.setattr(authority, "CLOCK_SKEW", timedelta(hours=-1))
    early = authority.Authority.create().issue_server(["localhost"], timedelta(days=9))
    (folder / "tls.crt").write_bytes(early.chain)
    (folder / "tls.key").write_bytes(early.key)
    assert files.changed()
    assert given_certificates(tls, files) == old
    assert "is not valid before" in files.faults()[0]

    monkeypatch.setattr("gateway.tls.certificates.lifetime_state", lambda _: ("valid", ""))
    assert files.changed()
    assert given_certificates(tls, files) == ([early], [])


def test_a_fault_is_forgotten_once_the_settings_accept_the_file(files, folder):
    settings = {"certFile": "tls.crt", "keyFile": "tls.key"}
    given_certificates(ListenerTls.model_validate(settings), files)
    for suffix in ("crt", "key"):
        (folder / f"weak.{suffix}").replace(folder / f"tls.{suffix}")
    given_certificates(ListenerTls.model_validate(settings), files)
    assert "lower tls.securityLevel" in files.faults()[0]

    files.start_round()
    given_certificates(ListenerTls.model_validate(settings | {"securityLevel": 1}), files)
    files.forget_unused()
    assert files.faults() == []
