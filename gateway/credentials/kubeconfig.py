"""Kubeconfigs, merged as kubectl merges them: of two entries with one name, the first wins."""

import functools
import hashlib
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, cast

from gateway.config.document import ConfigDocument, parse_document
from gateway.config.fields import is_blank
from gateway.config.files import Files, read_text
from gateway.config.problems import ConfigError, KeyPath, Problem
from gateway.config.schema import Cluster, Config
from gateway.config.validate import is_key, over_defaults
from gateway.text import nearest

_PATH_KEYS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_TLS_KEYS = {
    "certificate-authority": "caFile",
    "certificate-authority-data": "caData",
    "tls-server-name": "serverName",
    "insecure-skip-tls-verify": "insecureSkipVerify",
}
_EXTENSION = "skewgate"  # the name of the entry under `extensions` that holds our settings
_OWN_TERMS = {
    "tls.caFile or tls.caData": "certificate-authority",
    "tls.caFile": "certificate-authority",
    "set caFile": "set certificate-authority",
    "tls.serverName": "tls-server-name",
    "proxyURL": "proxy-url",
    "set auth.mode to lend or impersonate, with auth.certFile and auth.keyFile": (
        "give the context's user a client-certificate and a client-key"
    ),
    "auth.certFile": "client-certificate",
}


def in_kubeconfig_terms(message: str) -> str:
    """A message that names a config file's keys, for somebody who has only a kubeconfig."""
    for ours, theirs in _OWN_TERMS.items():
        message = message.replace(ours, theirs)
    for word in re.findall(r"\b[a-z]+\.[a-zA-Z]+|\bproxy[A-Z]\w+", message):
        *sections, key = path = word.split(".")
        if is_key(Cluster, path) or is_key(Config, path):
            where = "beside the cluster's `server`" if is_key(Cluster, path) else "at the top"
            nested = (
                "".join(f"{each}: {{" for each in sections) + f"{key}: ..." + "}" * len(sections)
            )
            entry = f"extensions: [{{name: {_EXTENSION}, extension: {{{nested}}}}}]"
            return f"{message}. In the kubeconfig, add this {where}: {entry}"
    return message


@dataclass(frozen=True)
class KubeconfigEntry:
    """One named cluster, user or context. Its paths are absolute."""

    values: dict[str, Any] = field(repr=False)
    document: ConfigDocument = field(repr=False)
    key: KeyPath
    folder: Path

    def error(self, message: str) -> ConfigError:
        return ConfigError([self.document.locate(Problem(self.key, message))])

    def settings(self) -> "KubeconfigEntry":
        """Ours among its `extensions`, which kubectl keeps and ignores. Raises ConfigError."""
        items = self.values.get("extensions")
        inside = (*self.key, str(self.key[0]).removesuffix("s")) if self.key else ()
        for index, item in enumerate(items if isinstance(items, list) else []):
            if isinstance(item, dict) and item.get("name") == _EXTENSION:
                key, values = (*inside, "extensions", index, "extension"), item.get("extension")
                entry = replace(self, key=key, values=values or {})
                if not isinstance(entry.values, dict):
                    raise entry.error("expected a section of `key: value` lines")
                return entry
        return replace(self, values={})

    def has(self, key: KeyPath) -> bool:
        return bool(self.values) and self.document.has((*self.key, *key))

    def locate(self, problem: Problem) -> Problem:
        return self.document.locate(problem.under(*self.key))


def _path_segment(context: str) -> str:
    """A context may have any name: an EKS ARN has a slash in it."""
    return re.sub(r"[^A-Za-z0-9._@:-]+", "-", context).lstrip("._@:-")[:253] or "cluster"


