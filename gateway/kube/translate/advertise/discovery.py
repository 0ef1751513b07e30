"""Discovery documents, extended with the versions that translation adds.

Clients resolve a bare resource name to the first group and version that lists it. So additions come
last, and the member's preferences stay. Under `emulate: current` the order is instead that of a
current server: an added current version is its group's first, and the group `extensions` is last.
"""

from collections.abc import Callable
from copy import deepcopy

from gateway.kube.codec.documents import Object, child, elements
from gateway.kube.translate.member.added_versions import (
    AddedVersions,
    Resources,
    resource_name,
    served_versions,
)
from gateway.kube.translate.objects.view import View, group_of


def extend_group_list(document: Object, resources: Resources, added: AddedVersions) -> None:
    """/apis, in the legacy form."""
    for view in added.views(resources):
        group = _find_or_add(document, "groups", "name", group_of(view.asked))
        _add_version(group, view, added)
    if added.prefers_current:
        _move_last(document, "groups", lambda group: group.get("name") == "extensions")


def extend_group(group: Object, resources: Resources, added: AddedVersions) -> None:
    """/apis/GROUP"""
    for view in added.views(resources):
        if group_of(view.asked) == group.get("name"):
            _add_version(group, view, added)


def _add_version(group: Object, view: View, added: AddedVersions) -> None:
    entry = _find_or_add(group, "versions", "groupVersion", view.asked)
    entry["version"] = view.asked.partition("/")[2]
    group.setdefault("preferredVersion", entry)
    if _is_preferred(view, added):
        group["preferredVersion"] = entry
        _move_last(group, "versions", lambda version: version is not entry)


def extend_resource_list(document: Object, resources: Resources, added: AddedVersions) -> None:
    """/apis/GROUP/VERSION"""
    for view in added.views(resources):
        if view.asked == document.get("groupVersion"):
            for entry in _entries(view, resources, added):
                if entry.get("version"):  # of a Scale. Left empty, it means the enclosing version
                    entry.update(_group_and_version(view))
                _find_or_add(document, "resources", "name", entry["name"]).update(entry)


def fill_singular_names(document: Object) -> None:
    """Built-in resources have none before 1.27, and some clients find a kind by it."""
    for entry in elements(document, "resources"):
        if "/" not in resource_name(entry) and not entry.get("singularName"):
            entry["singularName"] = str(entry.get("kind")).lower()


def extend_aggregated(document: Object, added: AddedVersions) -> None:
    """/apis, as an APIGroupDiscoveryList, which itself says what the member serves."""
    resources = {
        f"{_group_name(group)}/{version.get('version')}": elements(version, "resources")
        for group in elements(document, "items")
        for version in elements(group, "versions")
    }
    for view in added.views(resources):
        version = _aggregated_version(document, view, added)
        for entry in _entries(view, resources, added):
            for part in (entry, *elements(entry, "subresources")):
                if child(part, "responseKind").get("version"):
                    part["responseKind"].update(_group_and_version(view))
            _find_or_add(version, "resources", "resource", resource_name(entry)).update(entry)
    if added.prefers_current:
        _move_last(document, "items", lambda group: _group_name(group) == "extensions")


def _aggregated_version(document: Object, view: View, added: AddedVersions) -> Object:
    name, _, version_name = view.asked.partition("/")
    group = next((each for each in elements(document, "items") if _group_name(each) == name), None)
    if group is None:
        group = _find_or_add(document, "items", "metadata", {"name": name})
    version = _find_or_add(group, "versions", "version", version_name)
    version.setdefault("freshness", "Current")
    if _is_preferred(view, added):
        _move_last(group, "versions", lambda each: each is not version)
    return version


def _entries(view: View, resources: Resources, added: AddedVersions) -> list[Object]:
    """The member's entries for a kind and its subresources, to be listed under another version."""
    kind = view.kind
    names = (kind.resource, *(f"{kind.resource}/{name}" for name in kind.subresources))
    entries = [deepcopy(entry) for entry in resources[view.served] if resource_name(entry) in names]
    in_a_new_group = group_of(view.asked) not in map(group_of, served_versions(kind, resources))
    if in_a_new_group and not _is_preferred(view, added):
        for entry in entries:
            entry.pop("shortNames", None)  # or kubectl would warn that they are ambiguous
            entry.pop("categories", None)  # or `kubectl get all` would show each object twice
    return entries


def _is_preferred(view: View, added: AddedVersions) -> bool:
    return added.prefers_current and view.asked == view.kind.api_versions[0]


def _group_and_version(view: View) -> Object:
    group, _, version = view.asked.partition("/")
    return {"group": group, "version": version}


def _group_name(group: Object) -> object:
    return child(group, "metadata").get("name")


def _move_last(parent: Object, list_name: str, test: Callable[[Object], bool]) -> None:
    if existing := elements(parent, list_name):
        parent[list_name] = sorted(existing, key=test)


def _find_or_add(parent: Object, list_name: str, key: str, value: object) -> Object:
    existing = elements(parent, list_name)
    for element in existing:
        if element.get(key) == value:
            return element
    new = {key: value}
    parent[list_name] = [*existing, new]
    return new
