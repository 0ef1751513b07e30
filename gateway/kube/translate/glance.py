"""A first look at a decoded write: does it need help, and does that take the stored object?"""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gateway.http.messages import Request
from gateway.http.negotiation import media_type
from gateway.kube.api.request_info import request_info
from gateway.kube.api.subrequests import Refusal
from gateway.kube.codec.documents import Object, child, dump
from gateway.kube.codec.media_types import APPLY_PATCH, JSON, STRATEGIC_PATCH
from gateway.kube.translate import bodies
from gateway.kube.translate.objects import patches, undo, updates
from gateway.kube.translate.objects.refusals import WrittenObject, invalid
from gateway.kube.translate.objects.review import VALIDATES_FIELDS_FROM, FieldReview, review
from gateway.kube.translate.objects.undo import adapted
from gateway.kube.translate.objects.validation import MODES, Validation
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.quirks import apply, cel
from gateway.kube.translate.quirks.apply import owners
from gateway.kube.translate.quirks.by_kind import quirk_of
from gateway.kube.translate.quirks.model import Sent

STATUS_SUBRESOURCES = ("status", "approval")

_KEY = re.compile(rb'"([^"\\]*+)(?=\\?":)')  # also in JSON that is inside a string
_STEP = re.compile(rb'/([^"/]*)')  # of a JSON patch's path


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
    def verb(self) -> str:
        return self.validation.verb

    @property
    def sent_as(self) -> str:
        return self.validation.sent_as

    @property
    def is_apply(self) -> bool:
        return self.sent_as == APPLY_PATCH

    @property
    def is_patch(self) -> bool:
        """Other than an apply, whose body is an object."""
        return self.verb == "patch" and not self.is_apply

    @cached_property
    def repeats_keys(self) -> bool:
        return self.validation.has_repeated_keys(self.document)

    @cached_property
    def text(self) -> bytes:
        return dump(self.document)

    @property
    def sent(self) -> Sent:
        return Sent(self.verb, self.is_apply, self.to_status, self.document, self.text)

    @property
    def has_containers_as_read(self) -> bool:
        """Whether they come from a read, and so have stand-ins in place of adapted fields."""
        mark = patches.SERVERS_DEFAULT if self.is_patch else adapted.PREFIX
        return mark.encode() in self.text

    def states(self, name: str) -> bool:
        """Whether it names this field, or keeps it by a patch that could have removed it."""
        return self._stated is None or name.encode() in self._stated

    @cached_property
    def _stated(self) -> set[bytes] | None:
        """None for all."""
        if adapted.PREFIX.encode() in self.text:  # it comes from a read
            return set()
        if self.is_patch and patches.echoes_a_read(self.text, self.sent_as):
            return None
        return {*_KEY.findall(self.text), *_STEP.findall(self.text)}

    def glance(self, view: View) -> FieldReview | None:
        """What the rules make of the body alone. None if it can go on byte for byte."""
        if self.is_patch:
            found = patches.review_patch(
                self.document, self.sent_as, view, to_status=self.to_status
            )
        else:
            found = review(self.document, view, to_status=self.to_status)
        return found if self.has_work(view, found) else None

    def has_work(self, view: View, found: FieldReview) -> bool:
        return bool(
            view.is_added
            or found.may_lose
            or found.lost
            or self.needs_stored(view, found)
            or self.may_overcome_refusal(view, found)
            or self._has_records_or_quirk(view)
            or (view.facts.minor < VALIDATES_FIELDS_FROM and self._needs_validation)
        )

    def _has_records_or_quirk(self, view: View) -> bool:
        quirk = quirk_of(view)
        return bool(undo.annotations_of(self.document) or (quirk and quirk.has_work(self.sent)))

    @property
    def _needs_validation(self) -> bool:
        return self.validation.mode not in MODES or self.repeats_keys

    def needs_stored(self, view: View, found: FieldReview) -> bool:
        """Whether the right result depends on the object as it is stored."""
        if self.verb == "create" or (view.kind.name == "Scale" and not view.is_added):
            return False
        if (quirk := quirk_of(view)) and quirk.needs_stored(self.sent, view):
            return True
        if self.is_apply:
            return (
                view.is_added
                or view.facts.minor < apply.AS_TODAY_FROM
                or patches.can_have_stand_ins(view)
                or apply.may_be_ignored(view, self.document)
            )
        if self.is_patch:
            return _needs_translating(view, found) or self._may_affect_stand_ins(view)
        return self._update_needs_stored(view, found)

    def _may_affect_stand_ins(self, view: View) -> bool:
        return patches.may_affect_stand_ins(self.document, self.sent_as, view)

    def can_go_as_it_is(self, stored: Object | None, view: View, found: FieldReview) -> bool:
        """For a patch that needed the stored object only to tell which containers are new."""
        return (
            stored is not None
            and self.sent_as == STRATEGIC_PATCH
            and not _needs_translating(view, found)
            and not (self._has_records_or_quirk(view) or self._needs_validation)
            and self._may_affect_stand_ins(view)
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

    def may_overcome_refusal(self, view: View, found: FieldReview) -> bool:
        """Whether a 422 could be cured: by an immutable template's own stand-ins, or by a quirk."""
        is_immutable = view.kind.name in updates.IMMUTABLE_PODS and self.verb != "create"
        has_stand_ins = is_immutable and bool(found.outgrown or found.stand_ins)
        return has_stand_ins or cel.may_be_refused(view, self.validation.body)


def _needs_translating(view: View, found: FieldReview) -> bool:
    return bool(view.is_added or found.may_lose or found.lost or found.outgrown)
