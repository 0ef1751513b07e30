"""The clusters that `preflight`, `audit` and `repair` work on, each with a credential."""

import contextlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from gateway.cli.output import blaming
from gateway.cli.source import split_paths
from gateway.config.files import Files
from gateway.config.karmada import Karmada
from gateway.counters import Counters
from gateway.credentials.cache import PluginCache
from gateway.credentials.credential import Credential
from gateway.credentials.plugins import PluginError
from gateway.credentials.tokens import read_token
from gateway.errors import CommandError, UsageError
from gateway.http.failures import Failure
from gateway.karmada.model.objects import API_VERSION
from gateway.members.client import MemberClient, unreadable
from gateway.members.dial import DialContext
from gateway.net.timing import Deadlines
from gateway.plan.load import Loaded, load_file
from gateway.plan.model import ClusterPlan
from gateway.probe.targets import ProbeTarget, from_cluster, from_kubeconfig
from gateway.tasks import map_concurrently
from gateway.text import nearest


class FleetTarget(NamedTuple):
    target: ProbeTarget  # its exec plug-in has been run
    karmada: Karmada | None = None  # the control plane that has it as a member


async def find_targets(
    config: Path | None,
    kubeconfig: str | None,
    names: list[str],
    token_file: Path | None,
    translate: Mapping[str, str] = {},
) -> list[FleetTarget]:
    """`translate` overrides keys of each cluster's section of that name."""
    if not (config or kubeconfig):
        raise UsageError("give the clusters with --config FILE or --kubeconfig FILE")
    with blaming("--token-file"):
        token = read_token(token_file, Files()) if token_file else ""
    paths = split_paths(kubeconfig) if kubeconfig else ()
    contexts = from_kubeconfig(paths, None) if paths else []
    with contextlib.closing(PluginCache()) as plugins:
        if config:
            found = _named(await _of_config(config, names), names)
        else:
            found = await _of_contexts(contexts, paths, names, token, plugins)

        async def prepare(each: FleetTarget) -> FleetTarget:
            lenders = contexts if config or each.karmada else []
            target = _with_settings(each.target, translate)
            return each._replace(target=await _with_credential(target, lenders, token, plugins))

        return await map_concurrently(prepare, found)


async def _of_config(path: Path, names: list[str]) -> list[FleetTarget]:
    """The file's clusters, and Karmada's unless the file has all of `names`."""
    files = Files()
    loaded = load_file(path, files)
    found = {each.name: FleetTarget(from_cluster(each, files)) for each in loaded.config.clusters}
    if loaded.config.karmada and not (names and found.keys() >= set(names)):
        found |= {each.target.name: each for each in await _members(loaded.config.karmada, loaded)}
    return list(found.values())


async def _of_contexts(
    contexts: list[ProbeTarget],
    paths: tuple[Path, ...],
    names: list[str],
    token: str,
    plugins: PluginCache,
) -> list[FleetTarget]:
    """A context that is a Karmada control plane stands for its members."""
    dial_context = DialContext(Deadlines(), Counters())

    async def expand(context: ProbeTarget) -> list[FleetTarget]:
        context = await _with_credential(context, [], token, plugins)
        try:
            if context.plan and await _is_karmada(context.plan, dial_context):
                karmada = Karmada.model_construct(kubeconfig=paths, context=context.name)
                return await _members(karmada, None)
        except (CommandError, Failure) as error:
            context = ProbeTarget(context.name, fault=str(error))
        return [FleetTarget(context)]

    known = {each.name for each in contexts}
    asked = [each for each in contexts if each.name in names or not (names and known >= set(names))]
    expanded = dict(
        zip((c.name for c in asked), await map_concurrently(expand, asked), strict=True)
    )
    chosen = [each for name in names for each in expanded.get(name, ())]
    found = [each for targets in expanded.values() for each in targets]
    if others := [name for name in names if name not in expanded]:
        _refuse_if_hidden(others, found)
        chosen += _named(found, others)
    return _distinct(chosen if names else _named(found, []))


