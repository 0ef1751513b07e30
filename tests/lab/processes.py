"""Child processes that end with pytest, ports for them, and waiting for what they do."""

import random
import shutil
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

# Below the kernel's ephemeral range, where no outgoing connection can take a port that is
# chosen but not yet bound.
PORT_BLOCKS = range(20_000, 32_000, 100)

# Linux sends the death signal when the *thread* that forked ends, so one lasting thread forks.
_forker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="forker")
_DIE_WITH_PARENT = ["setpriv", "--pdeathsig", "KILL"] if shutil.which("setpriv") else []


def spawn(command, **options):
    """subprocess.Popen, but the child dies with pytest however pytest ends."""
    options.setdefault("stdin", subprocess.DEVNULL)
    command = [*_DIE_WITH_PARENT, *map(str, command)]
    return _forker.submit(subprocess.Popen, command, **options).result()


def _bind(port):
    candidate = socket.socket()
    try:
        candidate.bind(("127.0.0.1", port))
    except OSError:
        candidate.close()
        return None
    return candidate


def _unused_ports():
    # Holding a block's first port tells other pytest processes to keep out of the block.
    claims = []
    for first in random.sample(PORT_BLOCKS, len(PORT_BLOCKS)):
        if claim := _bind(first):
            claims.append(claim)
            for port in range(first + 1, first + PORT_BLOCKS.step):
                if probe := _bind(port):
                    probe.close()
                    yield port


_ports = _unused_ports()


def free_port():
    """A loopback port that no other test, in this process or another, will be given."""
    return _forker.submit(next, _ports).result()


def eventually(predicate, *, timeout=30, what=None):
    """Calls predicate until it returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := predicate()):
        if time.monotonic() > deadline:
            raise AssertionError(f"waited {timeout} s for {what or predicate}")
        time.sleep(0.05)
    return result


class Daemon:
    """A server that logs to a file, and can be killed and started again."""

    def __init__(self, command, log_file, *, env=None):
        self.command = command
        self.log_file = log_file
        self.env = env
        self.process = None

    @property
    def pid(self):
        return self.process.pid

    @property
    def running(self):
        return self.process is not None and self.process.poll() is None

    def is_ready(self):
        raise NotImplementedError

    def start(self, *, wait=True):
        assert not self.running, "already started"
        with self.log_file.open("ab") as log:
            self.process = spawn(
                self.command, stdout=log, stderr=log, env=self.env, cwd=self.log_file.parent
            )
        if wait:
            self.wait_ready()
        return self

    def wait_ready(self):
        try:
            eventually(self._answers, timeout=120, what="readiness")
        except AssertionError as error:
            self.kill()
            raise AssertionError(f"{error}; {self.log_file} ends:\n{self.log_tail()}") from None

    def _answers(self):
        assert self.running, f"exit code {self.process.returncode} before it was ready"
        try:
            return self.is_ready()
        except OSError:
            return False

    def log_tail(self, lines=30):
        return "\n".join(self.log_file.read_text(errors="replace").splitlines()[-lines:])

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        if self.process is not None:
            self.process.kill()
            self.process.wait()
