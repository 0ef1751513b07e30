"""Helpers for the tests of `translate.emulate: current`."""

import contextlib
import json

from tests.e2e.translating import Cluster
from tests.lab.gateway import Gateway
from tests.unit.translate.current_objects import collection_of

APPLY = "application/apply-patch+yaml"
SETTINGS = {
    "reject": {},
    "warn": {"lossy": "warn"},
    "legacy": {"emulate": "legacy"},
    "allow": {"allow": ["spec.suspend", "appProtocol"]},
}


@contextlib.contextmanager
def checking_gateway(members, folder):
    """Yields a function from a release and a key of SETTINGS to that cluster."""
    clusters = [
        member.cluster(f"{member.name}-{name}", translate={"emulate": "current", **settings})
        for member in members
        for name, settings in SETTINGS.items()
    ]
    by_release = {member.release: member for member in members}
    gateway = Gateway(folder, {"clusters": clusters}).start()
    try:
        yield lambda release, name="reject": Checked(gateway, by_release[release], name, folder)
    finally:
        gateway.kill()


class Checked(Cluster):
    def collection(self, manifest):
        return collection_of(manifest, self.namespace)

    def path(self, manifest):
        return f"{self.collection(manifest)}/{manifest['metadata']['name']}"

    def dry_run(self, manifest, **options):
        return self.request("POST", f"{self.collection(manifest)}?dryRun=All", manifest, **options)

    def patch(self, path, patch, patch_type="strategic-merge", **options):
        content_type = f"application/{patch_type}-patch+json"
        return self.request("PATCH", path, json.dumps(patch), content_type=content_type, **options)

    def apply(self, manifest, query="fieldManager=test", **options):
        target = f"{self.path(manifest)}?{query}"
        return self.request("PATCH", target, json.dumps(manifest), content_type=APPLY, **options)

    def stored(self, path):
        """What the member really holds."""
        return self.member.request("GET", path).json()


def warnings(reply):
    return reply.headers.get_all("Warning") or []


def refused_fields(reply):
    assert reply.status == 422, reply.text
    return [cause["field"] for cause in reply.json()["details"]["causes"]]
