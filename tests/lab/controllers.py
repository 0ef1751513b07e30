"""A member's own kube-controller-manager and kube-scheduler, and Nodes for them to use."""

import contextlib
import json

from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.kubeconfigs import kubeconfig_of
from tests.lab.processes import Daemon
from tests.lab.programs import program

MERGE = {"Content-Type": "application/merge-patch+json"}


@contextlib.contextmanager
def running_controllers(member, *names, scheduler=True):
    """The scheduler too. They listen on no port, so wait for what they do."""
    cluster = {"server": member.url, "certificate-authority": str(member.ca_file)}
    contexts = kubeconfig_of({"own": (cluster, {"token": ADMIN_TOKEN})})
    kubeconfig = member.folder / "controllers.config"
    kubeconfig.write_text(json.dumps(contexts | {"current-context": "own"}))
    common = [f"--kubeconfig={kubeconfig}", "--leader-elect=false", "--secure-port=0"]
    common += ["--port=0"] if member.minor < 22 else []
    manager = [f"--controllers={','.join(names)}"]
    cert_file, key_file = member.ca_file, member.authority.key_file
    if "csrsigning" in names:
        manager += [f"--cluster-signing-cert-file={cert_file}"]
        manager += [f"--cluster-signing-key-file={key_file}"]
    if "serviceaccount-token" in names:
        manager += [f"--root-ca-file={cert_file}", f"--service-account-private-key-file={key_file}"]
    programs = {"kube-controller-manager": manager} | ({"kube-scheduler": []} if scheduler else {})
    with contextlib.ExitStack() as running:
        for name, flags in programs.items():
            command = [program(name, member.release, package="kubernetes-server"), *common, *flags]
            running.callback(Daemon(command, member.folder / f"{name}.log").start(wait=False).kill)
        yield


def add_node(member, name, labels, taint=None):
    """It is ready and has room, though no kubelet stands behind it."""
    room = {"cpu": "64", "memory": "64Gi", "pods": "200"}
    status = {"allocatable": room, "conditions": [{"type": "Ready", "status": "True"}]}
    member.create("/api/v1/nodes", {"metadata": {"name": name, "labels": labels}, "status": status})
    taints = [{"key": taint, "effect": "NoSchedule"}] if taint else None
    patch = json.dumps({"spec": {"taints": taints}})  # in place of the taint of a new node
    assert member.request("PATCH", f"/api/v1/nodes/{name}", patch, headers=MERGE).status == 200
