"""Creating, replacing and patching an object in a version that the member lacks.

The hazards:

- A patch cannot be converted alone: what it means depends on the object. So it is applied here, to
  the object as the caller sees it, and the difference goes to the member as a merge patch that
  names the resourceVersion read. If somebody wrote in between, we start over.
- The right to patch must be enough to patch. So the write is never a PUT, and for a caller that may
  not get the object, we read it from the answer to an empty patch.
- A member drops without a word a field whose feature gate is off, although its schema has that
  field. Only a dry run tells.
- A member ignores the status in a write to the object, and the spec in a write to /status, but it
  takes annotations from both. Carried fields must follow the part that it takes.
- managedFields do not convert back exactly. Unless the caller changed them they are left out, and
  the member keeps its own.
"""

import asyncio
import random
from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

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
    bounded,
    child,
    dump,
    ensure,
    load,
    names_in_use,
)
from gateway.kube.codec.encodings import APPLY_PATCH, JSON, JSON_PATCH, MERGE_PATCH
from gateway.kube.codec.patches import json_patch, merge_patch, merge_patch_between
from gateway.kube.schema.member import Schema
from gateway.kube.schema.strategic import strategic_patch
from gateway.kube.translate import verdicts
from gateway.kube.translate.bodies import callers_fault, read_body
from gateway.kube.translate.carry import ENVELOPE
from gateway.kube.translate.translation import Loss, Translation

MAX_PATCH_ATTEMPTS = 20
BACKOFF_SECONDS = 0.02  # times the number of attempts so far, at most


@dataclass(frozen=True, slots=True)
class _Draft:
    """A write that is ready for the member."""

    media_type: str
    body: Object
    result: Object  # the whole object, where `body` is only a difference
    losses: list[Loss]


