"""Finding the workloads whose roles let them watch kinds that a member serves only through us."""

from collections.abc import Collection, Iterator, Sequence

from gateway.kube.codec.documents import Object, child, elements
from gateway.kube.translate.kinds.model import Kind
from gateway.kube.translate.rules.in_cluster import ANNOTATION, deciding_annotation, pod_below
from gateway.kube.translate.rules.place import follow
from gateway.preflight.manifests import Manifest

_ADVICE = f'run `skewgate member install`, and annotate {{}} with {ANNOTATION}: "true"'


def watched_by(role: Manifest, kinds: Collection[Kind]) -> list[Kind]:
    def grants(rule: Object, kind: Kind) -> bool:
        group = kind.api_versions[0].rpartition("/")[0]
        needed = {"verbs": "watch", "apiGroups": group, "resources": kind.resource}
        return all(
            isinstance(listed := rule.get(key), list) and (name in listed or "*" in listed)
            for key, name in needed.items()
        )

    rules = elements(role.body, "rules") if role.kind in ("Role", "ClusterRole") else []
    return [kind for kind in kinds if any(grants(rule, kind) for rule in rules)]


def suggestions(
    manifests: Sequence[Manifest], namespace: str, added: Collection[Kind]
) -> dict[Manifest, str]:
    """By workload, or by role where the manifests do not tell which workload has it."""
    watched: dict[Manifest, list[Kind]] = {}
    unclaimed = {}
    workloads = [each for each in manifests if _pod_of(each)]
    for role in manifests:
        if kinds := watched_by(role, added):
            subjects = list(_subjects(role, manifests, namespace))
            holders = [each for each in workloads if _runs_as(each, subjects, namespace)]
            for workload in holders:
                watched.setdefault(workload, []).extend(kinds)
            if not (holders or _is_for_people(role)):
                unclaimed[role] = kinds
    if not (watched or any(map(_has_chosen, workloads))):
        advice = _ADVICE.format("the workloads that have this role")
        return {role: f"it grants watching {_listed(k)}; {advice}" for role, k in unclaimed.items()}
    return {
        workload: f"its pods may watch {_listed(kinds)}; {_ADVICE.format('it')}"
        for workload, kinds in watched.items()
        if not _has_chosen(workload)
    }


def _listed(kinds: list[Kind]) -> str:
    names = ", ".join(sorted({f"{kind.api_versions[0]} {kind.name}" for kind in kinds}))
    return f"{names}, which the member serves only through the gateway"


def _pod_of(manifest: Manifest) -> Object:
    steps = pod_below(manifest.body)
    return {} if steps is None else follow(manifest.body, steps)


def _has_chosen(workload: Manifest) -> bool:
    return deciding_annotation(workload.body, pod_below(workload.body) or ()) is not None


def _is_for_people(role: Manifest) -> bool:
    labels = child(role.body, "metadata", "labels")
    return any(key.startswith("rbac.authorization.k8s.io/aggregate-to-") for key in labels)


def _subjects(role: Manifest, manifests: Sequence[Manifest], namespace: str) -> Iterator[Object]:
    """Those that are bound to the role, or to a ClusterRole that aggregates it."""
    labels = child(role.body, "metadata", "labels").items()
    names = [role.name]
    for other in manifests if role.kind == "ClusterRole" else ():
        selectors = elements(child(other.body, "aggregationRule"), "clusterRoleSelectors")
        wanted = (child(each, "matchLabels").items() for each in selectors)
        if any(each and all(pair in labels for pair in each) for each in wanted):
            names.append(other.name)
    for binding in manifests:
        reference, own = child(binding.body, "roleRef"), binding.namespace or namespace
        is_in_reach = role.kind == "ClusterRole" or own == (role.namespace or namespace)
        if is_in_reach and reference.get("kind") == role.kind and reference.get("name") in names:
            yield from ({"namespace": own, **each} for each in elements(binding.body, "subjects"))


def _runs_as(workload: Manifest, subjects: list[Object], namespace: str) -> bool:
    spec, namespace = child(_pod_of(workload), "spec"), workload.namespace or namespace
    account = spec.get("serviceAccountName") or spec.get("serviceAccount") or "default"
    names = [
        ("Group", "system:serviceaccounts"),
        ("Group", f"system:serviceaccounts:{namespace}"),
        ("User", f"system:serviceaccount:{namespace}:{account}"),
    ]
    return any(
        (each.get("kind"), each.get("name")) in names
        or (each.get("kind"), each.get("name"), each["namespace"])
        == ("ServiceAccount", account, namespace)
        for each in subjects
    )
