"""Manifests of built-in kinds: their paths, their names in messages, their owner and their YAML."""

import base64
from collections.abc import Iterable, Mapping

import yaml

from gateway import __version__
from gateway.karmada.model.objects import Json
from gateway.kube.codec.documents import child
from gateway.kube.codec.patches import merge_patch
from gateway.kube.schema import current

MANAGED_BY = "app.kubernetes.io/managed-by"
VERSION_LABEL = "app.kubernetes.io/version"
OWNER_LABEL = "skewgate/install"


def manifest(
    api_version: str,
    kind: str,
    name: str,
    namespace: str = "",
    labels: Json | None = None,
    **fields: object,
) -> Json:
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    given = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": given, **fields}


def secret(
    name: str,
    namespace: str,
    files: Mapping[str, bytes],
    kind: str = "Opaque",
    labels: Json | None = None,
) -> Json:
    data = {key: base64.b64encode(value).decode() for key, value in files.items()}
    return manifest("v1", "Secret", name, namespace, labels, type=kind, data=data)


def file_of(live_secret: Json | None, key: str) -> bytes:
    """Empty if there is no such Secret or key."""
    return base64.b64decode(child(live_secret or {}, "data").get(key, ""))


def built_in(obj: Json) -> current.BuiltIn:
    wanted = obj["apiVersion"], obj["kind"]
    return next(each for each in current.resources() if (each.api_version, each.kind) == wanted)


def collection_path(obj: Json) -> str:
    root = "/api" if obj["apiVersion"] == "v1" else "/apis"
    namespace = obj["metadata"].get("namespace")
    scope = f"/namespaces/{namespace}" if namespace else ""
    return f"{root}/{obj['apiVersion']}{scope}/{built_in(obj).resource}"


def object_path(obj: Json) -> str:
    return f"{collection_path(obj)}/{obj['metadata']['name']}"


def title(obj: Json) -> str:
    """Such as `Secret karmada-system/skewgate-ca`."""
    metadata = obj["metadata"]
    return f"{obj['kind']} {'/'.join(filter(None, (metadata.get('namespace'), metadata['name'])))}"


def with_owner(obj: Json, owner: str) -> Json:
    labels = {MANAGED_BY: "skewgate", VERSION_LABEL: __version__, OWNER_LABEL: owner}
    labelled: Json = merge_patch(obj, {"metadata": {"labels": labels}})
    return labelled


def owner_of(obj: Json) -> str | None:
    return child(obj, "metadata", "labels").get(OWNER_LABEL)


def helm_release_of(obj: Json) -> str | None:
    labels = child(obj, "metadata", "labels")
    release = child(obj, "metadata", "annotations").get("meta.helm.sh/release-name")
    if not release and labels.get(MANAGED_BY) == "Helm":
        return str(labels.get("app.kubernetes.io/instance", obj["metadata"]["name"]))
    return release


def to_yaml(manifests: Iterable[Json], owner: str) -> str:
    """As they would be applied. A comment stands in for each Secret that has a `data` key."""
    documents, comments = [], []
    for each in manifests:
        if each["kind"] == "Secret" and each.keys() & {"data", "stringData"}:
            comments.append(f"# Left out, as it holds a key or a token: {title(each)}\n")
        else:
            documents.append(yaml.dump(with_owner(each, owner), Dumper=_Dumper, sort_keys=False))
    return "".join([*comments, *(f"---\n{each}" for each in documents)])


class _Dumper(yaml.SafeDumper):
    """Writes no anchors, and a file's text as a block, so that a diff is readable."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, "|" if "\n" in text else None)


_Dumper.add_representer(str, _Dumper.represent_text)
