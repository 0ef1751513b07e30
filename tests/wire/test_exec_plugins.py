"""When a gateway runs an exec plug-in, with one worker and with several."""

import json
import os
import pty
import select
import signal
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.lab.gateway import COMMAND, Gateway, eventually
from tests.lab.kubeconfigs import kubeconfig_of
from tests.lab.processes import spawn
from tests.wire.peers import OK, chunk, head

UNAUTHORIZED = b"HTTP/1.1 401 Unauthorized\r\nContent-Length: 0\r\n\r\n"


class Login:
    """A plug-in that notes its runs, and prints whatever status it was last given."""

    def __init__(self, folder, before=""):
        self._answer, self._runs = folder / "answer", folder / "runs"
        self._runs.touch()
        self.give(token="first")
        script = f"echo >>{self._runs}\n{before}\ncat {self._answer}"
        version = "client.authentication.k8s.io/v1beta1"
        user = {"exec": {"apiVersion": version, "command": "sh", "args": ["-c", script]}}
        self.kubeconfig = folder / "kubeconfig"
        self.kubeconfig.write_text(json.dumps(kubeconfig_of({"c": ({"server": "m"}, user)})))

    def give(self, **status):
        self._answer.write_text(json.dumps({"status": status}))

    def fail(self):
        self._answer.unlink()

    @property
    def runs(self):
        return len(self._runs.read_text())


@pytest.fixture
def login(tmp_path):
    return Login(tmp_path)


@pytest.fixture
def jo(member_ca):
    return member_ca.issue("jo", client=True)


@pytest.fixture
def member(new_member, member_ca):
    def answer(request):
        return UNAUTHORIZED if request.get("Authorization") in member.revoked else OK

    member = new_member(answer=answer, client_ca=member_ca.cert_file)
    member.context.verify_mode = ssl.CERT_OPTIONAL
    member.revoked = {"Bearer bad"}
    return member


def lending(member, login):
    return {
        "listeners": [{"tls": {"clientCAFile": member.ca_file}}],
        "clusters": [member.cluster(auth={"mode": "lend", "kubeconfig": login.kubeconfig})],
    }


@pytest.mark.parametrize("workers", [1, 2])
def test_it_runs_on_first_use_after_a_401_and_on_sighup(start_gateway, member, login, jo, workers):
    gateway = start_gateway(lending(member, login) | {"workers": workers})

    def ask(**options):
        return gateway.request("m", "GET", "/x", **options).status

    def sent_by_every_worker():
        del member.requests[:]
        with ThreadPoolExecutor(12) as pool:
            list(pool.map(lambda _: ask(cert=jo), range(12)))
        return {request.get("Authorization") for request in member.requests}

    gateway.signal(signal.SIGHUP)
    gateway.wait_for_log(event="reloaded")
    assert [ask(), ask(token="bad"), ask(token="bad", cert=jo), login.runs] == [200, 401, 401, 0]
    assert (sent_by_every_worker(), login.runs) == ({"Bearer first"}, 1)
    assert [ask(token="bad", cert=jo), ask(cert=jo), login.runs] == [401, 200, 1]

    login.give(token="second")
    member.revoked.add("Bearer first")
    eventually(lambda: sent_by_every_worker() == {"Bearer second"})
    assert login.runs == 2

    login.give(token="third")
    gateway.signal(signal.SIGHUP)
    eventually(lambda: sent_by_every_worker() == {"Bearer third"})
    assert login.runs == 3


def test_a_failure_is_a_503_that_does_not_run_it_each_time(new_stand, member, login, jo):
    login.fail()
    stand = new_stand(**lending(member, login))
    answers = [stand.ask(pair=jo) for _ in range(20)]
    assert {answer.status for answer in answers} == {503}
    assert "the exec plug-in sh exited with 1" in answers[-1].complaint
    assert login.runs < 5
    assert member.requests == []


def test_a_new_certificate_retires_the_connections_of_the_old(
    new_stand, member, member_ca, login, jo
):
    def give_certificate(name):
        pair = member_ca.issue(name, client=True)
        cert, key = pair.cert_file.read_text(), pair.key_file.read_text()
        login.give(clientCertificateData=cert, clientKeyData=key, token=name)

    give_certificate("old")
    stand = new_stand(**lending(member, login))
    assert stand.ask(pair=jo).status == 200
    give_certificate("new")
    member.revoked.add("Bearer old")
    assert [stand.ask(pair=jo).status, stand.ask(pair=jo).status, stand.ask().status] == [
        401,
        200,
        200,
    ]
    certificates = [request.wire.sock.getpeercert() for request in member.requests[-2:]]
    assert (certificates[0]["subject"][0][0][1], certificates[1]) == ("new", None)
    eventually(lambda: member.requests[0].wire in member.closed)


def test_an_upload_waits_whole_for_a_slow_sign_in(new_stand, member, jo, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    login = Login(tmp_path, before=f"cat {gate}")
    stand = new_stand(**lending(member, login))
    leaver, caller = stand.connect(pair=jo), stand.connect(pair=jo)
    leaver.send(head("DELETE", "/clusters/m/left"))
    eventually(lambda: login.runs)
    leaver.reset()
    eventually(lambda: not stand.report().running)
    pieces = [bytes([number]) * 2**16 for number in range(64)]
    caller.send(head("POST", "/clusters/m/x", "Transfer-Encoding: chunked") + chunk(b"early"))
    with ThreadPoolExecutor(1) as pool:
        pool.submit(caller.send, b"".join(map(chunk, [*pieces, b""])))
        assert stand.ask().status == 200  # others do not wait
        gate.write_text("")
    assert caller.read_message().status == 200
    assert [request.body for request in member.requests] == [b"", b"early" + b"".join(pieces)]


def test_its_prompt_is_on_the_terminal_and_never_in_the_log(member, jo, tmp_path):
    login = Login(tmp_path, before='echo "Enter the code" >&2; read code; test "$code" = 1234')
    gateway = Gateway(tmp_path / "gateway", lending(member, login))
    screen, terminal = pty.openpty()
    # As `skewgate serve 2>log` in a terminal.
    command = ["setsid", "--ctty", *COMMAND, "serve", "--config", gateway.config_file]
    with gateway.log_file.open("w") as log:
        gateway.process = spawn(command, stdin=terminal, stdout=subprocess.DEVNULL, stderr=log)
    try:
        gateway.wait_ready()
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(gateway.request, "m", "GET", "/x", cert=jo)
            assert select.select([screen], [], [], 30)[0]
            assert b"Enter the code" in os.read(screen, 1024)
            os.write(screen, b"1234\n")
        assert answer.result().status == 200
        assert "Enter the code" not in gateway.log_file.read_text()
    finally:
        gateway.kill()
        os.close(screen)
        os.close(terminal)
