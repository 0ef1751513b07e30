"""A member's pods as processes in a network namespace, at their real paths and addresses.

It stands in for a kubelet and kube-proxy. A pod's image is not used: a program of this machine
takes the place of its entry point.
"""

import base64
import contextlib
import http.client
import os

from tests.lab.manifests import named
from tests.lab.netns import Namespace, relay_to
from tests.lab.processes import Daemon

API_PORT = 6443  # on the namespace's loopback, which the lab's serving certificates name


class Node:
    def __init__(self, member, network):
        self.member, self.network = member, network

    def expose(self, service):
        """Leads a Service's address to its target port, which every pod here shares."""
        address, [port] = service["spec"]["clusterIP"], service["spec"]["ports"]
        self.network.run("ip", "address", "add", f"{address}/32", "dev", "lo")
        rule = f"ip daddr {address} tcp dport {port['port']} redirect to :{port['targetPort']}"
        chain = f"chain output {{ type nat hook output priority -100; {rule}; }}"
        self.network.run("nft", f"table ip services {{ {chain}; }}")

    def get(self, port, path, **headers):
        """The status and the body of a plain HTTP request to a pod."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.sock = self.network.dial("127.0.0.1", port)
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read().decode()


@contextlib.contextmanager
def node_of(member):
    with Namespace() as network, network.serving("127.0.0.1", API_PORT, relay_to(member.port)):
        yield Node(member, network)


class Container(Daemon):
    """The one container of a stored Pod, as its user and with only its own /etc and /run."""

    def __init__(self, node, pod, entry_point, folder):
        self.node, self.pod, self.root = node, pod, folder
        [self.spec] = pod["spec"]["containers"]
        for name in ("etc", "run"):
            (folder / name).mkdir(parents=True)
        self.mount_volumes()
        env = {
            "PATH": os.environ["PATH"],
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(API_PORT),
        } | {each["name"]: each["value"] for each in self.spec.get("env", [])}
        script = 'for d in etc run; do mount --bind -o ro "$0/$d" /$d || exit; done; exec "$@"'
        user = pod["spec"]["securityContext"]["runAsUser"]
        as_user = node.network.prefix(user=user)
        command = ["unshare", "--mount", "sh", "-c", script, folder, *as_user]
        super().__init__([*command, *entry_point, *self.spec["args"]], folder / "log", env=env)

    def mount_volumes(self):
        """Again, it brings the files up to date."""
        objects = f"/api/v1/namespaces/{self.pod['metadata']['namespace']}"
        for mount in self.spec.get("volumeMounts", []):
            volume = named(self.pod["spec"]["volumes"], mount["name"])
            if "secret" in volume:
                path, decode = f"secrets/{volume['secret']['secretName']}", base64.b64decode
            else:
                path, decode = f"configmaps/{volume['configMap']['name']}", str.encode
            folder = self.root / mount["mountPath"].removeprefix("/var").lstrip("/")
            folder.mkdir(parents=True, exist_ok=True)
            files = self.node.member.request("GET", f"{objects}/{path}").json()["data"]
            for name, content in files.items():
                (folder / name).write_bytes(decode(content))

    def is_ready(self):
        probe = self.spec["readinessProbe"]["httpGet"]
        port = named(self.spec["ports"], probe["port"])["containerPort"]
        return self.node.get(port, probe["path"])[0] == 200

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        print(self.log_tail())
