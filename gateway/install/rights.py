"""Asking an API server what the user may do, before anything is written."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from gateway.install.manifests import built_in
from gateway.karmada.client.api import Api
from gateway.karmada.model.objects import Json
from gateway.tasks import map_concurrently

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Right(NamedTuple):
    verb: str
    group: str
    resource: str  # with its subresource after a slash
    namespace: str = ""  # empty for a cluster-scoped resource, or for every namespace
    name: str = ""


def rights_to(verbs: Sequence[str], manifests: Iterable[Json]) -> list[Right]:
    return [
        Right(
            verb,
            each["apiVersion"].rpartition("/")[0],
            built_in(each).resource,
            each["metadata"].get("namespace", ""),
            "" if verb in ("create", "list") else each["metadata"]["name"],
        )
        for each in manifests
        for verb in verbs
    ]


async def denied(api: Api, rights: Iterable[Right]) -> list[Right]:
    async def is_allowed(right: Right) -> bool:
        resource, _, subresource = right.resource.partition("/")
        attributes = right._asdict() | {"resource": resource, "subresource": subresource}
        review = await api.request("POST", _REVIEWS, {"spec": {"resourceAttributes": attributes}})
        return bool(review["status"]["allowed"])

    asked = list(dict.fromkeys(rights))
    answers = await map_concurrently(is_allowed, asked, limit=8)
    return [right for right, allowed in zip(asked, answers, strict=True) if not allowed]


async def rights_to_grant(api: Api, manifests: Iterable[Json]) -> list[Right]:
    """A user who may not `escalate` and `bind` a role must hold all that it grants."""
    roles = [each for each in manifests if each["kind"] in ("Role", "ClusterRole")]
    lacking = set(await denied(api, rights_to(("escalate", "bind"), roles)))
    return [
        Right(verb, group, resource, role["metadata"].get("namespace", ""), name)
        for role in roles
        if lacking.intersection(rights_to(("escalate", "bind"), [role]))
        for rule in role["rules"]
        for verb, group, resource, name in itertools.product(
            rule["verbs"], rule["apiGroups"], rule["resources"], rule.get("resourceNames", [""])
        )
    ]


def describe(rights: Iterable[Right]) -> list[str]:
    """A phrase for each resource, such as `get, create secrets in the namespace default`."""
    verbs: dict[str, dict[str, None]] = {}
    for right in rights:
        resource = ".".join(filter(None, (right.resource, right.group)))
        where = f" in the namespace {right.namespace}" if right.namespace else ""
        verbs.setdefault(resource + where, {})[right.verb] = None
    return [f"{', '.join(each)} {subject}" for subject, each in verbs.items()]
