"""Objects from files, folders and standard input, read as kubectl reads them."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from gateway.config.files import MAX_FILE_BYTES, decode_text, read_text
from gateway.errors import UsageError
from gateway.kube.codec.documents import Object, child, elements
from gateway.preflight.documents import Unreadable, read_documents
from gateway.text import printable

STDIN = Path("-")
SUFFIXES = (".json", ".yaml", ".yml")

_API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9][a-z0-9-]*")


@dataclass(frozen=True, eq=False)
class Manifest:
    source: str  # file:line
    api_version: str
    kind: str
    name: str  # or its generateName
    namespace: str  # empty if it names none
    body: Object = field(repr=False)


@dataclass(frozen=True)
class ManifestSet:
    """The manifests, and how they would be installed."""

    manifests: Sequence[Manifest]
    namespace: str  # for objects that name none
    create_namespaces: bool
    server_side: bool = False

    def namespace_of(self, manifest: Manifest) -> str:
        return manifest.namespace or self.namespace

    def has(self, kind: str, namespace: str = "") -> bool:
        return any(self._of_kind(kind, namespace))

    def find(self, kind: str, name: object, namespace: str = "") -> Manifest | None:
        return next((each for each in self._of_kind(kind, namespace) if each.name == name), None)

    def _of_kind(self, kind: str, namespace: str) -> Iterator[Manifest]:
        found = self._by_kind.get(kind, ())
        return (each for each in found if namespace in ("", self.namespace_of(each)))

    @cached_property
    def _by_kind(self) -> dict[str, list[Manifest]]:
        by_kind: dict[str, list[Manifest]] = {}
        for manifest in self.manifests:
            by_kind.setdefault(manifest.kind, []).append(manifest)
        return by_kind

    def crd_of(self, manifest: Manifest) -> Manifest | None:
        group, _, version = manifest.api_version.rpartition("/")
        for crd in self._by_kind.get("CustomResourceDefinition", ()):
            spec = child(crd.body, "spec")
            if (spec.get("group"), child(spec, "names").get("kind")) == (group, manifest.kind):
                served = [v.get("name") for v in elements(spec, "versions") if v.get("served")]
                if version in (served or [spec.get("version")]):
                    return crd
        return None


def read_manifests(paths: Iterable[Path]) -> list[Manifest]:
    """Raises UsageError."""
    manifests: list[Manifest] = []
    try:
        for name, text in _texts(paths):
            for line, document in read_documents(text):
                manifests += _objects(document, f"{name}:{line}")
    except Unreadable as error:
        raise UsageError(printable(f"{name}:{error.line}: {error}")) from None
    except ValueError as error:
        raise UsageError(printable(str(error))) from None
    if not manifests:
        raise UsageError(f"there is no object to check; give -f files in {', '.join(SUFFIXES)}")
    return manifests


def _texts(paths: Iterable[Path]) -> Iterator[tuple[str, str]]:
    for path in dict.fromkeys(paths):
        if path == STDIN:
            yield "stdin", _read_stdin()
        elif path.is_dir():
            yield from _texts_in(path)
        else:
            yield str(path), read_text(path)


def _texts_in(folder: Path) -> Iterator[tuple[str, str]]:
    """Hidden folders, such as .github, are left out, and so are the hidden files of other tools."""
    for path in sorted(folder.rglob("*")):
        in_hidden_folder = any(part[0] == "." for part in path.parent.relative_to(folder).parts)
        if path.suffix.lower() in SUFFIXES and path.is_file() and not in_hidden_folder:
            text = read_text(path)
            if not path.name.startswith(".") or "apiVersion" in text:
                yield str(path), text


def _read_stdin() -> str:
    raw = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    if len(raw) > MAX_FILE_BYTES:
        raise ValueError("stdin is larger than 16 MiB; check it in parts")
    try:
        return decode_text(raw)
    except UnicodeError:
        raise ValueError("stdin is not text; send it as UTF-8") from None


def _objects(document: Any, source: str) -> Iterator[Manifest]:
    """To kubectl, whatever has `items` is a list."""
    api_version, kind = _type_of(document, source)
    if "items" not in document:
        yield _manifest(document, source)
        return
    if not isinstance(document["items"], list | None):
        raise ValueError(f"{source}: kubectl takes this {kind} for a list; make `items` one")
    # The items of a typed list, as a server sends it, do not repeat their kind.
    implied = {"apiVersion": api_version, "kind": kind.removesuffix("List")}
    for item in document["items"] or ():
        if not isinstance(item, dict):
            raise ValueError(f"{source}: an item of this {kind} is no object; remove it")
        if isinstance(item.get("items"), list):
            raise ValueError(f"{source}: kubectl takes no list in a list; move its items up")
        yield _manifest(item if any(map(item.get, implied)) else item | implied, source)


def _type_of(document: Any, source: str) -> tuple[str, str]:
    if not isinstance(document, dict):
        raise ValueError(f"{source}: this is not a Kubernetes object; leave the file out")
    api_version, kind = str(document.get("apiVersion") or ""), document.get("kind")
    if not (kind and isinstance(kind, str) and _API_VERSION.fullmatch(api_version)):
        raise ValueError(
            f"{source}: it lacks a valid apiVersion or kind; add that, or leave it out"
        )
    if kind == "Kustomization" and api_version.startswith("kustomize.config."):
        raise ValueError(f"{source}: build it first: kubectl kustomize | skewgate preflight -f -")
    return api_version, kind


def _manifest(document: Any, source: str) -> Manifest:
    api_version, kind = _type_of(document, source)
    metadata = child(document, "metadata")
    for key in ("name", "namespace"):
        if not isinstance(metadata.get(key), str | None):
            raise ValueError(f"{source}: metadata.{key} of this {kind} is not text; quote it")
    name = metadata.get("name") or metadata.get("generateName")
    if not name:
        raise ValueError(f"{source}: this {kind} has no metadata.name; give it one")
    return Manifest(source, api_version, kind, str(name), metadata.get("namespace") or "", document)
