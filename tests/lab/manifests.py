"""Rendering what config/ ships, and laying a container's volumes out as a kubelet would."""

import copy
import functools
import os
import subprocess
from pathlib import Path

import yaml

from tests.lab.programs import program

CONFIG = Path(__file__).parents[2] / "config"
CHART = CONFIG / "helm" / "skewgate"
SIDECAR = CONFIG / "sidecar"
IMAGE = "registry.example:5000/skewgate:1.2.3"

# What the sidecar is added to: the parts of Karmada's Deployment that it must get along with.
APISERVER = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: fleet-aggregated-apiserver}
spec:
  selector: {matchLabels: {app: aggregated}}
  template:
    metadata: {labels: {app: aggregated}}
    spec:
      initContainers: [{name: wait, image: wait}]
      containers:
        - name: fleet-aggregated-apiserver
          image: apiserver
          env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
      volumes: [{name: certificates, secret: {secretName: certificates}}]
"""

AGENT = """
apiVersion: apps/v1
kind: Deployment
metadata: {name: karmada-agent}
spec:
  selector: {matchLabels: {app: karmada-agent}}
  template:
    metadata: {labels: {app: karmada-agent}}
    spec:
      containers: [{name: karmada-agent, image: agent}]
"""


class Manifests(list):
    def __init__(self, result):
        assert result.returncode == 0, result.stderr
        super().__init__(filter(None, yaml.safe_load_all(result.stdout)))

    def select(self, wanted):
        chosen = copy.copy(self)
        chosen[:] = filter(wanted, self)
        return chosen

    def only(self, kind):
        [found] = (each for each in self if each["kind"] == kind)
        return found

    @property
    def pod(self):
        return self.only("Deployment")["spec"]["template"]

    def container(self, name="skewgate"):
        spec = self.pod["spec"]
        return named(spec.get("initContainers", []) + spec["containers"], name)

    @property
    def config(self):
        return yaml.safe_load(self.only("ConfigMap")["data"]["skewgate.yaml"])

    def mount(self, root, secrets, name="skewgate"):
        """Writes the container's files under root, and returns its command with paths moved there.

        `secrets` maps each Secret's name to its files.
        """
        container = self.container(name)
        config_maps = {m["metadata"]["name"]: m["data"] for m in self if m["kind"] == "ConfigMap"}

        def moved(text):
            return text.replace("/etc/skewgate/", f"{root}/etc/skewgate/")

        for mount in container["volumeMounts"]:
            volume = named(self.pod["spec"]["volumes"], mount["name"])
            if "secret" in volume:
                files = secrets[volume["secret"]["secretName"]]
            else:
                files = config_maps[volume["configMap"]["name"]]
            for key, text in (
                {"": files[mount["subPath"]]} if "subPath" in mount else files
            ).items():
                path = root / mount["mountPath"].lstrip("/") / key
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_text(moved(text))
        return [moved(word) for word in container.get("command", []) + container.get("args", [])]


def named(items, name):
    [found] = (each for each in items if each["name"] == name)
    return found


def ca_secret(authority):
    return {"tls.crt": authority.cert_file.read_text(), "tls.key": authority.key_file.read_text()}


def run_tool(*command, input="", env=None):
    """Runs with kustomize on PATH, and returns the CompletedProcess."""
    path = f"{program('kustomize').parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path} | (env or {})
    return subprocess.run(command, input=input, capture_output=True, text=True, env=env, timeout=90)


def post_render(*args, input=APISERVER):
    return run_tool(SIDECAR / "post-render.sh", *args, input=input)


@functools.cache
def sidecar(variant):
    return Manifests(post_render(variant, IMAGE))
