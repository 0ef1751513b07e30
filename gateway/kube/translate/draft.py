"""The pure steps of a write: from the caller's document and the stored object to what is sent."""

import contextlib
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from gateway.http.messages import Headers, Request
from gateway.http.negotiation import media_type
from gateway.kube.api.request_info import is_set, request_info
from gateway.kube.api.subrequests import Refusal
from gateway.kube.codec.documents import Malformed, Object, as_object, child, copied, dump, ensure
from gateway.kube.codec.media_types import (
    APPLY_PATCH,
    JSON,
    JSON_PATCH,
    MERGE_PATCH,
    STRATEGIC_PATCH,
)
from gateway.kube.codec.patches import merge_patch_between
from gateway.kube.schema.field_types import mismatches_in
from gateway.kube.translate import bodies
from gateway.kube.translate.objects import patches, undo, updates
from gateway.kube.translate.objects.convert import as_meant, to_member
from gateway.kube.translate.objects.refusals import WrittenObject, invalid
from gateway.kube.translate.objects.review import VALIDATES_FIELDS_FROM, FieldReview, review
from gateway.kube.translate.objects.undo import adapted
from gateway.kube.translate.objects.validation import MODES, Validation
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.quirks import apply, cel
from gateway.kube.translate.quirks.apply import merge, owners, records
from gateway.kube.translate.quirks.by_kind import quirk_of
from gateway.kube.translate.quirks.model import Sent

STATUS_SUBRESOURCES = ("status", "approval")


@dataclass(slots=True)
class Draft:
    """One attempt at a write. Each step of the pipeline fills in more of it."""

    stored: Object | None  # None if it does not exist, or was not read
    written: Object  # the whole object that the caller means to have, in its own version
    applied: apply.Apply | None = None
    warnings: Headers = field(default_factory=list)
    obj: Object = field(default_factory=dict)  # for the member to store
    review: FieldReview = field(default_factory=FieldReview)
    glanced: FieldReview | None = None  # of the caller's document, until `to_member` has used it
    direct: Object | None = None  # what the member would make of the caller's own bytes, if known


