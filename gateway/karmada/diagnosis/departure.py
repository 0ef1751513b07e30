"""What a member loses when Karmada goes back to the direct route."""

from collections import defaultdict
from urllib.parse import quote

from gateway.config.files import Files
from gateway.karmada.client import direct
from gateway.karmada.client.answers import ApiError, decode
from gateway.karmada.client.api import Api
from gateway.karmada.client.members import KarmadaMember, true_release
from gateway.karmada.model.needs import FIRST_TO_SERVE, Needs
from gateway.kube.api.versions import Release

ApiKind = tuple[str, str]  # apiVersion and kind


async def departure_warnings(
    api: Api, member: KarmadaMember, files: Files, *, controllers_leave: bool
) -> list[str]:
    """Raises nothing: leaving must work when the gateway or the member is down.

    Without `controllers_leave`, only the cluster proxy has been using the gateway.
    """
    name, seen = member.name, direct.Inspection(error=member.error)
    if member.settings:
        seen = await direct.inspect_member(member.settings, files, member.token)
    release = seen.release or true_release(member.cluster.kubernetes_version, member.settings)
    needs, warnings = Needs.of(release, seen.has_tls13), []
    if release is None:
        warnings.append(f"whether {name} works without the gateway is not known: {seen.error}")
    elif needs.streaming_lists and controllers_leave:
        warnings.append(
            f"{name} runs {release.git_version}, so on the direct route its status will freeze "
            "and nothing will propagate to it, once karmada-controller-manager restarts. "
            "KUBE_FEATURE_WatchListClient=false in that component's environment avoids it."
        )
    if needs.tls:
        warnings.append(f"{name} has no TLS 1.3, so Karmada's cluster proxy will not reach it.")
    if not controllers_leave:
        return warnings

    try:
        propagated = await _propagated_objects(api, name)
    except ApiError as error:
        return [*warnings, f"the objects propagated to {name} were not checked: {error}"]
    served = await _served_kinds(member, files, set(propagated)) if seen.release else None
    orphans = [
        f"{' '.join(kind)} {each}"
        for kind, names in sorted(propagated.items())
        if (_too_old_for(kind, release) if served is None else kind not in served)
        for each in sorted(names)
    ]
    if orphans:
        warnings.append(
            f"{name} does not serve the API versions of these propagated objects without "
            "translation. Karmada can then neither update nor delete them, and would orphan "
            f"them: {', '.join(orphans)}"
        )
    return warnings


async def _propagated_objects(api: Api, cluster: str) -> dict[ApiKind, list[str]]:
    found = defaultdict(list)
    path = f"/apis/work.karmada.io/v1alpha1/namespaces/karmada-es-{cluster}/works"
    try:
        async for work in api.items(path):
            for manifest in work.get("spec", {}).get("workload", {}).get("manifests") or ():
                metadata = manifest.get("metadata", {})
                name = "/".join(filter(None, (metadata.get("namespace"), metadata.get("name"))))
                found[str(manifest.get("apiVersion")), str(manifest.get("kind"))].append(name)
    except ApiError as error:
        if error.status != 404:
            raise
    return found


async def _served_kinds(
    member: KarmadaMember, files: Files, kinds: set[ApiKind]
) -> set[ApiKind] | None:
    """From the member's own discovery. None if that cannot be read."""
    assert member.settings
    served = set()
    for version in {version for version, _ in kinds}:
        path = "/api/v1" if version == "v1" else f"/apis/{quote(version)}"
        try:
            status, body = await direct.get(member.settings, files, path, member.token)
            if status not in (200, 404):
                return None
            resources = decode(body).get("resources") if status == 200 else None
        except ApiError:
            return None
        served |= {(version, each.get("kind")) for each in resources or ()}
    return served


def _too_old_for(kind: ApiKind, release: Release | None) -> bool:
    """With no release to go by, every kind that an old member may lack counts."""
    return kind in FIRST_TO_SERVE and (release is None or release < FIRST_TO_SERVE[kind])
