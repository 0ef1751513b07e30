"""A config file, or a kubeconfig in its place, loaded into validated settings."""

import dataclasses
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gateway.config import checks, credentials
from gateway.config.credentials import Credential
from gateway.config.document import Document, parse_document
from gateway.config.fields import is_blank
from gateway.config.files import Files, read_text
from gateway.config.kubeconfig import Context, Kubeconfig, read_kubeconfig
from gateway.config.problems import ConfigError, Problem
from gateway.config.schema import DEFAULT_STATE_DIR, Cluster, Config, Listener
from gateway.config.validate import over_defaults, validate
from gateway.tls.certificates import weakness


@dataclass(frozen=True)
class Loaded:
    config: Config
    folder: Path
    defaults: dict[str, Any] = field(repr=False)  # clusterDefaults as written
    warnings: tuple[Problem, ...]
    locate: Callable[[Problem], Problem]

    def build_cluster(self, entry: object, files: Files) -> tuple[Cluster | None, list[Problem]]:
        """A cluster from elsewhere, under this file's defaults. None if a problem is an error."""
        cluster, problems = _build_cluster(entry, self.defaults, self.folder, files)
        return cluster if all(problem.is_warning for problem in problems) else None, problems


Source = Callable[[Files], Loaded]


def load_file(path: Path, files: Files) -> Loaded:
    files.watch(path)
    try:
        document = parse_document(read_text(path), str(path))
    except ValueError as error:
        raise ConfigError([Problem((), str(error))]) from None
    if not document.data:  # as it is for a moment while an editor saves it
        raise ConfigError([Problem((), "the file is empty; add `clusters`", place=str(path))])
    if document.data.get("kind") == "Config" and "contexts" in document.data:
        raise ConfigError([Problem((), "this is a kubeconfig; use --kubeconfig", place=str(path))])

    def locate(problem: Problem) -> Problem:
        inherited = ("clusterDefaults", *problem.key[2:])
        in_cluster = problem.key[:1] == ("clusters",) and len(problem.key) > 2
        if in_cluster and problem.key not in document.lines and inherited in document.lines:
            problem = dataclasses.replace(problem, key=inherited)
        return document.locate(problem)

    return _load(document, path.absolute().parent, files, locate)


def load_kubeconfig(
    paths: tuple[Path, ...],
    files: Files,
    *,
    listen: str | None = None,
    admin: str | None = None,
    state_dir: Path | None = None,
) -> Loaded:
    """One cluster per context. Credentials that cannot pass through are lent."""
    contexts = named_contexts(read_kubeconfig(paths, files))
    clusters = [context.cluster_entry() | {"name": name} for name, context in contexts.items()]
    folder = str(state_dir or DEFAULT_STATE_DIR)
    listener: dict[str, Any] = {"address": listen}
    for cluster, context in zip(clusters, contexts.values(), strict=True):
        if not context.passes_through:
            kubeconfig = os.pathsep.join(map(str, paths))
            cluster["auth"] = {"mode": "lend", "kubeconfig": kubeconfig, "context": context.name}
            listener["tls"] = {"clientCAFile": f"{folder}/ca.crt"}

    def locate(problem: Problem) -> Problem:
        if problem.key[0] != "clusters":
            flag = "--admin" if problem.key[0] == "admin" else "--listen"
            return Problem((), problem.message, problem.is_warning, flag)
        entry = list(contexts.values())[int(problem.key[1])].cluster
        place = entry.document.locate(Problem(entry.key, "")).place
        return Problem(problem.key[2:], problem.message, problem.is_warning, place)

    data = {
        "stateDir": folder,
        "admin": {"address": admin},
        "listeners": [listener],
        "clusters": clusters,
    }
    return _load(Document("", data), Path.cwd(), files, locate)


