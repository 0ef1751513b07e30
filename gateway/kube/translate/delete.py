"""Deletes, whose default for dependents differs between versions, and dry runs that would store."""

from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial
from urllib.parse import urlencode

from gateway.http.failures import Cause, Failure
from gateway.http.held import HeldRequest
from gateway.http.messages import Request, Response
from gateway.http.stream import Handler
from gateway.kube.api.paging import listed
from gateway.kube.api.paths import without_query
from gateway.kube.api.request_info import request_info
from gateway.kube.api.subrequests import (
    Refusal,
    accepted,
    ask,
    get,
    object_in,
    subrequest,
    with_body,
    with_parameter,
)
from gateway.kube.codec.documents import Object, as_object, child
from gateway.kube.codec.media_types import JSON
from gateway.kube.translate import bodies
from gateway.kube.translate.member.catalog import DRY_RUNS_FROM, Catalog
from gateway.kube.translate.objects.view import View
from gateway.kube.translate.quirks import services
from gateway.kube.translate.rights import FREE_EFFORT, Rights

MAX_OPTIONS_BYTES = 4096

_POLICY_OPTIONS = ("propagationPolicy", "orphanDependents")
_FINALIZERS = {"orphan": "Orphan", "foregroundDeletion": "Foreground"}  # and the policy of each
_SELECTORS = ("labelSelector", "fieldSelector")


def may_need_help(request: Request, catalog: Catalog) -> bool:
    """For a request in a version that the member serves. It looks nothing up."""
    minor = catalog.least_minor
    is_old_service = _deletes_a_service(request) and minor < services.AS_TODAY_FROM
    return is_old_service or (minor < DRY_RUNS_FROM and _may_be_dry_run(request))


async def in_served_version(
    member: Handler, catalog: Catalog, held: HeldRequest
) -> Response | None:
    """None if the request can go on as it is."""
    request = held.request
    if _deletes_a_service(request) and await catalog.is_before(request, services.AS_TODAY_FROM):
        return await services.delete_service(member, await held.read_whole(MAX_OPTIONS_BYTES))
    return None


async def refuse_ignored_dry_run(member: Handler, catalog: Catalog, held: HeldRequest) -> None:
    request = held.request
    if not (_may_be_dry_run(request) and await catalog.is_before(request, DRY_RUNS_FROM)):
        return
    if "dryRun" in request_info(request).query or (await _options(held)).get("dryRun"):
        await _confirm_rights(member, request)
        message = "this member has no dry runs, and would store the write; they need 1.13 or later"
        raise Failure(message, 400, cause=Cause.TRANSLATE)


async def with_options(
    member: Handler, held: HeldRequest, outgoing: Request, view: View
) -> Request:
    """`outgoing` with the caller's options, and the default of the caller's version."""
    options, has_body = await _options(held), bool(held.request.body)
    if options.get("apiVersion") == view.asked:
        options["apiVersion"] = view.served
    policy = view.caller_side.propagation
    if (
        policy != view.member_side.propagation
        and all(options.get(name) is None for name in _POLICY_OPTIONS)
        and not await _has_its_own_policy(member, outgoing, policy)
    ):
        options["propagationPolicy"] = policy
        target = with_parameter(outgoing.target, f"propagationPolicy={policy}")
        outgoing = outgoing if has_body else replace(outgoing, target=target)
    return with_body(outgoing, JSON, options) if has_body else outgoing


async def _confirm_rights(member: Handler, request: Request) -> None:
    """A member without dry runs could carry out a trial delete, so a read is tried instead."""
    if request.method != b"DELETE":
        await Rights(member, request, request.target).confirm()
        return
    response = await get(member, request, without_query(request.target) + b"?limit=1")
    if response.status in (401, 403):
        raise Refusal(response)


async def _options(held: HeldRequest) -> Object:
    """An API server reads the body, or else the query."""
    if held.request.method != b"DELETE" or not (await held.read_whole(MAX_OPTIONS_BYTES)).body:
        return dict(request_info(held.request).query)
    if bodies.effort_of(held.request) > FREE_EFFORT:
        raise Failure("a delete's options cannot have YAML aliases", 400, cause=Cause.TRANSLATE)
    with bodies.callers_fault():
        return as_object(bodies.decode(held.request, "DeleteOptions"))


def _may_be_dry_run(request: Request) -> bool:
    has_options = request.method == b"DELETE" and bool(request.body or not request.complete)
    return has_options or "dryRun" in request_info(request).query


def _deletes_a_service(request: Request) -> bool:
    info = request_info(request)
    is_service = (info.group, info.resource, info.subresource) == ("", "services", "")
    return is_service and info.verb == "delete"


async def _has_its_own_policy(member: Handler, delete: Request, default: str) -> bool:
    """A finalizer overrides the version's default, and an option would override the finalizer."""
    try:
        policies = {_policy_of(each) async for each in _objects_for(member, delete)}
    except Refusal:
        return False
    if policies and None not in policies:
        return True
    if any((each == "Orphan") != (default == "Orphan") for each in policies if each):
        nothing = without_query(delete.target) + b"?labelSelector=a,!a"  # to confirm the right
        accepted(await ask(member, subrequest(delete, b"DELETE", nothing)))
        message = (
            "only some of these objects have a finalizer that decides about their dependents; "
            "delete them one by one, or give a propagationPolicy"
        )
        raise Failure(message, 400, cause=Cause.TRANSLATE)
    return False


async def _objects_for(member: Handler, delete: Request) -> AsyncIterator[Object]:
    """Those that it would delete. Raises Refusal."""
    info, path = request_info(delete), without_query(delete.target)
    if info.name:
        yield object_in(accepted(await get(member, delete, path)))
        return
    selectors = urlencode({name: info.query.get(name, "") for name in _SELECTORS})
    async for each in listed(partial(ask, member), delete, f"{path.decode()}?{selectors}"):
        yield each


def _policy_of(obj: Object) -> str | None:
    finalizers = child(obj, "metadata").get("finalizers") or ()
    return next((policy for name, policy in _FINALIZERS.items() if name in finalizers), None)
