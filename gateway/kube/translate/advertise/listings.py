"""Answers to discovery requests: what the member lists, and the added versions.

Each answer starts with the caller's own request for that path, so the member decides who sees it.
"""

import contextlib
import functools
import hashlib
import re
from dataclasses import replace

from gateway.http.coroutines import IncomingRequest, fetch_whole, serve
from gateway.http.messages import Request, Response, header, without
from gateway.http.negotiation import accepts_gzip, etag_matches
from gateway.http.stream import CLOSED, Handler, Reply, Stream
from gateway.kube.api.lookups import LOOKUP_ERRORS, is_denial
from gateway.kube.api.subrequests import answering, decompressed, subrequest, with_new_body
from gateway.kube.codec.documents import MAX_OBJECT_BYTES, Malformed, Object, as_object, dump, load
from gateway.kube.codec.media_types import JSON, json_accept
from gateway.kube.discovery import Discovery, Memo, Store
from gateway.kube.discovery.aggregated import MAX_ACCEPT_BYTES, is_aggregated
from gateway.kube.discovery.bodies import DocumentBody
from gateway.kube.discovery.cache import Bypass
from gateway.kube.discovery.documents import DiscoveryAnswer
from gateway.kube.discovery.request import DiscoveryRequest, read_discovery_request
from gateway.kube.translate.advertise import discovery
from gateway.kube.translate.member.added_versions import AddedVersions, Resources
from gateway.kube.translate.member.catalog import Catalog
from gateway.kube.translate.objects.view import View

INDEX = re.compile(rb"/apis/?(?:\?|$)")


class Listings:
    def __init__(
        self, member: Handler, catalog: Catalog, added: AddedVersions, cache: Discovery | None
    ) -> None:
        self._member = member
        self._catalog = catalog
        self._added = added
        self._cache = cache
        self._memo = cache.memo if cache else Memo(Store(0))

    async def views(self, request: Request) -> list[View]:
        return self._added.views(await self._resources(request, ""))

    def can_do_without(self, error: Exception) -> bool:
        """Whether the member's own answer will do, after a look-up has failed with `error`.

        For a member that is known to be old, it would say that the added versions are gone.
        """
        return is_denial(error) or not self._catalog.is_known_to_be_old

    async def discovery(self, request: Request, scope: str, caller: IncomingRequest) -> None:
        """`scope` is what follows /apis: nothing, a group, or a group and version; or v1."""
        own = _in_json(request)
        assert own
        response = await fetch_whole(self._member, own, MAX_OBJECT_BYTES)
        caller.reply.start(await self._answer(response, request, scope))

    def index_from_cache(self, request: Request, reply: Reply) -> Stream | None:
        """/apis as controllers poll it, with no request of our own. None for any other request."""
        cache, asked = self._cache, INDEX.match(request.target) and read_discovery_request(request)
        if not (cache and asked and _takes_only_json(asked)):
            return None
        hit = cache.fresh(asked)
        if hit and (response := self._extended_before(hit, request)):
            reply.start(response)
            return CLOSED
        return serve(request, reply, functools.partial(self._index, cache, asked))

    async def _index(
        self, cache: Discovery, asked: DiscoveryRequest, caller: IncomingRequest
    ) -> None:
        request, answer = asked.http, None
        with contextlib.suppress(Bypass):
            answer = cache.fresh(asked) or await cache.get(asked)
        if answer and (response := self._extended_before(answer, request)):
            caller.reply.start(response)
            return
        async with answering(caller.reply):
            if answer and answer.document.body.size <= MAX_OBJECT_BYTES:
                caller.reply.start(await self._answer(answer.whole_response(), request, ""))
            else:
                await self.discovery(request, "", caller)

    def _extended_before(self, answer: DiscoveryAnswer, request: Request) -> Response | None:
        """Only for aggregated discovery, which needs no look-up."""
        response = answer.whole_response()
        if response.status != 200 or not _is_aggregated(response):
            return None
        extended = self._memo.get(_inputs(answer.document.body.sha256, "", {}))
        return _for_caller(response, extended, request) if extended else None

    async def _answer(self, response: Response, request: Request, scope: str) -> Response:
        extended = None
        if response.status == 200 or (response.status == 404 and scope):
            extended = await self._extended(response, request, scope)
        return _for_caller(response, extended, request)

    async def _extended(self, response: Response, request: Request, scope: str) -> DocumentBody:
        """Empty where there is nothing to add. A document that comes again is not parsed again."""
        resources = {} if _is_aggregated(response) else await self._resources(request, scope)
        if response.status == 404:
            response = with_new_body(response, dump(_empty(scope)))
        inputs = _inputs(hashlib.sha256(response.body).digest(), scope, resources)
        if known := self._memo.get(inputs):
            return known
        try:
            document = as_object(load(decompressed(response).body))
        except Malformed:
            return self._memo.put(inputs, b"")
        before = dump(document)
        self._extend(document, resources, scope)
        after = dump(document)
        return self._memo.put(inputs, b"" if after == before else after + b"\n")

    def _extend(self, document: Object, resources: Resources, scope: str) -> None:
        if document.get("kind") == "APIGroupDiscoveryList":
            discovery.extend_aggregated(document, self._added)
        elif not scope:
            discovery.extend_group_list(document, resources, self._added)
        elif "/" in scope or scope == "v1":
            discovery.extend_resource_list(document, resources, self._added)
            if self._added.prefers_current:
                discovery.fill_singular_names(document)
        else:
            discovery.extend_group(document, resources, self._added)

    async def _resources(self, request: Request, scope: str) -> Resources:
        """What the member serves of the kinds within this scope."""
        try:
            return await self._catalog.resources(request, self._added.api_versions(scope))
        except LOOKUP_ERRORS as error:
            if self.can_do_without(error):
                return {}
            raise


