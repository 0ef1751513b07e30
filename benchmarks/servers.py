"""Server processes: pinned to a core, and ready when their port is."""

import contextlib
import grp
import os
import pwd
import socket
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeVar

from gateway.errors import CommandError
from tests.lab.processes import Daemon
from tests.lab.programs import program

D = TypeVar("D", bound=Daemon)


class Server(Daemon):
    def __init__(
        self, command: Sequence[object], folder: Path, port: int, cores: Sequence[int] = ()
    ) -> None:
        pin = ["taskset", "--cpu-list", ",".join(map(str, cores))] if cores else []
        super().__init__([*pin, *command], folder / "server.log")
        self.port = port

    def is_ready(self) -> bool:
        socket.create_connection(("127.0.0.1", self.port), timeout=1).close()
        return True


@contextlib.contextmanager
def running(daemon: D) -> Iterator[D]:
    try:
        try:
            daemon.start()
        except AssertionError as error:
            raise CommandError(f"a server did not start: {error}") from None
        yield daemon
    finally:
        daemon.kill()


def nginx_binary() -> Path:
    return Path(program("nginx")).parent.parent / "sbin" / "nginx"  # bin/nginx is a wrapper


def nginx_command(folder: Path, http: str) -> list[object]:
    """A single nginx process with `http` in its http block."""
    temporary = "".join(
        f"{kind}_temp_path {folder}/{kind};"
        for kind in ("client_body", "proxy", "fastcgi", "scgi", "uwsgi")
    )
    (folder / "nginx.conf").write_text(f"""
        user {pwd.getpwuid(os.getuid()).pw_name} {grp.getgrgid(os.getgid()).gr_name};
        daemon off;
        master_process off;
        pid {folder}/nginx.pid;
        error_log stderr error;
        events {{ worker_connections 12000; }}
        http {{
            access_log off;
            {temporary}
            {http}
        }}
    """)
    return [nginx_binary(), "-e", "stderr", "-p", folder, "-c", folder / "nginx.conf"]
