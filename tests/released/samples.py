"""Reading the samples of what a release stored, and putting them in place for a test."""

import hashlib
import ssl
from pathlib import Path
from string import Template

import yaml
from cryptography.hazmat.primitives import serialization

from tests.lab.cluster import ADMIN_TOKEN
from tests.lab.processes import eventually

FOLDER = Path(__file__).parent
TRANSLATE = {"emulate": "both", "lossy": "warn"}  # the settings under which objects are recorded
MANAGER = "released"


def load(name):
    return yaml.safe_load((FOLDER / name).read_text())


def filled(value, placeholders):
    """A sample with its ${placeholders} replaced, in keys too."""
    if isinstance(value, dict):
        return {filled(k, placeholders): filled(v, placeholders) for k, v in value.items()}
    return Template(value).substitute(placeholders) if isinstance(value, str) else value


def ca_placeholders(**authorities):
    """No private key is committed, so a test brings CAs of its own, in the recorded encoding."""
    placeholders = {}
    for name, authority in authorities.items():
        key = serialization.load_pem_private_key(authority.key_file.read_bytes(), None)
        placeholders[f"{name}_pkcs8_key"] = key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.NoEncryption(),
        ).decode()
        placeholders[f"{name}_certificate"] = authority.cert_file.read_text()
    return placeholders


def enrolment_placeholders(name, gateway, member):
    """The gateway's second listener is in mode connect."""
    ours = gateway.ca_file.read_text()
    return {
        "name": name,
        "member_url": member.url,
        "gateway_url": gateway.url(),
        "proxy_url": f"http://127.0.0.1:{gateway.ports[1]}",
        "member_ca": member.ca_file.read_text(),
        "gateway_ca": ours,
        "gateway_ca_sha256": hashlib.sha256(ssl.PEM_cert_to_DER_cert(ours)).hexdigest(),
    }


class Sample:
    """An entry of objects-*.yaml, in a namespace of its own on a member."""

    def __init__(self, entry, member, gateway):
        self.entry, self.member, self._gateway = entry, member, gateway
        is_namespaced = entry["resource"] != "customresourcedefinitions"
        self._scope = f"namespaces/{member.new_namespace()}/" if is_namespaced else ""

    def collection(self, obj):
        root = "api" if obj["apiVersion"] == "v1" else "apis"
        return f"/{root}/{obj['apiVersion']}/{self._scope}{self.entry['resource']}"

    def path(self, obj):
        return f"{self.collection(obj)}/{obj['metadata']['name']}"

    def plant(self):
        """Stores it directly on the member."""
        stored = self.entry["stored"]
        created = self.member.create(self.collection(stored), stored)
        if owners := stored["metadata"].get("managedFields"):  # a create takes every field over
            created["metadata"]["managedFields"] = owners
            assert self.member.request("PUT", self.path(stored), created).status == 200

    def remove(self):
        path = self.path(self.entry["stored"])
        self.member.request("DELETE", path)
        if not self._scope:  # a CRD goes a moment later, and the next test may need its name
            eventually(lambda: self.member.request("GET", path).status == 404)

    def stored(self):
        return self.member.request("GET", self.path(self.entry["stored"])).json()

    def ask(self, method, body=None, *, patch=None):
        """Asks through the gateway, in the caller's version. `patch` is such as "merge-patch"."""
        obj = self.entry.get("sent") or self.entry["read"]
        path = self.collection(obj) if method == "POST" else self.path(obj)
        headers = {}
        if patch:
            headers["Content-Type"] = f"application/{patch}+json"
        if patch == "apply-patch":
            path += f"?fieldManager={MANAGER}"
            headers["Content-Type"] = "application/apply-patch+yaml"
        reply = self._gateway.request(self.member.name, method, path, body, ADMIN_TOKEN, headers)
        assert reply.status in (200, 201), reply.text
        return reply.json()

    def apply(self, manifest):
        return self.ask("PATCH", manifest, patch="apply-patch")
