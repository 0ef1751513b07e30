"""References to kinds by group or version: of owners, in webhooks' rules and in RBAC rules.

The member matches them against what it serves itself, which is not all that the gateway offers.
"""

from collections.abc import Iterator
from functools import cache, partial

from gateway.kube.codec.documents import Object
from gateway.kube.translate.rules.model import Adaptation, Rule, StandIn, When, before, unsafe
from gateway.kube.translate.rules.place import CURRENT_MINOR, LATER, MemberFacts, Place
from gateway.kube.translate.rules.questions import Serves

_WORKLOADS = ("daemonsets", "deployments", "replicasets")
# The resources that left the group `extensions`, by the group that has them now.
_LEFT_EXTENSIONS = {"apps": _WORKLOADS, "networking.k8s.io": ("ingresses", "networkpolicies")}
_INGRESSES_LEFT_IN = 22  # the others left in 1.16
_OPERATIONS = frozenset({"*", "CONNECT", "CREATE", "DELETE", "UPDATE"})  # of a webhook's rule


def _served_in_place_of(facts: MemberFacts, version: str, resource: str) -> list[str]:
    """The member's versions of this kind, if the gateway adds this one. Otherwise none."""
    offer = facts.offered.get((version, resource))
    if offer is None or facts.answer(Serves(version, resource)):
        return []
    return [each for each in offer.api_versions if facts.answer(Serves(each, resource))]


def _owners_version(place: Place) -> str | None:
    """The version under which the member's garbage collector finds this owner, if it is another."""
    facts, reference = place.facts, place.parent
    for (version, resource), offer in facts.offered.items():
        if (version, offer.kind) == (reference.get("apiVersion"), reference.get("kind")):
            return next(iter(_served_in_place_of(facts, version, resource)), None)
    return None


def _read_rule(rule: Object) -> tuple[frozenset[str], ...]:
    """The groups, versions, resources and operations of a webhook's rule."""
    resources = frozenset(str(each).partition("/")[0] for each in rule.get("resources") or ())
    groups, versions = (frozenset(rule.get(name) or ()) for name in ("apiGroups", "apiVersions"))
    return groups, versions, resources, _OPERATIONS.intersection(rule.get("operations") or ())


def _unguarded(place: Place) -> list[str]:
    """What a webhook's rules name only in a version that the member never sees."""
    found, rules = [], set(map(_read_rule, filter(None, place.value)))

    @cache
    def operations_on(api_version: str, resource: str) -> set[frozenset[str]]:
        """Those of each rule that matches. However many rules there are, few sets can differ."""
        group, _, version = api_version.rpartition("/")
        return {
            operations
            for groups, versions, resources, operations in rules
            if (resource in resources or "*" in resources)
            and (group in groups or "*" in groups)
            and (version in versions or "*" in versions)
        }

    for (version, resource), offer in place.facts.offered.items() if rules else ():
        if not (asked := operations_on(version, resource)):
            continue
        guarded = {each: operations_on(each, resource) for each in offer.api_versions}
        for wanted in asked:
            covered = {v for v in guarded if any("*" in ops or wanted <= ops for ops in guarded[v])}
            if len(covered) < len(guarded):
                served = _served_in_place_of(place.facts, version, resource)
                if served and covered.isdisjoint(served):
                    found.append(f"{resource} in {version} (it sees them as {served[0]})")
    return list(dict.fromkeys(found))


def _in_other_groups(place: Place) -> StandIn | None:
    """For each group that has the same objects: a rule with the same verbs for only those."""
    groups, rule, added = place.value, place.parent, []
    for group, moved in _LEFT_EXTENSIONS.items():
        if ("extensions" in groups) == (group in groups) or "*" in groups:
            continue
        if "extensions" not in groups:  # old members have the other resources in both groups
            group, moved = "extensions", tuple({"ingresses"}.intersection(moved))
        named = rule["resources"] if isinstance(rule.get("resources"), list) else []
        resources = sorted({each for pattern in named for each in _among(pattern, moved)})
        if resources:
            added.append(rule | {"apiGroups": [group], "resources": resources})
    return StandIn(elements=added) if added and isinstance(place.steps[-1], int) else None


def _among(pattern: object, resources: tuple[str, ...]) -> Iterator[str]:
    name, slash, subresource = str(pattern).partition("/")
    for resource in resources:
        if name in (resource, "*"):
            yield resource + slash + subresource
        if pattern == "*" and resource != "networkpolicies":
            yield f"{resource}/status"
        if pattern == "*" and resource in ("deployments", "replicasets"):
            yield f"{resource}/scale"


def _grants_nothing_here(place: Place, *, for_legacy: bool) -> bool:
    stand_in = _in_other_groups(place) if ("extensions" in place.value) == for_legacy else None
    added = stand_in.elements if stand_in else []
    resources = {each.partition("/")[0] for rule in added for each in rule["resources"]}
    if for_legacy and place.facts.minor < _INGRESSES_LEFT_IN:
        resources.discard("ingresses")
    return bool(resources)


def _rules(releases: range, moved_in: range, *, for_legacy: bool) -> Iterator[Rule]:
    rule = partial(unsafe, releases=releases, for_legacy=for_legacy)
    yield rule(
        "OwnerReference.apiVersion",
        "the garbage collector cannot find the owner",
        when=When("an added version", lambda place: bool(_owners_version(place))),
        adaptation=Adaptation(
            "it names the version that the member serves, so that garbage collection works",
            lambda place: StandIn(value=_owners_version(place)),
            into=("apiVersion",),
        ),
    )
    yield rule(
        "Webhook.rules",
        "the webhook is never called for {}",
        when=When("an added version alone", lambda place: bool(_unguarded(place))),
        names=lambda place: ", ".join(_unguarded(place)),
    )
    yield rule(
        "PolicyRule.apiGroups",
        "the rule grants nothing for those resources",
        releases=moved_in,
        when=When(
            "a group that the resources moved from or to",
            partial(_grants_nothing_here, for_legacy=for_legacy),
        ),
        adaptation=Adaptation(
            "a rule with the same verbs is added for the group in which the member has them",
            _in_other_groups,
            keeps_field=True,
        ),
    )


RULES = [
    *_rules(before(CURRENT_MINOR), before(14), for_legacy=False),
    *_rules(range(16, LATER), range(16, LATER), for_legacy=True),
]
