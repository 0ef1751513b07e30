"""Starts members and proxies as measurements need them, and checks that each does the job."""

import contextlib
import functools
import os
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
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

HEADERS = {
    "Authorization": f"Bearer {ADMIN_TOKEN}",
    "Accept": "application/json",
    "Accept-Encoding": "identity",
}

SMOKE_PACE = 10  # a tenth of a fleet at ten times the speed sends as many requests

_MEMBERS = {
    "near": members.near_member,
    "old": functools.partial(members.real_member, members.OLD_RELEASE),
    "current": functools.partial(members.real_member, members.REAL_RELEASE),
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
    smoke: bool = False  # the work is to be as small as it can be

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

    def __init__(
        self, folder: Path, stack: contextlib.ExitStack, baseline: Path | None, smoke: bool
    ) -> None:
        *others, self._proxy_core = sorted(os.sched_getaffinity(0))
        if not others:
            raise CommandError("the benchmark needs two cores: one for the proxy, one for the load")
        os.sched_setaffinity(0, others)  # inherited by all that we start
        self._folder = folder
        self._baseline = baseline
        self._smoke = smoke
        self._authority = Authority(folder / "pki")
        self._serving = self._authority.issue("proxy")
        self._whole_run = stack
        self._this_batch = stack.enter_context(contextlib.ExitStack())
        self._members: dict[str, members.Listening] = {}
        self._subjects: dict[tuple[str, Setup], Subject] = {}

    def subject(self, name: str, setup: Setup) -> Subject:
        """A running proxy that measurements share."""
        if (name, setup) not in self._subjects:
            self._subjects[name, setup] = self._this_batch.enter_context(self.fresh(name, setup))
        return self._subjects[name, setup]

    def clear(self) -> None:
        """Stop this batch's servers, so that their idle work disturbs no later measurement."""
        self._this_batch.close()
        self._members = {k: each for k, each in self._members.items() if k == "near"}
        self._subjects = {}

    @contextlib.contextmanager
    def fresh(self, name: str, setup: Setup) -> Iterator[Subject]:
        if self._smoke and setup.fleet:
            setup = replace(setup, fleet=setup.fleet // SMOKE_PACE, pace=SMOKE_PACE)
        ca_file, folder = self._authority.cert_file, self._new_folder(name)
        member_log = folder / "member.log" if setup.fleet else None
        member = self._fleet_member(member_log) if member_log else self._member(setup.member)
        if name == DIRECT:
            yield Subject(member.port, "", ca_file, setup, pid=member.pid, smoke=self._smoke)
            return
        job = Job(folder, free_port(), member.port, ca_file, self._serving, setup, self._baseline)
        subject = Subject(job.port, PREFIX, ca_file, setup, member_log, smoke=self._smoke)
        server = _Proxy(command_for(name, job), job, self._proxy_core, subject)
        started = time.monotonic()
        with running(server):
            subject.pid, subject.startup_seconds = server.pid, time.monotonic() - started
            server.check_setup()
            yield subject
        server.log_file.unlink()  # a batch logs millions of requests

    def _member(self, kind: str) -> members.Listening:
        if kind not in self._members:
            stack = self._whole_run if kind == "near" else self._this_batch
            member = _MEMBERS[kind](self._new_folder(kind), self._authority)
            self._members[kind] = stack.enter_context(member)
        return self._members[kind]

    def _fleet_member(self, log: Path) -> members.Listening:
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
        """A comparison is worthless unless every proxy does the same job."""
        if self._setup.member != "near" or self._setup.empty_handler:
            return
        if (found := self._subject.get(members.PROTOCOL_PATH).decode()) != "HTTP/1.1":
            raise CommandError(f"short requests reach the member over {found}, not HTTP/1.1")
        try:
            eventually(lambda: members.PROTOCOL_PATH in self.log_tail(), timeout=5)
        except AssertionError:
            raise CommandError("the access log shows no request") from None
