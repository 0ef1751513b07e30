"""Refuses the streaming lists that an old member would accept and never complete.

A streaming list is a watch with `sendInitialEvents`. Up to 1.18 the member ignores the parameter,
and the client waits for ever for the bookmark that ends the list. From 1.19 it answers 422, on
which the client falls back to LIST. This gives old members that answer too.
"""

import asyncio
import contextlib
import time
from functools import partial

import orjson

from gateway.http.coroutines import IncomingRequest, Switched, fetch, fetch_whole, serve
from gateway.http.failures import Failure
from gateway.http.held import HeldRequest
from gateway.http.messages import Request, Response
from gateway.http.stream import Handler, Reply, Stream
from gateway.kube.api.request_info import is_set, request_info
from gateway.kube.api.status import status_response, warning
from gateway.kube.api.subrequests import ask, subrequest
from gateway.kube.api.versions import MAX_VERSION_BYTES, read_release

FIRST_TO_REFUSE = (1, 19)
VERSION_SECONDS = 30.0  # members get upgraded, and rolled back
LEARN_SECONDS = 5.0

_FORBIDDEN = ("FieldValueForbidden", "Forbidden")
_UNSUPPORTED = ("FieldValueNotSupported", "Unsupported value")


class StreamingLists:
    def __init__(self, member: Handler) -> None:
        self.version = ""  # the member's gitVersion, once a streaming list has made us ask
        self._member = member
        # False while we cannot tell, since a LIST is better than waiting for ever.
        self._member_handles_them = False
        self._known_until = 0.0
        self._learning = asyncio.Lock()

    def handle(self, request: Request, reply: Reply) -> Stream:
        is_plain = request.target.find(b"sendInitialEvents") < 0
        if is_plain or (self._member_handles_them and self._is_known()):
            return self._member(request, reply)
        query = _streaming_list_query(request)
        if query is None:
            return self._member(request, reply)
        if request.upgrade:
            return HeldRequest(request, reply, partial(self._answer_websocket, query))
        return serve(request, reply, partial(self._answer, request, query))

    async def _answer(
        self, request: Request, query: dict[str, str], caller: IncomingRequest
    ) -> None:
        # The member sees the watch first, so a caller that it refuses gets the member's own answer.
        async with fetch(self._member, request) as (response, events):
            if response.status == 200:
                await self._learn_version(request)
            if response.status != 200 or self._member_handles_them:
                await caller.relay(response, events)
                return
        caller.reply.start(_refusal(query, self.version))

    async def _answer_websocket(self, query: dict[str, str], held: HeldRequest) -> None:
        """The member sees it first here too. One that may go on is then opened again."""
        try:
            held.caller.reply.start(await ask(self._member, held.request.holding(b"")))
        except Switched:
            await self._learn_version(held.request)
            if self._member_handles_them:
                held.forward(self._member)
            else:
                held.caller.reply.start(_refusal(query, self.version))

    def _is_known(self) -> bool:
        return time.monotonic() < self._known_until

    async def _learn_version(self, request: Request) -> None:
        """Ask as the caller, since anonymous access may be off. If it fails, keep what we knew."""
        with contextlib.suppress(Failure, TimeoutError):
            async with asyncio.timeout(LEARN_SECONDS), self._learning:
                if self._is_known():
                    return
                lookup = subrequest(request, b"GET", b"/version")
                answer = await fetch_whole(self._member, lookup, MAX_VERSION_BYTES)
                if answer.status == 200 and (release := read_release(answer.body)):
                    self.version = release.git_version
                    self._member_handles_them = release >= FIRST_TO_REFUSE
                    self._known_until = time.monotonic() + VERSION_SECONDS


def _streaming_list_query(request: Request) -> dict[str, str] | None:
    if request.method != b"GET" or not (request.complete or request.upgrade):
        return None
    info = request_info(request)
    if info.verb != "watch" or "sendInitialEvents" not in info.query:
        return None
    if is_set(info.query, "sendInitialEvents") or info.query.get("resourceVersionMatch"):
        return info.query
    return None


def _refusal(query: dict[str, str], version: str) -> Response:
    field = "resourceVersionMatch"
    causes = [
        {"reason": reason, "message": f"{label}: {detail}", "field": field}
        for (reason, label), detail in _validation_errors(query)
    ]
    summary = ", ".join(f"{field}: {cause['message']}" for cause in causes)
    if len(causes) > 1:
        summary = f"[{summary}]"
    response = status_response(
        422,
        f'ListOptions.meta.k8s.io "" is invalid: {summary}',
        {"group": "meta.k8s.io", "kind": "ListOptions", "causes": causes},
    )
    member = f"Kubernetes {version}" if version else "a member whose /version cannot be read"
    response.headers.append(warning(f"no streaming lists from {member}; use LIST, then WATCH"))
    return response


def _validation_errors(query: dict[str, str]) -> list[tuple[tuple[str, str], str]]:
    """The errors that 1.25 reports for these options, in its words and order."""
    match, revision = query.get("resourceVersionMatch"), query.get("resourceVersion")
    if not match:
        # 1.25 would leave this client waiting too, so these words are from later releases.
        return [
            (_FORBIDDEN, "sendInitialEvents requires setting resourceVersionMatch to NotOlderThan")
        ]
    forbidden = "resourceVersionMatch is forbidden"
    errors = [(_FORBIDDEN, f"{forbidden} for watch")]
    if not revision:
        errors.append((_FORBIDDEN, f"{forbidden} unless resourceVersion is provided"))
    if query.get("continue"):
        errors.append((_FORBIDDEN, f"{forbidden} when continue is provided"))
    if match not in ("Exact", "NotOlderThan"):
        supported = 'supported values: "Exact", "NotOlderThan", ""'
        errors.append((_UNSUPPORTED, f"{orjson.dumps(match).decode()}: {supported}"))
    if match == "Exact" and revision == "0":
        detail = 'resourceVersionMatch "exact" is forbidden for resourceVersion "0"'
        errors.append((_FORBIDDEN, detail))
    return errors
