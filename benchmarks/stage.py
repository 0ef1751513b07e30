"""Starts members and proxies as measurements need them, and checks that each does the job."""

import contextlib
import functools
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

_MEMBERS = {
    "near": members.near_member,
    "old": members.old_member,
    "distant": members.distant_member,
}


@dataclass
class Subject:
    """Where load is sent: a proxy, or the member itself."""

    port: int
    prefix: str
    ca_file: Path
    setup: Setup = USUAL
    member_log: Path | None = None  # a line for each request that reached a fleet's members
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

    def __init__(self, folder: Path, stack: contextlib.ExitStack, baseline: Path | None) -> None:
        *others, self._proxy_core = sorted(os.sched_getaffinity(0))
        if not others:
            raise CommandError("the benchmark needs two cores: one for the proxy, one for the load")
        os.sched_setaffinity(0, others)  # inherited by all that we start
        self._folder = folder
        self._baseline = baseline
        self._authority = Authority(folder / "pki")
        self._serving = self._authority.issue("proxy")
        self._whole_run = stack
        self._this_batch = stack.enter_context(contextlib.ExitStack())
        self._member_ports: dict[str, int] = {}
        self._subjects: dict[tuple[str, Setup], Subject] = {}

    def subject(self, name: str, setup: Setup) -> Subject:
        """A running proxy that measurements share."""
        if (name, setup) not in self._subjects:
            stack = self._whole_run if setup == USUAL else self._this_batch
            self._subjects[name, setup] = stack.enter_context(self.fresh(name, setup))
        return self._subjects[name, setup]

    def clear(self) -> None:
        """Stop all that has an unusual setup, so that its idle work disturbs no measurement."""
        self._this_batch.close()
        self._member_ports = {k: port for k, port in self._member_ports.items() if k == "near"}
        self._subjects = {key: each for key, each in self._subjects.items() if key[1] == USUAL}

    @contextlib.contextmanager
    def fresh(self, name: str, setup: Setup) -> Iterator[Subject]:
        ca_file, folder = self._authority.cert_file, self._new_folder(name)
        member_log = folder / "member.log" if setup.fleet else None
        member_port = self._fleet_port(member_log) if member_log else self._member_port(setup)
        if name == DIRECT:
            yield Subject(member_port, "", ca_file)
            return
        job = Job(folder, free_port(), member_port, ca_file, self._serving, setup, self._baseline)
        subject = Subject(job.port, PREFIX, ca_file, setup, member_log)
        server = _Proxy(command_for(name, job), job, self._proxy_core, subject)
        started = time.monotonic()
        with running(server):
            subject.pid, subject.startup_seconds = server.pid, time.monotonic() - started
            server.check_setup()
            yield subject

    def _member_port(self, setup: Setup) -> int:
        kind = setup.member
        if kind not in self._member_ports:
            stack = self._whole_run if kind == "near" else self._this_batch
            member = _MEMBERS[kind](self._new_folder(kind), self._authority)
            self._member_ports[kind] = stack.enter_context(member)
        return self._member_ports[kind]

    def _fleet_port(self, log: Path) -> int:
        """Each proxy gets a member of its own, so that its requests can be counted."""
        folder = self._new_folder("fleet")
        member = members.fleet_member(folder, self._authority, self._discovery_documents, log)
        return self._this_batch.enter_context(member)

    @functools.cached_property
    def _discovery_documents(self) -> dict[str, bytes]:
        return members.discovery_documents(self._new_folder("discovery"), self._authority)

    def _new_folder(self, name: str) -> Path:
        return Path(tempfile.mkdtemp(prefix=f"{name}-", dir=self._folder))


class _Proxy(Server):
    def __init__(self, command: list[object], job: Job, core: int, subject: Subject) -> None:
        super().__init__(command, job.folder, job.port, [core])
        self._setup, self._subject = job.setup, subject

    def is_ready(self) -> bool:
        path = members.SMALL_PATH if self._setup.member == "near" else members.REAL_PATH
        return super().is_ready() and bool(self._subject.get(path))

    def check_setup(self) -> None:
        """A row that compares two settings is worthless unless they took effect."""
        if self._setup.member != "near":
            return
        wanted = "HTTP/2.0" if self._setup.member_http2 else "HTTP/1.1"
        if (found := self._subject.get(members.PROTOCOL_PATH).decode()) != wanted:
            raise CommandError(f"short requests reach the member over {found}, not {wanted}")
        if self._setup.access_log:
            try:
                eventually(lambda: members.PROTOCOL_PATH in self.log_tail(), timeout=5)
            except AssertionError:
                raise CommandError("the access log is on, but shows no request") from None
