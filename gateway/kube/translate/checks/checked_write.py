"""One write, in a version that the member serves, checked against what the member keeps.

The hazards:

- A write with nothing to change goes on byte for byte, so the checks work on a copy.
- Most patches can be checked alone. One that names a field which the member lacks, or that could
  change a field which has a stand-in, is applied here: see `patching`.
- A member drops without a word a field whose feature gate is off, although its OpenAPI has that
  field. Only a dry run tells.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from gateway.http.messages import Request, Response, header
from gateway.http.negotiation import media_type
from gateway.http.stream import Handler
from gateway.kube.api.request_info import RequestInfo
from gateway.kube.api.subrequests import Refusal, as_dry_run, ask, subrequest, with_body
from gateway.kube.codec.documents import Object, dump
from gateway.kube.codec.media_types import APPLY_PATCH, JSON, JSON_PATCH, MERGE_PATCH
from gateway.kube.translate import patching, verdicts
from gateway.kube.translate.bodies import (
    PARSED_SIZE_FACTOR,
    callers_fault,
    compute,
    copied,
    rewritten,
)
from gateway.kube.translate.checks.apply import needs_workarounds, send_write
from gateway.kube.translate.checks.validation import Validated, decoding_error
from gateway.kube.translate.feature_gates import FeatureGates
from gateway.kube.translate.fields import notes
from gateway.kube.translate.fields.findings import newly_lost
from gateway.kube.translate.fields.patches import needs_object, without_needless_removals
from gateway.kube.translate.fields.review import Review, Target, review, stored_by
from gateway.kube.translate.verdicts import Policy, Subject


@dataclass(frozen=True, slots=True)
class _Draft:
    """A write that is ready for the member."""

    media_type: str
    body: Any
    result: Object  # the whole object, where `body` is only a difference
    review: Review
    as_sent: bool  # the caller's own body says the same


@dataclass(frozen=True, slots=True)
class CheckedWrite:
    member: Handler
    policy: Policy
    gates: FeatureGates
    target: Target
    can_dry_run: bool
    request: Request  # with all of its body
    info: RequestInfo
    subject: Subject
    validated: Validated

    async def run(self) -> Response | None:
        """The caller's answer, or None if the request can go on as it is."""
        is_patch = self.info.verb == "patch" and self._sent_as != APPLY_PATCH
        response = await (self._check_patch() if is_patch else self._check_object())
        if response is None and self.validated.changed:
            return await ask(self.member, rewritten(self.request, self.validated.document))
        return response

    async def _check_object(self) -> Response | None:
        needs_help = needs_workarounds(self.request, self.target)
        if (self.validated.suits_member and not needs_help) or not self._is_expected:
            return None
        draft = await self._draft(self._whole, len(self.request.body))
        if draft.as_sent and not (draft.review.findings or needs_help):
            return None
        return await self._send(draft)

    async def _check_patch(self) -> Response | None:
        patch, size = self.validated.document, len(self.request.body)
        if await compute(self.request, size, needs_object, patch, self._sent_as, self.target):
            return await patching.patch_with_retries(self._patch)
        return None

    async def _patch(self) -> tuple[Response, bool]:
        path = self.request.target.partition(b"?")[0]
        stored = await patching.read_for_patch(
            self.member, self.request, path, can_dry_run=self.can_dry_run
        )
        size = len(self.request.body) + len(dump(stored))
        with self.request.account.holding(size * PARSED_SIZE_FACTOR):
            seen, patched = await compute(self.request, size, self._apply_patch, stored)
            may_retry = patching.is_unconditional(stored, patched)
            try:
                draft = await self._draft(partial(self._difference, stored, seen, patched), size)
            except Refusal as refusal:
                if refusal.response.status != 409:
                    raise
                return refusal.response, may_retry
            return await self._send(draft), may_retry and not draft.as_sent

    async def _draft(self, make: Callable[[Target], _Draft], size: int) -> _Draft:
        draft = await compute(self.request, size, make, self.target)
        if draft.review.wrong_types:
            wrong = ", ".join(draft.review.wrong_types[: verdicts.MAX_CAUSES])
            detail = f"a value has the wrong type: {wrong}"
            raise verdicts.Refused(decoding_error(self.request, self.subject, detail))
        if draft.review.undecided:
            trial = subrequest(self.request, self.request.method, as_dry_run(self.request.target))
            answer = await self._deliver(trial, draft) if self.can_dry_run else None
            target = self.gates.learn(self.target, draft.review, answer)
            if not all(target.gates[key] for key in draft.review.undecided):
                draft = await compute(self.request, size, make, target)
        self.policy.enforce(self.subject, draft.result, draft.review.findings)
        return draft

    async def _send(self, draft: _Draft) -> Response:
        request = self.request
        if draft.as_sent and not self.validated.changed:
            response = await send_write(self.member, request, draft.body, self.target)
        else:
            accept = header(request.headers, b"accept") or JSON.encode()
            outgoing = subrequest(request, request.method, request.target, accept=accept)
            response = await self._deliver(outgoing, draft)
        subject = self.subject.named_by(draft.result)
        return self.policy.report(response, subject, draft.review.findings)

    async def _deliver(self, outgoing: Request, draft: _Draft) -> Response:
        request = with_body(outgoing, draft.media_type, draft.body)
        return await send_write(self.member, request, draft.body, self.target)

    # The pure steps.

    def _whole(self, target: Target) -> _Draft:
        written, applies = self.validated.document, self._sent_as == APPLY_PATCH
        obj = copied(written)
        notes.restore(obj, target.current)
        result = self._review(obj, target)
        if obj == written:  # it was read from the member, with its stand-ins
            result.findings = [each for each in result.findings if not each.replaced]
        return _Draft(APPLY_PATCH if applies else JSON, obj, obj, result, obj == written)

    def _apply_patch(self, stored: Object) -> tuple[Object, Object]:
        """The object as a current server would show it, before and after the patch."""
        seen, patch = copied(stored), self.validated.document
        notes.restore(seen, self.target.current)
        if self._sent_as == JSON_PATCH:
            patch = without_needless_removals(patch, seen, self.target)
        return seen, patching.apply_patch(self.request, patch, seen, self.target.current)

    def _difference(self, stored: Object, seen: Object, patched: Object, target: Target) -> _Draft:
        obj = copied(patched)
        notes.restore(obj, target.current)  # a rollback brings a template with its own stand-ins
        result = self._review(obj, target)
        before = self._review(copied(seen), target)
        removed_now = {place.path for place in before.unsupported}
        old = [each for each in before.findings if each.path not in removed_now]
        result.findings = newly_lost(result.findings, old, self.request.body)
        patch = self.validated.document
        if seen == stored and obj == patched and not self._names_lacking_field(target):
            return _Draft(self._sent_as, patch, obj, result, as_sent=True)
        difference = patching.difference(stored, seen, patched, obj)
        return _Draft(MERGE_PATCH, difference, obj, result, as_sent=False)

    def _names_lacking_field(self, target: Target) -> bool:
        """A JSON patch fails on the member if it removes a field that is not there."""
        patch = self.validated.document
        return self._sent_as == JSON_PATCH and without_needless_removals(patch, {}, target) != patch

    def _review(self, obj: Object, target: Target) -> Review:
        is_stored = stored_by(target.kind, self.info.verb, self.info.subresource)
        with callers_fault():
            result = review(obj, target, is_stored)
        result.remove_unsupported()
        return result

    @property
    def _is_expected(self) -> bool:
        """Whether the body is of the URL's kind. The member refuses any other itself."""
        document = self.validated.document
        return (
            isinstance(document, dict)
            and document.get("kind") in (None, "", self.subject.kind)
            and document.get("apiVersion") in (None, "", self.subject.api_version)
        )

    @property
    def _sent_as(self) -> str:
        return media_type(self.request.headers)
