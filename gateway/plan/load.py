"""A config file, loaded into validated settings."""

import dataclasses
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from gateway.config import checks, environment
from gateway.config.document import ConfigDocument, parse_document
from gateway.config.fields import is_blank
from gateway.config.files import Files, read_text
from gateway.config.problems import MAX_PROBLEMS, ConfigError, Problem
from gateway.config.schema import Cluster, Config, ListenerSettings
from gateway.config.validate import over_defaults, validate
from gateway.credentials.credential import Credential, from_context, from_files
from gateway.credentials.kubeconfig import read_kubeconfig
from gateway.credentials.tokens import read_token

T = TypeVar("T")


@dataclass(frozen=True)
class Loaded:
    config: Config
    folder: Path
    defaults: dict[str, Any] = field(repr=False)  # clusterDefaults as written
    warnings: tuple[Problem, ...]
    locate: Callable[[Problem], Problem]
    rejected: dict[str, tuple[Problem, ...]] = field(default_factory=dict)  # clusters left out

    def build_cluster(self, entry: object, files: Files) -> tuple[Cluster | None, list[Problem]]:
        """A cluster from elsewhere, under this file's defaults. None if a problem is an error."""
        cluster, problems = _build_cluster(entry, self.defaults, self.folder, files)
        return cluster if all(problem.is_warning for problem in problems) else None, problems


Source = Callable[[Files], Loaded]


def load_file(path: Path, files: Files) -> Loaded:
    def read() -> ConfigDocument:
        files.watch(path)
        return parse_document(read_text(path), str(path))

    try:
        document = files.memoize(("document", path), None, read)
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

    return load_document(document, path.absolute().parent, files, locate)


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
    cluster, problems = files.memoize(
        ("cluster", str(entry.get("name")) if isinstance(entry, dict) else ""),
        repr((entry, defaults, folder)),  # dictionaries would be equal in any order of headers
        lambda: _check_cluster(entry, defaults, folder, files),
    )
    return cluster, list(problems)


def _check_cluster(
    entry: object, defaults: dict[str, Any], folder: Path, files: Files
) -> tuple[Cluster | None, list[Problem]]:
    cluster, problems = validate(Cluster, over_defaults(entry, defaults), folder)
    if cluster and cluster.proxy_from_environment and not cluster.proxy_url:
        try:
            proxy = next(filter(None, map(environment.proxy_for, cluster.server)), None)
            cluster = cluster.model_copy(update={"proxy_url": proxy})
        except ValueError as error:
            problems.append(Problem(("server",), str(error)))
    elif cluster and cluster.proxy_from_environment:  # so that it says where the proxy came from
        cluster = cluster.model_copy(update={"proxy_from_environment": False})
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
    most_broken: float = MAX_PROBLEMS,
) -> dict[int, T]:
    """The entries that could be built, by index. Adds to `problems`."""
    built = {}
    for index, entry in enumerate(entries):
        item, found = build(entry)
        problems += [problem.under(key, index) for problem in found]
        if item:
            built[index] = item
        elif index - len(built) >= most_broken:
            break
    return built


def load_document(
    document: ConfigDocument,
    folder: Path,
    files: Files,
    locate: Callable[[Problem], Problem],
    *,
    skip_broken_clusters: bool = False,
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

    def build_listener(entry: object) -> tuple[ListenerSettings | None, list[Problem]]:
        listener, found = validate(ListenerSettings, entry, folder)
        if listener:
            found += checks.check_listener(listener, config, files)
        return listener, found

    def build_cluster(entry: object) -> tuple[Cluster | None, list[Problem]]:
        return _build_cluster(entry, defaults, folder, files)

    listeners = _build_each("listeners", listener_entries, build_listener, problems)
    most_broken = math.inf if skip_broken_clusters else MAX_PROBLEMS
    clusters = _build_each("clusters", cluster_entries, build_cluster, problems, most_broken)
    complete = len(listeners) + len(clusters) == len(listener_entries) + len(cluster_entries)
    problems += checks.check_addresses(config.admin.address if config else None, listeners)
    problems += checks.check_together(listeners, clusters, complete=complete)

    rejected: dict[str, tuple[Problem, ...]] = {}
    for problem in filter(_breaks_one_cluster, problems if skip_broken_clusters else ()):
        index = int(problem.key[1])
        name = document.data["clusters"][index]["name"]
        rejected[name] = (*rejected.get(name, ()), locate(problem))
        clusters.pop(index, None)
    if rejected:
        problems = [problem for problem in problems if not _breaks_one_cluster(problem)]

    located = list(dict.fromkeys(document.problems + [locate(p) for p in problems]))
    if errors := [problem for problem in located if not problem.is_warning]:
        raise ConfigError(sorted(errors, key=lambda problem: (len(problem.place), problem.place)))
    assert config
    entries = {"listeners": tuple(listeners.values()), "clusters": tuple(clusters.values())}
    config = config.model_copy(update=entries)
    return Loaded(config, folder, defaults, tuple(located), locate, rejected)


def _breaks_one_cluster(problem: Problem) -> bool:
    return problem.key[:1] == ("clusters",) and len(problem.key) > 1 and not problem.is_warning
