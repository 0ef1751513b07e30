"""A delete's options. The default for what happens to dependents differs between versions."""

from dataclasses import replace

from gateway.http.messages import Request
from gateway.http.stream import Handler
from gateway.kube.api.request_info import RequestInfo
from gateway.kube.api.subrequests import ask, subrequest, succeeded, with_body, with_parameter
from gateway.kube.codec.documents import Object, as_object, child, load
from gateway.kube.codec.media_types import JSON
from gateway.kube.translate.bodies import callers_fault, compute, memory_for, read_body
from gateway.kube.translate.versions.translation import Translation

_POLICY_OPTIONS = ("propagationPolicy", "orphanDependents")
_POLICY_FINALIZERS = ("orphan", "foregroundDeletion")


async def with_options(
    member: Handler,
    request: Request,
    info: RequestInfo,
    outgoing: Request,
    translation: Translation,
) -> Request:
    """`outgoing` with the options of `request`. An API server reads the body, or else the query."""
    options: Object = dict(info.query)
    if request.body:
        async with memory_for(request):
            document = await compute(
                request, len(request.body), read_body, request, "DeleteOptions"
            )
        with callers_fault():
            options = as_object(document)
        if options.get("apiVersion") == translation.asked:
            options["apiVersion"] = translation.served

    policy = translation.caller_side.propagation
    if (
        policy != translation.member_side.propagation
        and all(options.get(name) is None for name in _POLICY_OPTIONS)
        and not (info.name and await _has_its_own_policy(member, outgoing))
    ):
        options["propagationPolicy"] = policy
        target = with_parameter(outgoing.target, f"propagationPolicy={policy}")
        outgoing = outgoing if request.body else replace(outgoing, target=target)
    return with_body(outgoing, JSON, options) if request.body else outgoing


async def _has_its_own_policy(member: Handler, delete: Request) -> bool:
    """A finalizer overrides the version's default, and an option would override the finalizer."""
    response = await ask(member, subrequest(delete, b"GET", delete.target.partition(b"?")[0]))
    if not succeeded(response):
        return False
    finalizers = child(as_object(load(response.body)), "metadata").get("finalizers")
    return isinstance(finalizers, list) and any(name in finalizers for name in _POLICY_FINALIZERS)
