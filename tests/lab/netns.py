"""Network namespaces that stand for a pod and for the network around it."""

import contextlib
import ctypes
import os
import shutil
import socket
import subprocess
import threading
from pathlib import Path

import pytest

from tests.lab.processes import spawn

CLONE_NEWNET = 0x40000000
PROGRAMS = {"nft": "nftables", "ip": "iproute2", "nsenter": "util-linux", "setpriv": "util-linux"}


def _join(namespace_file):
    if ctypes.CDLL(None, use_errno=True).setns(namespace_file.fileno(), CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "setns failed")


def _skip_unless_possible():
    if os.geteuid() != 0:
        pytest.skip("needs root, to make network namespaces")
    for name, package in PROGRAMS.items():
        if not shutil.which(name):
            pytest.skip(f"needs {name}, from the package {package}")
    if subprocess.run(["unshare", "--net", "--mount", "true"], capture_output=True).returncode:
        pytest.skip("needs CAP_SYS_ADMIN, to make network namespaces")


class Namespace:
    """Has no name and no link to this machine's network. Use it in a `with` block."""

    def __enter__(self):
        _skip_unless_possible()
        command = ["unshare", "--net", "sh", "-c", "echo made; exec sleep infinity"]
        self._holder = spawn(command, stdout=subprocess.PIPE)
        with self._holder.stdout as output:
            assert output.readline() == b"made\n"
        self._path = Path(f"/proc/{self._holder.pid}/ns/net")
        self.run("ip", "link", "set", "lo", "up")
        return self

    def __exit__(self, *_):
        self._holder.kill()
        self._holder.wait()

    def connect(self, other, ours, theirs):
        """Joins two namespaces with a veth pair, and gives each end these CIDR addresses."""
        peer = ["peer", "name", "eth0", "netns", other._holder.pid]
        self.run("ip", "link", "add", "eth0", "type", "veth", *peer)
        for side, addresses in ((self, ours), (other, theirs)):
            for address in addresses:
                at_once = ["nodad"] if ":" in address else []
                side.run("ip", "address", "add", address, "dev", "eth0", *at_once)
            side.run("ip", "link", "set", "eth0", "up")

    def prefix(self, *, hosts=None, user=None, capability="dac_read_search"):
        """What to put before a command to run it here, with this /etc/hosts and as this user.

        The user has one capability: by default to read the checkout and the test's files.
        """
        words = ["nsenter", f"--net={self._path}"]
        if hosts:
            script = 'mount --bind "$0" /etc/hosts && exec "$@"'
            words += ["unshare", "--mount", "sh", "-c", script, str(hosts)]
        if user is not None:
            words += ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups"]
            sets = ("bounding-set", "inh-caps", "ambient-caps")
            words += [f"--{each}=-all,+{capability}" for each in sets]
            words += ["--securebits=+no_setuid_fixup"]  # or access(2) ignores the capability
            words += ["--pdeathsig=KILL"]  # a change of user clears it
        return words

    def run(self, *command):
        command = [*self.prefix(), *map(str, command)]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    @contextlib.contextmanager
    def entered(self):
        """Sockets that this thread makes in the block belong to the namespace, for good."""
        with Path("/proc/thread-self/ns/net").open() as home, self._path.open() as here:
            _join(here)
            try:
                yield
            finally:
                _join(home)

    def dial(self, host, port):
        with self.entered():
            return socket.create_connection((host, port), timeout=30)

    @contextlib.contextmanager
    def serving(self, host, port, handle):
        """Calls handle(connection) in a thread, outside the namespace, for each that arrives."""
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with self.entered():
            listener = socket.create_server((host, port), family=family)

        def serve(connection):
            with connection, contextlib.suppress(OSError):
                handle(connection)

        def accept():
            with contextlib.suppress(OSError):
                while True:
                    threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()

        acceptor = threading.Thread(target=accept, daemon=True)
        acceptor.start()
        with listener:
            try:
                yield
            finally:
                listener.shutdown(socket.SHUT_RDWR)
                acceptor.join()


def relay_to(port):
    """A handler for `serving` that leads to a port on this machine's loopback."""

    def copy(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def handle(near):
        with socket.create_connection(("127.0.0.1", port)) as far:
            back = threading.Thread(target=copy, args=[far, near], daemon=True)
            back.start()
            copy(near, far)
            back.join()

    return handle