def _refuse_if_hidden(names: list[str], found: list[FleetTarget]) -> None:
    """A name that is not found may be that of a member whose control plane did not answer."""
    missing = [name for name in names if all(name != each.target.name for each in found)]
    broken = [each.target for each in found if each.target.fault and not each.karmada]
    if missing and broken and not any(each.karmada for each in found):
        raise CommandError(
            f"there is no context {missing[0]!r}, and {broken[0].name!r}, which may be a Karmada "
            f"with such a member, cannot be read: {broken[0].fault}"
        )


async def _is_karmada(plan: ClusterPlan, dial_context: DialContext) -> bool:
    """An error is raised where it cannot be told, as judging a control plane passes everything."""
    path = f"/apis/{API_VERSION}"
    with contextlib.closing(MemberClient(plan, dial_context, "targets")) as client:
        response = await client.send(b"GET", path)
    if response.status in (401, 429) or response.status >= 500:
        raise unreadable(path, response)
    return response.status == 200 and b'"clusters"' in response.body


async def _members(karmada: Karmada, loaded: Loaded | None) -> list[FleetTarget]:
    """With no config, a member that Karmada reaches directly is judged with no translation."""
    from gateway.karmada.client.members import list_members, target_of

    files, found = Files(), []
    for member in await list_members(loaded, files, karmada):
        target = target_of(member, files)
        if not (loaded or member.cluster.mode or member.cluster.pulls):
            target = _with_settings(target, {"enabled": False})
        found.append(FleetTarget(target, karmada))
    return found


def _named(found: list[FleetTarget], names: list[str]) -> list[FleetTarget]:
    """All of them, if there are no names."""
    known = [each.target.name for each in found]
    if not known:
        raise UsageError("there is no cluster to check; add one under `clusters`, or join one")
    for name in names:
        if name not in known:
            guess = nearest(name, known, cutoff=0)
            raise UsageError(f"there is no cluster {name!r}; name one, such as {guess!r}")
    return [each for each in found if each.target.name in names or not names]


def _distinct(found: list[FleetTarget]) -> list[FleetTarget]:
    """A member that the kubeconfig has as a context too is taken once, with its Works."""
    members = {_identity(each.target): each for each in found if each.karmada}
    servers = {server for _, server in members}
    contexts = [c for c in found if not c.karmada and _identity(c.target)[1] not in servers - {""}]
    for context in list(contexts):
        if (name := context.target.name, "") in members:  # Karmada has no address for it
            members[name, ""] = members[name, ""]._replace(target=context.target)
            contexts.remove(context)
    distinct = [*members.values(), *contexts]
    if twice := [n for n, count in Counter(t.target.name for t in distinct).items() if count > 1]:
        raise UsageError(f"two clusters are named {twice[0]!r}; choose a context with --context")
    return distinct


def _identity(target: ProbeTarget) -> tuple[str, str]:
    return target.name, str(target.plan.settings.server[0]) if target.plan else ""


def _with_settings(cluster: ProbeTarget, translate: Mapping[str, object]) -> ProbeTarget:
    if cluster.plan is None:
        return cluster
    settings = cluster.plan.settings
    turned_on = {"enabled": None} if "emulate" in translate else {}
    section = settings.translate.model_copy(update={**translate, **turned_on})
    settings = settings.model_copy(update={"translate": section})
    return replace(cluster, plan=replace(cluster.plan, settings=settings))


async def _with_credential(
    cluster: ProbeTarget, contexts: list[ProbeTarget], token: str, plugins: PluginCache
) -> ProbeTarget:
    """That of a context for the same server, else its own, else `token`."""
    plan = cluster.plan
    if plan is None:
        return cluster
    credential = _from_contexts(cluster.name, plan, contexts) or plan.credential
    try:
        credential = await plugins.get(credential) if credential else None
    except PluginError as error:
        return ProbeTarget(cluster.name, fault=str(error))
    credential = credential or (Credential(token) if token else None)
    return replace(cluster, plan=replace(plan, credential=credential))


def _from_contexts(name: str, plan: ClusterPlan, contexts: list[ProbeTarget]) -> Credential | None:
    """Never by name alone: a credential goes only to the server that its context names."""
    for context in sorted(contexts, key=lambda each: each.name != name):
        theirs = context.plan
        if theirs and theirs.credential and theirs.settings.server[0] in plan.settings.server:
            return theirs.credential
    return None
