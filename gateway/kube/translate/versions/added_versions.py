"""Which API versions a cluster's settings add to those that its member serves."""

from collections.abc import Iterator, Mapping

from gateway.config.translate import Translate
from gateway.kube.codec.documents import Object
from gateway.kube.translate.kinds import BASIC_KINDS, CURRENT_KINDS, KINDS
from gateway.kube.translate.kinds.model import Kind
from gateway.kube.translate.versions.translation import Translation

# For each apiVersion, the entries that the member's discovery has for it.
Resources = Mapping[str, list[Object]]


class AddedVersions:
    def __init__(self, settings: Translate) -> None:
        self.prefers_current = settings.emulates_current
        self._exclude = settings.exclude
        self._kinds = {
            (api_version, kind.resource): kind
            for kind, api_version in _offered(settings)
            if not self.excludes(api_version, kind.resource)
        }

    def excludes(self, api_version: str, resource: str) -> bool:
        return api_version in self._exclude or f"{api_version}/{resource}" in self._exclude

    def kind(self, api_version: str, resource: str) -> Kind | None:
        """The kind that is translated at this path if the member lacks the version."""
        return self._kinds.get((api_version, resource))

    def api_versions(self, scope: str = "") -> list[str]:
        """The versions to look up on the member in order to tell what is added under /apis/SCOPE.

        `scope` is empty, a group, or a group and version.
        """
        prefix = f"{scope}/" if scope else ""
        kinds = (kind for (asked, _), kind in self._kinds.items() if f"{asked}/".startswith(prefix))
        return list(dict.fromkeys(version for kind in kinds for version in kind.api_versions))

    def translations(self, resources: Resources) -> list[Translation]:
        found = (
            translation_for(kind, asked, resources) for (asked, _), kind in self._kinds.items()
        )
        return [translation for translation in found if translation]


def _offered(settings: Translate) -> Iterator[tuple[Kind, str]]:
    if settings.emulate is None:
        yield from ((kind, version) for kind in BASIC_KINDS for version in kind.api_versions)
    if settings.emulates_current:
        yield from ((kind, kind.api_versions[0]) for kind in CURRENT_KINDS)
    if settings.emulates_legacy:
        yield from ((kind, version) for kind in KINDS for version in kind.api_versions[1:])


def translation_for(kind: Kind, asked: str, resources: Resources) -> Translation | None:
    """None if the member serves this version itself, or no version of the kind."""
    served = served_versions(kind, resources)
    if asked in served or not served:
        return None
    alike = [each for each in served if kind.representation(each) is kind.representation(asked)]
    return Translation(kind, asked, (alike or served)[0])


def served_versions(kind: Kind, resources: Resources) -> list[str]:
    return [
        version
        for version in kind.api_versions
        if any(resource_name(entry) == kind.resource for entry in resources.get(version, []))
    ]


def resource_name(entry: Object) -> str:
    """Of an entry in legacy or in aggregated discovery."""
    return str(entry.get("name") or entry.get("resource"))
