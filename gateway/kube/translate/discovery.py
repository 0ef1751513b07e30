"""The versions that translation adds, and discovery documents with them added.

Additions come last, so that the member's preferred versions and groups stay preferred.
"""

from collections.abc import Mapping
from copy import deepcopy

from gateway.kube.codec.documents import Object, child, elements
from gateway.kube.translate.kinds import KINDS
from gateway.kube.translate.kinds.model import Kind
from gateway.kube.translate.translation import Translation, group_of

# For each apiVersion, the entries that the member's discovery has for it.
Resources = Mapping[str, list[Object]]


def translation_for(kind: Kind, asked: str, resources: Resources) -> Translation | None:
    """None if the member serves this version itself, or no version of the kind."""
    served = serving(kind, resources)
    if asked in served or not served:
        return None
    alike = [version for version in served if kind.shape(version) is kind.shape(asked)]
    return Translation(kind, asked, (alike or served)[0])


def translations(resources: Resources) -> list[Translation]:
    found = (
        translation_for(kind, asked, resources) for kind in KINDS for asked in kind.api_versions
    )
    return [translation for translation in found if translation]


def extend_group_list(document: Object, resources: Resources) -> None:
    """/apis, in the legacy form."""
    for name in dict.fromkeys(group_of(each.asked) for each in translations(resources)):
        extend_group(_find_or_add(document, "groups", "name", name), resources)


def extend_group(group: Object, resources: Resources) -> None:
    """/apis/GROUP"""
    for translation in translations(resources):
        name, _, version = translation.asked.partition("/")
        if name == group.get("name"):
            entry = _find_or_add(group, "versions", "groupVersion", translation.asked)
            entry["version"] = version
            group.setdefault("preferredVersion", entry)


def extend_resource_list(document: Object, resources: Resources) -> None:
    """/apis/GROUP/VERSION"""
    for translation in translations(resources):
        if translation.asked == document.get("groupVersion"):
            for entry in _entries(translation, resources):
                _find_or_add(document, "resources", "name", entry["name"]).update(entry)


def extend_aggregated(document: Object) -> None:
    """/apis, as an APIGroupDiscoveryList, which itself says what the member serves."""
    resources = {
        f"{_group_name(group)}/{version.get('version')}": elements(version, "resources")
        for group in elements(document, "items")
        for version in elements(group, "versions")
    }
    for translation in translations(resources):
        name, _, version_name = translation.asked.partition("/")
        group = next((g for g in elements(document, "items") if _group_name(g) == name), None)
        if group is None:
            group = _find_or_add(document, "items", "metadata", {"name": name})
        version = _find_or_add(group, "versions", "version", version_name)
        version.setdefault("freshness", "Current")
        for entry in _entries(translation, resources):
            for part in (entry, *elements(entry, "subresources")):
                response_kind = child(part, "responseKind")
                if response_kind.get("version"):  # left empty, it means the enclosing version
                    response_kind.update(group=name, version=version_name)
            _find_or_add(version, "resources", "resource", _name(entry)).update(entry)


def _entries(translation: Translation, resources: Resources) -> list[Object]:
    """The member's entries for a kind and its subresources, to be listed under another version."""
    entries = [
        deepcopy(entry)
        for entry in resources[translation.served]
        if _name(entry).partition("/")[0] == translation.kind.resource
    ]
    if group_of(translation.asked) not in map(group_of, serving(translation.kind, resources)):
        for entry in entries:
            entry.pop("shortNames", None)  # or kubectl would warn that they are ambiguous
    return entries


def serving(kind: Kind, resources: Resources) -> list[str]:
    return [
        version
        for version in kind.api_versions
        if any(_name(entry) == kind.resource for entry in resources.get(version, []))
    ]


def _name(entry: Object) -> str:
    return str(entry.get("name") or entry.get("resource"))


def _group_name(group: Object) -> object:
    return child(group, "metadata").get("name")


def _find_or_add(parent: Object, list_name: str, key: str, value: object) -> Object:
    existing = elements(parent, list_name)
    for element in existing:
        if element.get(key) == value:
            return element
    added = {key: value}
    parent[list_name] = [*existing, added]
    return added
