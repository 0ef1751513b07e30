"""Creating, replacing and patching an object in a version that the member lacks.

The hazards, besides those of `patching`:

- A member silently drops a field whose feature gate is off, although its schema has that
  field. Only a dry run tells.
- A member ignores the status in a write to the object, and the spec in a write to /status, but it
  takes annotations from both. Carried fields must follow the part that it takes.
- The member sets the defaults of its own version, so those of the caller's are set here first.
- managedFields do not convert back exactly, so an update leaves them out unless it changes them.
"""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request, Response
from gateway.http.negotiation import media_type
from gateway.http.stream import Handler
from gateway.kube.api.request_info import RequestInfo
from gateway.kube.api.subrequests import (
    Refusal,
    as_dry_run,
    ask,
    subrequest,
    succeeded,
    with_body,
)
from gateway.kube.codec.documents import (
    Object,
    as_object,
    child,
    dump,
    names_in_use,
)
from gateway.kube.codec.media_types import APPLY_PATCH, JSON, MERGE_PATCH
from gateway.kube.schema import current
from gateway.kube.schema.model import Schema
from gateway.kube.translate import patching, verdicts
from gateway.kube.translate.bodies import (
    PARSED_SIZE_FACTOR,
    callers_fault,
    compute,
    memory_for,
    read_body,
)
from gateway.kube.translate.checks.apply import send_write
from gateway.kube.translate.feature_gates import FeatureGates
from gateway.kube.translate.fields.findings import Finding, Outcome, newly_lost
from gateway.kube.translate.fields.review import Review, Target
from gateway.kube.translate.versions import defaults, scale, translated_fields
from gateway.kube.translate.versions.carry import ENVELOPE
from gateway.kube.translate.versions.translation import Translation

T = TypeVar("T")


async def write_scale(
    member: Handler, request: Request, outgoing: Request, translation: Translation
) -> Response:
    async with memory_for(request):
        document = await compute(request, len(request.body), read_body, request, "Scale")
        if isinstance(document, dict):
            scale.for_member(document, translation.asked)
        sent_as = media_type(request.headers) if request.method == b"PATCH" else JSON
        return await ask(member, with_body(outgoing, sent_as, document))


@dataclass(frozen=True, slots=True)
class _Draft:
    """A write that is ready for the member."""

    media_type: str
    body: Object
    result: Object  # the whole object, where `body` is only a difference
    review: Review


_MakeDraft = Callable[[Schema, Target | None], _Draft]