@dataclass(frozen=True)
class Body:
    """A caller's write, decoded."""

    document: Any
    validation: Validation
    query: dict[str, str]
    to_status: bool

    @classmethod
    def of(cls, request: Request, view: View) -> "Body | None":
        """None for another kind than the path's, which the member refuses."""
        info, document = request_info(request), bodies.decode(request, view.kind.name, view.asked)
        kind = document.get("kind") if isinstance(document, dict) else None
        if not (view.is_added or info.verb == "patch") and kind not in (None, "", view.kind.name):
            return None
        query, sent_as = info.query, media_type(request.headers) or JSON
        if sent_as == APPLY_PATCH and not query.get("fieldManager"):
            options = WrittenObject("meta.k8s.io/v1", "PatchOptions")
            required = ("fieldManager", "Required value: is required for apply patch")
            raise Refusal(invalid(options, [required]))
        subject = WrittenObject(view.asked, view.kind.name, info.name)
        mode = query.get("fieldValidation", "")
        validation = Validation(subject, info.verb, mode, sent_as, request.body)
        return cls(document, validation, query, info.subresource in STATUS_SUBRESOURCES)

    @property
    def is_apply(self) -> bool:
        return self.validation.sent_as == APPLY_PATCH

    @property
    def is_patch(self) -> bool:
        """Other than an apply, whose body is an object."""
        return self.validation.verb == "patch" and not self.is_apply

    @cached_property
    def repeats_keys(self) -> bool:
        return self.validation.has_repeated_keys(self.document)

    @cached_property
    def _text(self) -> bytes:
        return dump(self.document)

    @property
    def _sent(self) -> Sent:
        return Sent(self.validation.verb, self.is_apply, self.to_status, self.document, self._text)

    @property
    def _comes_from_a_read(self) -> bool:
        """For its containers, which then have stand-ins in place of the adapted fields."""
        mark = patches.SERVERS_DEFAULT if self.is_patch else adapted.PREFIX
        return mark.encode() in self._text

    def states(self, name: str) -> bool:
        """Whether it names this field, or keeps it by a patch that could have removed it."""
        if adapted.PREFIX.encode() in self._text:  # it comes from a read
            return False
        is_named = re.search(rb'"%b\\?":|/%b["/]' % ((re.escape(name.encode()),) * 2), self._text)
        return bool(is_named) or (
            self.is_patch and patches.echoes_a_read(self._text, self.validation.sent_as)
        )

    # Deciding how much work it takes.

    def glance(self, view: View) -> FieldReview | None:
        """What the rules make of the body alone. None if it can go on byte for byte."""
        if self.is_patch:
            sent_as = self.validation.sent_as
            found = patches.review_patch(self.document, sent_as, view, to_status=self.to_status)
        else:
            found = review(self.document, view, to_status=self.to_status)
        return found if self.has_work(view, found) else None

    def has_work(self, view: View, found: FieldReview) -> bool:
        return bool(
            view.is_added
            or found.may_lose
            or found.lost
            or self.needs_stored(view, found)
            or self.may_depend_on_refusal(view, found)
            or self._has_marks_to_keep(view)
            or (view.facts.minor < VALIDATES_FIELDS_FROM and self._needs_validation)
        )

    def _has_marks_to_keep(self, view: View) -> bool:
        quirk = quirk_of(view)
        return bool(undo.annotations_of(self.document) or (quirk and quirk.has_work(self._sent)))

    @property
    def _needs_validation(self) -> bool:
        return self.validation.mode not in MODES or self.repeats_keys

    def needs_stored(self, view: View, found: FieldReview) -> bool:
        """Whether the right result depends on the object as it is stored."""
        verb, kind, minor = self.validation.verb, view.kind.name, view.facts.minor
        if verb == "create" or (kind == "Scale" and not view.is_added):
            return False
        if (quirk := quirk_of(view)) and quirk.needs_stored(self._sent, view):
            return True
        if self.is_apply:
            return (
                view.is_added
                or minor < apply.AS_TODAY_FROM
                or patches.can_have_stand_ins(view)
                or apply.may_be_ignored(view, self.document)
            )
        return (self._patch_needs_stored if self.is_patch else self._update_needs_stored)(
            view, found
        )

    def _patch_needs_stored(self, view: View, found: FieldReview) -> bool:
        if view.is_added or found.may_lose or found.lost or found.outgrown:
            return True
        return patches.may_affect_stand_ins(self.document, self.validation.sent_as, view)

    def can_go_as_it_is(self, stored: Object | None, view: View, found: FieldReview) -> bool:
        """For a patch that needed the stored object only to tell which containers are new."""
        return (
            stored is not None
            and self.validation.sent_as == STRATEGIC_PATCH
            and not (view.is_added or found.may_lose or found.lost or found.outgrown)
            and not (self._has_marks_to_keep(view) or self._needs_validation)
            and patches.may_affect_stand_ins(self.document, STRATEGIC_PATCH, view)
            and patches.only_sets_values(self.document, stored, view)
        )

    def _update_needs_stored(self, view: View, found: FieldReview) -> bool:
        kind, minor = view.kind.name, view.facts.minor
        obj = self.document if isinstance(self.document, dict) else {}
        comes_from_a_read = "uid" in child(obj, "metadata")
        if minor < owners.HAS_APPLY_FROM and not comes_from_a_read:
            return True  # it lacks the records of owners
        if view.is_added:
            omits = (not child(obj, "spec").get(name) for name in view.caller_side.immutable)
            if self.to_status or child(obj, "metadata").get("managedFields") or any(omits):
                return True
        if self.to_status:  # it replaces the annotations, which hold a Pod's stand-ins
            is_at_risk = kind == "Pod" and patches.can_have_stand_ins(view)
            return is_at_risk and not undo.annotations_of(obj)
        still_honoured = (minor < (each.ignored_from or 0) for each in found.outgrown)
        return bool(undo.annotations_of(obj)) or any(still_honoured)

    def may_depend_on_refusal(self, view: View, found: FieldReview) -> bool:
        """Whether a 422 could be cured: by an immutable template's own stand-ins, or by a quirk."""
        is_fixed = view.kind.name in updates.IMMUTABLE_PODS and self.validation.verb != "create"
        has_stand_ins = is_fixed and bool(found.outgrown or found.stand_ins)
        return has_stand_ins or cel.may_be_refused(view, self.validation.body)

    # The steps.

    def applied_to(self, stored: Object | None, view: View, glanced: FieldReview | None) -> Draft:
        """`glanced` is the body's review, for a write that does without the stored object."""
        sent_as = self.validation.sent_as
        if stored and not view.is_added and sent_as not in (APPLY_PATCH, JSON_PATCH):
            # They can be half of the object, and a member keeps them if a write has none.
            child(stored, "metadata").pop("managedFields", None)
        if self.is_patch:
            assert stored is not None
            draft = Draft(stored, patches.apply_patch(view, stored, self.document, sent_as))
            with contextlib.suppress(Malformed):
                draft.direct = patches.patched(stored, self.document, sent_as, view.served_schema)
            return draft
        draft = Draft(stored, copied(as_object(self.document)), glanced=glanced)
        draft.direct = None if self.is_apply else self.document
        if self.is_apply and not glanced:
            draft.warnings = self._check_fields(draft, view)
            self._check_types(draft.written, view)
            force = is_set(self.query, "force")
            manager = self.query["fieldManager"]
            try:
                draft.applied = apply.work_out(
                    view, stored, draft.written, manager, force=force, to_status=self.to_status
                )
            except merge.Unkeyed as error:
                raise self.validation.untyped(str(error)) from None
            draft.written = draft.applied.result
        return draft

    def validate(self, draft: Draft, view: View) -> None:
        if not draft.applied:
            draft.warnings = self._check_fields(draft, view)
        if view.is_added:
            if draft.written.get("apiVersion") not in (None, "", view.asked):
                raise Malformed(f"its apiVersion must be {view.asked}, as in the URL")
            _fill_defaults(draft, view)
            self.validation.check_version(draft.written, view, to_status=self.to_status)

    def to_member(self, draft: Draft, view: View) -> None:
        stored, glanced, draft.glanced = draft.stored, draft.glanced, None
        if stored is None:
            reviewed = glanced if draft.written == self.document else None
            result = to_member(view, draft.written, to_status=self.to_status, reviewed=reviewed)
        else:
            if not (view.is_added or self.is_apply) and self._comes_from_a_read:
                updates.follow_renames(view, draft.written, stored)
            result = updates.to_member_over(
                view,
                draft.written,
                stored,
                self.states,
                to_status=self.to_status,
                direct=draft.direct,
            )
            if not owners.member_applies(view):
                records.keep(result.obj, stored)
        if quirk := quirk_of(view):
            quirk.mend(result.obj, stored, self._sent)
        self.validation.check_types(result.review.wrong_types)
        for finding in result.review.findings:  # a status reports what has happened already
            finding.is_tolerated |= self.to_status
        draft.obj, draft.review = result.obj, result.review

    def for_member(self, draft: Draft, view: View) -> tuple[str, Any]:
        """The media type and the document to send. It is `document` itself if that will do."""
        sent_as, stored, obj = self.validation.sent_as, draft.stored, draft.obj
        is_barred = (quirk := quirk_of(view)) and quirk.bars_apply
        is_native = not draft.applied or (draft.applied.suits_member(obj) and not is_barred)
        if self.is_apply and is_native:
            whole = to_member(view, self.document, to_status=self.to_status).obj if stored else obj
            spelled = apply.spelled_for(view, whole)
            return sent_as, self.document if dump(spelled) == self._text else spelled
        if stored is None or self.validation.verb == "update":
            return JSON, self.document if not draft.warnings and self.document == obj else obj
        if self.is_patch and not draft.warnings and draft.direct == obj:
            return sent_as, self.document  # which needs no condition
        return MERGE_PATCH, difference(stored, obj)

    def _check_fields(self, draft: Draft, view: View) -> Headers:
        is_all_known = draft.glanced and not (draft.glanced.has_unknown or view.is_added)
        suspect = {} if is_all_known else draft.written
        return self.validation.check_fields(suspect, view, repeats_keys=self.repeats_keys)

    def _check_types(self, obj: Object, view: View) -> None:
        if wrong := mismatches_in(obj, view.asked_schema, ""):
            raise self.validation.untyped(f"{wrong[0]}: the value has the wrong type")


def difference(stored: Object, obj: Object) -> Object:
    """The merge patch from one to the other, on the condition that nobody has written since."""
    patch = merge_patch_between(stored, obj)
    ensure(patch, "metadata")["resourceVersion"] = resource_version(obj) or resource_version(stored)
    return patch


def resource_version(obj: Object) -> Any:
    return child(obj, "metadata").get("resourceVersion")


def _fill_defaults(draft: Draft, view: View) -> None:
    """Those of the caller's version, which the member does not know."""
    version, spec = view.caller_side, child(draft.written, "spec")
    if version.fill_on_write:
        seen = child(as_meant(view, draft.stored), "spec") if draft.stored else {}
        spec.update({n: seen[n] for n in version.immutable if spec.get(n) is None and n in seen})
        version.fill_on_write(draft.written)
