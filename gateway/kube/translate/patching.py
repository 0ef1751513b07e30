"""Applying a caller's patch in the gateway, because the member would not understand it.

The hazards:

- What a patch means depends on the object. So it is applied here, to the object as the caller
  sees it, and the difference goes to the member as a merge patch that names the resourceVersion
  read. If somebody wrote in between, we start over.
- The right to patch must be enough to patch. So the write is never a PUT, and for a caller that may
  not get the object, we read it from the answer to an empty patch.
- Unless the caller changed the managedFields they are left out, and the member keeps its own.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable
from typing import Any

from gateway.http.messages import Request, Response
from gateway.http.negotiation import media_type
from gateway.http.stream import Handler
from gateway.kube.api.subrequests import Refusal, as_dry_run, ask, subrequest, succeeded, with_body
from gateway.kube.codec.documents import Object, as_object, bounded, child, ensure, load
from gateway.kube.codec.media_types import JSON_PATCH, MERGE_PATCH
from gateway.kube.codec.patches import json_patch, merge_patch, merge_patch_between
from gateway.kube.schema.model import Schema
from gateway.kube.schema.strategic import strategic_patch
from gateway.kube.translate.bodies import callers_fault

MAX_PATCH_ATTEMPTS = 20
BACKOFF_SECONDS = 0.02  # times the number of attempts so far, at most


async def patch_with_retries(attempt: Callable[[], Awaitable[tuple[Response, bool]]]) -> Response:
    """`attempt` reads, patches and writes. It also tells whether a 409 calls for another try."""
    for count in range(1, MAX_PATCH_ATTEMPTS + 1):
        response, may_retry = await attempt()
        if response.status != 409 or not may_retry:
            break
        await asyncio.sleep(random.uniform(0, count * BACKOFF_SECONDS))
    return response


async def read_for_patch(
    member: Handler, request: Request, path: bytes, *, can_dry_run: bool
) -> Object:
    """The stored object. Raises Refusal if the caller may neither get nor patch it."""
    response = await get_for_patch(member, request, path, can_dry_run=can_dry_run)
    if not succeeded(response):
        raise Refusal(response)
    return object_in(response)


async def get_for_patch(
    member: Handler, request: Request, path: bytes, *, can_dry_run: bool
) -> Response:
    response = await ask(member, subrequest(request, b"GET", path))
    if response.status != 403:
        return response
    return await send_empty_patch(member, request, path, can_dry_run=can_dry_run)


async def send_empty_patch(
    member: Handler, request: Request, path: bytes, *, can_dry_run: bool
) -> Response:
    target = as_dry_run(path) if can_dry_run else path
    return await ask(member, with_body(subrequest(request, b"PATCH", target), MERGE_PATCH, {}))


def apply_patch(
    request: Request,
    patch: Any,
    obj: Object,
    schema: Schema,
    replaced: frozenset[str] = frozenset(),
) -> Object:
    """The result may share parts with `obj` and `patch`, which are left as they are."""
    patch_type = media_type(request.headers)
    with callers_fault():
        if patch_type == JSON_PATCH:
            return as_object(json_patch(obj, patch))
        if patch_type == MERGE_PATCH:
            return as_object(merge_patch(obj, patch))
        return strategic_patch(obj, patch, schema, replaced)


def difference(stored: Object, seen: Object, patched: Object, result: Object) -> Object:
    """The merge patch from `stored` to `result`. `seen` and `patched` are the caller's views."""
    patch = merge_patch_between(stored, result)
    metadata = ensure(patch, "metadata")
    metadata["resourceVersion"] = resource_version(patched) or resource_version(stored)
    if managed_fields(patched) == managed_fields(seen):
        metadata.pop("managedFields", None)
    return patch


def is_unconditional(stored: Object, patched: Object) -> bool:
    """False if the patch names another resourceVersion, so that its 409 is for the caller."""
    return resource_version(patched) in (None, resource_version(stored))


def object_in(response: Response) -> Object:
    return as_object(bounded(load(response.body)))


def resource_version(obj: Object) -> Any:
    return child(obj, "metadata").get("resourceVersion") or None


def managed_fields(obj: Object) -> Any:
    return child(obj, "metadata").get("managedFields")
