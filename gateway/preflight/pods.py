"""The pod that a workload's controller would make. Admission sees it only then."""

from gateway.http.messages import Response
from gateway.kube.codec.documents import Object, child, copied, elements, ensure
from gateway.kube.schema import current
from gateway.kube.translate.kinds.workloads import WORKLOAD_KINDS
from gateway.kube.translate.policy import ALLOW_ANNOTATION
from gateway.preflight.manifests import ManifestSet

# Refusals that are about the caller or the moment, and would not meet the controller.
_NOT_ABOUT_THE_POD = (b"cannot create resource", b"exceeded quota", b"status unknown for quota")
_CLASSES = {"priorityClassName": "PriorityClass", "runtimeClassName": "RuntimeClass"}


def pod_of(workload: Object) -> Object | None:
    """None for any other kind. `workload` has a name, and its kind is Kubernetes' own."""
    kind, spec = workload["kind"], child(workload, "spec")
    if kind == "CronJob":
        spec = child(spec, "jobTemplate", "spec")
    elif kind not in WORKLOAD_KINDS:
        return None
    if not (child(spec, "template", "spec") and current.schema(workload["apiVersion"], kind)):
        return None
    template, owner = copied(spec["template"]), workload["metadata"]
    metadata = {key: child(template, "metadata", key) for key in ("labels", "annotations")}
    if allowed := child(owner, "annotations").get(ALLOW_ANNOTATION):
        metadata["annotations"][ALLOW_ANNOTATION] = allowed
    claims = [
        child(each, "metadata").get("name") for each in elements(spec, "volumeClaimTemplates")
    ]
    ensure(template, "spec")["volumes"] = [
        *({"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims),
        *(each for each in elements(template["spec"], "volumes") if each.get("name") not in claims),
    ]
    metadata_of_pod = {**metadata, "generateName": "preflight-", "namespace": owner["namespace"]}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": metadata_of_pod,
        "spec": template["spec"],
    }


def adjust_references(
    pod: Object, manifest_set: ManifestSet, namespace: str, *, is_namespace_new: bool
) -> None:
    """So that a dry run misses just the objects that will be missing from the pod's `namespace`."""
    spec = child(pod, "spec")
    for field, kind in _CLASSES.items():
        if manifest_set.find(kind, spec.get(field)):
            del spec[field]
    for field in ("serviceAccount", "serviceAccountName"):
        account = spec.get(field)
        if manifest_set.find("ServiceAccount", account, namespace):
            del spec[field]
        elif is_namespace_new and isinstance(account, str) and account not in ("", "default"):
            spec[field] = f"{account}.{namespace}"  # its substitute may have one of that name


def is_refusal_of_pod(response: Response) -> bool:
    is_about_it = not any(text in response.body for text in _NOT_ABOUT_THE_POD)
    return response.status in (403, 422) and is_about_it