@dataclass(frozen=True)
class Context:
    name: str
    cluster: KubeconfigEntry
    user: KubeconfigEntry | None
    namespace: str | None

    @property
    def cluster_name(self) -> str:
        return _path_segment(self.name)

    @property
    def passes_through(self) -> bool:
        """Whether the credential is sure to be a header. An exec plug-in may give a certificate."""
        keys = self.user.values.keys() if self.user else set()
        has_certificate = keys & {"client-certificate", "client-certificate-data"}
        return not (has_certificate or ("exec" in keys and "username" not in keys))

    def cluster_entry(self) -> dict[str, Any]:
        """How to reach this context's server, as an entry under `clusters`."""
        values = self.cluster.values
        tls = {ours: values[theirs] for theirs, ours in _TLS_KEYS.items() if theirs in values}
        if "caData" in tls:
            tls.pop("caFile", None)
        entry = {"server": values.get("server"), "tls": tls, "proxyURL": values.get("proxy-url")}
        settings = self.cluster.settings()
        if keys := settings.values.keys() & {"name", "auth"}:
            raise settings.error(f"`{keys.pop()}` comes from the context here; remove it")
        merged = cast(dict[str, Any], over_defaults(settings.values, entry))
        return merged | {"name": self.cluster_name}

    def locate(self, problem: Problem) -> Problem:
        """A problem with `cluster_entry`, under the kubeconfig's own name for the key."""
        settings = self.cluster.settings()
        if problem.key and settings.has(problem.key):
            return settings.locate(problem)
        names = {ours: theirs for theirs, ours in _TLS_KEYS.items()}
        names |= {"server": "server", "proxyURL": "proxy-url"}
        inside = [names[part] for part in problem.key if part in names]
        key = (*self.cluster.key, "cluster", *inside)
        return self.cluster.document.locate(replace(problem, key=key))


class Kubeconfig:
    def __init__(self, paths: Sequence[Path]) -> None:
        self.name = ", ".join(map(str, paths))
        self.current = ""
        self.settings: KubeconfigEntry | None = None  # from the first file that has any
        self._entries: dict[str, dict[str, KubeconfigEntry]] = {
            "cluster": {},
            "user": {},
            "context": {},
        }
        # kubectl skips the files of a KUBECONFIG list that do not exist.
        for path in [path for path in paths if os.path.lexists(path)] or paths:
            try:
                document = parse_document(read_text(path), str(path), like_kubectl=True)
            except ValueError as error:
                raise ConfigError([Problem((), str(error))]) from None
            self.current = self.current or str(document.data.get("current-context") or "")
            settings = KubeconfigEntry(
                document.data, document, (), path.absolute().parent
            ).settings()
            self.settings = self.settings or (settings if settings.values else None)
            for kind in self._entries:
                self._merge(document, kind, path.absolute().parent)

    def _merge(self, document: ConfigDocument, kind: str, folder: Path) -> None:
        items = document.data.get(f"{kind}s") or []
        for index, item in enumerate(items if isinstance(items, list) else [None]):
            key = (f"{kind}s", index)
            name, values = "", None
            if isinstance(item, dict):
                name, values = item.get("name") or "", item.get(kind) or {}
            if not (isinstance(values, dict) and isinstance(name, str)):
                message = f"expected a list of entries, each with `name` and `{kind}`"
                raise ConfigError([document.locate(Problem(key, message))])
            values = {
                each: str(folder / str(value)) if each in _PATH_KEYS else value
                for each, value in values.items()
                if not is_blank(value)
            }
            self._entries[kind].setdefault(name, KubeconfigEntry(values, document, key, folder))

    def context_names(self) -> list[str]:
        names = [name for name in self._entries["context"] if name]
        if not names:
            message = "there is no context in it; check that it is a kubeconfig"
            raise ConfigError([Problem((), message, place=self.name)])
        return names

    def cluster_names(self) -> dict[str, str]:
        """For each context, the name that it is served under.

        Contexts that would share one get a suffix from their own name. A number would move
        a URL, and its callers' tokens, to another cluster when the file is reordered.
        """
        names = {context: _path_segment(context) for context in self.context_names()}
        uses = Counter(names.values())
        for context, name in names.items():
            if uses[name] > 1 and name != context:
                names[context] = f"{name[:244]}-{hashlib.sha256(context.encode()).hexdigest()[:8]}"
        return names

    def context(self, name: str | None = None) -> Context:
        """The named context, or the current one, or the only one."""
        contexts = self._entries["context"]
        name = name or self.current or (next(iter(contexts)) if len(contexts) == 1 else "")
        if not name or name not in contexts:
            guess = nearest(name[:256], self.context_names(), cutoff=0)
            wrong = "there is no such context" if name else "there is no current context"
            raise ConfigError(
                [Problem((), f"{wrong}; name one, such as {guess!r}", place=self.name)]
            )
        entry = contexts[name]
        user = self._follow(entry, "user") if "user" in entry.values else None
        return Context(name, self._follow(entry, "cluster"), user, entry.values.get("namespace"))

    def _follow(self, context: KubeconfigEntry, kind: str) -> KubeconfigEntry:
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
