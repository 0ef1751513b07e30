"""The reviews of another user's access: the user's `groups` are spelled `group` in v1beta1."""

from gateway.kube.codec.documents import child, rename
from gateway.kube.translate.kinds.model import Conversion, Kind, Representation


def _renaming(old: str, new: str) -> Conversion:
    return Conversion(
        lambda review: rename(child(review, "spec"), old, new),
        lambda fields: rename(child(fields, "f:spec"), f"f:{old}", f"f:{new}"),
    )


V1 = Representation(("authorization.k8s.io/v1",))
V1BETA1 = Representation(
    ("authorization.k8s.io/v1beta1",),
    to_newest=_renaming("group", "groups"),
    from_newest=_renaming("groups", "group"),
)

IN_CLUSTER = Kind("SubjectAccessReview", "subjectaccessreviews", (V1, V1BETA1))
IN_NAMESPACE = Kind("LocalSubjectAccessReview", "localsubjectaccessreviews", (V1, V1BETA1))
