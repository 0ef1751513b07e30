"""Answers to discovery requests: what the member lists, and the added versions.

Each answer starts with the caller's own request for that path, so the member decides who sees it.
"""

import hashlib
from dataclasses import replace

from gateway.http.coroutines import IncomingRequest
from gateway.http.messages import Request, Response, header, without
from gateway.http.negotiation import etag_matches
from gateway.http.stream import Handler
from gateway.kube.api.subrequests import Refusal, ask, subrequest, with_new_body
from gateway.kube.codec.documents import Object, as_object, dump, load
from gateway.kube.codec.media_types import JSON, json_accept
from gateway.kube.translate.advertise import discovery
from gateway.kube.translate.member.added_versions import AddedVersions, Resources
from gateway.kube.translate.member.catalog import Catalog, is_denial
from gateway.kube.translate.objects.view import View


class Listings:
    def __init__(self, member: Handler, catalog: Catalog, added: AddedVersions) -> None:
        self._member = member
        self._catalog = catalog
        self._added = added

    async def views(self, request: Request) -> list[View]:
        return self._added.views(await self._resources(request, ""))

    async def discovery(self, request: Request, scope: str, caller: IncomingRequest) -> None:
        """`scope` is what follows /apis: nothing, a group, or a group and version; or v1."""
        accept = json_accept(request.headers) or JSON.encode()
        response = await ask(
            self._member, subrequest(request, b"GET", request.target, accept=accept)
        )
        if response.status == 200 or (response.status == 404 and scope):
            document = as_object(load(response.body)) if response.status == 200 else _empty(scope)
            before = dump(document)
            await self._extend(document, request, scope)
            if (after := dump(document)) != before:
                response = _with_additions(response, after + b"\n")
        caller.reply.start(_not_modified_if_cached(response, request))

    async def _extend(self, document: Object, request: Request, scope: str) -> None:
        if document.get("kind") == "APIGroupDiscoveryList":
            discovery.extend_aggregated(document, self._added)
            return
        resources = await self._resources(request, scope)
        if not scope:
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
        except Refusal as refusal:
            if is_denial(refusal):
                return {}
            raise  # an answer without the additions would say that they are gone


def _empty(scope: str) -> Object:
    if "/" in scope:
        return {"kind": "APIResourceList", "apiVersion": "v1", "groupVersion": scope}
    return {"kind": "APIGroup", "apiVersion": "v1", "name": scope}


def _with_additions(response: Response, body: bytes) -> Response:
    headers = without(response.headers, b"etag")
    if response.status == 404:
        headers = [(b"Content-Type", JSON.encode()), (b"Cache-Control", b"no-cache, private")]
    etag = b'"%s"' % hashlib.sha256(body).hexdigest()[:32].encode()
    return with_new_body(replace(response, status=200, headers=[*headers, (b"ETag", etag)]), body)


def _not_modified_if_cached(response: Response, request: Request) -> Response:
    etag = header(response.headers, b"etag")
    cached = header(request.headers, b"if-none-match")
    if response.status == 200 and etag and cached and etag_matches(cached, etag):
        headers = without(response.headers, b"content-length")
        return replace(response, status=304, headers=headers, body=b"")
    return response