@dataclass(frozen=True)
class Write:
    policy: verdicts.Policy
    member: Handler
    translation: Translation
    schema: Schema
    can_dry_run: bool
    gates: FeatureGates
    target: Target | None  # under `emulate`, where the field rules apply
    request: Request  # the caller's, with all of its body
    info: RequestInfo
    outgoing: Request  # the same for the member, with no body yet

    async def run(self) -> Response:
        async with memory_for(self.request):
            kind = self.translation.kind.name
            document = await self._compute({}, read_body, self.request, kind)
            applies = media_type(self.request.headers) == APPLY_PATCH
            if self.info.verb == "patch" and not applies:
                return await patching.patch_with_retries(partial(self._patch, document))
            with callers_fault():
                written = as_object(document)
            return await (self._server_side_apply if applies else self._create_or_update)(written)

    async def _create_or_update(self, written: Object) -> Response:
        seen = await self._read_for_update(written) if self.info.verb == "update" else {}
        version = self.translation.caller_side
        written = await self._compute({}, defaults.with_defaults, version, written, seen or {})
        return await self._send(partial(self._whole, written, seen, JSON), seen or {})

    async def _server_side_apply(self, applied: Object) -> Response:
        version = self.translation.caller_side
        if version.fill_on_write:
            live = await self._read_for_apply()
            manager = self.info.query.get("fieldManager", "")
            applied = await self._compute(
                {}, defaults.apply_with_defaults, version, applied, live, manager
            )
        return await self._send(partial(self._whole, applied, {}, APPLY_PATCH), {})

    async def _patch(self, patch: Any) -> tuple[Response, bool]:
        stored = await self._read_for_patch()
        with self.request.account.holding(len(dump(stored)) * PARSED_SIZE_FACTOR):
            seen = await self._compute(stored, self._as_seen, stored)
            patched = await self._compute(stored, self._patched, patch, seen)
            try:
                response = await self._send(
                    partial(self._difference, stored, seen, patched), stored
                )
            except Refusal as refusal:
                response = refusal.response
        return response, patching.is_unconditional(stored, patched)

    async def _send(self, make_draft: _MakeDraft, stored: Object) -> Response:
        draft = await self._compute(stored, make_draft, self.schema, self.target)
        if self._gated_in(draft.result) or draft.review.undecided:
            schema, target = await self._without_switched_off(draft)
            draft = await self._compute(stored, make_draft, schema, target)
        subject, findings = self._subject.named_by(draft.result), draft.review.findings
        self.policy.enforce(subject, draft.result, findings)
        return self.policy.report(await self._deliver(self.outgoing, draft), subject, findings)

    async def _deliver(self, outgoing: Request, draft: _Draft) -> Response:
        request = with_body(outgoing, draft.media_type, draft.body)
        if self.target is None:
            return await ask(self.member, request)
        return await send_write(self.member, request, draft.body, self.target)

    async def _compute(self, stored: Object, function: Callable[..., T], *args: Any) -> T:
        """Run a pure step that works on the request's body and on `stored`."""
        size = len(self.request.body) + len(dump(stored))
        return await compute(self.request, size, function, *args)

    async def _without_switched_off(self, draft: _Draft) -> tuple[Schema, Target | None]:
        """What the member has, less the draft's fields that a dry run shows it to drop."""
        trial = subrequest(self.request, self.outgoing.method, as_dry_run(self.outgoing.target))
        answer = await self._deliver(trial, draft) if self.can_dry_run else None
        schema = self.schema
        if answer and succeeded(answer):
            dropped = self._gated_in(draft.result) - self._gated_in(patching.object_in(answer))
            schema = schema.without(dropped)
        elif answer and answer.status not in (400, 422):
            # Those two mean that a webhook takes no dry runs, or that the write will fail too.
            raise Refusal(answer)
        if self.target is None:
            return schema, None
        return schema, self.gates.learn(self.target, draft.review, answer)

    async def _read_for_patch(self) -> Object:
        return await patching.read_for_patch(
            self.member, self.request, self._path, can_dry_run=self.can_dry_run
        )

    async def _read_for_apply(self) -> Object:
        """The object as the caller sees it. Empty if there is none, as an apply may create it."""
        try:
            stored = await self._read_for_patch()
        except Refusal as refusal:
            if refusal.response.status != 404:
                raise
            return {}
        return await self._compute(stored, self._as_seen, stored)

    async def _read_for_update(self, written: Object) -> Object | None:
        """The object being replaced, where that matters and the caller may read it."""
        spec = child(written, "spec")
        omits_immutable = any(not spec.get(name) for name in self.translation.caller_side.immutable)
        if not (self.info.subresource or patching.managed_fields(written) or omits_immutable):
            return None
        response = await ask(self.member, subrequest(self.request, b"GET", self._path))
        if not succeeded(response):
            return None
        stored = patching.object_in(response)
        return await self._compute(stored, self._as_seen, stored)

    # The pure steps.

    def _patched(self, patch: Any, seen: Object) -> Object:
        version = self.translation.caller_side
        schema = current.schema(self.translation.asked, self.translation.kind.name) or self.schema
        patched = patching.apply_patch(self.request, patch, seen, schema, version.replaced)
        return defaults.with_defaults(version, patched, seen)

    def _whole(
        self,
        written: Object,
        seen: Object | None,
        sent_as: str,
        schema: Schema,
        target: Target | None,
    ) -> _Draft:
        result, review = self._for_member(written, seen, schema, target)
        if seen and patching.managed_fields(written) == patching.managed_fields(seen):
            child(result, "metadata").pop("managedFields", None)
        return _Draft(sent_as, result, result, review)

    def _difference(
        self, stored: Object, seen: Object, patched: Object, schema: Schema, target: Target | None
    ) -> _Draft:
        result, review = self._for_member(patched, seen, schema, target)
        old = self._reviewed(seen, schema, target)[1].findings
        review.findings = newly_lost(review.findings, old, self.request.body)
        difference = patching.difference(stored, seen, patched, result)
        return _Draft(MERGE_PATCH, difference, result, review)

    def _for_member(
        self, written: Object, seen: Object | None, schema: Schema, target: Target | None
    ) -> tuple[Object, Review]:
        """`seen` supplies the part of the object that this write cannot change, where known."""
        asked = self.translation.asked
        if written.get("apiVersion") not in (None, "", asked):
            raise Failure(
                f"the body's apiVersion must be {asked}, as in the URL", 400, cause=Cause.TRANSLATE
            )
        taken = {name: value for name, value in written.items() if self._can_change(name)}
        if problems := self.translation.problems(taken):
            causes = [(problem.field, problem.detail) for problem in problems]
            raise Refusal(verdicts.invalid(self._subject.named_by(written), causes))
        rest = written if seen is None else seen
        kept = {name: value for name, value in rest.items() if not self._can_change(name)}
        return self._reviewed({**kept, **taken}, schema, target)

    def _reviewed(
        self, obj: Object, schema: Schema, target: Target | None
    ) -> tuple[Object, Review]:
        subresource = self.info.subresource
        result, review = translated_fields.for_member(
            self.translation, obj, schema, target, subresource
        )
        if target and not subresource:
            review.findings += [
                Finding(each.field, each.field, None, Outcome.ADAPTED, each.warning)
                for each in self.translation.workarounds_in(result)
                if each.warning
            ]
        return result, review

    def _gated_in(self, obj: Object) -> Counter[str]:
        gated = self.translation.member_side.gated
        content = {name: value for name, value in obj.items() if name not in ENVELOPE}
        return Counter(name for name in names_in_use(content) if name in gated)

    def _can_change(self, name: str) -> bool:
        return name in ENVELOPE or (name == "status") == bool(self.info.subresource)

    def _as_seen(self, stored: Object) -> Object:
        seen = deepcopy(stored)
        self.translation.for_caller(seen)
        return seen

    @property
    def _subject(self) -> verdicts.Subject:
        return verdicts.Subject(self.translation.asked, self.translation.kind.name, self.info.name)

    @property
    def _path(self) -> bytes:
        return self.outgoing.target.partition(b"?")[0]
