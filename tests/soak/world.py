"""The members, their kubelets, and the gateway before them."""

import contextlib
from collections import Counter
from urllib.parse import quote

from tests.lab.cluster import ApiServer, Etcd
from tests.lab.gateway import Gateway
from tests.lab.kubelet import Kubelet

STEADY, SHAKY = "steady", "shaky"  # only the second has faults
WORKERS = 2
FLAGS = [
    # A restarted server can resume a watch from any version, so a gap is the gateway's.
    "--watch-cache=false",
    "--etcd-compaction-interval=0",
    # A write goes to etcd with no read before it, so a frozen etcd holds the write itself.
    "--disable-admission-plugins=ServiceAccount,ResourceQuota,LimitRanger",
]


def number_of(item):
    return item["metadata"]["labels"]["number"]


class World(contextlib.ExitStack):
    """The shaky cluster has two endpoints, so that a write could be sent to both."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.bundle = folder / "shaky-cas.crt"

    def start(self):
        folder = self.folder
        steady_etcd, self.shaky_etcd = (self._run(Etcd(folder / f"etcd-{n}")) for n in range(2))
        steady = ApiServer(folder / STEADY, "1.34", steady_etcd, flags=FLAGS)
        self._run(steady, wait=False)
        first = self._run(ApiServer(folder / "first", "1.16", self.shaky_etcd, flags=FLAGS))
        same = {"prefix": first.prefix, "authority": first.authority, "flags": FLAGS}
        second = self._run(ApiServer(folder / "second", "1.16", self.shaky_etcd, **same))
        steady.wait_ready()

        self.twins = [first, second]
        self.members = {STEADY: steady, SHAKY: first}
        self.pods = {
            name: self.enter_context(Kubelet(folder / f"kubelet-{name}", member)).new_pod()
            for name, member in self.members.items()
        }
        self.bundle.write_bytes(first.ca_file.read_bytes())
        self.gateway = self._run(Gateway(folder / "gateway", self.config(0)))

    def config(self, edition):
        """Each edition replaces both clusters' pools, and ends the shaky one's watches."""
        servers = [twin.url for twin in self.twins][:: -1 if edition % 2 else 1]
        return {
            "workers": WORKERS,
            "clusterDefaults": {
                "pool": {"idleTimeout": "2s"},
                "timeouts": {"connect": "60s", "request": f"{90 + edition}s"},
            },
            "clusters": [
                self.members[STEADY].cluster(STEADY, health={"interval": "1s", "timeout": "9s"}),
                {
                    "name": SHAKY,
                    "server": servers,
                    "tls": {"caFile": self.bundle},
                    "health": {"interval": "1s", "timeout": "9s"},
                },
            ],
        }

    def configmaps(self, cluster):
        return f"/api/v1/namespaces/{self.pods[cluster].namespace}/configmaps"

    def stored(self, cluster, selector="number", server=None):
        """How often each numbered write is there, asked without the gateway."""
        path = f"{self.configmaps(cluster)}?labelSelector={quote(selector)}"
        reply = (server or self.members[cluster]).request("GET", path)
        return Counter(map(number_of, reply.json()["items"]))

    def _run(self, daemon, *, wait=True):
        self.callback(daemon.kill)
        return daemon.start(wait=wait)
