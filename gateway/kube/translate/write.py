"""The one pipeline of every create, update and patch. `Write._pipeline` has the order of its steps.

The hazards:

- A caller whom the member would refuse must get that refusal, learn nothing else, and cost little.
  So its rights are confirmed before any large piece of work, and before any answer of our own.
- A write is sent again only after a 409 or a 422, which have had no effect.
- The right to patch must be enough to patch. So a patch is never sent as a PUT, and for a caller
  that may not get the object, it is read from the answer to an empty patch.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlencode

from gateway.http.failures import Cause, Failure
from gateway.http.held import HeldRequest
from gateway.http.messages import Response, without
from gateway.http.negotiation import media_type
from gateway.http.stream import Handler
from gateway.kube.api.request_info import request_info
from gateway.kube.api.subrequests import (
    Refusal,
    as_dry_run,
    ask,
    causes_in,
    object_in,
    subrequest,
    succeeded,
    with_body,
    with_new_body,
)
from gateway.kube.codec.documents import MAX_BODY_BYTES, Object, child, dump
from gateway.kube.codec.media_types import APPLY_PATCH, JSON, MERGE_PATCH
from gateway.kube.codec.patches import merge_patch
from gateway.kube.translate import bodies
from gateway.kube.translate.contention import Locks, Turn
from gateway.kube.translate.draft import Body, Draft, difference, resource_version
from gateway.kube.translate.member.catalog import DRY_RUNS_FROM, Catalog
from gateway.kube.translate.member.feature_gates import FeatureGates
from gateway.kube.translate.objects import updates
from gateway.kube.translate.objects.refusals import WrittenObject, invalid
from gateway.kube.translate.objects.review import GateQuestion, Review
from gateway.kube.translate.objects.validation import Validation
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.policy import LossPolicy
from gateway.kube.translate.quirks import apply, cel
from gateway.kube.translate.quirks.apply import owners
from gateway.kube.translate.rights import FREE_EFFORT, Rights
from gateway.kube.translate.rules.place import CURRENT_MINOR

T = TypeVar("T")

_EFFORT_OF_A_FINDING = 1024


@dataclass(frozen=True, slots=True)
class Writer:
    """What all writes to one member share."""

    member: Handler
    catalog: Catalog
    gates: FeatureGates
    policy: LossPolicy
    locks: Locks


class Write:
    def __init__(self, writer: Writer, view: View, held: HeldRequest, target: bytes, accept: bytes):
        """`target` and `accept` are those of the request for the member."""
        self._writer, self._member, self._view, self._held = writer, writer.member, view, held
        self._request, self._target, self._accept = held.request, target, accept
        self._info = info = request_info(held.request)
        self._subject = WrittenObject(view.asked, view.kind.name, info.name)
        self._rights = Rights(self._member, self._request, target)
        self._turn = Turn(writer.locks, (info.resource, info.namespace, info.name))
        self._effort = 0

    async def run(self) -> Response | None:
        """The caller's answer, or None if the request can go on byte for byte."""
        try:
            async with self._turn:
                return await self._pipeline()
        except (Refusal, Failure) as error:
            if _is_own_verdict(error):
                await self._rights.confirm()
            raise

    async def _pipeline(self) -> Response | None:
        if not await self._authorise():
            return None
        body = await self._decode()
        found = body and await self._glance(body)
        await self._turn.take_if_contended()
        if not (body and found):
            return await ask(self._member, self._request) if self._turn.is_taken else None

        reads = await self._compute(body.needs_stored, self._view, found)
        while True:
            stored = await self._read(body) if reads else None
            draft = await self._compute(partial(body.applied_to, merges=reads), stored, self._view)
            await self._compute(body.validate, draft, self._view)
            await self._to_member(body, draft)
            if not reads and self._should_have_read(draft):
                reads = True
                continue
            self._writer.policy.enforce(self._subject, draft.obj, draft.review.findings)
            response = await self._send(body, draft)
            if response.status == 422 and not reads and self._may_read(body, found):
                reads = True
            elif not (
                self._lost_a_race(body, draft, response) and await self._turn.wait_after_conflict()
            ):
                return await self._to_caller(draft, response)

    # Before the object is touched.

    async def _authorise(self) -> bool:
        """Read the body, if the caller may send one of that size. False: no need to read it."""
        if bodies.effort_of(self._request) > FREE_EFFORT:
            if not await self._writer.catalog.may_need_translation(self._request, self._view):
                return False
            await self._rights.confirm()
        await self._held.read_whole(MAX_BODY_BYTES)
        await self._spend(bodies.effort_of(self._request))
        return True

    async def _spend(self, effort: int) -> None:
        """Charge this much more work to the budget, until the write ends."""
        is_first, self._effort = not self._effort, self._effort + effort
        await self._rights.confirm_for(self._effort)
        size, account = effort * bodies.PARSED_SIZE_FACTOR, self._request.account
        if is_first:
            await self._turn.enter_async_context(account.reserve(size))
        else:  # two reservations could wait for each other
            self._turn.enter_context(account.holding(size))

    async def _decode(self) -> Body | None:
        request, view, info = self._request, self._view, self._info
        try:
            document = await self._compute(bodies.decode, request, view.kind.name, view.asked)
        except Failure:
            if await self._writer.catalog.may_be_old(request) or view.is_added:
                raise
            return None  # the member may know the encoding, or says better what is wrong
        kind = document.get("kind") if isinstance(document, dict) else None
        is_patch = info.verb == "patch"
        if not (view.is_added or is_patch) and kind not in (None, "", view.kind.name):
            return None  # the member refuses it
        query, sent_as = info.query, media_type(request.headers) or JSON
        if sent_as == APPLY_PATCH and not query.get("fieldManager"):
            options = WrittenObject("meta.k8s.io/v1", "PatchOptions")
            required = ("fieldManager", "Required value: is required for apply patch")
            raise Refusal(invalid(options, [required]))
        mode = query.get("fieldValidation", "")
        validation = Validation(self._subject, info.verb, mode, sent_as, request.body)
        return Body(document, validation, query, info.subresource in ("status", "approval"))

    async def _glance(self, body: Body) -> Review | None:
        """Look up as much about the member as this body needs. None: it needs nothing."""
        catalog, request = self._writer.catalog, self._request
        self._view = catalog.as_known(self._view)
        found = await self._compute(body.glance, self._view)
        if found and not catalog.is_fresh:
            view, error = await catalog.looked_up(request, self._view)
            if view is None:  # it is not Kubernetes, or does not have this kind
                return None
            self._view, found = view, await self._compute(body.glance, view)
            if found and error and (view.is_added or view.facts.minor < CURRENT_MINOR):
                if found.may_lose or view.is_added:
                    raise error
                return found if view.facts.has_release else None
            return None if error else await self._charged(found)
        return await self._charged(found)

    async def _charged(self, found: Review | None) -> Review | None:
        if found:
            await self._rights.confirm_for(len(found.findings) * _EFFORT_OF_A_FINDING)
        return found

    # Reading.

    async def _read(self, body: Body) -> Object | None:
        """None where there is no object yet, or an update has to do without."""
        response = await ask(self._member, subrequest(self._request, b"GET", self._path))
        if response.status == 403 and self._info.verb == "patch":
            can_dry_run = self._view.facts.minor >= DRY_RUNS_FROM
            target = as_dry_run(self._path) if can_dry_run else self._path
            response = await self._ask(b"PATCH", target, MERGE_PATCH, {})
        if succeeded(response):
            size = len(response.body)
            await self._spend(max(0, size + len(self._request.body) - self._effort))
            return object_in(response)
        creates = body.is_apply and response.status == 404 and not self._info.subresource
        if self._info.verb == "update" or creates:
            return None
        raise Refusal(response)

    def _should_have_read(self, draft: Draft) -> bool:
        """What is stored already is no reason to refuse an update, or to spell it anew."""
        findings = draft.review.findings
        return self._info.verb != "create" and bool(
            updates.may_be_spelled_otherwise(draft.obj)
            or any(each.is_about_value for each in findings)
            or self._writer.policy.refusing(draft.obj, findings)
        )

    def _may_read(self, body: Body, found: Review) -> bool:
        return self._info.verb != "create" and body.may_depend_on_refusal(self._view, found)

    # Translating.

    async def _to_member(self, body: Body, draft: Draft) -> None:
        """The rules are pure, so they return their questions, and run again with the answers."""
        while True:
            await self._compute(body.to_member, draft, self._view)
            if not draft.review.questions:
                return
            answers = dict(self._view.facts.answers)
            for question in draft.review.questions:
                assert isinstance(question, GateQuestion)
                answers[question] = await self._writer.gates.keeps(
                    question, self._view, self._request, partial(self._try, draft)
                )
            self._view = replace(self._view, facts=replace(self._view.facts, answers=answers))

    async def _try(self, draft: Draft) -> Response:
        """A dry run of the caller's own write."""
        if self._info.verb == "create":
            return await self._ask(b"POST", as_dry_run(self._path), JSON, draft.obj)
        return await self._ask(b"PATCH", as_dry_run(self._path), MERGE_PATCH, draft.obj)

    async def _compute(self, step: Callable[..., T], *args: Any) -> T:
        with bodies.callers_fault():
            return await bodies.compute(self._request, self._effort, step, *args)

    # Sending.

    async def _send(self, body: Body, draft: Draft) -> Response:
        response = await self._deliver(body, draft)
        may_be_cel = response.status == 422 and cel.may_be_refused(self._view, self._request.body)
        if may_be_cel and (gone := cel.remove_refused(self._view, draft.obj, causes_in(response))):
            draft.review.findings += gone
            response = await self._deliver(body, draft)
        return response

    async def _deliver(self, body: Body, draft: Draft) -> Response:
        sent_as, document = await self._compute(body.for_member, draft, self._view)
        if draft.applied and sent_as != APPLY_PATCH:
            return await self._write_applied(body, draft, draft.applied)
        if document is body.document and not self._view.is_added:
            draft.warnings *= self._view.facts.minor < 25  # later ones give them too
            headers = without(self._request.headers, b"accept-encoding")
            response = await ask(self._member, replace(self._request, headers=headers))
        else:
            method = self._request.method
            response = await self._ask(method, self._target, sent_as, document, self._accept)
        if draft.applied and not draft.applied.conflicts and apply.is_false_conflict(response):
            return await self._write_applied(body, draft, draft.applied)
        return response

    async def _write_applied(self, body: Body, draft: Draft, applied: apply.Apply) -> Response:
        """Store what the gateway has made of an apply, and then who owns it."""
        if applied.conflicts:
            raise Refusal(applied.conflict())
        query = {name: value for name, value in body.query.items() if name != "force"}
        query["fieldManager"] = owners.writing_for(applied.owners.manager)
        parameters = b"?" + urlencode(query).encode()
        if draft.stored is None:
            await self._rights.confirm()  # an apply needs the right to patch, also to create
            collection = self._path.rstrip(b"/").rpartition(b"/")[0]
            metadata = {"name": self._info.name, **child(draft.obj, "metadata")}
            if metadata["name"] != self._info.name:
                raise Failure("the name in the body is not the URL's", 400, cause=Cause.TRANSLATE)
            obj = draft.obj | {"metadata": metadata}
            response = await self._ask(b"POST", collection + parameters, JSON, obj)
        else:
            patch = difference(draft.stored, draft.obj)
            response = await self._ask(b"PATCH", self._path + parameters, MERGE_PATCH, patch)
        if not succeeded(response):
            return response
        written = await self._record_owners(object_in(response), applied, parameters, body)
        return with_new_body(response, dump(written) + b"\n")

    async def _record_owners(
        self, written: Object, applied: apply.Apply, parameters: bytes, body: Body
    ) -> Object:
        """The apply has succeeded, so a failure here is not the caller's."""
        record = partial(applied.recording, to_status=body.to_status)
        while metadata := await self._compute(record, written):
            patch = {"metadata": metadata | {"resourceVersion": resource_version(written)}}
            if "dryRun" in body.query:
                return dict(merge_patch(written, patch))
            response = await self._ask(b"PATCH", self._path + parameters, MERGE_PATCH, patch)
            if response.status != 409 or not await self._turn.wait_after_conflict():
                return object_in(response) if succeeded(response) else written
            response = await self._ask(b"PATCH", self._path + parameters, MERGE_PATCH, {})
            if not succeeded(response):
                break
            written = object_in(response)
        return written

    def _lost_a_race(self, body: Body, draft: Draft, response: Response) -> bool:
        """Whether a 409 is due to a condition that we added, and not to one of the caller's."""
        if response.status != 409 or causes_in(response):
            return False
        if draft.stored is None:
            return draft.applied is not None and not resource_version(draft.written)
        if self._info.verb == "update":
            return not resource_version(body.document)
        return resource_version(draft.written) in (None, "", resource_version(draft.stored))

    async def _to_caller(self, draft: Draft, response: Response) -> Response:
        subject, findings = self._subject.named_by(draft.obj), draft.review.findings
        response = self._writer.policy.report(response, subject, findings)
        return replace(response, headers=[*draft.warnings, *response.headers])

    async def _ask(
        self, method: bytes, target: bytes, sent_as: str, document: Any, accept: bytes = b""
    ) -> Response:
        request = subrequest(self._request, method, target, accept=accept or JSON.encode())
        return await ask(self._member, with_body(request, sent_as, document))

    @property
    def _path(self) -> bytes:
        return self._target.partition(b"?")[0]


def _is_own_verdict(error: Refusal | Failure) -> bool:
    """As opposed to a member that cannot be reached, or that has refused the credential."""
    if isinstance(error, Refusal):
        return error.response.status != 401
    return error.cause is Cause.TRANSLATE
