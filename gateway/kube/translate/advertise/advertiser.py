"""The handler that answers discovery, OpenAPI and /version, and passes everything else on.

Each answer starts from the caller's own request for that path, so the member decides who sees it.
"""

import asyncio
import re
import weakref
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

from gateway.config.translate import Translate
from gateway.http.coroutines import IncomingRequest, fetch
from gateway.http.held import HeldRequest
from gateway.http.messages import Request, without
from gateway.http.stream import Handler, Reply, Stream
from gateway.kube.api.lookups import LOOKUP_ERRORS
from gateway.kube.api.subrequests import answering, ask, subrequest, with_new_body
from gateway.kube.api.versions import MAX_VERSION_BYTES, reporting
from gateway.kube.codec.documents import Malformed
from gateway.kube.codec.media_types import json_accept
from gateway.kube.discovery import Discovery
from gateway.kube.schema import current
from gateway.kube.schema.download import charge_while_alive
from gateway.kube.schema.member import Schemas, is_built_in
from gateway.kube.translate.advertise import openapi_v3
from gateway.kube.translate.advertise.additions import AddedKind, Additions, describe
from gateway.kube.translate.advertise.listings import INDEX, Listings
from gateway.kube.translate.advertise.openapi_v2 import serve_v2, wants_protobuf
from gateway.kube.translate.member.added_versions import AddedVersions
from gateway.kube.translate.member.catalog import Catalog
from gateway.net.threads import run_in_thread

_EXTENDED = (b"/apis", b"/api/v1", b"/openapi/")
_DISCOVERY = re.compile(rb"/(?:api/(v1)|apis(?:/([\w.]+(?:/\w+)?))?)/?(?:\?|$)")
_VERSION = re.compile(rb"/version/?(?:\?|$)")
_V2 = re.compile(rb"/openapi/v2(?:\?|$)")
_V3_INDEX = re.compile(rb"/openapi/v3/?(?:\?|$)")
_V3_DOCUMENT = re.compile(rb"/openapi/v3/(?:api/(v1)|apis/([\w.]+/\w+))(?:\?|$)")

_Answer = Callable[[IncomingRequest], Awaitable[None]]
_Key = tuple[tuple[AddedKind, ...], bool]

# Clusters with the same schemas and settings share their additions.
_described: weakref.WeakKeyDictionary[Schemas, dict[_Key, Additions]] = weakref.WeakKeyDictionary()


class _NothingKnown(Exception):
    """A look-up has failed, and the member's own answer will do."""


class Advertiser:
    def __init__(
        self,
        member: Handler,
        catalog: Catalog,
        settings: Translate,
        added: AddedVersions,
        cache: Discovery | None,
    ) -> None:
        self._member = member
        self._catalog = catalog
        self._settings = settings
        self._added = added
        self._listings = Listings(member, catalog, added, cache)
        self._paths = (*_EXTENDED, b"/version") if settings.report_version else _EXTENDED
        self._describing = asyncio.Lock()

    def handle(self, request: Request, reply: Reply) -> Stream:
        is_plain_get = request.method == b"GET" and request.complete and not request.upgrade
        if is_plain_get and request.target.startswith(self._paths):
            reported = self._settings.report_version
            if reported and _VERSION.match(request.target):
                answer = partial(self._version, request, reported)
                return HeldRequest(request, reply, partial(self._run, answer))
            if self._added.may_add_any:
                is_extended = self._catalog.is_known_to_be_old and self._added.offered
                if is_extended and (stream := self._listings.index_from_cache(request, reply)):
                    return stream
                if extend := self._extension_for(request):
                    return HeldRequest(request, reply, partial(self._run_if_needed, extend))
        return self._member(request, reply)

    def _extension_for(self, request: Request) -> _Answer | None:
        target = request.target
        if match := _DISCOVERY.match(target):
            scope = (match[1] or match[2] or b"").decode()
            lists_resources = is_built_in(scope) and (match[1] or "/" in scope)
            fills_names = lists_resources and self._added.prefers_current
            if (fills_names or self._adds_under(scope)) and json_accept(request.headers):
                return partial(self._listings.discovery, request, scope)
            return None
        if _V2.match(target):
            return partial(self._v2, request)
        if not target.startswith(b"/openapi/v3") or wants_protobuf(request):
            return None
        if _V3_INDEX.match(target):
            return partial(self._v3_index, request)
        if match := _V3_DOCUMENT.match(target):
            api_version = (match[1] or match[2]).decode()
            if is_built_in(api_version):
                return partial(self._v3_document, request, api_version)
        return None

    def _adds_under(self, scope: str) -> bool:
        return bool(self._added.api_versions(scope) if scope else self._added.offered)

    async def _run_if_needed(self, extend: _Answer, held: HeldRequest) -> None:
        request, catalog = held.request, self._catalog
        # An upgrade shows in the index itself, so for that the release need not be asked again.
        is_index = INDEX.match(request.target) is not None
        is_old = (is_index and catalog.is_known_to_be_old) or await catalog.may_be_old(request)
        if is_old or (self._added.may_add_any and self._catalog.is_kubernetes):
            await self._run(extend, held)
        else:
            held.forward(self._member)

    async def _run(self, answer: _Answer, held: HeldRequest) -> None:
        async with answering(held.caller.reply):
            try:
                await answer(held.caller)
            except _NothingKnown:
                held.forward(self._member)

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
            async with fetch(self._member, request) as (head, body):
                await caller.relay(head, body)

    async def _additions(self, request: Request) -> Additions:
        try:
            schemas = await self._catalog.schemas(request)
            views = await self._listings.views(request)
        except LOOKUP_ERRORS as error:
            if isinstance(error, Malformed) or self._listings.can_do_without(error):
                raise _NothingKnown from None
            raise
        added = tuple(
            AddedKind(asked, each.served)
            for each in views
            if (asked := current.resource(each.asked, each.kind.resource))
        )
        key = (added, self._settings.emulates_current)
        known = _described.setdefault(schemas, {})
        async with self._describing:
            if key not in known:
                additions = await run_in_thread(request.account.name, describe, schemas, *key)
                if known.setdefault(key, additions) is additions:
                    charge_while_alive(additions, additions.size, request.account.budget)
        return known[key]