def named_contexts(kubeconfig: Kubeconfig) -> dict[str, Context]:
    """Every context, by the cluster name that it is served under."""
    contexts: dict[str, Context] = {}
    for context in map(kubeconfig.context, kubeconfig.context_names()):
        other = contexts.setdefault(context.cluster_name, context)
        if other is not context:
            raise context.cluster.error(
                f"contexts {other.name!r} and {context.name!r} would both be served as "
                f"{context.cluster_name}; rename one"
            )
    return contexts


def credential_of(cluster: Cluster, files: Files) -> Credential | None:
    """Raises ConfigError, for a kubeconfig only: the checks have seen the other files."""
    auth = cluster.auth
    if auth.mode == "passthrough":
        return None
    if not auth.kubeconfig:
        return credentials.from_files(auth, files)
    context = read_kubeconfig(auth.kubeconfig, files).context(auth.context)
    credential = credentials.from_context(context, files)
    assert context.user
    if credential.impersonation and auth.mode == "impersonate":
        raise context.user.error("mode impersonate needs a user without `as`; remove that")
    pair = credential.key_pair
    if pair and (weak := weakness(pair.leaf, cluster.tls.security_level)):
        raise context.user.error(
            f"its certificate has {weak[0]}; replace it, or set tls.securityLevel to {weak[1]}"
        )
    return credential


def _build_cluster(
    entry: object, defaults: dict[str, Any], folder: Path, files: Files
) -> tuple[Cluster | None, list[Problem]]:
    cluster, problems = validate(Cluster, over_defaults(entry, defaults), folder)
    if cluster:
        problems += checks.check_cluster(cluster, files)
        if cluster.auth.kubeconfig:
            try:
                credential_of(cluster, files)
            except ConfigError as error:
                problems += [Problem(("auth", "kubeconfig"), str(p)) for p in error.problems]
    return cluster, problems


def _items(data: dict[str, Any], key: str) -> Iterator[tuple[int, object]]:
    """Takes a list out of `data`. Each item is validated alone, so none hides another's faults."""
    if isinstance(data.get(key), list) and data[key]:
        yield from enumerate(data.pop(key))


def _load(
    document: Document, folder: Path, files: Files, locate: Callable[[Problem], Problem]
) -> Loaded:
    # Keys that start with "x-" or "." only hold anchors; "$schema" is for editors.
    data = {k: v for k, v in document.data.items() if not k.startswith(("x-", ".", "$schema"))}
    written = data.get("clusterDefaults")
    defaults = written if isinstance(written, dict) else {}
    defaults = {key: value for key, value in defaults.items() if not is_blank(value)}
    listener_entries = dict(_items(data, "listeners")) or {0: {}}
    cluster_entries = dict(_items(data, "clusters"))

    config, problems = validate(Config, data, folder)
    if config:
        problems += checks.check_ca(config.ca, files)
        if not cluster_entries and not config.karmada:
            problems.append(Problem(("clusters",), "there is no cluster to serve yet", True))

    listeners: dict[int, Listener] = {}
    for index, entry in listener_entries.items():
        listener, found = validate(Listener, entry, folder)
        if listener:
            listeners[index] = listener
            own_ca = config.ca_cert_file if config else listener.tls.client_ca_file
            found += checks.check_listener(listener, own_ca or folder, files)
        problems += [problem.under("listeners", index) for problem in found]

    clusters: dict[int, Cluster] = {}
    for index, entry in cluster_entries.items():
        cluster, found = _build_cluster(entry, defaults, folder, files)
        if cluster:
            clusters[index] = cluster
        problems += [problem.under("clusters", index) for problem in found]

    complete = len(listeners) + len(clusters) == len(listener_entries) + len(cluster_entries)
    problems += checks.check_together(listeners, clusters, complete=complete)
    located = list(dict.fromkeys(document.problems + [locate(p) for p in problems]))
    if errors := [problem for problem in located if not problem.is_warning]:
        raise ConfigError(sorted(errors, key=lambda problem: (len(problem.place), problem.place)))
    assert config
    entries = {"listeners": tuple(listeners.values()), "clusters": tuple(clusters.values())}
    return Loaded(config.model_copy(update=entries), folder, defaults, tuple(located), locate)
