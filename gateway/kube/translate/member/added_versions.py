"""Which API versions a cluster's settings add to those that its member serves."""

import functools
from collections.abc import Mapping

from gateway.config.translate import Translate
from gateway.http.messages import Request
from gateway.kube.api.lookups import is_denial
from gateway.kube.api.subrequests import Refusal
from gateway.kube.codec.documents import Object
from gateway.kube.translate.kinds import CURRENT_KINDS, EVICTION, KINDS
from gateway.kube.translate.kinds.model import Kind
from gateway.kube.translate.member.catalog import NOT_KUBERNETES, Catalog
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.place import CURRENT_MINOR, Offer

_TAKES_V1_EVICTIONS_FROM = 22  # the minor release

# For each apiVersion, the entries that the member's discovery has for it.
Resources = Mapping[str, list[Object]]


class AddedVersions:
    def __init__(self, settings: Translate, catalog: Catalog) -> None:
        self.prefers_current = settings.emulates_current
        self._has_legacy = settings.emulates_legacy
        self._catalog = catalog
        self._exclude = frozenset(settings.exclude)
        self._kinds, self.offered, self.resources = _offered(
            settings.emulates_current, settings.emulates_legacy, self._exclude
        )

    @property
    def may_add_any(self) -> bool:
        """Without a look-up."""
        return self._has_legacy or self._catalog.least_minor < CURRENT_MINOR

    def may_add(self, api_version: str, resource: str) -> bool:
        """Without a look-up."""
        if (api_version, resource) not in self._kinds or not self.may_add_any:
            return False
        return not self._catalog.surely_serves(api_version, resource)

    async def view(
        self, caller: Request, asked: str, resource: str, *, anew: bool = False
    ) -> View | None:
        """None if the member serves this version itself, or no version of the kind."""
        if not self.may_add(asked, resource):
            return None
        kind = self._kinds[asked, resource]
        try:
            if served_versions(kind, await self._catalog.resources(caller, [asked], anew=anew)):
                return None
            resources = await self._catalog.resources(caller, kind.api_versions, anew=anew)
        except Refusal as refusal:
            if is_denial(refusal):
                return None  # the request itself may be allowed, so let the member decide
            raise
        return _view_of(kind, asked, resources)

    async def adds_any(self, caller: Request) -> bool:
        """Like `may_add_any`, after a look-up of the member's release."""
        is_old = await self._catalog.may_be_old(caller)
        return is_old or (self._has_legacy and self._catalog.least_minor != NOT_KUBERNETES)

    async def serve_owner(self, caller: Request, reference: Object) -> bool:
        """Make an owner reference name the version that the member serves, if it names another."""
        for (version, resource), kind in self._kinds.items():
            is_it = (version, kind.name) == (reference.get("apiVersion"), reference.get("kind"))
            if is_it and (view := await self.view(caller, version, resource)):
                reference["apiVersion"] = view.served
                return True
        return False

    async def eviction(self, caller: Request) -> View | None:
        asked, served = EVICTION.api_versions
        is_offered = self.prefers_current and not _excludes(self._exclude, asked, EVICTION.resource)
        if is_offered and await self._catalog.is_before(caller, _TAKES_V1_EVICTIONS_FROM):
            return View(EVICTION, asked, served)
        return None

    def api_versions(self, scope: str = "") -> list[str]:
        """The versions to look up on the member in order to tell what is added under /apis/SCOPE.

        `scope` is empty, a group, or a group and version.
        """
        prefix = f"{scope}/" if scope else ""
        kinds = (kind for (asked, _), kind in self._kinds.items() if f"{asked}/".startswith(prefix))
        return list(dict.fromkeys(version for kind in kinds for version in kind.api_versions))

    def views(self, resources: Resources) -> list[View]:
        found = (_view_of(kind, asked, resources) for (asked, _), kind in self._kinds.items())
        return [view for view in found if view]


@functools.lru_cache(256)
def _offered(
    current: bool, legacy: bool, exclude: frozenset[str]
) -> tuple[dict[tuple[str, str], Kind], dict[tuple[str, str], Offer], frozenset[str]]:
    """The kinds by version and resource, the same for rules, and the resources' names.

    The clusters of a fleet share them.
    """
    newer = [(kind, kind.api_versions[0]) for kind in CURRENT_KINDS if current]
    older = [(kind, version) for kind in KINDS for version in kind.api_versions[1:] if legacy]
    kinds = {(version, kind.resource): kind for kind, version in (*newer, *older)}
    kinds = {key: kind for key, kind in kinds.items() if not _excludes(exclude, *key)}
    offers = {key: Offer(kind.name, tuple(kind.api_versions)) for key, kind in kinds.items()}
    return kinds, offers, frozenset(resource for _, resource in kinds)


def _excludes(exclude: frozenset[str], api_version: str, resource: str) -> bool:
    return api_version in exclude or f"{api_version}/{resource}" in exclude


def _view_of(kind: Kind, asked: str, resources: Resources) -> View | None:
    served = served_versions(kind, resources)
    if asked in served or not served:
        return None
    alike = [each for each in served if kind.representation(each) is kind.representation(asked)]
    return View(kind, asked, (alike or served)[0])


def served_versions(kind: Kind, resources: Resources) -> list[str]:
    return [
        version
        for version in kind.api_versions
        if any(resource_name(entry) == kind.resource for entry in resources.get(version, []))
    ]


def resource_name(entry: Object) -> str:
    """Of an entry in legacy or in aggregated discovery."""
    return str(entry.get("name") or entry.get("resource"))
