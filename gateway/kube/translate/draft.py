"""The pure steps of a write: from the caller's document and the stored object to what is sent."""

import contextlib
from dataclasses import dataclass, field
from typing import Any

from gateway.http.messages import Headers
from gateway.kube.api.request_info import is_set
from gateway.kube.codec.documents import Malformed, Object, as_object, child, copied, dump, ensure
from gateway.kube.codec.media_types import APPLY_PATCH, JSON, JSON_PATCH, MERGE_PATCH
from gateway.kube.codec.patches import merge_patch_between
from gateway.kube.schema.field_types import mismatches_in
from gateway.kube.schema.server_side_apply import Unkeyed
from gateway.kube.translate.glance import Body
from gateway.kube.translate.objects import patches, updates
from gateway.kube.translate.objects.convert import as_meant, to_member
from gateway.kube.translate.objects.review import FieldReview
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.quirks import apply
from gateway.kube.translate.quirks.apply import owners, records
from gateway.kube.translate.quirks.by_kind import quirk_of


@dataclass(slots=True)
class Draft:
    """One attempt at a write. Each step of the pipeline fills in more of it."""

    body: Body
    stored: Object | None  # None if it does not exist, or was not read
    written: Object  # the whole object that the caller means to have, in its own version
    applied: apply.Apply | None = None
    warnings: Headers = field(default_factory=list)
    obj: Object = field(default_factory=dict)  # for the member to store
    review: FieldReview = field(default_factory=FieldReview)
    glanced: FieldReview | None = None  # of the caller's document, until `to_member` has used it
    direct: Object | None = None  # what the member would make of the caller's own bytes, if known

    @classmethod
    def of(
        cls, body: Body, stored: Object | None, view: View, glanced: FieldReview | None
    ) -> "Draft":
        """Apply the write. `glanced` is the body's review, if the stored object was not read."""
        sent_as, document = body.sent_as, body.document
        if stored and not view.is_added and sent_as not in (APPLY_PATCH, JSON_PATCH):
            # They can be half of the object, and a member keeps them if a write has none.
            child(stored, "metadata").pop("managedFields", None)
        if body.is_patch:
            assert stored is not None
            draft = cls(body, stored, patches.apply_patch(view, stored, document, sent_as))
            with contextlib.suppress(Malformed):
                draft.direct = patches.patched(stored, document, sent_as, view.served_schema)
            return draft
        draft = cls(body, stored, copied(as_object(document)), glanced=glanced)
        if not body.is_apply:
            draft.direct = document
        elif not glanced:
            draft._work_out_apply(view)
        return draft

    def _work_out_apply(self, view: View) -> None:
        body = self.body
        self._check_fields(view)
        if wrong := mismatches_in(self.written, view.asked_schema, ""):
            raise body.validation.untyped(f"{wrong[0]}: the value has the wrong type")
        manager, force = body.query["fieldManager"], is_set(body.query, "force")
        try:
            self.applied = apply.work_out(
                view, self.stored, self.written, manager, force=force, to_status=body.to_status
            )
        except Unkeyed as error:
            raise body.validation.untyped(str(error)) from None
        self.written = self.applied.merged.obj

    def validate(self, view: View) -> None:
        if not self.applied:
            self._check_fields(view)
        if view.is_added:
            if self.written.get("apiVersion") not in (None, "", view.asked):
                raise Malformed(f"its apiVersion must be {view.asked}, as in the URL")
            self._fill_defaults(view)
            self.body.validation.check_version(self.written, view, to_status=self.body.to_status)

    def _check_fields(self, view: View) -> None:
        is_all_known = self.glanced and not (self.glanced.has_unknown or view.is_added)
        self.warnings = self.body.validation.check_fields(
            {} if is_all_known else self.written, view, repeats_keys=self.body.repeats_keys
        )

    def _fill_defaults(self, view: View) -> None:
        """Those of the caller's version, which the member does not know."""
        version, spec = view.caller_side, child(self.written, "spec")
        if version.fill_on_write:
            old = child(as_meant(view, self.stored), "spec") if self.stored else {}
            spec.update({n: old[n] for n in version.immutable if spec.get(n) is None and n in old})
            version.fill_on_write(self.written)

    def to_member(self, view: View) -> None:
        body, stored, written, to_status = self.body, self.stored, self.written, self.body.to_status
        glanced, self.glanced = self.glanced, None
        if stored is None:
            reviewed = glanced if written == body.document else None
            result = to_member(view, written, to_status=to_status, reviewed=reviewed)
        else:
            if not (view.is_added or body.is_apply) and body.has_containers_as_read:
                updates.follow_renames(view, written, stored)
            result = updates.to_member_over(
                view, written, stored, body.states, to_status=to_status, direct=self.direct
            )
            if not owners.member_applies(view):
                records.keep(result.obj, stored)
        if quirk := quirk_of(view):
            quirk.mend(result.obj, stored, body.sent)
        body.validation.check_types(result.review.wrong_types)
        for finding in result.review.findings:  # a status reports what has happened already
            finding.is_tolerated |= to_status
        self.obj, self.review = result.obj, result.review

    def size(self) -> int:
        """As JSON, in the larger of its two versions."""
        return max(len(dump(self.written)), len(dump(self.obj)))

    def to_send(self, view: View) -> tuple[str, Any]:
        """The media type and the document. That is the caller's own document, if it will do."""
        body, document, stored, obj = self.body, self.body.document, self.stored, self.obj
        is_barred = (quirk := quirk_of(view)) and quirk.bars_apply
        is_native = not self.applied or (self.applied.suits_member(obj) and not is_barred)
        if body.is_apply and is_native:
            whole = to_member(view, document, to_status=body.to_status).obj if stored else obj
            spelled = apply.spelled_for(view, whole)
            return APPLY_PATCH, document if dump(spelled) == body.text else spelled
        if stored is None or body.verb == "update":
            return JSON, document if not self.warnings and document == obj else obj
        if body.is_patch and not self.warnings and self.direct == obj:
            return body.sent_as, document  # which needs no condition
        return MERGE_PATCH, difference(stored, obj)


def difference(stored: Object, obj: Object) -> Object:
    """The merge patch from one to the other, on the condition that nobody has written since."""
    patch = merge_patch_between(stored, obj)
    ensure(patch, "metadata")["resourceVersion"] = resource_version(obj) or resource_version(stored)
    return patch


def resource_version(obj: Object) -> Any:
    return child(obj, "metadata").get("resourceVersion")
