"""The handler in front of one member. It resolves a request to a view, or passes it on."""

from dataclasses import replace
from functools import partial

from gateway.config.schema import Cluster
from gateway.http.failures import Cause, Failure
from gateway.http.gathering import Gathering, can_gather
from gateway.http.held import HeldRequest
from gateway.http.messages import Request, Response, header
from gateway.http.negotiation import accepts_gzip
from gateway.http.stream import Handler, Reply, Stream
from gateway.kube.api import websocket_watches
from gateway.kube.api.lookups import LOOKUP_ERRORS
from gateway.kube.api.request_info import RequestInfo, request_info
from gateway.kube.api.subrequests import Refusal, answering, ask, subrequest
from gateway.kube.codec.media_types import JSON, json_accept
from gateway.kube.discovery import Discovery
from gateway.kube.schema import current
from gateway.kube.translate import bodies, custom, delete, read
from gateway.kube.translate.advertise.advertiser import Advertiser
from gateway.kube.translate.contention import Locks
from gateway.kube.translate.kinds import KINDS, scale
from gateway.kube.translate.kinds.model import plain
from gateway.kube.translate.member.added_versions import AddedVersions
from gateway.kube.translate.member.catalog import NOT_KUBERNETES, Catalog
from gateway.kube.translate.member.facts import Inquirer
from gateway.kube.translate.member.prerequisites import Prerequisites
from gateway.kube.translate.objects import tables
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.policy import LossPolicy
from gateway.kube.translate.rules.place import MemberFacts
from gateway.kube.translate.short_way import ShortWay
from gateway.kube.translate.write import Write, Writer

_WRITES = ("create", "update", "patch")
_DELETES = ("delete", "deletecollection")
_CHANGES = (*_WRITES, *_DELETES)
_STREAMED = ("list", "watch", "deletecollection")
_WHOLE_OBJECT = ("", "approval", "ephemeralcontainers", "finalize", "resize", "status")
_OTHER_BODIES = {
    "binding": ("v1", "Binding"),
    "eviction": ("policy/v1", "Eviction"),
    "scale": ("autoscaling/v1", "Scale"),
    "token": ("authentication.k8s.io/v1", "TokenRequest"),
}

_served_views: dict[tuple[str, ...], View] = {}  # only of built-in kinds


