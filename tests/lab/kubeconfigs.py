"""Kubeconfigs, and `skewgate serve --kubeconfig` on them."""

import base64
import os

from tests.lab.client import request
from tests.lab.gateway import COMMAND, free_port, skewgate
from tests.lab.kubectl import Kubectl
from tests.lab.processes import Daemon


def data(path):
    return base64.b64encode(path.read_bytes()).decode()


def kubeconfig_of(contexts):
    """`contexts` maps each name to its cluster and its user. None leaves that entry out."""
    document = {"apiVersion": "v1", "kind": "Config", "clusters": [], "users": [], "contexts": []}
    for name, (cluster, user) in contexts.items():
        document["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
        for kind, values in (("cluster", cluster), ("user", user)):
            if values is not None:
                document[f"{kind}s"].append({"name": name, kind: values})
    return document


class ServedKubeconfig(Daemon):
    """A gateway on these kubeconfigs, and a kubectl with the one that is printed for it."""

    def __init__(self, folder, *kubeconfigs, env=None):
        self.folder = folder
        self.address, self._admin = (f"127.0.0.1:{free_port()}" for _ in range(2))
        self._options = [
            *("--kubeconfig", os.pathsep.join(map(str, kubeconfigs))),
            *("--state-dir", folder / "state", "--listen", self.address, "--admin", self._admin),
        ]
        super().__init__(
            [*COMMAND, "serve", *self._options],
            folder / "gateway.log",
            env=os.environ | (env or {}),
        )

    def is_ready(self):
        return request("GET", f"http://{self._admin}/readyz").status == 200

    def __enter__(self):
        self.start(wait=False)
        printed = skewgate(
            "kubeconfig", *self._options, env=self.env
        )  # both may be first to want the CA
        assert printed.returncode == 0, printed.stderr
        self.kubectl = Kubectl(self.folder, "", "")
        self.kubectl.kubeconfig.write_text(printed.stdout)
        self.wait_ready()
        return self

    def __exit__(self, *_):
        self.kill()

    def secrets(self, context):
        """What kubectl says to a request that only an administrator may make."""
        result = self.kubectl.run(
            "--context", context, "get", "--raw", "/api/v1/secrets", check=False
        )
        return result.stdout + result.stderr
