"""What would break, or be lost, if the gateway inside a member were removed."""

from collections.abc import AsyncIterator

from gateway.install.manifests import owner_of, title
from gateway.install.member.manifests import HOST_NAME
from gateway.karmada.client.answers import ApiError
from gateway.karmada.client.api import Api
from gateway.karmada.model.objects import Json
from gateway.kube.api.versions import Release
from gateway.kube.codec.documents import child, elements
from gateway.kube.translate.objects.undo.adapted import PREFIX
from gateway.kube.translate.rules.in_cluster import HOST, NOTE, pod_below
from gateway.kube.translate.rules.place import CONTAINER_LISTS, follow

_IN_EVERY_NAMESPACE = (("ServiceAccount", "default"), ("ConfigMap", "kube-root-ca.crt"))


def collections(release: Release) -> dict[str, str]:
    """The path of each kind that holds a pod."""
    apps = ("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet")
    roots = dict.fromkeys(apps, "/apis/apps/v1") | {
        "CronJob": "/apis/batch/v1" if release >= (1, 21) else "/apis/batch/v1beta1",
        "Job": "/apis/batch/v1",
        "ReplicationController": "/api/v1",
        "Pod": "/api/v1",
    }
    return {kind: f"{root}/{kind.lower()}s" for kind, root in roots.items()}


async def dependents(api: Api, release: Release, address: str | None) -> list[str]:
    """The workloads that are pointed at it. If there are none, their pods that still are."""
    workloads, pods = [], []
    async for obj in _objects(api, release):
        if _is_pointed(obj, address) and not _has_ended(obj):
            owners = {each.get("kind") for each in elements(obj["metadata"], "ownerReferences")}
            if obj["kind"] == "Pod" and owners:
                pods.append(title(obj))
            elif owners.isdisjoint(("CronJob", "Deployment")):
                workloads.append(title(obj))
    return workloads or pods


async def _objects(api: Api, release: Release) -> AsyncIterator[Json]:
    for kind, path in collections(release).items():
        async for obj in api.items(path):
            yield obj | {"kind": kind}


def _is_pointed(obj: Json, address: str | None) -> bool:
    """By the annotation, or by hand."""
    pod = follow(obj, pod_below(obj) or ())
    containers = (each for key in CONTAINER_LISTS for each in elements(child(pod, "spec"), key))
    variables = (each for container in containers for each in elements(container, "env"))
    hosts = [each.get("value", "") for each in variables if each["name"] == HOST]
    is_adapted = PREFIX + NOTE in child(pod, "metadata", "annotations")
    return any(is_adapted or host == address or host.startswith(HOST_NAME) for host in hosts)


def _has_ended(obj: Json) -> bool:
    status = child(obj, "status")
    conditions = {c["type"] for c in elements(status, "conditions") if c["status"] == "True"}
    return bool(
        obj["metadata"].get("deletionTimestamp")
        or status.get("phase") in ("Succeeded", "Failed")
        or (obj["kind"] == "Job" and conditions & {"Complete", "Failed"})
    )


async def other_object_in(api: Api, namespace: str, owner: str) -> str:
    """Something that would be lost with the namespace. Empty if there is nothing."""
    groups = (await api.request("GET", "/apis"))["groups"]
    roots = ["/api/v1", *(f"/apis/{each['preferredVersion']['groupVersion']}" for each in groups)]
    try:
        for root in roots:
            for resource in elements(await api.request("GET", root), "resources"):
                is_stored = resource["namespaced"] and {"list", "delete"} <= {*resource["verbs"]}
                if is_stored and resource["kind"] != "Event":
                    async for item in api.items(
                        f"{root}/namespaces/{namespace}/{resource['name']}"
                    ):
                        obj = item | {"kind": resource["kind"]}
                        if owner_of(obj) != owner and not _is_made_by_the_member(obj):
                            return title(obj)
    except ApiError as error:
        return f"objects that cannot be listed ({error})"
    return ""


def _is_made_by_the_member(obj: Json) -> bool:
    metadata = obj["metadata"]
    account = child(metadata, "annotations").get("kubernetes.io/service-account.name")
    return bool(
        metadata.get("ownerReferences")
        or account == "default"
        or (obj["kind"], metadata["name"]) in _IN_EVERY_NAMESPACE
    )
