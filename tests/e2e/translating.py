"""Helpers for the tests of translation through a gateway."""

from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.kubectl import Kubectl
from tests.unit.translate.manifests import collection


class Cluster:
    """One member through the gateway, with a namespace of the test's own."""

    def __init__(self, gateway, member, lossy, folder):
        self.gateway, self.member, self.folder = gateway, member, folder
        self.name = f"{member.name}-{lossy}"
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