def _in_json(request: Request) -> Request | None:
    if not (accept := json_accept(request.headers)):
        return None
    own = subrequest(request, b"GET", request.target, accept=accept)
    if accepts_gzip(request.headers):
        own.headers.append((b"Accept-Encoding", b"gzip"))
    return own


def _takes_only_json(asked: DiscoveryRequest) -> bool:
    """Whether `_in_json` would leave its choice of a form as it is."""
    is_usual = len(asked.accept) <= MAX_ACCEPT_BYTES and asked.encodings in (b"", b"gzip")
    return is_usual and _is_json(asked.accept)


@functools.lru_cache(maxsize=32)
def _is_json(accept: bytes) -> bool:
    return json_accept([(b"accept", accept)]) == accept


def _is_aggregated(response: Response) -> bool:
    return is_aggregated(header(response.headers, b"content-type") or b"")


def _inputs(body_digest: bytes, scope: str, resources: Resources) -> bytes:
    """A digest of all that an extension is made from."""
    if not (scope or resources):
        return b"index " + body_digest
    return hashlib.sha256(dump([scope, resources]) + body_digest).digest()


def _for_caller(response: Response, extended: DocumentBody | None, request: Request) -> Response:
    if extended and extended.size:
        response = _with_additions(response, extended)
    return _not_modified_if_cached(response, request)


def _empty(scope: str) -> Object:
    if "/" in scope:
        return {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": scope}
    return {"kind": "APIGroup", "apiVersion": "v1", "name": scope}


def _with_additions(response: Response, body: DocumentBody) -> Response:
    headers = without(response.headers, b"etag", b"content-encoding", b"content-length")
    if response.status == 404:
        headers = [(b"Content-Type", JSON.encode()), (b"Cache-Control", b"no-cache, private")]
    if response.cache != "stale":  # a caller's cache would keep its Warning
        headers.append((b"ETag", b'"%s"' % body.sha256[:16].hex().encode()))
    headers.append((b"Content-Length", b"%d" % body.size))
    return Response(200, headers, bytes(body), negotiated=response.negotiated, cache=response.cache)


def _not_modified_if_cached(response: Response, request: Request) -> Response:
    cached = header(request.headers, b"if-none-match")
    etag = header(response.headers, b"etag") if cached else None
    if response.status == 200 and etag and cached and etag_matches(cached, etag):
        headers = without(response.headers, b"content-length")
        return replace(response, status=304, headers=headers, body=b"")
    return response
