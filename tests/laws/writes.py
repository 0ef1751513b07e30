"""The request that a step becomes.

A caller that reads before it writes builds on what it read, so each side gets a request of its own.
"""

from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple
from urllib.parse import urlencode

from tests.laws.documents import container_name, get, lists, pointer, put, without_keys
from tests.laws.encodings import MEDIA_TYPES, encode
from tests.laws.kinds import Kind
from tests.laws.sequences import FIRST_MANAGER, Step

MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"
JSON_PATCH = "application/json-patch+json"
APPLY = "application/apply-patch+yaml"


class Write(NamedTuple):
    method: str
    document: Any
    patch_type: str = ""
    subresource: str = ""


@dataclass(frozen=True)
class Writer:
    """A caller at one step. Each verb returns a Write, or None if there is nothing to do it to."""

    kind: Kind
    name: str
    step: Step
    read: dict | None  # what a GET on this caller's side returns
    on_current: dict | None  # and on the current server
    on_member: dict | None  # and through the gateway

    def write(self):
        if self.read is None and self.step.verb not in ("create", "apply"):
            return None
        return VERBS[self.step.verb](self)

    def request(self, collection, *, dry_run):
        """The method, target, body and media type."""
        step, (method, document, patch_type, subresource) = self.step, self.write()
        query = {"dryRun": "All"} if dry_run else {}
        if method == "DELETE":
            document |= {"dryRun": ["All"]} if dry_run else {}
        else:
            query["fieldManager"] = step.manager if patch_type == APPLY else "editor"
        if step.force:
            query["force"] = "true"
        encoding = step.encoding
        if method == "DELETE" or patch_type not in ("", APPLY):
            encoding = "json"
        elif encoding == "protobuf" and step.verb not in ("create", "update"):
            encoding = "yaml"
        path = collection if method == "POST" else f"{collection}/{self.name}{subresource}"
        body = encode(document, encoding, Random(step.variant))
        return method, f"{path}?{urlencode(query)}", body, patch_type or MEDIA_TYPES[encoding]

    def create(self):
        return Write("POST", self._with_parts(self.kind.manifest(self.name)))

    def update(self):
        """As Karmada does it: the manifest, with what the server has allocated."""
        manifest = self.create().document
        for path in ("metadata/resourceVersion", "spec/clusterIP"):
            manifest = put(manifest, path, get(self.read, path))
        return Write("PUT", manifest)

    def apply(self):
        is_whole = self.step.manager == FIRST_MANAGER or self.read is None
        start = self.kind.manifest if is_whole else self.kind.identity
        return Write("PATCH", self._with_parts(start(self.name)), APPLY)

    def edit(self):
        """It replaces no container, as a stand-in that is written back stays on purpose."""
        for part in self.step.parts:
            if part.key == "PodSpec.containers" and get(self.read, part.path):
                return None
        return Write("PUT", self._with_parts(self.read))

    def merge_patch(self):
        """It cannot reach into a list, so it replaces the list with the one that is meant."""
        (part,) = self.step.parts
        path = part.path.partition("/name=")[0]
        value = part.value if path == part.path else get(part.into(self.on_current), path)
        if part.value is None:  # only a manifest can remove a field that a read never showed
            value = without_keys(value, "terminationMessagePath".__eq__)
        return Write("PATCH", _nested(path, value), MERGE)

    def strategic_patch(self):
        (part,) = self.step.parts
        if part.value is not None:
            return Write("PATCH", part.into({}), STRATEGIC)
        if get(self.on_current, part.path) is None:
            return None
        name = container_name(part.path.rpartition("/")[2])
        removal = {"$patch": "delete"} if name else None
        return Write("PATCH", _nested(part.path, removal), STRATEGIC)

    def json_patch(self):
        (part,) = self.step.parts
        at = pointer(self.read, part.path)
        if part.value is None:
            in_both = all(get(each, part.path) for each in (self.on_current, self.on_member))
            return Write("PATCH", [{"op": "remove", "path": at}], JSON_PATCH) if in_both else None
        reached = "/".join(part.path.split("/")[: at.count("/")])
        operation = "add" if get(self.read, reached) is None else "replace"
        patch = [{"op": operation, "path": at, "value": get(part.into(self.read), reached)}]
        return Write("PATCH", patch, JSON_PATCH)

    def remove_element(self):
        """By the index at which the caller read it."""
        if not (chosen := self.chosen_element()):
            return None
        steps, element = chosen
        index = dict(lists(self.read))[steps].index(element)
        at = "/".join(map(str, ("", *steps, index)))
        return Write("PATCH", [{"op": "remove", "path": at}], JSON_PATCH)

    def chosen_element(self):
        """An element that both sides show alike and that is not alone, with the way to its list."""
        theirs = dict(lists(self.on_member))
        shared = [
            (steps, element)
            for steps, elements in lists(self.on_current)
            if steps[0] != "metadata" and len(elements) > 1
            for element in elements
            if element in theirs.get(steps, ())
        ]
        return shared[self.step.variant % len(shared)] if shared else None

    def status(self):
        if patch_type := (MERGE, STRATEGIC, "")[self.step.variant % 3]:
            return Write("PATCH", {"status": self.kind.status}, patch_type, "/status")
        status = self.read.get("status", {}) | self.kind.status
        return Write("PUT", self.read | {"status": status}, subresource="/status")

    def scale(self):
        wanted = {"spec": {"replicas": 2 + self.step.variant % 3}}
        if self.step.variant % 2:
            return Write("PATCH", wanted, MERGE, "/scale")
        scale = Kind("autoscaling/v1", "Scale", wanted).manifest(self.name)
        scale["metadata"]["namespace"] = self.read["metadata"]["namespace"]
        return Write("PUT", scale, subresource="/scale")

    def delete(self):
        options = {"apiVersion": "v1", "kind": "DeleteOptions", "propagationPolicy": "Background"}
        return Write("DELETE", options | {"gracePeriodSeconds": 0})

    def _with_parts(self, obj):
        for part in self.step.parts:
            obj = part.into(obj)
        return obj


VERBS = {
    "create": Writer.create,
    "update": Writer.update,
    "apply": Writer.apply,
    "edit": Writer.edit,
    "write back": Writer.edit,  # with no parts
    "merge patch": Writer.merge_patch,
    "strategic patch": Writer.strategic_patch,
    "json patch": Writer.json_patch,
    "remove element": Writer.remove_element,
    "status": Writer.status,
    "scale": Writer.scale,
    "delete": Writer.delete,
}


def _nested(path, value):
    """The patch that has only this value, even if that is null."""
    for step in reversed(path.split("/")):
        name = container_name(step)
        value = [{"name": name, **value}] if name else {step: value}
    return value
