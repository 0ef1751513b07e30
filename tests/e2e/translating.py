"""Helpers for the tests of translation through a gateway."""

import json

from gateway.kube.codec.media_types import APPLY_PATCH
from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.gateway import Gateway
from tests.lab.kubectl import Kubectl
from tests.unit.translate.manifests import collection

AGGREGATED = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


def gateway_for(members, variants, tmp_path_factory):
    """For a fixture: a gateway that has each member once for each variant of `translate`."""
    clusters = [
        member.cluster(f"{member.name}-{variant}", translate=settings)
        for member in members
        for variant, settings in variants.items()
    ]
    gateway = Gateway(tmp_path_factory.mktemp("gateway"), {"clusters": clusters}).start()
    yield gateway
    gateway.kill()


def strict_and_lenient(**settings):
    return {lossy: {**settings, "lossy": lossy} for lossy in ("reject", "warn")}


class Cluster:
    """One member through the gateway, with a namespace of the test's own."""

    def __init__(self, gateway, member, variant, folder):
        self.gateway, self.member, self.folder = gateway, member, folder
        self.name = f"{member.name}-{variant}"
        self.namespace = member.new_namespace()

    def kubectl(self, **options):
        url, ca_file = self.gateway.url(self.name), self.gateway.ca_file
        return Kubectl(self.folder, url, ca_file, namespace=self.namespace, **options)

    def request(self, method, path, body=None, token=ADMIN_TOKEN, **headers):
        headers = {name.replace("_", "-").title(): value for name, value in headers.items()}
        return self.gateway.request(self.name, method, path, body, token, headers)

    def collection(self, manifest, api_version=None):
        return collection(manifest["kind"], api_version or manifest["apiVersion"], self.namespace)

    def create(self, manifest):
        """Returns the new object's path."""
        reply = self.request("POST", self.collection(manifest), manifest)
        assert reply.status == 201, reply.text
        return f"{self.collection(manifest)}/{manifest['metadata']['name']}"

    def apply(self, manifest, manager="test"):
        """A server-side apply. Returns the reply."""
        path = f"{self.collection(manifest)}/{manifest['metadata']['name']}?fieldManager={manager}"
        return self.request("PATCH", path, manifest, content_type=APPLY_PATCH)

    def grant_viewer(self, group, resource, *verbs):
        rbac = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{self.namespace}"
        rule = {"apiGroups": [group], "resources": [resource], "verbs": verbs}
        self.member.create(f"{rbac}/roles", {"metadata": {"name": "few"}, "rules": [rule]})
        binding = {
            "metadata": {"name": "few"},
            "roleRef": {"kind": "Role", "name": "few"},
            "subjects": [{"kind": "User", "name": "viewer"}],
        }
        self.member.create(f"{rbac}/rolebindings", binding)
        self.member.wait_for_right(
            "viewer", namespace=self.namespace, group=group, resource=resource, verb=verbs[0]
        )

    def listed(self):
        """The added and the member's own (apiVersion, resource) pairs, in discovery's order."""
        return [
            (f"{group['metadata']['name']}/{version['version']}", resource["resource"])
            for group in self.get("/apis", accept=AGGREGATED)["items"]
            for version in group["versions"]
            for resource in version.get("resources", [])
        ]

    def get(self, path, **headers):
        reply = self.request("GET", path, **headers)
        assert reply.status == 200, reply.text
        return reply.json()


def qualified(manifest):
    group, version = manifest["apiVersion"].split("/")
    return f"{manifest['kind'].lower()}.{version}.{group}"


def holds(whole, part):
    """Whether `whole` is `part`, but for fields that the member added."""
    if isinstance(part, dict):
        return all(name in whole and holds(whole[name], value) for name, value in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def apply_patch_watch_delete(kubectl, manifest, patch, second_apply="unchanged"):
    kind, name = qualified(manifest), manifest["metadata"]["name"]
    assert "created" in kubectl.run("apply", "-f-", input=manifest).stdout
    assert second_apply in kubectl.run("apply", "-f-", input=manifest).stdout

    as_lines = ("--output-watch-events", "-o", 'jsonpath={@}{"\\n"}')
    with kubectl.start("get", kind, name, "--watch", *as_lines) as watch:
        assert holds(json.loads(watch.read_line())["object"], manifest)
        kubectl.run("patch", kind, name, "-p", json.dumps(patch))
        changed = json.loads(watch.read_line())
        assert changed["type"] == "MODIFIED"
        assert holds(changed["object"], patch)
        kubectl.run("delete", kind, name)
        deleted = json.loads(watch.read_until('"DELETED"'))["object"]
    assert changed["object"]["apiVersion"] == deleted["apiVersion"] == manifest["apiVersion"]
