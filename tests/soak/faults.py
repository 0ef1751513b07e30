"""Each fault proves that it happened, and returns once the gateway has recovered."""

import contextlib
import os
import signal
import ssl
import time
from concurrent.futures import ThreadPoolExecutor

from tests.lab.gateway import eventually, skewgate
from tests.lab.pki import Authority
from tests.soak import usage
from tests.soak.callers import Http1Caller, Http2Caller
from tests.soak.load import USERS, Refused
from tests.soak.world import SHAKY, STEADY, WORKERS
from tests.wire.peers import connect

TIMEOUT = 180
STUCK_REQUESTS = 20


class Faults:
    def __init__(self, world, load, freeze_seconds):
        self._world, self._gateway, self._load = world, world.gateway, load
        self._freeze_seconds = freeze_seconds
        self._edition = self._restarts = 0
        self.all = [
            self.freeze_member,
            self.reload_config,
            self.kill_and_restart_member,
            self.kill_worker,
            self.rotate_gateway_ca,
        ]

    def freeze_member(self):
        """The steady member must answer, even on a connection that waits for the frozen one."""
        load = self._load
        self._await_twins()
        with contextlib.ExitStack() as stack:
            shared = stack.enter_context(Http2Caller(self._gateway))
            others = [stack.enter_context(Http1Caller(self._gateway)) for _ in range(4)]
            callers = [shared] * (STUCK_REQUESTS - len(others)) + others
            with _frozen(*self._world.twins):
                stuck = [load.read_own(SHAKY, caller, USERS[0]) for caller in callers]
                for _ in range(10):
                    load.read_own(STEADY, shared, USERS[1])()
                pending = self._in_flight()
                assert pending >= STUCK_REQUESTS, f"only {pending} wait for the frozen member"
                load.phase = "frozen"
                time.sleep(self._freeze_seconds)
                _wait(lambda: len(load.latencies["frozen"]) >= 20, "reads of the steady member")
                load.phase = "thawing"
            for finish in stuck:
                with contextlib.suppress(Refused):
                    finish()
        self._await_twins()

    def reload_config(self):
        self._edition += 1
        watches = self._load.counts[SHAKY, "watches opened"]
        with self._reloading():
            self._gateway.rewrite(self._world.config(self._edition))
        _wait(lambda: self._load.counts[SHAKY, "watches opened"] > watches, "a watch to resume")

    def kill_and_restart_member(self):
        """One endpoint dies with writes at its etcd, and returns under a new CA's certificate."""
        world = self._world
        self._restarts += 1
        twin = world.twins[self._restarts % 2]
        authority = Authority(world.folder, f"member-ca-{self._restarts}")
        with self._reloading(), world.bundle.open("ab") as bundle:
            bundle.write(authority.cert_file.read_bytes())
        self._await_twins()

        _wait(lambda: self._kill_with_writes_in_doubt(twin), "a write to be applied unanswered")

        serving = authority.issue("kube-apiserver")
        twin.command += [f"--tls-cert-file={serving.cert_file}"]
        twin.command += [f"--tls-private-key-file={serving.key_file}"]
        twin.ca_file = authority.cert_file
        _wait(lambda: not self._is_up(twin), "the gateway to notice the kill")
        twin.start()
        self._await_twins()

    def _kill_with_writes_in_doubt(self, twin):
        """Kills it only if etcd has applied a write that it can no longer answer."""
        world, load = self._world, self._load
        [other] = [each for each in world.twins if each is not twin]
        self._await_twins()
        with contextlib.ExitStack() as stack, ThreadPoolExecutor(10) as pool:
            callers = [stack.enter_context(Http1Caller(self._gateway)) for _ in range(10)]
            numbers = [load.new_number() for _ in callers]
            with _frozen(world.shaky_etcd):
                writes = {
                    number: pool.submit(load.write(SHAKY, caller, USERS[0], number))
                    for number, caller in zip(numbers, callers, strict=True)
                }
                time.sleep(0.7)
                twin.signal(signal.SIGSTOP)
            time.sleep(1)
            stored = world.stored(SHAKY, f"number in ({','.join(numbers)})", other)
            if any(not writes[number].done() for number in stored):
                twin.kill()
            twin.signal(signal.SIGCONT)
        for number in stored:
            if isinstance(writes[number].exception(), Refused):
                load.count(SHAKY, "writes cut off by a kill")
        return not twin.running

    def kill_worker(self):
        """Always the youngest, so that the other shows what a whole run does to memory."""
        victim = usage.children(self._gateway.pid)[-1]
        deaths = len(self._gateway.logs(event="worker died, restarting it"))
        self._load.worker_epoch += 1
        os.kill(victim, signal.SIGKILL)
        _wait(lambda: self._gateway.logs(event="worker died, restarting it")[deaths:], "a death")
        _wait(lambda: self._gateway.metric("skewgate_workers") == WORKERS, "a new worker")
        self._load.worker_epoch += 1

    def rotate_gateway_ca(self):
        gateway, old = self._gateway, self._world.folder / "old-ca.crt"
        old.write_bytes(gateway.ca_file.read_bytes())

        def old_ca_is_refused():
            try:
                connect(gateway.port, old).close()
            except ssl.SSLCertVerificationError:
                return True
            return False

        def rotate(*step):
            result = skewgate("ca", "rotate", "--config", gateway.config_file, *step)
            assert result.returncode == 0, result.stderr

        rotate()
        assert not old_ca_is_refused()
        rotate("--switch")
        _wait(lambda: all(old_ca_is_refused() for _ in range(10)), "each worker's new certificate")
        with self._reloading():
            rotate("--drop-old")
        assert old.read_text() not in gateway.ca_file.read_text()

    @contextlib.contextmanager
    def _reloading(self):
        before = self._gateway.metric("skewgate_reloads_total", result="ok")
        yield
        _wait(
            lambda: self._gateway.metric("skewgate_reloads_total", result="ok") > before, "reload"
        )

    def _in_flight(self):
        return self._gateway.metric("skewgate_in_flight", cluster=SHAKY, kind="request")

    def _is_up(self, twin):
        return self._gateway.metric("skewgate_endpoint_up", cluster=SHAKY, server=twin.url)

    def _await_twins(self):
        _wait(lambda: all(map(self._is_up, self._world.twins)), "both endpoints to be up")


def _wait(condition, what):
    def unhurried():  # scrapes are load too
        return condition() or time.sleep(0.15)

    eventually(unhurried, timeout=TIMEOUT, what=what)


@contextlib.contextmanager
def _frozen(*daemons):
    try:
        for daemon in daemons:
            daemon.signal(signal.SIGSTOP)
        eventually(lambda: all(usage.is_stopped(each.pid) for each in daemons))
        yield
    finally:
        for daemon in daemons:
            daemon.signal(signal.SIGCONT)
