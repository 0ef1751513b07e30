"""Kubeconfigs, merged as kubectl merges them: of two entries with one name, the first wins."""

import functools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from gateway.config.document import Document, parse_document
from gateway.config.fields import is_blank
from gateway.config.files import Files, read_text
from gateway.config.problems import ConfigError, KeyPath, Problem
from gateway.text import nearest

_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_TLS_KEYS = {
    "certificate-authority": "caFile",
    "certificate-authority-data": "caData",
    "tls-server-name": "serverName",
    "insecure-skip-tls-verify": "insecureSkipVerify",
}


@dataclass(frozen=True)
class Entry:
    """One named cluster, user or context. Its paths are absolute."""

    values: dict[str, Any] = field(repr=False)
    document: Document = field(repr=False)
    key: KeyPath
    folder: Path

    def error(self, message: str) -> ConfigError:
        return ConfigError([self.document.locate(Problem(self.key, message))])


@dataclass(frozen=True)
class Context:
    name: str
    cluster: Entry
    user: Entry | None
    namespace: str | None

    @property
    def cluster_name(self) -> str:
        """The context's name as one path segment: an EKS ARN has a slash in it."""
        return re.sub(r"[^A-Za-z0-9._@:-]+", "-", self.name).lstrip("._@:-")[:253] or "cluster"

    @property
    def passes_through(self) -> bool:
        """Whether the credential is sure to be a header. An exec plug-in may give a certificate."""
        ends_here = {"client-certificate", "client-certificate-data", "exec"}
        return self.user is None or ends_here.isdisjoint(self.user.values)

    def cluster_entry(self) -> dict[str, Any]:
        """How to reach this context's server, as an entry under `clusters`."""
        values = self.cluster.values
        tls = {ours: values[theirs] for theirs, ours in _TLS_KEYS.items() if theirs in values}
        if "caData" in tls:
            tls.pop("caFile", None)
        return {
            "name": self.cluster_name,
            "server": values.get("server"),
            "tls": tls,
            "proxyURL": values.get("proxy-url"),
        }

    def locate(self, problem: Problem) -> Problem:
        """A problem with `cluster_entry`, under the kubeconfig's own name for the key."""
        names = {ours: theirs for theirs, ours in _TLS_KEYS.items()}
        names |= {"server": "server", "proxyURL": "proxy-url"}
        inside = [names[part] for part in problem.key if part in names]
        key = (*self.cluster.key, "cluster", *inside)
        return self.cluster.document.locate(replace(problem, key=key))


class Kubeconfig:
    def __init__(self, paths: Sequence[Path]) -> None:
        self.name = ", ".join(map(str, paths))
        self.current = ""
        self._entries: dict[str, dict[str, Entry]] = {"cluster": {}, "user": {}, "context": {}}
        # kubectl passes over the files of a KUBECONFIG list that do not exist.
        for path in [path for path in paths if os.path.lexists(path)] or paths:
            try:
                document = parse_document(read_text(path), str(path))
            except ValueError as error:
                raise ConfigError([Problem((), str(error))]) from None
            if document.problems:
                raise ConfigError(document.problems)
            self.current = self.current or str(document.data.get("current-context") or "")
            for kind in self._entries:
                self._merge(document, kind, path.absolute().parent)

    def _merge(self, document: Document, kind: str, folder: Path) -> None:
        items = document.data.get(f"{kind}s") or []
        for index, item in enumerate(items if isinstance(items, list) else [{}]):
            key = (f"{kind}s", index)
            values = (item.get(kind) or {}) if isinstance(item, dict) else None
            if not isinstance(values, dict) or not isinstance(item.get("name"), str):
                message = f"expected a list of entries, each with `name` and `{kind}`"
                raise ConfigError([document.locate(Problem(key, message))])
            values = {
                name: str(folder / str(value)) if name in _PATH_KEYS else value
                for name, value in values.items()
                if not is_blank(value)
            }
            self._entries[kind].setdefault(item["name"], Entry(values, document, key, folder))

    def context_names(self) -> list[str]:
        if not self._entries["context"]:
            message = "there is no context in it; check that it is a kubeconfig"
            raise ConfigError([Problem((), message, place=self.name)])
        return list(self._entries["context"])

    def context(self, name: str | None = None) -> Context:
        """The named context, or the current one, or the only one."""
        contexts = self._entries["context"]
        name = name or self.current or (next(iter(contexts)) if len(contexts) == 1 else "")
        if name not in contexts:
            guess = nearest(name[:256], self.context_names(), cutoff=0)
            wrong = "there is no such context" if name else "there is no current context"
            raise ConfigError(
                [Problem((), f"{wrong}; name one, such as {guess!r}", place=self.name)]
            )
        entry = contexts[name]
        user = self._follow(entry, "user") if "user" in entry.values else None
        return Context(name, self._follow(entry, "cluster"), user, entry.values.get("namespace"))

    def _follow(self, context: Entry, kind: str) -> Entry:
        name = str(context.values.get(kind, ""))
        if name not in self._entries[kind]:
            raise context.error(f"there is no {kind} {name!r}; add it, or remove this context")
        return self._entries[kind][name]


def read_kubeconfig(paths: tuple[Path, ...], files: Files) -> Kubeconfig:
    """Raises ConfigError. Clusters that share a kubeconfig share one reading of it."""
    return _read_once(paths, tuple(map(files.watch, paths)))


@functools.lru_cache(maxsize=16)
def _read_once(paths: tuple[Path, ...], _stamps: object) -> Kubeconfig:
    return Kubeconfig(paths)
