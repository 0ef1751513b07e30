"""Sending a translated write to the member. Only a refusal that had no effect allows another."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from urllib.parse import urlencode

from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request, Response, without
from gateway.http.stream import Handler
from gateway.kube.api.paths import without_query
from gateway.kube.api.request_info import request_info
from gateway.kube.api.subrequests import (
    Refusal,
    ask,
    causes_in,
    object_in,
    send,
    subrequest,
    succeeded,
    with_body,
    with_new_body,
)
from gateway.kube.codec.documents import Object, child, dump
from gateway.kube.codec.media_types import APPLY_PATCH
from gateway.kube.codec.patches import merge_patch
from gateway.kube.translate.contention import Turn
from gateway.kube.translate.draft import Draft, difference, resource_version
from gateway.kube.translate.glance import Body
from gateway.kube.translate.member.prerequisites import CLASS_IS_MISSING
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.quirks import apply, cel
from gateway.kube.translate.quirks.apply import owners
from gateway.kube.translate.rights import Rights

WARNS_FROM = 25  # the minor release that warns of unknown and repeated keys, unless its gate is off

_TRIES_FOR_A_NEW_CLASS = 20


@dataclass(frozen=True, slots=True)
class WriteSender:
    member: Handler
    request: Request  # the caller's
    target: bytes  # for the member, as is `accept`
    accept: bytes
    rights: Rights
    turn: Turn
    compute: Callable[..., Awaitable[Any]]  # runs a pure step

    async def store(self, draft: Draft, view: View) -> Response:
        response = await self._deliver(draft, view)
        may_be_cel = response.status == 422 and cel.may_be_refused(view, self.request.body)
        if may_be_cel and (gone := cel.remove_refused(view, draft.obj, causes_in(response))):
            draft.review.findings += gone
            response = await self._deliver(draft, view)
        if any(f.prerequisite for f in draft.review.findings) and view.kind.name == "Pod":
            response = await self._await_class(draft, view, response)
        return response

    async def _await_class(self, draft: Draft, view: View, response: Response) -> Response:
        """Admission learns of a new PriorityClass a moment later, and on a dry run never."""
        for _ in range(_TRIES_FOR_A_NEW_CLASS):
            if response.status != 403 or CLASS_IS_MISSING not in response.body:
                break
            if "dryRun" in draft.body.query:
                child(draft.obj, "spec").update(priorityClassName=None, priority=None)
            else:
                await asyncio.sleep(0.05)
            response = await self._deliver(draft, view)
        return response

    async def _deliver(self, draft: Draft, view: View) -> Response:
        sent_as, document = await self.compute(draft.to_send, view)
        if draft.applied and sent_as != APPLY_PATCH:
            return await self._write_applied(draft, draft.applied)
        if document is draft.body.document and not view.is_added:
            if view.facts.minor >= WARNS_FROM:
                draft.warnings = []  # it gets the caller's own bytes, and says the same
            headers = without(self.request.headers, b"accept-encoding")
            response = await ask(self.member, replace(self.request, headers=headers))
        else:
            request = subrequest(self.request, self.request.method, self.target, accept=self.accept)
            response = await ask(self.member, with_body(request, sent_as, document))
        if draft.applied and not draft.applied.conflicts and apply.is_false_conflict(response):
            return await self._write_applied(draft, draft.applied)
        return response

    async def _write_applied(self, draft: Draft, applied: apply.Apply) -> Response:
        """Store what the gateway has made of an apply, and then who owns it."""
        if applied.conflicts:
            raise Refusal(applied.conflict())
        query = {name: value for name, value in draft.body.query.items() if name != "force"}
        query["fieldManager"] = owners.writing_for(applied.owners.manager)
        parameters = b"?" + urlencode(query).encode()
        if draft.stored is None:
            await self.rights.confirm()  # an apply needs the right to patch, also to create
            collection = self.path.rstrip(b"/").rpartition(b"/")[0]
            metadata = {"name": request_info(self.request).name, **child(draft.obj, "metadata")}
            if metadata["name"] != request_info(self.request).name:
                raise Failure("the name in the body is not the URL's", 400, cause=Cause.TRANSLATE)
            obj = draft.obj | {"metadata": metadata}
            response = await send(self.member, self.request, b"POST", collection + parameters, obj)
        else:
            response = await self._patch(parameters, difference(draft.stored, draft.obj))
        if not succeeded(response):
            return response
        written = await self._record_owners(object_in(response), applied, parameters, draft.body)
        return with_new_body(response, dump(written) + b"\n")

    async def _record_owners(
        self, written: Object, applied: apply.Apply, parameters: bytes, body: Body
    ) -> Object:
        """The apply has succeeded, so a failure here is not the caller's."""
        record = partial(applied.recording, to_status=body.to_status)
        while metadata := await self.compute(record, written):
            patch = {"metadata": metadata | {"resourceVersion": resource_version(written)}}
            if "dryRun" in body.query:
                return dict(merge_patch(written, patch))
            response = await self._patch(parameters, patch)
            if response.status != 409 or not await self.turn.may_retry():
                return object_in(response) if succeeded(response) else written
            response = await self._patch(parameters, {})
            if not succeeded(response):
                break
            written = object_in(response)
        return written

    async def _patch(self, parameters: bytes, patch: Object) -> Response:
        return await send(self.member, self.request, b"PATCH", self.path + parameters, patch)

    @property
    def path(self) -> bytes:
        return without_query(self.target)
