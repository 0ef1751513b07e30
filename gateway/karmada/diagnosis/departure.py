"""What a member loses when Karmada goes back to the direct route.

Each function in CHECKS looks for one kind of loss. One that cannot tell says so, and that stands
in the way of leaving just as the loss would.
"""

from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from urllib.parse import quote

from gateway.audit.results import State
from gateway.config.files import Files
from gateway.karmada.client import direct
from gateway.karmada.client.answers import ApiError, decode
from gateway.karmada.client.api import Api
from gateway.karmada.client.members import KarmadaMember, true_release
from gateway.karmada.client.works import works_path
from gateway.karmada.diagnosis import objects
from gateway.karmada.diagnosis.release import inspect
from gateway.karmada.model.needs import FIRST_TO_SERVE, Needs, some_fields
from gateway.kube.api.versions import Release
from gateway.kube.translate.kinds import CURRENT_KINDS, KINDS

ApiKind = tuple[str, str]  # apiVersion and kind

MAX_NAMED = 20  # objects in one message

_ADDED_TO_OLD = {(kind.api_versions[0], kind.name) for kind in CURRENT_KINDS}
_ADDED_TO_NEW = {(version, kind.name) for kind in KINDS for version in kind.api_versions[1:]}
_LATE_FROM = 29  # from this minor release on, a member serves all of _ADDED_TO_OLD


@dataclass(frozen=True, slots=True)
class Departure:
    """What the checks know."""

    api: Api
    member: KarmadaMember
    files: Files
    seen: direct.Inspection
    release: Release | None
    controllers_leave: bool  # if not, only the cluster proxy has been using the gateway

    @classmethod
    async def of(
        cls, api: Api, member: KarmadaMember, files: Files, *, controllers_leave: bool
    ) -> "Departure":
        seen = await inspect(member, files)
        release = seen.release or true_release(member.cluster.kubernetes_version, member.settings)
        return cls(api, member, files, seen, release, controllers_leave)

    @property
    def needs(self) -> Needs:
        return Needs.of(self.release, self.seen.has_tls13)


@dataclass(frozen=True, slots=True)
class Harm:
    text: str
    refuses: bool = True  # without --force. Otherwise it is only a warning


async def find_harms(departure: Departure) -> list[Harm]:
    """Raises nothing: with --force, leaving must work when the gateway or the member is down."""
    return [harm for check in CHECKS async for harm in check(departure)]


async def _unknown_release(departure: Departure) -> AsyncIterator[Harm]:
    if departure.release is None:
        name, why = departure.member.name, departure.seen.error
        text = f"whether {name} works without the gateway is not known: {why}"
        yield Harm(text, refuses=departure.controllers_leave)


async def _frozen_status(departure: Departure) -> AsyncIterator[Harm]:
    if departure.release and departure.needs.streaming_lists and departure.controllers_leave:
        yield Harm(
            f"{departure.member.name} runs {departure.release.git_version}, so on the direct route "
            "its status will freeze and nothing will propagate to it, once "
            "karmada-controller-manager restarts. KUBE_FEATURE_WatchListClient=false in that "
            "component's environment avoids it."
        )


async def _no_cluster_proxy(departure: Departure) -> AsyncIterator[Harm]:
    if departure.needs.tls:
        name = departure.member.name
        text = f"{name} has no TLS 1.3, so Karmada's cluster proxy will not reach it."
        yield Harm(text, refuses=False)


async def _dropped_fields(departure: Departure) -> AsyncIterator[Harm]:
    if (fields := departure.needs.missing_fields) and departure.controllers_leave:
        text = f"{departure.member.name} will silently drop {some_fields(fields)}."
        yield Harm(text, refuses=False)


async def _orphans(departure: Departure) -> AsyncIterator[Harm]:
    if not departure.controllers_leave:
        return
    member, name = departure.member, departure.member.name
    try:
        propagated = await _propagated_objects(departure.api, name)
    except ApiError as error:
        yield Harm(f"the objects propagated to {name} were not checked: {error}")
        return
    kinds = propagated.keys() & (_ADDED_TO_OLD | _ADDED_TO_NEW)
    served = await _served_kinds(member, departure.files, kinds) if departure.seen.release else None
    if served is None:
        verb, lost = "may not", {kind for kind in kinds if _may_lack(kind, departure.release)}
    else:
        verb, lost = "does not", kinds - served
    if orphans := sorted(f"{' '.join(kind)} {each}" for kind in lost for each in propagated[kind]):
        more = f" and {len(orphans) - MAX_NAMED} more" if len(orphans) > MAX_NAMED else ""
        yield Harm(
            f"{name} {verb} serve the API versions of these propagated objects without "
            "translation. Karmada can then neither update nor delete them, and would orphan "
            f"them: {', '.join(orphans[:MAX_NAMED])}{more}"
        )


async def _stand_ins(departure: Departure) -> AsyncIterator[Harm]:
    member, settings = departure.member, departure.member.settings
    is_translated = departure.controllers_leave and settings and settings.translate.active
    if not (is_translated and departure.release):
        return
    audit = await objects.audit_objects(departure.api, member, departure.files)
    if audit.in_state(State.STALE):
        names = objects.names_in(audit, State.STALE)
        yield Harm(f"nothing would repair these stale objects; see `skewgate repair`: {names}")
    if audit.in_state(State.ADAPTED):
        names = objects.names_in(audit, State.ADAPTED)
        yield Harm(f"these lose their stand-ins when Karmada next writes them: {names}", False)
    if unread := objects.what_is_unread(audit):
        yield Harm(f"{member.name} was not checked for stale objects: {unread}")


CHECKS: tuple[Callable[[Departure], AsyncIterator[Harm]], ...] = (
    _unknown_release,
    _frozen_status,
    _no_cluster_proxy,
    _dropped_fields,
    _orphans,
    _stand_ins,
)


async def _propagated_objects(api: Api, cluster: str) -> dict[ApiKind, list[str]]:
    found = defaultdict(list)
    try:
        async for work in api.items(works_path(cluster)):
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


def _may_lack(kind: ApiKind, release: Release | None) -> bool:
    """Where the member's discovery cannot be read, only a release that is new enough clears it."""
    if release is None or kind in _ADDED_TO_NEW:
        return True
    return release < FIRST_TO_SERVE.get(kind, (1, _LATE_FROM))
