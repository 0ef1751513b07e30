"""Writes to a path that the member serves, whose body names an apiVersion that it does not.

- An Eviction is posted to a pod, and a member before 1.22 takes only policy/v1beta1.
- An autoscaler finds its target by group, and the group `extensions` has had no workloads since
  1.16. The member would store such an autoscaler, and it would never scale anything.

A body that cannot be read, or that names another version, goes to the member as it is.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from gateway.config.translate import Translate
from gateway.http.coroutines import IncomingRequest, fetch_whole
from gateway.http.failures import Failure
from gateway.http.messages import Request, Response, without
from gateway.http.negotiation import media_type
from gateway.http.stream import Handler, Reply, Stream
from gateway.kube.api.status import warning
from gateway.kube.api.subrequests import Refusal, succeeded, with_body
from gateway.kube.codec.documents import MAX_OBJECT_BYTES, Object, child
from gateway.kube.codec.media_types import JSON
from gateway.kube.translate.bodies import compute, memory_for, read_body, with_whole_body
from gateway.kube.translate.catalog import Catalog, is_denial
from gateway.kube.translate.held_stream import HeldStream, hold
from gateway.kube.translate.versions.added_versions import AddedVersions, Resources, resource_name

_WRITES = (b"POST", b"PUT", b"PATCH")


@dataclass(frozen=True, slots=True)
class _Rule:
    target: re.Pattern[bytes]
    kind: str
    field: str  # the object in the body that has the apiVersion; empty for the body itself
    written: str
    replacement: str
    look_up: str  # the apiVersion whose discovery decides
    is_needed: Callable[[Resources], bool]


_EVICTION = _Rule(
    re.compile(rb"/api/v1/namespaces/[^/?]+/pods/[^/?]+/eviction/?(?:\?|$)"),
    "Eviction",
    field="",
    written="policy/v1",
    replacement="policy/v1beta1",
    look_up="v1",
    is_needed=lambda resources: any(
        (resource_name(entry), entry.get("version")) == ("pods/eviction", "v1beta1")
        for entry in resources["v1"]
    ),
)
_SCALE_TARGET = _Rule(
    re.compile(rb"/apis/autoscaling/\w+/namespaces/[^/?]+/horizontalpodautoscalers(?:[/?]|$)"),
    "HorizontalPodAutoscaler",
    field="spec.scaleTargetRef",
    written="extensions/v1beta1",
    replacement="apps/v1",
    look_up="extensions/v1beta1",
    is_needed=lambda resources: (
        "deployments" not in map(resource_name, resources["extensions/v1beta1"])
    ),
)


def replacing_body_versions(
    member: Handler, catalog: Catalog, settings: Translate, added: AddedVersions
) -> Handler:
    if settings.emulates_current and not added.excludes("policy/v1", "evictions"):
        member = _Replacer(member, catalog, _EVICTION).handle
    if added.kind("extensions/v1beta1", "deployments"):
        member = _Replacer(member, catalog, _SCALE_TARGET).handle
    return member


class _Replacer:
    def __init__(self, member: Handler, catalog: Catalog, rule: _Rule) -> None:
        self._member = member
        self._catalog = catalog
        self._rule = rule

    def handle(self, request: Request, reply: Reply) -> Stream:
        if request.method in _WRITES and self._rule.target.match(request.target):
            return hold(request, reply, partial(self._answer, request))
        return self._member(request, reply)

    async def _answer(self, head: Request, held: HeldStream, caller: IncomingRequest) -> None:
        if not await self._is_needed(head):
            held.attach(self._member(held.release(), caller.reply))
            return
        request = await with_whole_body(held.release(), caller)
        async with memory_for(request):
            document = await compute(request, len(request.body), self._replaced, request)
            if document is not None:
                caller.reply.start(await self._send(request, document))
                return
        held.attach(self._member(request, caller.reply))

    async def _is_needed(self, request: Request) -> bool:
        rule = self._rule
        try:
            if not rule.is_needed(await self._catalog.resources(request, [rule.look_up])):
                return False
            await self._catalog.admit(request, rule.look_up)
        except Refusal as refusal:
            if is_denial(refusal):
                return False  # the request itself may be allowed, so let the member decide
            raise
        return True

    def _replaced(self, request: Request) -> Object | None:
        try:
            document = read_body(request, self._rule.kind)
        except Failure:
            return None
        if not isinstance(document, dict):
            return None
        parent = child(document, *filter(None, self._rule.field.split(".")))
        if parent.get("apiVersion") != self._rule.written:
            return None
        parent["apiVersion"] = self._rule.replacement
        return document

    async def _send(self, request: Request, document: Object) -> Response:
        sent_as = media_type(request.headers) if request.method == b"PATCH" else JSON
        request = replace(request, headers=without(request.headers, b"content-type"))
        outgoing = with_body(request, sent_as, document)
        response = await fetch_whole(self._member, outgoing, MAX_OBJECT_BYTES)
        if not (self._rule.field and succeeded(response)):
            return response
        field = f"{self._rule.field}.apiVersion"
        text = (
            f"{field} is stored as {self._rule.replacement}, because the cluster's controllers "
            f"do not know {self._rule.written}"
        )
        return replace(
            response,
            headers=[*response.headers, warning(text)],
            verdict="adapted",
            fields=(field,),
            object_name=str(child(document, "metadata").get("name", "")),
        )
