"""A control plane for the gateway to follow: a real API server, with Cluster as a CRD."""

import base64
import json
from pathlib import Path

from tests.lab.cluster import ApiServer, Etcd
from tests.lab.kubectl import Kubectl
from tests.lab.processes import eventually

CLUSTERS = "/apis/cluster.karmada.io/v1alpha1/clusters"
NAMESPACE = "karmada-cluster"
MEMBER_TOKEN = "the-members-admin-token"
RBAC = Path(__file__).parents[2] / "config" / "karmada-rbac.yaml"

YEAR = 365 * 86400


def crd(kind, group, scope):
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    version = {"name": "v1alpha1", "served": True, "storage": True, "schema": schema}
    spec = {"group": group, "scope": scope, "names": {"plural": plural, "kind": kind}}
    spec["versions"] = [version | {"subresources": {"status": {}}}]
    return {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}


def encode(data):
    return base64.b64encode(data).decode()


class ControlPlane:
    """Its kubeconfigs have the rights that config/karmada-rbac.yaml grants, and no more.

    It has an etcd of its own and no watch cache, so that a test can compact its history.
    """

    def __init__(self, folder):
        self.folder = folder
        self.etcd = Etcd(folder / "etcd")
        self.server = ApiServer(
            folder / "karmada", "1.25", self.etcd, flags=["--watch-cache=false"]
        )

    def __enter__(self):
        self.etcd.start()
        server = self.server.start()
        crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        server.create(crds, crd("Work", "work.karmada.io", "Namespaced"))
        server.create(crds, crd("Cluster", "cluster.karmada.io", "Cluster"))
        for name in ("karmada-system", NAMESPACE):
            server.create("/api/v1/namespaces", {"metadata": {"name": name}})
        self._kubectl().run("create", "--validate=false", "-f", RBAC)
        token = self._token("skewgate", YEAR)
        self.admin_kubeconfig = self._kubectl().kubeconfig
        self.gateway_kubeconfig = self._kubectl(token=token).kubeconfig
        enroller = server.authority.issue("enroller", groups=["skewgate:enrollers"], client=True)
        self.enroller_kubeconfig = self._kubectl(cert=enroller).kubeconfig
        eventually(lambda: server.request("GET", CLUSTERS, token=token).status == 200)
        return self

    def __exit__(self, *_):
        self.server.kill()
        self.etcd.kill()

    def _kubectl(self, **user):
        return Kubectl(self.folder, self.server.url, self.server.ca_file, **user)

    def _token(self, account, seconds):
        path = f"/api/v1/namespaces/karmada-system/serviceaccounts/{account}/token"
        return self.server.create(path, {"spec": {"expirationSeconds": seconds}})["status"]["token"]

    def kubeconfig_of(self, account, seconds=YEAR):
        return self._kubectl(token=self._token(account, seconds)).kubeconfig

    def join(
        self,
        name,
        member,
        *,
        annotations=None,
        labels=None,
        ca=None,
        token=MEMBER_TOKEN,
        namespace=NAMESPACE,
        **spec,
    ):
        """Makes the Secret and the Cluster that `karmadactl join` would."""
        bundle = member.ca_file.read_bytes() if ca is None else ca
        data = {"caBundle": encode(bundle), "token": encode(token.encode())}
        secrets = f"/api/v1/namespaces/{namespace}/secrets"
        self.server.create(secrets, {"metadata": {"name": name}, "data": data})
        secret = {"namespace": namespace, "name": name}
        cluster = {
            "apiVersion": "cluster.karmada.io/v1alpha1",
            "kind": "Cluster",
            "metadata": {"name": name, "annotations": annotations, "labels": labels},
            "spec": {"syncMode": "Push", "apiEndpoint": member.url, "secretRef": secret} | spec,
        }
        return self.server.create(CLUSTERS, cluster)

    def cluster(self, name):
        return self.server.request("GET", f"{CLUSTERS}/{name}").json()

    def secret(self, name):
        return self.server.request("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets/{name}").json()

    def bundle(self, name):
        return base64.b64decode(self.secret(name)["data"]["caBundle"])

    def patch(self, path, patch):
        headers = {"Content-Type": "application/merge-patch+json"}
        reply = self.server.request("PATCH", path, json.dumps(patch), headers=headers)
        assert reply.status == 200, reply.text
        return reply.json()

    def annotate(self, name, annotations):
        return self.patch(f"{CLUSTERS}/{name}", {"metadata": {"annotations": annotations}})

    def set_spec(self, name, **spec):
        return self.patch(f"{CLUSTERS}/{name}", {"spec": spec})

    def set_ready(self, name, status, **more):
        conditions = [{"type": "Ready", "status": status}]
        return self.patch(
            f"{CLUSTERS}/{name}/status", {"status": {"conditions": conditions, **more}}
        )

    def start_controller(self, when):
        """Leaves the Lease of a karmada-controller-manager that took over at that time, if any."""
        leases = "/apis/coordination.k8s.io/v1/namespaces/karmada-system/leases"
        self.server.request("DELETE", f"{leases}/karmada-controller-manager")
        if when:
            spec = {"acquireTime": when.strftime("%Y-%m-%dT%H:%M:%S.%fZ")}
            self.server.create(
                leases, {"metadata": {"name": "karmada-controller-manager"}, "spec": spec}
            )

    def propagate(self, name, *manifests):
        """Makes the Work that Karmada would for these."""
        namespace = f"karmada-es-{name}"
        self.server.create("/api/v1/namespaces", {"metadata": {"name": namespace}})
        work = {"apiVersion": "work.karmada.io/v1alpha1", "kind": "Work", "metadata": {"name": "w"}}
        work["spec"] = {"workload": {"manifests": manifests}}
        self.server.create(f"/apis/work.karmada.io/v1alpha1/namespaces/{namespace}/works", work)

    def set_bundle(self, name, bundle):
        path = f"/api/v1/namespaces/{NAMESPACE}/secrets/{name}"
        return self.patch(path, {"data": {"caBundle": encode(bundle)}})

    def events(self, name):
        path = f"/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={name}"
        return self.server.request("GET", path).json()["items"]
