"""A kubeconfig in the place of a config file: one cluster for each context.

A context that cannot be served does not stop the others, as it does not stop kubectl.
"""

import hashlib
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from gateway.config.document import ConfigDocument
from gateway.config.files import Files
from gateway.config.problems import ConfigError, Problem
from gateway.config.schema import DEFAULT_STATE_DIR, Cluster, ContextCluster
from gateway.config.validate import over_defaults
from gateway.credentials.kubeconfig import (
    Context,
    KubeconfigEntry,
    in_kubeconfig_terms,
    read_kubeconfig,
)
from gateway.plan.load import Loaded, load_document

_FLAGS = {"admin": "--admin", "listeners": "--listen", "stateDir": "--state-dir"}


def load_kubeconfig(
    paths: tuple[Path, ...],
    files: Files,
    *,
    listen: str | None = None,
    admin: str | None = None,
    state_dir: Path | None = None,
) -> Loaded:
    """Lends the credentials that cannot pass through. Raises ConfigError if none is served."""
    kubeconfig = read_kubeconfig(paths, files)
    contexts: list[Context] = []
    entries: list[dict[str, Any]] = []
    rejected: dict[str, tuple[Problem, ...]] = {}
    for context_name, name in kubeconfig.cluster_names().items():
        try:
            context = kubeconfig.context(context_name)
            entries.append(_cluster_entry(name, context, paths))
            contexts.append(context)
        except ConfigError as error:
            rejected[name] = error.problems

    settings = kubeconfig.settings
    lends = any("auth" in entry for entry in entries)
    data = _top_level(settings, listen, admin, state_dir, lends=lends) | {"clusters": entries}

    def locate(problem: Problem) -> Problem:
        if problem.key[0] == "clusters" and len(problem.key) > 1:
            return _locate_in(contexts[int(problem.key[1])], problem, settings)
        if settings and (settings.has(problem.key[:1]) or problem.key[0] not in _FLAGS):
            return settings.locate(problem)
        return replace(problem, key=(), place=_FLAGS.get(str(problem.key[0]), ""))

    folder = settings.folder if settings else Path.cwd()
    loaded = load_document(
        ConfigDocument("", data), folder, files, locate, skip_broken_clusters=True
    )
    rejected |= loaded.rejected
    if not loaded.config.clusters:
        raise ConfigError(dict.fromkeys(each for found in rejected.values() for each in found))
    config = loaded.config.model_copy(
        update={"clusters": tuple(map(_marked, loaded.config.clusters))}
    )
    notes = [
        Problem((), f"the cluster {name} is not served: {problem}", is_warning=True)
        for name, problems in rejected.items()
        for problem in problems
    ]
    return replace(loaded, config=config, warnings=(*loaded.warnings, *notes), rejected=rejected)


def _cluster_entry(name: str, context: Context, paths: tuple[Path, ...]) -> dict[str, Any]:
    # Older kubectl drops the path of `server` from --raw. This name then tells us the cluster.
    host = f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.skewgate.invalid"
    entry = {"hosts": host} | context.cluster_entry() | {"name": name}
    if not context.passes_through:
        kubeconfig = os.pathsep.join(map(str, paths))
        entry["auth"] = {"mode": "lend", "kubeconfig": kubeconfig, "context": context.name}
    return entry


def _top_level(
    settings: KubeconfigEntry | None,
    listen: str | None,
    admin: str | None,
    state_dir: Path | None,
    *,
    lends: bool,
) -> dict[str, Any]:
    """The kubeconfig's own settings, under the flags and over our defaults."""
    given = settings.values if settings else {}
    if settings and (keys := given.keys() & {"clusters", "karmada"}):
        raise settings.error(f"`{keys.pop()}` needs a config file; remove it, or use --config")
    data = _merged(given, {"clusterDefaults": {"proxyFromEnvironment": True}})
    state = str(
        Path(state_dir).absolute() if state_dir else given.get("stateDir") or DEFAULT_STATE_DIR
    )
    data = _merged({"stateDir": state} | ({"admin": {"address": admin}} if admin else {}), data)
    listeners = given.get("listeners") or [{}]
    if isinstance(listeners, list) and isinstance(listeners[0], dict):
        first = _merged(listeners[0], {"tls": {"clientCAFile": f"{state}/ca.crt"}} if lends else {})
        data["listeners"] = [first | ({"address": listen} if listen else {}), *listeners[1:]]
    return data


def _merged(values: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    merged = over_defaults(values, defaults)
    assert isinstance(merged, dict)
    return merged


def _locate_in(context: Context, problem: Problem, settings: KubeconfigEntry | None) -> Problem:
    problem = replace(problem, key=problem.key[2:], message=in_kubeconfig_terms(problem.message))
    if problem.key == ("auth", "kubeconfig"):  # its message starts with its place
        return replace(problem, key=())
    inherited = problem.under("clusterDefaults")
    if settings and settings.has(inherited.key) and not context.cluster.settings().has(problem.key):
        return settings.locate(inherited)
    return context.locate(problem)


def _marked(cluster: Cluster) -> ContextCluster:
    return ContextCluster.model_construct(cluster.model_fields_set, **dict(cluster))
