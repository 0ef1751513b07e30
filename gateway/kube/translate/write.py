"""The one pipeline of every create, update and patch. `Write._pipeline` has the order of its steps.

The hazards:

- A caller whom the member would refuse must get that refusal, learn nothing else, and cost little.
  So its rights are confirmed before any large piece of work, and before any answer of our own.
- A write is sent again only after a refusal, which has had no effect.
- The right to patch must be enough to patch. So a patch is never sent as a PUT, and for a caller
  that may not get the object, it is read from the answer to an empty patch.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from gateway.http.failures import Cause, Failure
from gateway.http.held import HeldRequest
from gateway.http.messages import Response
from gateway.http.stream import Handler
from gateway.kube.api.lookups import LOOKUP_ERRORS
from gateway.kube.api.request_info import request_info
from gateway.kube.api.subrequests import (
    Refusal,
    as_dry_run,
    ask,
    causes_in,
    get,
    object_in,
    send,
    succeeded,
)
from gateway.kube.codec.documents import MAX_BODY_BYTES, Object
from gateway.kube.translate import bodies
from gateway.kube.translate.contention import Locks, Turn
from gateway.kube.translate.draft import Draft, resource_version
from gateway.kube.translate.glance import Body
from gateway.kube.translate.member.catalog import DRY_RUNS_FROM, Catalog
from gateway.kube.translate.member.facts import Inquirer
from gateway.kube.translate.member.prerequisites import Prerequisites
from gateway.kube.translate.objects import updates
from gateway.kube.translate.objects.refusals import WrittenObject
from gateway.kube.translate.objects.review import FieldReview
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.policy import LossPolicy
from gateway.kube.translate.rights import FREE_EFFORT, Rights
from gateway.kube.translate.rules.model import Outcome
from gateway.kube.translate.rules.place import CURRENT_MINOR
from gateway.kube.translate.send import WriteSender

T = TypeVar("T")

_EFFORT_OF_A_FINDING = 1024


@dataclass(frozen=True, slots=True)
class Writer:
    """What all writes to one member share."""

    member: Handler
    catalog: Catalog
    inquirer: Inquirer
    prerequisites: Prerequisites
    policy: LossPolicy
    locks: Locks


class Write:
    def __init__(self, writer: Writer, view: View, held: HeldRequest, target: bytes, accept: bytes):
        """`target` and `accept` are those of the request for the member."""
        self._writer, self._member, self._view, self._held = writer, writer.member, view, held
        self._request = held.request
        self._info = info = request_info(held.request)
        self._subject = WrittenObject(view.asked, view.kind.name, info.name)
        self._rights = Rights(self._member, self._request, target)
        self._turn = Turn(writer.locks, (info.resource, info.namespace, info.name))
        self._effort = 0
        self._sender = WriteSender(
            self._member, self._request, target, accept, self._rights, self._turn, self._compute
        )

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
            return await self._as_it_is()

        has_read = body.is_patch or await self._compute(body.needs_stored, self._view, found)
        stored = await self._read(body) if has_read else None
        if has_read and await self._compute(body.can_go_as_it_is, stored, self._view, found):
            return await self._as_it_is()
        while True:  # each later round starts from a new read
            glanced = None if has_read else found
            draft = await self._compute(Draft.of, body, stored, self._view, glanced)
            await self._compute(draft.validate, self._view)
            await self._to_member(draft)
            if self._can_grow:
                await self._spend_up_to(await self._compute(draft.size))
            if not has_read and self._may_depend_on_stored(draft):
                answer = await self._get()
                if not self._is_right_for(draft, answer):
                    stored, has_read = await self._stored_in(answer, body), True
                    continue
            await self._enforce_policy(draft)
            response = await self._sender.store(draft, self._view)
            if not has_read and self._could_succeed_after_a_read(body, found, response):
                has_read = True
            elif not (self._lost_a_race(draft, response) and await self._turn.may_retry()):
                return self._to_caller(draft, response)
            stored = await self._read(body)

    async def _as_it_is(self) -> Response | None:
        """A write that holds the object's turn must keep it until the member has answered."""
        return await ask(self._member, self._request) if self._turn.is_taken else None

    # Before the object is touched.

    async def _authorise(self) -> bool:
        """Read the body, if the caller may send one of that size. False: no need to read it."""
        if bodies.effort_of(self._request) > FREE_EFFORT:
            if not await self._writer.catalog.may_need_translation(self._request, self._view):
                return False
            await self._rights.confirm()
        await self._held.read_whole(MAX_BODY_BYTES)
        least = 2 * FREE_EFFORT if self._can_grow else 0
        await self._spend(max(bodies.effort_of(self._request), least))
        return True

    @property
    def _can_grow(self) -> bool:
        """Whether a conversion may make the object many times as large as the body."""
        view, is_patch = self._view, self._info.verb == "patch"
        grows = view.caller_side.can_grow or (is_patch and view.member_side.can_grow)
        return view.is_added and grows

    async def _spend_up_to(self, effort: int) -> None:
        await self._spend(max(0, effort - self._effort))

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
        try:
            return await self._compute(Body.of, self._request, self._view)
        except Failure:
            if await self._writer.catalog.may_be_old(self._request) or self._view.is_added:
                raise
            return None  # the member may know the encoding, or says better what is wrong

    async def _glance(self, body: Body) -> FieldReview | None:
        """Look up as much about the member as this body needs. None: it needs nothing.

        It is reviewed with what is known, then with the release, then with the member's fields.
        """
        catalog, request, error = self._writer.catalog, self._request, None
        self._view = view = catalog.as_known(self._view)
        found = await self._compute(body.glance, view)
        if found and not view.facts.has_release:
            with contextlib.suppress(*LOOKUP_ERRORS):
                await catalog.minor(request)
            found = await self._compute(body.glance, catalog.as_known(view))
        if found and not (view.facts.has_release and catalog.is_fresh):
            looked_up, error = await catalog.look_up(request, view)
            if looked_up is None:  # it is not Kubernetes, or does not have this kind
                return None
            self._view = view = looked_up
            found = await self._compute(body.glance, view)
        if found and error:  # the member has not told its fields
            is_old = view.facts.minor < CURRENT_MINOR
            if view.is_added or (is_old and found.may_lose):
                raise error
            if not (is_old and view.facts.has_release):
                return None
        if found:
            count = len(found.findings) + len(found.questions)
            await self._rights.confirm_for(count * _EFFORT_OF_A_FINDING)
        return found

    # Reading.

    async def _read(self, body: Body) -> Object | None:
        return await self._stored_in(await self._get(), body)

    async def _get(self) -> Response:
        response = await get(self._member, self._request, self._sender.path)
        if response.status == 403 and self._info.verb == "patch":
            can_dry_run = self._view.facts.minor >= DRY_RUNS_FROM
            target = as_dry_run(self._sender.path) if can_dry_run else self._sender.path
            response = await send(self._member, self._request, b"PATCH", target, {})
        return response

    async def _stored_in(self, response: Response, body: Body) -> Object | None:
        """None where there is no object yet, or an update has to do without."""
        if succeeded(response):
            await self._spend_up_to(len(response.body) + len(self._request.body))
            return object_in(response)
        creates = body.is_apply and response.status == 404 and not self._info.subresource
        if self._info.verb == "update" or creates:
            return None
        raise Refusal(response)

    def _may_depend_on_stored(self, draft: Draft) -> bool:
        """What is stored already is no reason to refuse an update, or to spell it anew."""
        return self._info.verb != "create" and (
            updates.may_be_spelled_otherwise(draft.obj) or self._may_be_tolerated(draft)
        )

    def _may_be_tolerated(self, draft: Draft) -> bool:
        findings = draft.review.findings
        is_about_values = any(each.is_about_value for each in findings)
        may_be_in_use = any(each.gate and ".template." not in each.pattern for each in findings)
        is_refused = bool(self._writer.policy.refusing(draft.obj, findings))
        return is_about_values or may_be_in_use or is_refused

    def _is_right_for(self, draft: Draft, answer: Response) -> bool:
        """Whether an update that was translated without the stored object is right for it."""
        if not succeeded(answer) or self._info.verb != "update" or self._may_be_tolerated(draft):
            return False
        return updates.is_spelled_as_in(draft.obj, answer.body)

    def _could_succeed_after_a_read(self, body: Body, found: FieldReview, answer: Response) -> bool:
        is_refused_change = answer.status == 422 and body.verb != "create"
        return is_refused_change and body.may_overcome_refusal(self._view, found)

    # Translating.

    async def _to_member(self, draft: Draft) -> None:
        """The rules are pure, so they return their questions, and run again with the answers."""
        while True:
            await self._compute(draft.to_member, self._view)
            if not draft.review.questions:
                return
            answers = dict(self._view.facts.answers)
            for question in draft.review.questions:
                answers[question] = await self._writer.inquirer.answer(
                    question, self._view, self._request, partial(self._dry_run, draft)
                )
            self._view = replace(self._view, facts=replace(self._view.facts, answers=answers))

    async def _dry_run(self, draft: Draft) -> Response:
        method = b"POST" if self._info.verb == "create" else b"PATCH"
        target = as_dry_run(self._sender.path)
        return await send(self._member, self._request, method, target, draft.obj)

    async def _enforce_policy(self, draft: Draft) -> None:
        """Refuse the write, or else make its prerequisites. Lacking one is a reason to refuse."""
        policy, findings = self._writer.policy, draft.review.findings
        policy.enforce(self._subject, draft.obj, findings)
        commands: dict[object, str] = {}
        for finding in findings:
            if not finding.prerequisite:
                continue
            needed, consequence = finding.prerequisite
            if needed not in commands:
                await self._rights.confirm()
                commands[needed] = await self._writer.prerequisites.ensure(
                    needed, self._view, self._request, is_dry_run="dryRun" in draft.body.query
                )
            if command := commands[needed]:
                finding.outcome = Outcome.UNSAFE
                finding.detail = f"{consequence}; an administrator can run `{command}`"
        if any(commands.values()):
            policy.enforce(self._subject, draft.obj, findings)

    async def _compute(self, step: Callable[..., T], *args: Any) -> T:
        with bodies.callers_fault():
            return await bodies.compute(self._request, self._effort, step, *args)

    # Afterwards.

    def _lost_a_race(self, draft: Draft, response: Response) -> bool:
        """Whether a 409 is due to a condition that we added, and not to one of the caller's."""
        if response.status != 409 or causes_in(response):
            return False
        if draft.stored is None:
            return draft.applied is not None and not resource_version(draft.written)
        if self._info.verb == "update":
            return not resource_version(draft.body.document)
        return resource_version(draft.written) in (None, "", resource_version(draft.stored))

    def _to_caller(self, draft: Draft, response: Response) -> Response:
        subject, findings = self._subject.named_by(draft.obj), draft.review.findings
        response = self._writer.policy.report(response, subject, findings)
        return replace(response, headers=[*draft.warnings, *response.headers])


def _is_own_verdict(error: Refusal | Failure) -> bool:
    """As opposed to a member that cannot be reached, or that has refused the credential."""
    if isinstance(error, Refusal):
        return error.response.status != 401
    return error.cause is Cause.TRANSLATE
