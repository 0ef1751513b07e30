"""The steps that look at one stored object, in their order. They are pure."""

from gateway.audit import carried, kinds, leftovers, manifests, stand_ins
from gateway.audit.examination import Examination
from gateway.audit.results import State
from gateway.audit.works import Propagated
from gateway.kube.codec.documents import Object, child, copied, elements
from gateway.kube.translate.kinds.workloads import WORKLOAD_KINDS
from gateway.kube.translate.objects import undo
from gateway.kube.translate.objects.undo.record import Locator
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.rules.place import path_of

# An API server makes some roles, APIServices and flow control objects itself, and marks them.
_SERVERS_LABELS = {"kubernetes.io/bootstrapping", "kube-aggregator.kubernetes.io/automanaged"}
_SERVERS_ANNOTATION = "apf.kubernetes.io/autoupdate-spec"
_REPLACE_POD = "repair its workload; if that does not replace the pod, delete the pod"


def examine(
    stored: Object, propagated: Propagated | None, oldest_node: int | None, view: View
) -> Examination:
    exam = Examination(view, stored, stored, stored)
    if has_ended(stored) or is_the_servers_own(stored):
        return exam
    if _is_made_from_a_template(stored):
        _examine_running_pod(exam)
        return exam
    carried.examine(exam)
    stand_ins.examine(exam, oldest_node)
    leftovers.examine(exam)
    if propagated and propagated.is_applied:
        manifests.examine(exam, propagated.manifest, is_from_work=True)
    elif not propagated and (manifest := manifests.last_applied(stored)):
        manifests.examine(exam, manifest, is_from_work=False)
    return exam


def is_the_servers_own(obj: Object) -> bool:
    """Each release brings such an object up to date when it starts."""
    labels, annotations = (child(obj, "metadata", each) for each in ("labels", "annotations"))
    return bool(labels.keys() & _SERVERS_LABELS) or annotations.get(_SERVERS_ANNOTATION) == "true"


def has_ended(obj: Object) -> bool:
    """Whether nothing will come of it any more."""
    status = child(obj, "status")
    if obj["kind"] == "Job":
        true = {c.get("type") for c in elements(status, "conditions") if c.get("status") == "True"}
        return bool(true & {"Complete", "Failed"})
    is_history = obj["kind"] == "ReplicaSet" and _is_made_from_a_template(obj)
    return bool(
        child(obj, "metadata").get("deletionTimestamp")
        or (obj["kind"] == "Pod" and status.get("phase") in ("Succeeded", "Failed"))
        or (is_history and not child(obj, "spec").get("replicas"))
    )


def _is_made_from_a_template(obj: Object) -> bool:
    """Such an object follows its workload, which is audited in its place."""
    return obj["kind"] in ("Job", "Pod", "ReplicaSet") and any(
        owner.get("controller")
        and owner.get("kind") in WORKLOAD_KINDS
        and kinds.built_in(str(owner.get("apiVersion")), owner["kind"])
        for owner in elements(child(obj, "metadata"), "ownerReferences")
    )


def _examine_running_pod(exam: Examination) -> None:
    """It may outlive a repair of its workload, and restart without its profile."""
    pod = exam.stored
    if pod["kind"] != "Pod" or not (
        child(pod, "spec").get("nodeName") and undo.annotations_of(pod)
    ):
        return
    for record in undo.restore_stand_ins(copied(pod), exam.view):
        steps = (*record.at, record.name)
        # From 1.19 to 1.26 a server copies a new pod's seccomp annotation into the field.
        if stand_ins.is_ignored(record, exam.view) and not Locator(pod).find(steps):
            exam.add(path_of(steps), State.STALE, stand_ins.IGNORED_NOW, _REPLACE_POD)
