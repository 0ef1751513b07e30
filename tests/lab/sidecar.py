"""The shipped sidecar, run from its rendered manifests in a network namespace."""

import json
import os
import shlex
import ssl
import subprocess

import yaml

from tests.lab.client import client_context
from tests.lab.gateway import COMMAND, Gateway
from tests.lab.kubectl import Kubectl
from tests.lab.manifests import ca_secret
from tests.lab.pki import Authority
from tests.lab.processes import Daemon


class Sidecar(Gateway):
    """`settings` replace sections of the shipped config, and None removes one.

    `hosts` is what DNS would tell the pod. Use it in a `with` block.
    """

    def __init__(
        self, folder, pod, manifests, *, settings=None, hosts="", kubeconfig="", engine="openssl"
    ):
        self.folder, self.pod, self.manifests = folder, pod, manifests
        self.authority = Authority(folder, "skewgate-ca")
        secrets = {
            "skewgate-ca": ca_secret(self.authority),
            "skewgate-karmada": {"kubeconfig": kubeconfig},
        }
        arguments = manifests.mount(folder, secrets)
        self.config_file = folder / arguments[-1]
        config = yaml.safe_load(self.config_file.read_text()) | (settings or {})
        self.config = {key: value for key, value in config.items() if value is not None}
        for listener in self.config["listeners"]:
            listener.setdefault("tls", {})["engine"] = engine
        self.config_file.write_text(json.dumps(self.config))

        # As a kubelet does: aliases go to each container that mounts no /etc/hosts of its own.
        aliases = manifests.pod["spec"].get("hostAliases", [])
        aliased = "".join(f"{each['ip']} {' '.join(each['hostnames'])}\n" for each in aliases)
        self.pod_hosts, own_hosts = folder / "hosts", folder / "etc" / "hosts"
        self.pod_hosts.write_text(aliased or hosts)
        if own_hosts.exists():
            own_hosts.write_text(own_hosts.read_text() + hosts)
        user = manifests.container()["securityContext"]["runAsUser"]
        prefix = pod.prefix(hosts=own_hosts if own_hosts.exists() else self.pod_hosts, user=user)
        Daemon.__init__(self, [*prefix, *COMMAND, *arguments], folder / "gateway.log")

    def __enter__(self):
        self.start()
        assert self.probe("startupProbe") == 0
        return self

    def __exit__(self, *_):
        self.kill()
        print(self.log_tail())

    @property
    def ca_file(self):
        return self.authority.cert_file

    def admin(self, path):
        with self.pod.entered():
            return super().admin(path)

    def probe(self, kind):
        """The exit code of one of the container's probes."""
        python, *arguments = self.manifests.container()[kind]["exec"]["command"]
        assert python == "python"
        command = [*self.pod.prefix(), COMMAND[0], *arguments]
        return subprocess.run(command, capture_output=True, env={}).returncode

    def redirect(self, **changes):
        """Runs the init container, with only its own user and capability."""
        container = self.manifests.container("skewgate-redirect")
        command = self.manifests.mount(self.folder / "init", {}, "skewgate-redirect")
        security = container["securityContext"]
        [capability] = security["capabilities"]["add"]
        prefix = self.pod.prefix(user=security["runAsUser"], capability=capability.lower())
        env = {each["name"]: each["value"] for each in container["env"]}
        env |= {"PATH": os.environ["PATH"], **changes}
        return subprocess.run([*prefix, *command], env=env, capture_output=True, text=True)

    def kubectl(self, server, **options):
        """kubectl in the pod, where it trusts the gateway's CA and not the member's."""
        kubectl = Kubectl(self.folder, server, self.ca_file, **options)
        command = shlex.join([*self.pod.prefix(hosts=self.pod_hosts), str(kubectl.program)])
        kubectl.program = kubectl.home / "kubectl"
        kubectl.program.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
        kubectl.program.chmod(0o755)
        return kubectl


def handshake(connection, name, ca_file, min_version=ssl.TLSVersion.TLSv1_3):
    """As Karmada's cluster proxy does it: TLS 1.3 or nothing, with the name verified."""
    context = client_context(ca_file, min_version=min_version)
    context.set_alpn_protocols(["h2", "http/1.1"])
    return context.wrap_socket(connection, server_hostname=name)


def read_to_end(connection):
    with connection, connection.makefile("rb") as stream:
        return stream.read()


def get(connection, path):
    """The whole reply. The Host header names neither the member nor the gateway, as Karmada's."""
    connection.sendall(
        f"GET {path} HTTP/1.1\r\nHost: karmada\r\nConnection: close\r\n\r\n".encode()
    )
    return read_to_end(connection)


def get_watch_and_exec(kubectl, kubelet):
    """Asserts that this kubectl, which is in the kubelet's namespace, does all three."""
    pod = kubelet.new_pod()
    assert kubectl.json("get", "pod", pod.name)["spec"]["nodeName"] == kubelet.node

    with kubectl.start("get", "pods", "--watch", "-o", "name") as watch:
        # Pods are listed by name, so this one need not be the last.
        listed = kubectl.run("get", "pods", "-o", "name").stdout.split()
        assert [watch.read_line() for _ in listed] == listed
        later = kubelet.new_pod()
        assert watch.read_line() == f"pod/{later.name}"

    assert kubectl.run("exec", "-i", pod.name, "--", "tr", "a-z", "A-Z", input="hi").stdout == "HI"
