"""The clusters to check, each with the credential that its dry runs go out under."""

from dataclasses import replace
from pathlib import Path

from gateway.config.files import Files
from gateway.credentials.credential import Credential
from gateway.errors import UsageError
from gateway.plan.load import load_file
from gateway.plan.model import ClusterPlan
from gateway.probe.targets import ProbeTarget, from_cluster
from gateway.text import nearest


async def of_config(path: Path, names: list[str]) -> list[ProbeTarget]:
    """The file's clusters, and Karmada's unless the file has all of `names`."""
    files = Files()
    loaded = load_file(path, files)
    found = {each.name: from_cluster(each, files) for each in loaded.config.clusters}
    if loaded.config.karmada and not (names and found.keys() >= set(names)):
        from gateway.karmada.client.members import list_members

        for member in await list_members(loaded, files):
            if member.settings:
                found[member.name] = from_cluster(member.settings, files, member.token)
            elif member.name in names or not member.cluster.has_no_endpoint:
                found[member.name] = ProbeTarget(member.name, fault=member.error)
    return list(found.values())


def named(clusters: list[ProbeTarget], names: list[str]) -> list[ProbeTarget]:
    """All of them, if there are no names."""
    known = [each.name for each in clusters]
    if not known:
        raise UsageError("there is no cluster to check; add one under `clusters`")
    for name in names:
        if name not in known:
            guess = nearest(name, known, cutoff=0)
            raise UsageError(f"there is no cluster {name!r}; name one, such as {guess!r}")
    return [each for each in clusters if each.name in names or not names]


def prepared(
    cluster: ProbeTarget, contexts: list[ProbeTarget], token: str, translate: dict[str, str]
) -> ProbeTarget:
    """With the credential of a context for the same server, else its own, else `token`.

    `translate` overrides keys of the cluster's section of that name.
    """
    plan = cluster.plan
    if plan is None:
        return cluster
    credential = _from_contexts(cluster.name, plan, contexts) or plan.credential
    turned_on = {"enabled": None} if "emulate" in translate else {}
    section = plan.settings.translate.model_copy(update={**translate, **turned_on})
    plan = replace(
        plan,
        settings=plan.settings.model_copy(update={"translate": section}),
        credential=credential or (Credential(token) if token else None),
    )
    return replace(cluster, plan=plan)


def _from_contexts(name: str, plan: ClusterPlan, contexts: list[ProbeTarget]) -> Credential | None:
    """Never by name alone: a credential goes only to the server that its context names."""
    for context in sorted(contexts, key=lambda each: each.name != name):
        theirs = context.plan
        if theirs and theirs.credential and theirs.settings.server[0] in plan.settings.server:
            return theirs.credential
    return None
