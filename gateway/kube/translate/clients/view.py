"""The handler that answers /version and OpenAPI, and passes everything else on.

Each answer starts from the caller's own request for that path, so the member decides who sees it.
"""

import asyncio
import re
import weakref
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from gateway.config.translate import Translate
from gateway.http.coroutines import IncomingRequest, fetch, serve
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request, without
from gateway.http.stream import Handler, Reply, Stream
from gateway.kube.api.subrequests import Refusal, ask, subrequest, with_new_body
from gateway.kube.api.versions import MAX_VERSION_BYTES, reporting
from gateway.kube.codec.documents import Malformed
from gateway.kube.schema import current
from gateway.kube.schema.download import charge_while_alive
from gateway.kube.schema.member import Schemas, is_built_in
from gateway.kube.translate.catalog import Catalog, is_denial
from gateway.kube.translate.clients import openapi_v3
from gateway.kube.translate.clients.additions import (
    AddedKind,
    Additions,
    describe,
    operations_only,
)
from gateway.kube.translate.clients.openapi_v2 import serve_v2, wants_protobuf
from gateway.kube.translate.versions.translation import Translation
from gateway.net.threads import run_in_thread

_PREFIXES = (b"/version", b"/openapi/v")
_VERSION = re.compile(rb"/version/?(?:\?|$)")
_V2 = re.compile(rb"/openapi/v2(?:\?|$)")
_V3_INDEX = re.compile(rb"/openapi/v3/?(?:\?|$)")
_V3_DOCUMENT = re.compile(rb"/openapi/v3/(?:api/(v1)|apis/([\w.]+/\w+))(?:\?|$)")

_Answer = Callable[[IncomingRequest], Awaitable[None]]
_Key = tuple[tuple[AddedKind, ...], bool]

# Clusters with the same schemas and settings share their additions.
_described: weakref.WeakKeyDictionary[Schemas, dict[_Key, Additions]] = weakref.WeakKeyDictionary()


class ClientView:
    def __init__(
        self,
        member: Handler,
        catalog: Catalog,
        settings: Translate,
        added: Callable[[Request], Awaitable[list[Translation]]],
    ) -> None:
        self._member = member
        self._catalog = catalog
        self._settings = settings
        self._added = added
        self._describing = asyncio.Lock()

    def handle(self, request: Request, reply: Reply) -> Stream:
        if request.target.startswith(_PREFIXES) and (answer := self._answer_for(request)):
            return serve(request, reply, partial(self._run, request, answer))
        return self._member(request, reply)

    def _answer_for(self, request: Request) -> _Answer | None:
        if request.method != b"GET" or not request.complete or request.upgrade:
            return None
        target, emulates = request.target, self._settings.emulate is not None
        if _VERSION.match(target) and (reported := self._settings.report_version):
            return partial(self._version, request, reported)
        if _V2.match(target) and (emulates or wants_protobuf(request)):
            return partial(self._v2, request)
        if not emulates or wants_protobuf(request):
            return None
        if _V3_INDEX.match(target):
            return partial(self._v3_index, request)
        if match := _V3_DOCUMENT.match(target):
            api_version = (match[1] or match[2]).decode()
            if is_built_in(api_version):
                return partial(self._v3_document, request, api_version)
        return None

    async def _run(self, request: Request, answer: _Answer, caller: IncomingRequest) -> None:
        try:
            await answer(caller)
        except Refusal as refusal:
            if is_denial(refusal):  # of a look-up; the request itself may be allowed
                await self._relay(request, caller)
            else:
                caller.reply.start(refusal.response)
        except Malformed as error:
            message = f"the member's answer cannot be translated: {error}"
            raise Failure(message, cause=Cause.TRANSLATE) from None

    async def _relay(self, request: Request, caller: IncomingRequest) -> None:
        async with fetch(self._member, request) as (head, body):
            await caller.relay(head, body)

    async def _version(self, request: Request, reported: str, caller: IncomingRequest) -> None:
        own = subrequest(request, b"GET", request.target)
        response = await ask(self._member, own, MAX_VERSION_BYTES)
        if response.status == 200:
            response = replace(response, headers=without(response.headers, b"etag"))
            response = with_new_body(response, reporting(response.body, reported))
        caller.reply.start(response)

    async def _v2(self, request: Request, caller: IncomingRequest) -> None:
        await serve_v2(self._member, request, await self._additions(request), caller)

    async def _v3_index(self, request: Request, caller: IncomingRequest) -> None:
        response = await ask(self._member, subrequest(request, b"GET", request.target))
        if response.status == 200:
            response = openapi_v3.extended_index(response, await self._additions(request))
        caller.reply.start(response)

    async def _v3_document(
        self, request: Request, api_version: str, caller: IncomingRequest
    ) -> None:
        additions = await self._additions(request)
        if api_version in openapi_v3.changed_versions(additions).values():
            caller.reply.start(
                await openapi_v3.extended_document(self._member, request, api_version, additions)
            )
        else:
            await self._relay(request, caller)

    async def _additions(self, request: Request) -> Additions:
        added = tuple(
            AddedKind(asked, each.served)
            for each in await self._added(request)
            if (asked := current.resource(each.asked, each.kind.resource))
        )
        if self._settings.emulate is None:
            return operations_only(added)
        schemas = await self._catalog.schemas(request)
        key = (added, self._settings.emulates_current)
        known = _described.setdefault(schemas, {})
        async with self._describing:
            if key not in known:
                additions = await run_in_thread(request.account.name, describe, schemas, *key)
                if known.setdefault(key, additions) is additions:
                    charge_while_alive(additions, additions.size, request.account.budget)
        return known[key]
