"""An audit of 50,000 stale Deployments, each with a Work, must fit in 200 MB.

    python -m tests.soak.audit

The objects are put straight into etcd, which is many times as fast as creating them.
"""

import base64
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gateway.audit import kinds
from gateway.kube.translate.objects.convert import to_member
from gateway.kube.translate.rules.place import MemberFacts
from tests.e2e.karmada import upgrading
from tests.lab.client import request
from tests.lab.cluster import ADMIN_TOKEN, Lab
from tests.lab.gateway import COMMAND
from tests.lab.karmada import ControlPlane

OBJECTS, NAMESPACES, LIMIT_MB = 50_000, 500, 200
OPERATIONS_IN_A_TRANSACTION = 125


def put_all(server, key_of, obj):
    """Copies of `obj`, with each NUMBER and SPACE in it replaced."""
    text = json.dumps(obj)

    def put(number):
        def filled(template):
            whole = template.replace("NUMBER", str(number))
            return base64.b64encode(
                whole.replace("SPACE", str(number % NAMESPACES)).encode()
            ).decode()

        return {"request_put": {"key": filled(server.prefix + key_of), "value": filled(text)}}

    for first in range(0, OBJECTS, OPERATIONS_IN_A_TRANSACTION):
        puts = [put(number) for number in range(first, first + OPERATIONS_IN_A_TRANSACTION)]
        assert request("POST", f"{server.etcd.url}/v3/kv/txn", {"success": puts}).status == 200


def populate(member, karmada):
    meant = upgrading.deployment("app-NUMBER", securityContext=upgrading.SECCOMP)
    meant["metadata"] |= {"namespace": "team-SPACE", "uid": "uid-NUMBER"}
    facts = MemberFacts(16, has_release=True, emulates_current=True)
    view = kinds.presumed_view(kinds.built_in("apps/v1", "Deployment"), "apps/v1", facts)
    put_all(member, "/deployments/team-SPACE/app-NUMBER", to_member(view, meant).obj)
    work = {
        "apiVersion": "work.karmada.io/v1alpha1",
        "kind": "Work",
        "metadata": {"name": "app-NUMBER-5d8f9c7b66", "namespace": "karmada-es-large"},
        "spec": {"workload": {"manifests": [meant]}},
        "status": {"conditions": [{"type": "Applied", "status": "True"}]},
    }
    put_all(karmada.server, "/work.karmada.io/works/karmada-es-large/app-NUMBER-5d8f9c7b66", work)
    karmada.join("large", member, token=ADMIN_TOKEN)


def main(folder):
    lab = Lab(folder)
    try:
        with ControlPlane(folder / "karmada") as karmada, (folder / "audit.json").open("w+") as out:
            populate(lab.new_member("1.34", ["--watch-cache=false"]), karmada)
            command = [*COMMAND, "audit", "--kubeconfig", karmada.admin_kubeconfig, "-o", "json"]
            began, process = time.monotonic(), subprocess.Popen(command, stdout=out)
            _, _, usage = os.wait4(process.pid, 0)
            out.seek(0)
            report = json.load(out)
    finally:
        lab.stop()
    stale = sum(each["state"] == "stale" for each in report["findings"])
    peak = usage.ru_maxrss * 1024 / 1e6
    seconds = f"{time.monotonic() - began:.0f} s, {usage.ru_utime + usage.ru_stime:.0f} s of CPU"
    print(f"{stale} stale objects in {seconds}; peak {peak:.0f} MB of {LIMIT_MB}")
    return stale == OBJECTS and not report["clusters"][0]["unread"] and peak <= LIMIT_MB


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        sys.exit(0 if main(Path(name)) else 1)