class Translator:
    def __init__(self, cluster: Cluster, member: Handler, cache: Discovery | None = None) -> None:
        settings = cluster.translate
        self._member = member
        self._catalog = catalog = Catalog(member, cluster.discovery.ttl)
        self._added = AddedVersions(settings, catalog)
        self._advertiser = Advertiser(member, catalog, settings, self._added, cache)
        policy = LossPolicy(cluster.name, settings)
        self._writer = Writer(
            member, catalog, Inquirer(member, catalog), Prerequisites(member), policy, Locks()
        )
        self._facts = MemberFacts(
            emulates_current=settings.emulates_current,
            emulates_legacy=settings.emulates_legacy,
            offered=self._added.offered,
        )
        self._short_way = ShortWay(catalog, self._facts)

    def handle(self, request: Request, reply: Reply) -> Stream:
        info = request_info(request)
        if not info.resource:
            return self._advertiser.handle(request, reply)
        added = self._added
        if info.resource in added.resources and added.may_add(_version_of(info), info.resource):
            return HeldRequest(request, reply, self._answer)
        if info.verb not in _CHANGES or request.upgrade:
            return self._member(request, reply)
        if self._catalog.least_minor == NOT_KUBERNETES:
            return self._member(request, reply)
        has_options = info.raw_query or info.verb in _DELETES
        if has_options and delete.may_need_help(request, self._catalog):
            return HeldRequest(request, reply, self._answer)
        if info.verb in _WRITES and (view := _served_view(info)):
            proceed: Handler = partial(self._write_built_in, info, view)
        elif info.verb in _WRITES and self._may_have_owners(request, info):
            proceed = partial(self._write_custom, info)
        else:
            return self._member(request, reply)
        if not request.complete and can_gather(request, bodies.INSTANT_EFFORT):
            return Gathering(request, reply, proceed)
        return proceed(request, reply)

    def _write_built_in(
        self, info: RequestInfo, view: View, request: Request, reply: Reply
    ) -> Stream:
        """Most writes are small and need nothing, and those go on without a task."""
        locks = self._writer.locks
        is_contended = locks and (info.resource, info.namespace, info.name) in locks
        if not is_contended and self._short_way.takes(request, info, view):
            return self._member(request, reply)
        return HeldRequest(request, reply, self._answer)

    def _write_custom(self, info: RequestInfo, request: Request, reply: Reply) -> Stream:
        if self._may_have_owners(request, info):
            return HeldRequest(request, reply, self._answer)
        return self._member(request, reply)

    def _may_have_owners(self, request: Request, info: RequestInfo) -> bool:
        is_custom = (
            "." in info.group and not info.subresource and info.group not in current.groups()
        )
        may_name_one = not request.complete or b"ownerReferences" in request.body
        return is_custom and may_name_one and self._added.may_add_any

    async def _answer(self, held: HeldRequest) -> None:
        async with answering(held.caller.reply):
            if not await self._answer_added(held):
                await self._answer_served(held)

    async def _answer_served(self, held: HeldRequest) -> None:
        request, info = held.request, request_info(held.request)
        response = None
        if info.verb in _CHANGES and not request.upgrade:
            await delete.refuse_ignored_dry_run(self._member, self._catalog, held)
            if info.verb == "delete":
                response = await delete.in_served_version(self._member, self._catalog, held)
            elif info.verb in _WRITES and (view := _served_view(info)):
                if view.kind.name == "Eviction":
                    view = await self._added.eviction(request) or view
                accept = header(request.headers, b"accept") or JSON.encode()
                response = await self._write(held, view, request.target, accept)
            elif info.verb in _WRITES and self._may_have_owners(request, info):
                response = await custom.write(
                    self._member, self._added, held, self._writer.policy.cluster
                )
        if response:
            held.caller.reply.start(response)
        else:
            held.forward(self._member)

    async def _answer_added(self, held: HeldRequest) -> bool:
        """False if the member serves this version itself, or no version of the kind."""
        request, info = websocket_watches.as_plain(held.request), request_info(held.request)
        look_up = partial(self._added.view, request, _version_of(info), info.resource)
        try:
            view = await look_up()
        except LOOKUP_ERRORS as error:
            if info.verb in _WRITES or not request.complete or held.request.upgrade:
                if await self._catalog.may_be_old(request):
                    raise
                return False
            await read.relay_unless_path_is_missing(self._member, held, error)
            return True
        while view:
            response = await self._in_added_version(held, view)
            if response and read.lacks_the_path(response):
                # The member may have been upgraded. Its 404 would say that the object is gone.
                self._catalog.expire()
                if (again := await look_up(anew=True)) != view:
                    view = again
                    continue
            if response:
                held.caller.reply.start(await read.to_caller(request, response, view))
            return True
        return False

    async def _in_added_version(self, held: HeldRequest, view: View) -> Response | None:
        """The member's answer, or None once it has been streamed to the caller."""
        request, info = held.request, request_info(held.request)
        translated = f"the gateway translates {view.asked} for this cluster"
        if request.upgrade and not websocket_watches.is_one(request):
            raise Failure(f"{translated}; send it without Upgrade", 400, cause=Cause.TRANSLATE)
        accept = json_accept(request.headers)
        if accept is None:
            raise Failure(f"{translated}; accept {JSON}", 406, cause=Cause.TRANSLATE)
        if request.upgrade:
            held.forward(partial(websocket_watches.answer, self.handle, accept))
            return None
        target = request.target.replace(view.asked.encode(), view.served.encode(), 1)
        outgoing = subrequest(request, request.method, target, accept=accept)
        outgoing.long_lived = request.long_lived
        try:
            if info.verb in _CHANGES:
                await delete.refuse_ignored_dry_run(self._member, self._catalog, held)
            if info.verb in _WRITES:
                return await self._write(held, _body_view(view, info), target, accept)
            if info.verb in _DELETES:
                outgoing = await delete.with_options(self._member, held, outgoing, view)
            if info.verb not in _STREAMED:
                return await ask(self._member, tables.for_member(outgoing, view))
            if accepts_gzip(request.headers):
                outgoing.headers.append((b"Accept-Encoding", b"gzip"))
            await read.stream(self._member, outgoing, held.caller, view, watch=info.verb == "watch")
        except Refusal as refusal:
            return refusal.response
        return None

    async def _write(
        self, held: HeldRequest, view: View, target: bytes, accept: bytes
    ) -> Response | None:
        facts = replace(self._facts, namespace=request_info(held.request).namespace)
        view = View(view.kind, view.asked, view.served, facts=facts)
        return await Write(self._writer, view, held, target, accept).run()


def _version_of(info: RequestInfo) -> str:
    return f"{info.group}/{info.version}" if info.group else info.version


def _served_view(info: RequestInfo) -> View | None:
    """Of what the body holds. None for a custom resource, and for exec, proxy and the like."""
    key = info.group, info.version, info.resource, info.subresource
    if key not in _served_views and (view := _find_served_view(info)):
        _served_views[key] = view
    return _served_views.get(key)


def _find_served_view(info: RequestInfo) -> View | None:
    resource = current.resource(_version_of(info), info.resource)
    if resource is None:
        return None
    if info.subresource in _WHOLE_OBJECT:
        return _plain_view(resource.api_version, resource.kind, resource.resource)
    if info.subresource not in _OTHER_BODIES:
        return None
    version, kind = _OTHER_BODIES[info.subresource]
    has_its_own = current.schema(resource.api_version, kind)  # as old groups have a Scale
    return _plain_view(resource.api_version if has_its_own else version, kind, "")


def _plain_view(version: str, name: str, resource: str) -> View:
    known = (kind for kind in KINDS if kind.name == name and version in kind.api_versions)
    return View(next(known, plain(version, name, resource)), version, version)


def _body_view(view: View, info: RequestInfo) -> View:
    if info.subresource not in ("", *view.kind.subresources):
        message = f"the gateway does not translate /{info.subresource} for {view.asked}"
        raise Failure(message, 405, cause=Cause.TRANSLATE)
    if bool(info.name) == (info.verb == "create"):
        raise Failure("this path does not take that method", 405, cause=Cause.TRANSLATE)
    return View(scale.KIND, view.asked, "autoscaling/v1") if info.subresource == "scale" else view
