"""A config file, or a kubeconfig in its place, loaded into validated settings."""

import dataclasses
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from gateway.config import checks
from gateway.config.document import Document, parse_document
from gateway.config.fields import is_blank
from gateway.config.files import Files, read_text
from gateway.config.problems import MAX_PROBLEMS, ConfigError, Problem
from gateway.config.schema import DEFAULT_STATE_DIR, Cluster, Config, Listener
from gateway.config.validate import over_defaults, validate
from gateway.credentials.credential import Credential, from_context, from_files
from gateway.credentials.kubeconfig import Context, Kubeconfig, read_kubeconfig
from gateway.credentials.tokens import read_token

T = TypeVar("T")

_FLAGS = {"admin": "--admin", "listeners": "--listen", "stateDir": "--state-dir"}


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
        if in_cluster and not document.has(problem.key) and document.has(inherited):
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
    in_order = list(contexts.values())
    for cluster, context in zip(clusters, in_order, strict=True):
        if not context.passes_through:
            kubeconfig = os.pathsep.join(map(str, paths))
            cluster["auth"] = {"mode": "lend", "kubeconfig": kubeconfig, "context": context.name}
            listener["tls"] = {"clientCAFile": f"{folder}/ca.crt"}

    def locate(problem: Problem) -> Problem:
        if problem.key[0] != "clusters":
            return dataclasses.replace(problem, key=(), place=_FLAGS[str(problem.key[0])])
        if problem.key[2:] == ("auth", "kubeconfig"):  # its message starts with its place
            return dataclasses.replace(problem, key=())
        return in_order[int(problem.key[1])].locate(problem)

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
    problems: list[Problem] = []
    for name in kubeconfig.context_names():
        try:
            context = kubeconfig.context(name)
        except ConfigError as error:
            problems += error.problems
            continue
        other = contexts.setdefault(context.cluster_name, context)
        if other is not context:
            message = f"contexts {other.name!r} and {name!r} would both be {context.cluster_name}"
            problems.append(Problem((), f"{message}; rename one", place=kubeconfig.name))
    if problems:
        raise ConfigError(problems)
    return contexts


def credential_of(cluster: Cluster, files: Files) -> Credential | None:
    """Raises ConfigError, for a kubeconfig only: the checks have seen the other files."""
    auth = cluster.auth
    if auth.mode == "passthrough":
        return None
    if not auth.kubeconfig:
        return from_files(auth, files)
    context = read_kubeconfig(auth.kubeconfig, files).context(auth.context)
    credential = from_context(context, files)
    assert context.user
    if credential.impersonation and auth.mode == "impersonate":
        raise context.user.error("mode impersonate needs a user without `as`; remove that")
    try:
        checks.refuse_weak(credential.key_pair, cluster.tls)
    except ValueError as error:
        raise context.user.error(str(error)) from None
    return credential


def _build_cluster(
    entry: object, defaults: dict[str, Any], folder: Path, files: Files
) -> tuple[Cluster | None, list[Problem]]:
    cluster, problems = validate(Cluster, over_defaults(entry, defaults), folder)
    if cluster:
        problems += checks.check_cluster(cluster, files)
        if cluster.auth.token_file and cluster.auth.mode != "passthrough":
            try:
                read_token(cluster.auth.token_file, files)
            except ValueError as error:
                problems.append(Problem(("auth", "tokenFile"), str(error)))
        if cluster.auth.kubeconfig:
            try:
                credential_of(cluster, files)
            except ConfigError as error:
                problems += [Problem(("auth", "kubeconfig"), str(p)) for p in error.problems]
    return cluster, problems


def _take_list(data: dict[str, Any], key: str) -> list[object]:
    """Each item is validated alone, so that none hides another's faults."""
    return data.pop(key) if isinstance(data.get(key), list) and data[key] else []


def _build_each(
    key: str,
    entries: list[object],
    build: Callable[[object], tuple[T | None, list[Problem]]],
    problems: list[Problem],
) -> dict[int, T]:
    """The entries that could be built, by index. Adds to `problems`."""
    built = {}
    for index, entry in enumerate(entries):
        item, found = build(entry)
        problems += [problem.under(key, index) for problem in found]
        if item:
            built[index] = item
        elif index - len(built) >= MAX_PROBLEMS:
            break
    return built


def _load(
    document: Document, folder: Path, files: Files, locate: Callable[[Problem], Problem]
) -> Loaded:
    # Keys that start with "x-" or "." only hold anchors; "$schema" is for editors.
    data = {k: v for k, v in document.data.items() if not k.startswith(("x-", ".", "$schema"))}
    written = data.get("clusterDefaults")
    defaults = written if isinstance(written, dict) else {}
    defaults = {key: value for key, value in defaults.items() if not is_blank(value)}
    listener_entries = _take_list(data, "listeners") or [{}]
    cluster_entries = _take_list(data, "clusters")

    config, problems = validate(Config, data, folder)
    if config:
        problems += checks.check_top_level(config, files)
        if not cluster_entries and not config.karmada:
            problems.append(Problem(("clusters",), "there is no cluster to serve yet", True))
        if not cluster_entries:  # else it shows in the clusters that inherit it
            common = config.cluster_defaults
            inherited = [*checks.check_policy(common.tls), *checks.check_ca_files(common, files)]
            problems += [problem.under("clusterDefaults") for problem in inherited]

    def build_listener(entry: object) -> tuple[Listener | None, list[Problem]]:
        listener, found = validate(Listener, entry, folder)
        if listener:
            found += checks.check_listener(listener, config, files)
        return listener, found

    def build_cluster(entry: object) -> tuple[Cluster | None, list[Problem]]:
        return _build_cluster(entry, defaults, folder, files)

    listeners = _build_each("listeners", listener_entries, build_listener, problems)
    clusters = _build_each("clusters", cluster_entries, build_cluster, problems)
    complete = len(listeners) + len(clusters) == len(listener_entries) + len(cluster_entries)
    problems += checks.check_addresses(config.admin.address if config else None, listeners)
    problems += checks.check_together(listeners, clusters, complete=complete)

    located = list(dict.fromkeys(document.problems + [locate(p) for p in problems]))
    if errors := [problem for problem in located if not problem.is_warning]:
        raise ConfigError(sorted(errors, key=lambda problem: (len(problem.place), problem.place)))
    assert config
    entries = {"listeners": tuple(listeners.values()), "clusters": tuple(clusters.values())}
    return Loaded(config.model_copy(update=entries), folder, defaults, tuple(located), locate)
