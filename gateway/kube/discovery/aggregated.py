"""Aggregated discovery (apidiscovery.k8s.io) made from legacy documents. No I/O here.

Functions that read a member's document raise `ValueError` if it is not what it should be.
"""

import functools
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

import orjson
from pydantic import BaseModel, Field

from gateway.http.negotiation import parse_accept

GROUP = "apidiscovery.k8s.io"
KIND = "APIGroupDiscoveryList"
VERSIONS = ("v2", "v2beta1")  # they differ in name only
MAX_ACCEPT_BYTES = 1024

Json = dict[str, Any]


class GroupVersion(NamedTuple):
    group: str  # empty for the core group
    version: str
    path: bytes

    @classmethod
    def of(cls, group: str, version: str) -> "GroupVersion":
        prefix = f"/apis/{group}" if group else "/api"
        return cls(group, version, f"{prefix}/{version}".encode())


class Listing(NamedTuple):
    """What one group-version serves."""

    resources: list[Json]
    current: bool


class _CoreVersions(BaseModel):
    kind: Literal["APIVersions"]
    versions: list[str]


class _Version(BaseModel):
    version: str


class _Group(BaseModel):
    name: str = Field(min_length=1)
    versions: list[_Version] | None = None
    preferred: _Version | None = Field(None, alias="preferredVersion")


class _Groups(BaseModel):
    kind: Literal["APIGroupList"]
    groups: list[_Group] | None = None


class _Resource(BaseModel):
    name: str
    singular_name: str = Field("", alias="singularName")
    namespaced: bool = False
    group: str = ""
    version: str = ""
    kind: str = ""
    verbs: list[str] | None = None
    short_names: list[str] | None = Field(None, alias="shortNames")
    categories: list[str] | None = None


class _Resources(BaseModel):
    resources: list[_Resource] | None  # Go writes an empty list as null


def media_type(version: str) -> bytes:
    return f"application/json;g={GROUP};v={version};as={KIND}".encode()


def is_aggregated(content_type: bytes) -> bool:
    return KIND.encode() in content_type


def wanted_version(accept: bytes) -> str | None:
    """The version to build, if the caller likes one better than a legacy document."""
    return _negotiate(accept) if len(accept) <= MAX_ACCEPT_BYTES else None


@functools.lru_cache(maxsize=32)
def _negotiate(accept: bytes) -> str | None:
    offers: list[tuple[float, str | None]] = []
    for offer in parse_accept(accept):
        parameters = offer.parameters
        asked = (offer.media_type, parameters.get("g"), parameters.get("as"))
        if "as" not in parameters:
            offers.append((offer.quality, None))
        elif asked == ("application/json", GROUP, KIND) and parameters.get("v") in VERSIONS:
            offers.append((offer.quality, parameters["v"]))
    quality, version = max(offers, key=lambda offer: offer[0], default=(0, None))
    return version if quality > 0 else None


def read_index(path: bytes, body: bytes) -> list[GroupVersion]:
    """What /api or /apis lists. Each group's preferred version comes first, which marks it."""
    if path == b"/api":
        return [
            GroupVersion.of("", name) for name in _CoreVersions.model_validate_json(body).versions
        ]
    listed = []
    for group in _Groups.model_validate_json(body).groups or ():
        versions = group.versions or []
        if group.preferred in versions:
            versions = [group.preferred, *versions]
        listed += [GroupVersion.of(group.name, each.version) for each in versions]
    return list(dict.fromkeys(listed))


def read_resources(body: bytes) -> list[Json]:
    """An APIResourceList's resources, each with its subresources under it."""
    legacy = _Resources.model_validate_json(body).resources or []
    resources = {each.name: _resource(each) for each in legacy if "/" not in each.name}
    for each in legacy:
        parent, slash, name = each.name.partition("/")
        if not slash:
            continue
        if parent not in resources:
            # Clients skip a parent whose kind is empty, and old ones crash on one that has none.
            resources[parent] = _resource(
                _Resource.model_validate({"name": parent, "namespaced": each.namespaced})
            )
        subresource = {"subresource": name, "responseKind": _kind(each), "verbs": each.verbs or []}
        resources[parent].setdefault("subresources", []).append(subresource)
    return list(resources.values())


def render(version: str, listings: Iterable[tuple[GroupVersion, Listing]]) -> bytes:
    groups: dict[str, list[Json]] = {}
    for name, listing in listings:
        entry: Json = {"version": name.version}
        if listing.resources:
            entry["resources"] = listing.resources
        entry["freshness"] = "Current" if listing.current else "Stale"
        groups.setdefault(name.group, []).append(entry)
    items = [
        {"metadata": {"name": group} if group else {}, "versions": versions}
        for group, versions in groups.items()
    ]
    document = {"kind": KIND, "apiVersion": f"{GROUP}/{version}", "metadata": {}, "items": items}
    return orjson.dumps(document, option=orjson.OPT_APPEND_NEWLINE)


def _resource(legacy: _Resource) -> Json:
    resource: Json = {
        "resource": legacy.name,
        "responseKind": _kind(legacy),
        "scope": "Namespaced" if legacy.namespaced else "Cluster",
        "singularResource": legacy.singular_name,
        "verbs": legacy.verbs or [],
    }
    if legacy.short_names:
        resource["shortNames"] = legacy.short_names
    if legacy.categories:
        resource["categories"] = legacy.categories
    return resource


def _kind(legacy: _Resource) -> Json:
    return {"group": legacy.group, "version": legacy.version, "kind": legacy.kind}
