"""Answers to discovery requests: what the member lists, and the added versions.

Each answer starts with the caller's own request for that path, so the member decides who sees it.
"""

import hashlib
import re
from dataclasses import replace

from gateway.http.coroutines import IncomingRequest, fetch_whole
from gateway.http.messages import Request, Response, header, without
from gateway.http.negotiation import accepts_gzip, etag_matches
from gateway.http.stream import Handler
from gateway.kube.api.subrequests import decompressed, subrequest, with_new_body
from gateway.kube.codec.documents import MAX_OBJECT_BYTES, Malformed, Object, as_object, dump, load
from gateway.kube.codec.media_types import JSON, json_accept
from gateway.kube.discovery import Memo
from gateway.kube.discovery.aggregated import is_aggregated
from gateway.kube.discovery.bodies import Body
from gateway.kube.translate.advertise import discovery
from gateway.kube.translate.member.added_versions import AddedVersions, Resources
from gateway.kube.translate.member.catalog import LOOKUP_ERRORS, Catalog, is_denial
from gateway.kube.translate.objects.view import View

INDEX = re.compile(rb"/apis/?(?:\?|$)")


class Listings:
    def __init__(self, member: Handler, catalog: Catalog, added: AddedVersions, memo: Memo) -> None:
        self._member = member
        self._catalog = catalog
        self._added = added
        self._memo = memo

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
        extended = None
        if response.status == 200 or (response.status == 404 and scope):
            extended = await self._extended(response, request, scope)
        caller.reply.start(_for_caller(response, extended, request))

    def known(self, request: Request) -> Response | None:
        """Aggregated discovery with no wait, if the cache has it and it was extended before."""
        own = _in_json(request) if INDEX.match(request.target) else None
        response = self._memo.peek(own) if own else None
        if response and _is_aggregated(response):
            extended = self._memo.get(_inputs(response, "", {}))
            return _for_caller(response, extended, request) if extended else None
        return None

    async def _extended(self, response: Response, request: Request, scope: str) -> Body:
        """Empty where there is nothing to add. A document that comes again is not parsed again."""
        resources = {} if _is_aggregated(response) else await self._resources(request, scope)
        if response.status == 404:
            response = with_new_body(response, dump(_empty(scope)))
        inputs = _inputs(response, scope, resources)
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


def _is_aggregated(response: Response) -> bool:
    return is_aggregated(header(response.headers, b"content-type") or b"")


def _inputs(response: Response, scope: str, resources: Resources) -> bytes:
    """A digest of all that an extension is made from."""
    return hashlib.sha256(dump([scope, resources]) + response.body).digest()


def _for_caller(response: Response, extended: Body | None, request: Request) -> Response:
    if extended and extended.size:
        response = _with_additions(response, extended)
    return _not_modified_if_cached(response, request)


def _empty(scope: str) -> Object:
    if "/" in scope:
        return {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": scope}
    return {"kind": "APIGroup", "apiVersion": "v1", "name": scope}


def _with_additions(response: Response, body: Body) -> Response:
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
