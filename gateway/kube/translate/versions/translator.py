"""The handler in front of one member that serves the API versions which the member lacks."""

import re
from functools import partial

from gateway.config.translate import Translate
from gateway.http.coroutines import IncomingRequest
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request, Response
from gateway.http.negotiation import accepts_gzip
from gateway.http.stream import Handler, Reply, Stream
from gateway.kube.api.request_info import RequestInfo, request_info
from gateway.kube.api.subrequests import Refusal, ask, subrequest
from gateway.kube.codec.media_types import JSON, json_accept
from gateway.kube.translate.bodies import with_whole_body
from gateway.kube.translate.catalog import Catalog, is_denial
from gateway.kube.translate.feature_gates import FeatureGates
from gateway.kube.translate.held_stream import Answer, HeldStream, hold, serve_answer
from gateway.kube.translate.kinds.model import Kind
from gateway.kube.translate.verdicts import Policy
from gateway.kube.translate.versions import deletes, reads
from gateway.kube.translate.versions.added_versions import (
    AddedVersions,
    served_versions,
    translation_for,
)
from gateway.kube.translate.versions.body_versions import replacing_body_versions
from gateway.kube.translate.versions.listings import Listings
from gateway.kube.translate.versions.translation import Translation
from gateway.kube.translate.versions.writes import Write, write_scale

_RESOURCE = re.compile(rb"/apis/([\w.]+/\w+)/(?:watch/)?(?:namespaces/[^/?]+/)?(\w+)(?:[/?]|$)")
_DISCOVERY = re.compile(rb"/apis(?:/([\w.]+(?:/\w+)?))?/?(?:\?|$)")

_STREAMED = ("list", "watch", "deletecollection")


class Translator:
    def __init__(
        self, cluster: str, member: Handler, catalog: Catalog, settings: Translate
    ) -> None:
        self.policy = Policy(cluster, settings)
        self.gates = FeatureGates(catalog)
        self._catalog = catalog
        self._settings = settings
        self._added = AddedVersions(settings)
        self._member = replacing_body_versions(member, catalog, settings, self._added)
        self._listings = Listings(member, catalog, self._added)

    async def added(self, request: Request) -> list[Translation]:
        """The versions that are added to this member now."""
        return await self._listings.translations(request)

    def handle(self, request: Request, reply: Reply) -> Stream:
        if not request.target.startswith(b"/apis"):
            return self._member(request, reply)
        if match := _RESOURCE.match(request.target):
            asked, resource = match[1].decode(), match[2].decode()
            kind = self._added.kind(asked, resource)
            if kind and not self._catalog.surely_serves(asked, resource):
                return hold(request, reply, partial(self._resource, request, kind, asked))
        elif listing := self._listing(request):
            return serve_answer(request, reply, listing)
        return self._member(request, reply)

    def _listing(self, request: Request) -> Answer | None:
        if request.method != b"GET" or not request.complete:
            return None
        if match := _DISCOVERY.match(request.target):
            scope = (match[1] or b"").decode()
            if self._added.api_versions(scope) and json_accept(request.headers):
                return partial(self._listings.discovery, request, scope)
        return None

    async def _resource(
        self, request: Request, kind: Kind, asked: str, held: HeldStream, caller: IncomingRequest
    ) -> None:
        translation = await self._translation(request, kind, asked)
        if translation and (request.body or not request.complete):
            await self._catalog.admit(request, translation.served)
        request = held.release()
        if translation:
            request = await with_whole_body(request, caller)
        while translation:
            response = await self._translate(request, translation, caller)
            if response is None:
                return
            if reads.lacks_the_path(response):
                # The member may have been upgraded. Its 404 would say that the object is gone.
                self._catalog.expire()
                current = await self._translation(request, kind, asked, anew=True)
                if current != translation:
                    translation = current
                    continue
            caller.reply.start(await reads.converted(request, response, translation))
            return
        held.attach(self._member(request, caller.reply))

    async def _translation(
        self, request: Request, kind: Kind, asked: str, *, anew: bool = False
    ) -> Translation | None:
        try:
            if served_versions(kind, await self._catalog.resources(request, [asked], anew=anew)):
                return None
            resources = await self._catalog.resources(request, kind.api_versions, anew=anew)
        except Refusal as refusal:
            if is_denial(refusal):
                return None  # the request itself may be allowed, so let the member decide
            raise
        return translation_for(kind, asked, resources)

    async def _translate(
        self, request: Request, translation: Translation, caller: IncomingRequest
    ) -> Response | None:
        """The member's answer, or None once it has been streamed to the caller."""
        info = request_info(request)
        outgoing = _for_member(request, info, translation)
        try:
            if info.verb in ("create", "update", "patch"):
                return await self._write(request, info, outgoing, translation)
            if request.method == b"DELETE":
                outgoing = await deletes.with_options(
                    self._member, request, info, outgoing, translation
                )
            if info.verb not in _STREAMED:
                return await ask(self._member, outgoing)
            watch = info.verb == "watch"
            await reads.stream(self._member, outgoing, caller, translation, watch=watch)
        except Refusal as refusal:
            return refusal.response
        return None

    async def _write(
        self, request: Request, info: RequestInfo, outgoing: Request, translation: Translation
    ) -> Response:
        if info.subresource not in ("", *translation.kind.subresources):
            message = f"the gateway does not translate /{info.subresource} for {translation.asked}"
            raise Failure(message, 405, cause=Cause.TRANSLATE)
        if bool(info.name) == (info.verb == "create"):
            raise Failure("this path does not take that method", 405, cause=Cause.TRANSLATE)
        if info.subresource == "scale":
            return await write_scale(self._member, request, outgoing, translation)
        schemas = await self._catalog.schemas(request)
        schema = schemas.by_kind.get((translation.served, translation.kind.name))
        if schema is None:
            self._catalog.expire()
            missing = f"{translation.served} {translation.kind.name}"
            raise Failure(
                f"the member's OpenAPI lacks {missing}; try again", 503, cause=Cause.TRANSLATE
            )
        target = None
        if self._settings.emulate:
            kind = translation.kind.name
            target = await self.gates.target(request, translation.served, kind, schema)
        return await Write(
            policy=self.policy,
            member=self._member,
            translation=translation,
            schema=schema,
            can_dry_run=schemas.dry_run,
            gates=self.gates,
            target=target,
            request=request,
            info=info,
            outgoing=outgoing,
        ).run()


def _for_member(request: Request, info: RequestInfo, translation: Translation) -> Request:
    """The caller's request, without its body, for the version that the member serves."""
    translated = f"the gateway translates {translation.asked} for this cluster"
    if request.upgrade:
        raise Failure(f"{translated}; watch it without WebSocket", 400, cause=Cause.TRANSLATE)
    accept = json_accept(request.headers)
    if accept is None:
        raise Failure(f"{translated}; accept {JSON}", 406, cause=Cause.TRANSLATE)
    target = request.target.replace(translation.asked.encode(), translation.served.encode(), 1)
    outgoing = subrequest(request, request.method, target, accept=accept)
    outgoing.long_lived = request.long_lived
    if info.verb in _STREAMED and accepts_gzip(request.headers):
        outgoing.headers.append((b"Accept-Encoding", b"gzip"))
    return outgoing
