"""Starts members and proxies as measurements need them, and checks that each does the job."""

import contextlib
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks import members
from benchmarks.proxies import PREFIX, USUAL, Job, Setup, command_for
from benchmarks.servers import Server, running
from benchmarks.toolchain import DIRECT
from gateway.bench.plan import BenchTarget
from gateway.errors import CommandError
from tests.lab.client import client_context, request
from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.pki import Authority
from tests.lab.processes import eventually, free_port

# Every request carries these, so that all of them meet the same entry of a cache.
HEADERS = {
    "Authorization": f"Bearer {ADMIN_TOKEN}",
    "Accept": "application/json",
    "Accept-Encoding": "identity",
}


@dataclass
class Subject:
    """Where load is sent: a proxy, or the member itself."""

    port: int
    prefix: str
    ca_file: Path
    pid: int | None = None
    startup_seconds: float = 0.0

    def target(self, path: str) -> BenchTarget:
        return BenchTarget("127.0.0.1", self.port, self.prefix + path)

    def get(self, path: str) -> bytes:
        context = client_context(self.ca_file)
        reply = request("GET", str(self.target(path)), headers=HEADERS, context=context)
        if reply.status != 200:
            raise ConnectionError(f"HTTP {reply.status} for {path}: {reply.text[:200]}")
        return bytes(reply.body)


class Stage:
    """The proxies get the last core to themselves. Generator and member share the rest."""

    def __init__(self, folder: Path, stack: contextlib.ExitStack) -> None:
        *others, self._proxy_core = sorted(os.sched_getaffinity(0))
        if not others:
            raise CommandError("the benchmark needs two cores: one for the proxy, one for the load")
        os.sched_setaffinity(0, others)  # inherited by all that we start
        self._folder = folder
        self._authority = Authority(folder / "pki")
        self._serving = self._authority.issue("proxy")
        self._lasting = stack
        self._passing = stack.enter_context(contextlib.ExitStack())
        self._near_port = stack.enter_context(members.near_member(folder / "near", self._authority))
        self._distant_port: int | None = None
        self._subjects: dict[tuple[str, Setup], Subject] = {}

    def subject(self, name: str, setup: Setup) -> Subject:
        """A running proxy that measurements share."""
        if (name, setup) not in self._subjects:
            stack = self._lasting if setup == USUAL else self._passing
            self._subjects[name, setup] = stack.enter_context(self.fresh(name, setup))
        return self._subjects[name, setup]

    def clear(self) -> None:
        """Stop all that has an unusual setup, so that its idle work disturbs nobody."""
        self._passing.close()
        self._distant_port = None
        self._subjects = {key: each for key, each in self._subjects.items() if key[1] == USUAL}

    @contextlib.contextmanager
    def fresh(self, name: str, setup: Setup) -> Iterator[Subject]:
        member_port, ca_file = self._member_port(setup), self._authority.cert_file
        if name == DIRECT:
            yield Subject(member_port, "", ca_file)
            return
        job = Job(self._new_folder(name), free_port(), member_port, ca_file, self._serving, setup)
        subject = Subject(job.port, PREFIX, ca_file)
        server = _Proxy(command_for(name, job), job, self._proxy_core, subject)
        started = time.monotonic()
        with running(server):
            subject.pid, subject.startup_seconds = server.pid, time.monotonic() - started
            server.check_setup()
            yield subject

    def _member_port(self, setup: Setup) -> int:
        if not setup.distant:
            return self._near_port
        if self._distant_port is None:
            member = members.distant_member(self._new_folder("distant"), self._authority)
            self._distant_port = self._passing.enter_context(member)
        return self._distant_port

    def _new_folder(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self._folder))


class _Proxy(Server):
    def __init__(self, command: list[object], job: Job, core: int, subject: Subject) -> None:
        super().__init__(command, job.folder, job.port, [core])
        self._setup, self._subject = job.setup, subject

    def is_ready(self) -> bool:
        path = members.REAL_PATH if self._setup.distant else members.SMALL_PATH
        return super().is_ready() and bool(self._subject.get(path))

    def check_setup(self) -> None:
        """A row that compares two settings is worthless unless they took effect."""
        if self._setup.distant:
            return
        wanted = "HTTP/2.0" if self._setup.member_http2 else "HTTP/1.1"
        if (found := self._subject.get(members.PROTOCOL_PATH).decode()) != wanted:
            raise CommandError(f"short requests reach the member over {found}, not {wanted}")
        if self._setup.access_log:
            try:
                eventually(lambda: members.PROTOCOL_PATH in self.log_tail(), timeout=5)
            except AssertionError:
                raise CommandError("the access log is on, but shows no request") from None