@dataclass(frozen=True)
class Write:
    cluster: str
    member: Handler
    translation: Translation
    schema: Schema
    can_dry_run: bool
    reject_lossy: bool
    request: Request  # the caller's, with all of its body
    info: RequestInfo
    outgoing: Request  # the same for the member, with no body yet

    async def run(self) -> Response:
        # A large body takes a while, so the pure steps run beside the event loop.
        document = await asyncio.to_thread(read_body, self.request, self.translation.kind.name)
        applies = media_type(self.request.headers) == APPLY_PATCH
        if self.info.verb == "patch" and not applies:
            return await self._patch(document)
        with callers_fault():
            written = as_object(document)
        seen = await self._read_for_update(written) if self.info.verb == "update" else {}
        return await self._send(
            partial(self._whole, written, seen, APPLY_PATCH if applies else JSON)
        )

    async def _patch(self, patch: Any) -> Response:
        for attempt in range(MAX_PATCH_ATTEMPTS):
            await asyncio.sleep(random.uniform(0, attempt * BACKOFF_SECONDS))
            stored = await self._read_for_patch()
            seen = self._as_seen(stored)
            patched = await asyncio.to_thread(self._apply, patch, seen)
            try:
                response = await self._send(partial(self._difference, stored, seen, patched))
            except Refusal as refusal:
                response = refusal.response
            callers_own_condition = _version(patched) not in (None, _version(stored))
            if response.status != 409 or callers_own_condition:
                break
        return response

    async def _send(self, make_draft: Callable[[Schema], _Draft]) -> Response:
        draft = await asyncio.to_thread(make_draft, self.schema)
        if switched_off := await self._switched_off(draft):
            draft = await asyncio.to_thread(make_draft, self.schema.without(switched_off))
        problems = verdicts.refused(draft.losses, self.cluster, reject_lossy=self.reject_lossy)
        if problems:
            raise verdicts.Invalid(self.translation, self._name(draft.result), problems)
        response = await ask(self.member, with_body(self.outgoing, draft.media_type, draft.body))
        if not succeeded(response) and response.status != 422:
            return response
        warnings = verdicts.warnings(draft.losses, self.cluster, stored=succeeded(response))
        return replace(response, headers=[*response.headers, *warnings])

    async def _switched_off(self, draft: _Draft) -> set[str]:
        """The names of the draft's fields that the member would drop."""
        sent = self._gated_in(draft.result)
        if not sent or not self.can_dry_run:
            return set()
        trial = subrequest(self.request, self.outgoing.method, as_dry_run(self.outgoing.target))
        response = await ask(self.member, with_body(trial, draft.media_type, draft.body))
        if succeeded(response):
            return set(sent - self._gated_in(_object_in(response)))
        if response.status in (400, 422):
            return set()  # a webhook takes no dry runs, or the write will fail in the same way
        raise Refusal(response)

    async def _get(self) -> Response:
        return await ask(self.member, subrequest(self.request, b"GET", self._path))

    async def _read_for_patch(self) -> Object:
        response = await self._get()
        if response.status == 403:
            target = as_dry_run(self._path) if self.can_dry_run else self._path
            empty_patch = with_body(subrequest(self.request, b"PATCH", target), MERGE_PATCH, {})
            response = await ask(self.member, empty_patch)
        if not succeeded(response):
            raise Refusal(response)
        return _object_in(response)

    async def _read_for_update(self, written: Object) -> Object | None:
        """The object being replaced, where that matters and the caller may read it."""
        matters = self.info.subresource or _owners(written)
        if matters and succeeded(response := await self._get()):
            return self._as_seen(_object_in(response))
        return None

    # The pure steps.

    def _apply(self, patch: Any, seen: Object) -> Object:
        patch_type = media_type(self.request.headers)
        with callers_fault():
            if patch_type == JSON_PATCH:
                return as_object(json_patch(seen, patch))
            if patch_type == MERGE_PATCH:
                return as_object(merge_patch(seen, patch))
            return strategic_patch(seen, patch, self.schema, self.translation.caller_side.replaced)

    def _whole(self, written: Object, seen: Object | None, sent_as: str, schema: Schema) -> _Draft:
        result, losses = self._for_member(written, seen, schema)
        if seen and _owners(written) == _owners(seen):
            child(result, "metadata").pop("managedFields", None)
        return _Draft(sent_as, result, result, losses)

    def _difference(self, stored: Object, seen: Object, patched: Object, schema: Schema) -> _Draft:
        result, losses = self._for_member(patched, seen, schema)
        # What the object had lost already is no reason to refuse a new label.
        old = {_identity(loss) for loss in self.translation.for_member(seen, schema)[1]}
        difference = merge_patch_between(stored, result)
        metadata = ensure(difference, "metadata")
        metadata["resourceVersion"] = _version(patched) or _version(stored)
        if _owners(patched) == _owners(seen):
            metadata.pop("managedFields", None)
        new_losses = [loss for loss in losses if _identity(loss) not in old]
        return _Draft(MERGE_PATCH, difference, result, new_losses)

    def _for_member(
        self, written: Object, seen: Object | None, schema: Schema
    ) -> tuple[Object, list[Loss]]:
        """`seen` supplies the part of the object that this write cannot change, where known."""
        asked = self.translation.asked
        if written.get("apiVersion") not in (None, "", asked):
            raise Failure(
                f"the body's apiVersion must be {asked}, as in the URL", 400, cause=Cause.TRANSLATE
            )
        taken = {name: value for name, value in written.items() if self._can_change(name)}
        if problems := self.translation.problems(taken):
            raise verdicts.Invalid(self.translation, self._name(written), problems)
        rest = written if seen is None else seen
        kept = {name: value for name, value in rest.items() if not self._can_change(name)}
        result, losses = self.translation.for_member({**kept, **taken}, schema)
        return result, [loss for loss in losses if self._can_change(loss.unsupported.steps[0])]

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

    def _name(self, obj: Object) -> str:
        return str(self.info.name or child(obj, "metadata").get("name", ""))[:253]

    @property
    def _path(self) -> bytes:
        return self.outgoing.target.partition(b"?")[0]


def _object_in(response: Response) -> Object:
    return as_object(bounded(load(response.body)))


def _version(obj: Object) -> Any:
    return child(obj, "metadata").get("resourceVersion") or None


def _owners(obj: Object) -> Any:
    return child(obj, "metadata").get("managedFields")


def _identity(loss: Loss) -> bytes:
    return dump([loss.unsupported.steps, loss.unsupported.value])
