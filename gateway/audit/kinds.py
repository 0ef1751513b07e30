"""The kinds that an audit reads."""

import functools

from gateway.kube.schema import current, history
from gateway.kube.schema.lifetimes import served_in
from gateway.kube.translate.kinds import KINDS
from gateway.kube.translate.kinds.model import Kind, plain
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.place import CURRENT_MINOR, MemberFacts

# These are written anew all the time, or are the member's own history.
_PASSING = ("ComponentStatus", "ControllerRevision", "Event", "Lease")


POD_SECURITY_POLICY = plain("policy/v1beta1", "PodSecurityPolicy", "podsecuritypolicies")


@functools.cache
def audited() -> list[Kind]:
    """PriorityClass comes last, as whether one is still needed depends on all others."""
    translated = {kind.name for kind in KINDS}
    others = [
        plain(each.api_version, each.kind, each.resource)
        for each in current.resources()
        if each.api_version.rpartition("/")[2] == "v1" and each.kind not in translated
    ]
    kept = (kind for kind in (*KINDS, *others) if kind.name not in _PASSING)
    return sorted(kept, key=lambda kind: kind.name == "PriorityClass")


@functools.lru_cache(1024)
def built_in(api_version: str, name: str) -> Kind | None:
    return next((k for k in audited() if k.name == name and api_version in k.api_versions), None)


def is_always_served(api_version: str, kind: Kind) -> bool:
    releases = served_in(api_version, kind.resource)
    return history.OLDEST_MINOR in releases and CURRENT_MINOR in releases


def presumed_view(kind: Kind, api_version: str, facts: MemberFacts) -> View:
    """Of a member that has just what its release has."""
    view = View(kind, api_version, api_version)
    schema = history.presumed_schema(api_version, kind.name, facts.minor) or view.served_schema
    return View(kind, api_version, api_version, schema, facts)
