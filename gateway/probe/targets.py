"""What to probe: a URL, clusters or the contexts of a kubeconfig, each as a plan."""

import contextlib
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.config.checks import check_cluster
from gateway.config.environment import proxy_for
from gateway.config.files import Files
from gateway.config.problems import ConfigError
from gateway.config.schema import Cluster
from gateway.config.validate import validate
from gateway.config.values import parse_server
from gateway.credentials.credential import Credential, from_context
from gateway.credentials.kubeconfig import Context, read_kubeconfig
from gateway.errors import UsageError
from gateway.plan.load import credential_of
from gateway.plan.model import ClusterPlan
from gateway.text import nearest

_FLAGS = {
    "caFile": "--ca-file",
    "serverName": "--server-name",
    "proxyURL": "--proxy-url",
    "certFile": "--cert-file",
    "keyFile": "--key-file",
}


@dataclass(frozen=True)
class ProbeTarget:
    name: str
    plan: ClusterPlan | None = None
    fault: str = ""  # why there is no plan
    auth: dict[str, str] | None = None  # how the gateway could lend the plan's credential


def from_url(
    url: str,
    ca_file: Path | None,
    server_name: str | None,
    proxy_url: str | None,
    cert_file: Path | None,
    key_file: Path | None,
) -> ProbeTarget:
    try:
        name = parse_server(url).host.strip("_:-") or "member"
    except ValueError as error:
        raise UsageError(str(error)) from None
    if bool(cert_file) != bool(key_file):
        raise UsageError("--cert-file and --key-file go together; give both")
    tls = {"caFile": ca_file and str(ca_file), "serverName": server_name}
    entry: dict[str, Any] = {"name": name, "server": url, "tls": tls, "proxyURL": proxy_url}
    if cert_file:
        entry["auth"] = {"mode": "lend", "certFile": str(cert_file), "keyFile": str(key_file)}
    files = Files()
    cluster, faults = _validated(entry, files)
    if cluster is None:
        raise UsageError("; ".join(f"{_FLAGS.get(key, key)}: {why}" for key, why in faults))
    return from_cluster(cluster, files)


def from_cluster(cluster: Cluster, files: Files, token: str = "") -> ProbeTarget:
    """`token` is for a cluster that has no credential of its own."""
    credential = credential_of(cluster, files) or (Credential(token) if token else None)
    return ProbeTarget(cluster.name, ClusterPlan.read(cluster, files, credential))


def choose(targets: list[ProbeTarget], name: str | None, path: Path) -> list[ProbeTarget]:
    """The one that `name` names, or all of a config's clusters."""
    if not targets:
        raise UsageError(f"{path} lists no cluster; probe a member by its URL")
    names = _chosen([each.name for each in targets], name, f"{path} has no cluster")
    return [each for each in targets if each.name in names]


def from_kubeconfig(paths: tuple[Path, ...], name: str | None) -> list[ProbeTarget]:
    """A context that is broken is reported as such, and the others are still probed."""
    files, targets = Files(), []
    kubeconfig = read_kubeconfig(paths, files)
    for each in _chosen(kubeconfig.context_names(), name, f"{kubeconfig.name} has no context"):
        try:
            targets.append(_from_context(kubeconfig.context(each), paths, files))
        except ConfigError as error:
            targets.append(ProbeTarget(each, fault=str(error)))
    return targets


def _from_context(context: Context, paths: tuple[Path, ...], files: Files) -> ProbeTarget:
    cluster, faults = _validated(context.cluster_entry(), files)
    if cluster is None:
        raise context.cluster.error("; ".join(f"{key}: {why}" for key, why in faults))
    try:
        if not cluster.proxy_url and (proxy := proxy_for(cluster.server[0])):  # as kubectl does
            cluster = cluster.model_copy(
                update={"proxy_url": proxy, "proxy_from_environment": True}
            )
    except ValueError as error:
        raise context.cluster.error(str(error)) from None
    credential = None
    with contextlib.suppress(ConfigError):  # nearly all of a probe needs none
        credential = from_context(context, files)
    kubeconfig = os.pathsep.join(map(str, paths))
    auth = {"mode": "lend", "kubeconfig": kubeconfig, "context": context.name}
    return ProbeTarget(context.name, ClusterPlan.read(cluster, files, credential), auth=auth)


def _chosen(names: list[str], name: str | None, missing: str) -> list[str]:
    if name is not None and name not in names:
        raise UsageError(f"{missing} {name!r}; name one, such as {nearest(name, names, 0)!r}")
    return names if name is None else [name]


def _validated(entry: object, files: Files) -> tuple[Cluster | None, list[tuple[str, str]]]:
    cluster, problems = validate(Cluster, entry, Path.cwd())
    if cluster:
        problems += check_cluster(cluster, files)
    faults = [
        (next((key for key in reversed(each.key) if isinstance(key, str)), ""), each.message)
        for each in problems
        if not each.is_warning
    ]
    return None if faults else cluster, faults
