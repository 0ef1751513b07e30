"""What the gateway has put on objects with no undo record, and what it has outlived."""

from gateway.audit import kinds
from gateway.audit.examination import Examination
from gateway.audit.results import State
from gateway.kube.codec.documents import Object, child, drop_if_empty, elements, numbered
from gateway.kube.codec.patches import merge_patch
from gateway.kube.translate.member.prerequisites import MARK
from gateway.kube.translate.objects.undo.record import annotation_steps
from gateway.kube.translate.quirks.apply import records
from gateway.kube.translate.quirks.apply.owners import member_applies, writing_for
from gateway.kube.translate.rules.questions import Serves
from gateway.kube.translate.rules.scheduling import CRITICAL_CLASS, ONLY_IN_KUBE_SYSTEM
from gateway.kube.translate.rules.selectors import NAME_LABEL_FROM

_OURS = writing_for("")  # the end of a manager's name


def examine(exam: Examination) -> None:
    _examine_owner_references(exam)
    _examine_namespace(exam)
    _examine_managers(exam)
    _examine_apply_records(exam)


def is_spare_class(obj: Object, minor: int) -> bool:
    """Whether this is our PriorityClass, on a member that needs it for no new object."""
    metadata = child(obj, "metadata")
    is_ours = metadata.get("name") == CRITICAL_CLASS and MARK in child(metadata, "annotations")
    return is_ours and obj["kind"] == "PriorityClass" and minor >= ONLY_IN_KUBE_SYSTEM.stop


def _examine_owner_references(exam: Examination) -> None:
    """Those of custom resources are adapted with no record."""
    for index, owner in numbered(child(exam.repaired, "metadata"), "ownerReferences"):
        version = str(owner.get("apiVersion"))
        kind = kinds.built_in(version, str(owner.get("kind")))
        if kind is None or version == kind.api_versions[0]:
            continue
        served = [v for v in kind.api_versions if exam.view.facts.answer(Serves(v, kind.resource))]
        steps = "metadata", "ownerReferences", index, "apiVersion"
        cause = f"the member no longer serves {version}, so it cannot find the owner"
        if served and version not in served and exam.add_stale(steps, cause):
            exam.edit()["metadata"]["ownerReferences"][index]["apiVersion"] = served[0]


def _examine_namespace(exam: Examination) -> None:
    is_marked = MARK in child(exam.stored, "metadata", "annotations")
    if (
        is_marked
        and exam.view.kind.name == "Namespace"
        and exam.view.facts.minor >= NAME_LABEL_FROM
    ):
        exam.add_stale(annotation_steps(MARK), "the member labels its namespaces itself by now")
        metadata = exam.edit()["metadata"]
        del metadata["annotations"][MARK]
        drop_if_empty(metadata, "annotations")


def _examine_managers(exam: Examination) -> None:
    """A write of ours on behalf of an apply is followed by one that gives its fields back."""
    entries = elements(child(exam.stored, "metadata"), "managedFields")
    if not any(str(each.get("manager")).endswith(_OURS) for each in entries):
        return
    cause = "fields that a manager has applied are still credited to the gateway"
    if not exam.add_stale(("metadata", "managedFields"), cause):
        return
    metadata = exam.edit()["metadata"]
    entries = metadata["managedFields"]
    for ours in [each for each in entries if str(each.get("manager")).endswith(_OURS)]:
        if theirs := next((each for each in entries if _is_written_for(each, ours)), None):
            theirs["fieldsV1"] = merge_patch(theirs.get("fieldsV1"), child(ours, "fieldsV1"))
            entries.remove(ours)
        else:
            ours.update(manager=ours["manager"].removesuffix(_OURS), operation="Apply")


def _examine_apply_records(exam: Examination) -> None:
    """A record has only a digest of its manager's name, so a repair cannot move it."""
    annotations = child(exam.stored, "metadata", "annotations")
    if member_applies(exam.view) and any(key.startswith(records.PREFIX) for key in annotations):
        exam.add(
            "metadata.annotations",
            State.STALE,
            "only the gateway knows who has applied its fields, and the member can by now",
            f"apply it once more through the gateway, or remove the annotations {records.PREFIX}*",
        )


def _is_written_for(entry: Object, ours: Object) -> bool:
    is_alike = entry.get("operation") == "Apply" and entry.get("subresource") == ours.get(
        "subresource"
    )
    return is_alike and writing_for(str(entry.get("manager"))) == ours["manager"]
