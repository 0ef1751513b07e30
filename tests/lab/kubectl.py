"""Real kubectl, with a home, a cache and a kubeconfig of its own."""

import json
import os
import queue
import subprocess
import tempfile
import threading
from pathlib import Path

from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.processes import spawn
from tests.lab.programs import program


class Kubectl:
    """`cert` is a client certificate, used in place of the token. `cluster` holds more
    kubeconfig keys, such as proxy-url or tls-server-name."""

    def __init__(
        self,
        folder,
        server,
        ca_file,
        *,
        token=ADMIN_TOKEN,
        cert=None,
        release="1.34",
        namespace="default",
        cluster=None,
        env=None,
    ):
        self.program = program("kubectl", release)
        self.home = Path(tempfile.mkdtemp(prefix="kubectl-", dir=folder))
        self.kubeconfig = self.home / "kubeconfig"
        self.env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.home),
            "KUBECONFIG": str(self.kubeconfig),
            **(env or {}),
        }
        user = {"token": token}
        if cert:
            user = {"client-certificate": str(cert.cert_file), "client-key": str(cert.key_file)}
        cluster = {"server": server, "certificate-authority": str(ca_file), **(cluster or {})}
        context = {"cluster": "lab", "user": "lab", "namespace": namespace}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": user}],
            "contexts": [{"name": "lab", "context": context}],
        }
        self.kubeconfig.write_text(json.dumps(document))

    def run(self, *args, input=None, check=True, text=True, timeout=90):
        """Runs to the end and returns the CompletedProcess. A dict as input goes as JSON."""
        if isinstance(input, dict):
            input = json.dumps(input)
        result = subprocess.run(
            [self.program, *args],
            input=input or ("" if text else b""),
            capture_output=True,
            text=text,
            env=self.env,
            timeout=timeout,
        )
        assert not (check and result.returncode), f"kubectl {args} failed: {result.stderr}"
        return result

    def json(self, *args, **options):
        return json.loads(self.run("-o", "json", *args, **options).stdout)

    def start(self, *args):
        """Runs in the background: use it in a `with` block."""
        return Background([self.program, *args], self.env)


class Background:
    """A running command whose output is read line by line."""

    def __init__(self, command, env):
        descriptor, path = tempfile.mkstemp(prefix="stderr-", dir=env["HOME"])
        self._stderr_file = Path(path)
        pipe = subprocess.PIPE
        self.process = spawn(
            command, env=env, stdin=pipe, stdout=pipe, stderr=descriptor, text=True
        )
        os.close(descriptor)
        self._lines = queue.SimpleQueue()
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self):
        with self.process.stdout as output:
            for line in output:
                self._lines.put(line.rstrip("\r\n"))
        self._lines.put(None)

    @property
    def stderr(self):
        return self._stderr_file.read_text()

    def read_line(self, timeout=60):
        try:
            line = self._lines.get(timeout=timeout)
        except queue.Empty:
            raise AssertionError(f"no line in {timeout} s; stderr: {self.stderr}") from None
        assert line is not None, f"the output ended; stderr: {self.stderr}"
        return line

    def read_until(self, text):
        """Returns the next line that holds the text."""
        while text not in (line := self.read_line()):
            pass
        return line

    def write(self, text):
        self.process.stdin.write(text)
        self.process.stdin.flush()

    def wait(self, timeout=60):
        """Ends the command's input and returns its exit code."""
        self.process.stdin.close()
        return self.process.wait(timeout)

    def stop(self):
        self.process.kill()
        self.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()
