"""Custom resources. They pass untouched, but for an owner in a version that the gateway adds."""

from typing import Any

from gateway.http.failures import Failure
from gateway.http.held import HeldRequest
from gateway.http.messages import Response, header
from gateway.http.negotiation import media_type
from gateway.http.stream import Handler
from gateway.kube.api.lookups import LOOKUP_ERRORS
from gateway.kube.api.status import warning
from gateway.kube.api.subrequests import ask, subrequest, succeeded, with_body
from gateway.kube.codec.documents import MAX_BODY_BYTES, Object, child, elements
from gateway.kube.codec.media_types import JSON
from gateway.kube.translate import bodies
from gateway.kube.translate.member.added_versions import AddedVersions
from gateway.kube.translate.objects.patches import operations_in
from gateway.kube.translate.rights import FREE_EFFORT, Rights

_FIELD = "metadata.ownerReferences[].apiVersion"
_POINTER = "/metadata/ownerReferences"  # in a JSON patch


async def write(
    member: Handler, added: AddedVersions, held: HeldRequest, cluster: str
) -> Response | None:
    """None if the request can go on byte for byte."""
    request = held.request
    rights = Rights(member, request, request.target)
    if bodies.effort_of(request) > FREE_EFFORT and not await added.adds_any(request):
        return None
    await rights.confirm_for(bodies.effort_of(request))
    if b"ownerReferences" not in (await held.read_whole(MAX_BODY_BYTES)).body:
        return None
    effort = bodies.effort_of(request)
    await rights.confirm_for(effort)
    async with request.account.reserve(effort * bodies.PARSED_SIZE_FACTOR):
        try:
            document = await bodies.compute(request, effort, bodies.decode, request, "")
            owners = _owners_in(document)
            changed = [each for each in owners if await added.serve_owner(request, each)]
        except LOOKUP_ERRORS as error:
            is_unreadable = isinstance(error, Failure) and error.status < 500
            if is_unreadable or not await added.adds_any(request):
                return None
            raise
        if not changed:
            return None
        accept = header(request.headers, b"accept") or JSON.encode()
        sent_as = media_type(request.headers) if request.method == b"PATCH" else JSON
        outgoing = subrequest(request, request.method, request.target, accept=accept)
        response = await ask(member, with_body(outgoing, sent_as, document))
    if succeeded(response):
        how = f"it names {changed[0]['apiVersion']}, so that garbage collection works"
        response.headers.append(warning(f"adapted {_FIELD} for cluster {cluster}: {how}"))
        response.verdict, response.fields = "adapted", (_FIELD,)
    return response


def _owners_in(document: Any) -> list[Object]:
    if isinstance(document, dict):
        return elements(child(document, "metadata"), "ownerReferences")
    writes = (op for op in operations_in(document) if op.get("op") in ("add", "replace"))
    values = (op.get("value") for op in writes if _POINTER in str(op.get("path")))
    listed = (each for value in values for each in (value if isinstance(value, list) else [value]))
    return [each for each in listed if isinstance(each, dict)]
