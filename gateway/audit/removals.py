"""Objects that an upgrade leaves behind, because it removes their API version or stand-in."""

from gateway.audit.results import Remark, State
from gateway.kube.codec.documents import Object, child, elements
from gateway.kube.schema.lifetimes import served_in
from gateway.kube.translate.kinds.model import Kind

_FIELD = "apiVersion"


def in_time(remark: Remark) -> Remark:
    """With a fix that says when to apply it."""
    if not remark.is_repairable:
        return remark
    if not remark.is_urgent:
        return remark._replace(fix=f"{remark.fix} after the upgrade")
    both = "a release that honours both the field and its stand-in (for seccomp, 1.19 to 1.26)"
    return remark._replace(fix=f"{remark.fix} on the way, at {both}")


def about_storage(kind: Kind, served_now: list[str], minor: int) -> list[Remark]:
    """For every object of this kind. A member stores them in a version that it serves."""
    if any(minor in served_in(each, kind.resource) for each in served_now):
        return []
    removed = f"1.{minor} does not serve {served_now[0]}"
    newest = served_in(kind.api_versions[0], kind.resource)
    if minor not in newest and len(kind.api_versions) == 1:
        fix = "replace it first, by Pod Security admission or a policy engine"
        cause = f"{removed}, and has no other version of this kind"
        return [Remark(_FIELD, State.LOST, cause, fix, is_urgent=True)]
    last = served_in(served_now[0], kind.resource).stop - 1
    fix = (
        f"stop at 1.{last} on the way, and store them anew there: "
        f"`kubectl get {kind.resource} -A -o json | kubectl replace -f -`"
    )
    cause = f"it is stored in a version that is removed: {removed}"
    return [Remark(_FIELD, State.STALE, cause, fix, is_urgent=True)]


def about_writers(
    kind: Kind, served_now: list[str], minor: int, stored: Object, manifest: Object | None
) -> list[Remark]:
    """The gateway writes in the newest version that the member has, so that one tells nothing."""
    entries = elements(child(stored, "metadata"), "managedFields")
    by_others = (each for each in entries if not str(each.get("manager")).startswith("kube-"))
    used = {str(each.get("apiVersion")) for each in by_others} & set(served_now[1:])
    used |= {str(manifest.get("apiVersion"))} & set(kind.api_versions[1:]) if manifest else set()
    fix = f"write it as {kind.api_versions[0]}, or through the gateway with `emulate: both`"
    return [
        Remark(
            _FIELD,
            State.REFUSED,
            f"it is written as {version}, which 1.{minor} does not serve",
            fix,
            is_urgent=True,
        )
        for version in sorted(used)
        if minor >= served_in(version, kind.resource).stop
    ]
