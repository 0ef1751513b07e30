"""Nothing hangs unnoticed: a frozen worker, a stuck loop, a held lock, a wrong clock."""

import fcntl
import os
import signal
import ssl

import pytest

from tests.lab.client import request
from tests.lab.gateway import eventually
from tests.soak.usage import children
from tests.wire.peers import OK

STUCK_ON_SIGUSR1 = """
import signal, time
def never_returns(*_):
    time.sleep(600)
signal.signal(signal.SIGUSR1, never_returns)
"""
CLOCK_FROM_A_FILE = """
import datetime, pathlib, time
real = time.time
time.time = lambda: real() + float((pathlib.Path(__file__).parent / "offset").read_text())
import gateway.tls.authority, gateway.tls.certificates
class Shifted(datetime.datetime):
    now = staticmethod(lambda zone: datetime.datetime.fromtimestamp(time.time(), zone))
gateway.tls.authority.datetime = gateway.tls.certificates.datetime = Shifted
"""


@pytest.fixture
def member(new_member):
    return new_member(answer=OK)


@pytest.fixture
def running_first(tmp_path):
    """The environment in which Python runs this code before the gateway's."""

    def environment(code):
        (tmp_path / "sitecustomize.py").write_text(code)
        return {"PYTHONPATH": str(tmp_path)}

    return environment


def test_a_frozen_worker_is_replaced_and_its_successor_has_the_latest_plan(start_gateway, member):
    gateway = start_gateway({"workers": 2, "clusters": [member.cluster()]})
    frozen, healthy = children(gateway.pid)
    os.kill(frozen, signal.SIGSTOP)
    gateway.rewrite({"workers": 2, "clusters": [member.cluster("added")]})

    assert gateway.wait_for_log(event="worker is frozen, replacing it")["pid"] == frozen
    assert [gateway.request("added", "GET", "/x").status for _ in range(20)] == [200] * 20
    assert children(gateway.pid)[0] == healthy
    eventually(lambda: gateway.metric("skewgate_workers") == 2)
    assert gateway.admin("/livez").status == 200


def test_a_single_workers_stuck_loop_fails_livez_and_the_log_says_where(
    start_gateway, running_first
):
    gateway = start_gateway({}, env=running_first(STUCK_ON_SIGUSR1))
    gateway.signal(signal.SIGUSR1)
    assert gateway.wait_for_log(event="the event loop is stuck")["stack"].endswith("never_returns")
    with pytest.raises(TimeoutError):
        request("GET", gateway.admin_url + "/livez", timeout=0.5)


def test_a_locked_state_folder_holds_up_a_reload_and_no_request(start_gateway, member):
    gateway = start_gateway({"clusters": [member.cluster()]})
    folder = os.open(gateway.ca_file.parent, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    gateway.signal(signal.SIGHUP)
    assert [gateway.request("m", "GET", "/x").status for _ in range(20)] == [200] * 20
    assert not gateway.logs(event="reloaded")
    os.close(folder)
    gateway.signal(signal.SIGHUP)
    gateway.wait_for_log(event="reloaded")


def test_a_certificate_from_a_clock_that_ran_ahead_is_issued_again(
    start_gateway, member, running_first, tmp_path
):
    def set_clock(days_ahead):
        (tmp_path / "draft").write_text(str(days_ahead * 86400))
        (tmp_path / "draft").replace(tmp_path / "offset")

    def outcome():
        try:
            return gateway.request("m", "GET", "/x").status
        except ssl.SSLCertVerificationError as error:
            return error.verify_message

    set_clock(0)
    gateway = start_gateway({"clusters": [member.cluster()]}, env=running_first(CLOCK_FROM_A_FILE))
    set_clock(25)
    eventually(lambda: outcome() == "certificate is not yet valid")
    set_clock(0)
    eventually(lambda: outcome() == 200)
    eventually(gateway.is_ready)
