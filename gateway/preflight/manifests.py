"""Objects from files, folders and standard input, read as kubectl reads them."""

import json
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gateway.config.files import MAX_FILE_BYTES, decode_text, read_text
from gateway.errors import UsageError
from gateway.kube.codec.documents import Malformed, Object, child, load
from gateway.kube.codec.yaml_bodies import load_yaml
from gateway.text import printable

STDIN = Path("-")
SUFFIXES = (".json", ".yaml", ".yml")

_SEPARATOR = re.compile(r"^---(?=\s|\Z)", re.MULTILINE)
_NOT_SPACE = re.compile(r"\S")
_API_VERSION = re.compile(r"([a-z0-9][a-z0-9.-]*/)?[a-z0-9][a-z0-9-]*")


@dataclass(frozen=True, eq=False)
class Manifest:
    source: str  # file:line
    api_version: str
    kind: str
    name: str  # or its generateName
    namespace: str  # empty if it names none
    body: Object = field(repr=False)


def read_manifests(paths: Iterable[Path]) -> list[Manifest]:
    """Raises UsageError."""
    manifests: list[Manifest] = []
    try:
        for name, text in _texts(paths):
            for line, document in _documents(name, text):
                manifests += _objects(document, f"{name}:{line}")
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
            yield from ((str(each), read_text(each)) for each in _files_in(path))
        else:
            yield str(path), read_text(path)


def _files_in(folder: Path) -> Iterator[Path]:
    """Hidden files and folders, such as .github, are left out."""
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if path.suffix.lower() in SUFFIXES and path.is_file() and not is_hidden:
            yield path


def _read_stdin() -> str:
    raw = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    if len(raw) > MAX_FILE_BYTES:
        raise ValueError("stdin is larger than 16 MiB; check it in parts")
    try:
        return decode_text(raw)
    except UnicodeError:
        raise ValueError("stdin is not text; send it as UTF-8") from None


def _documents(name: str, text: str) -> Iterator[tuple[int, Any]]:
    """Each document with the number of its first line."""
    line = 1
    for part in _SEPARATOR.split(text):
        try:
            documents = _json_stream(part) or [load_yaml(part.encode())]
        except Malformed as error:
            raise ValueError(_syntax_error(f"{name}:{line}", error, line, part)) from None
        blank_lines = part[: len(part) - len(part.lstrip())].count("\n")
        yield from ((line + blank_lines, each) for each in documents if each is not None)
        line += part.count("\n")


def _json_stream(text: str) -> list[Any]:
    """JSON objects one after another, as jq prints them. Empty if the text is something else."""
    documents, position = [], 0
    while start := _NOT_SPACE.search(text, position):
        try:
            position = json.JSONDecoder().raw_decode(text, start.start())[1]
        except (ValueError, RecursionError):
            return []
        documents.append(load(text[start.start() : position]))
    return documents


def _syntax_error(source: str, error: Malformed, first_line: int, text: str) -> str:
    message = re.sub(r"(?<=at line )\d+", lambda n: str(int(n[0]) + first_line - 1), str(error))
    fix = "render the chart first: helm template | skewgate preflight -f -"
    return f"{source}: {message}; {fix if '{{' in text else 'check its indentation and quotes'}"


def _objects(document: Any, source: str) -> Iterator[Manifest]:
    if not isinstance(document, dict):
        raise ValueError(f"{source}: this is not a Kubernetes object; leave the file out")
    api_version, kind = document.get("apiVersion"), document.get("kind")
    if not (kind and isinstance(kind, str) and _API_VERSION.fullmatch(str(api_version))):
        raise ValueError(
            f"{source}: it lacks a valid apiVersion or kind; add that, or leave it out"
        )
    if kind == "Kustomization" and str(api_version).startswith("kustomize.config."):
        raise ValueError(f"{source}: build it first: kubectl kustomize | skewgate preflight -f -")
    if kind.endswith("List") and isinstance(document.get("items", 0), list | None):
        # The items of a typed list, as a server sends it, do not repeat their kind.
        implied = {"apiVersion": api_version, "kind": kind.removesuffix("List")}
        for item in document["items"] or ():
            yield from _objects(implied | item if isinstance(item, dict) else item, source)
        return
    metadata = child(document, "metadata")
    name = metadata.get("name") or metadata.get("generateName")
    if not name:
        raise ValueError(f"{source}: this {kind} has no metadata.name; give it one")
    namespace = str(metadata.get("namespace") or "")
    yield Manifest(source, str(api_version), kind, str(name), namespace, document)
