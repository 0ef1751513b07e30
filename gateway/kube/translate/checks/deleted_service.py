"""Old members answer the deletion of a Service with a Status, where clients now expect the Service.

The Python client raises on that Status, although the Service is gone.
"""

from gateway.http.coroutines import IncomingRequest
from gateway.http.messages import Request, Response
from gateway.http.negotiation import media_type
from gateway.http.stream import Handler
from gateway.kube.api.request_info import request_info
from gateway.kube.api.subrequests import ask, subrequest, succeeded, with_new_body
from gateway.kube.codec.documents import Object, child, dump
from gateway.kube.codec.media_types import JSON
from gateway.kube.translate.bodies import may_be_large, with_whole_body
from gateway.kube.translate.catalog import Catalog
from gateway.kube.translate.held_stream import HeldStream
from gateway.kube.translate.patching import object_in

RETURNS_THE_SERVICE_FROM = 23  # the minor release


async def delete_service(
    member: Handler, catalog: Catalog, request: Request, held: HeldStream, caller: IncomingRequest
) -> Response | Request:
    release = await catalog.release(request)
    if release is None or release.minor >= RETURNS_THE_SERVICE_FROM:
        return held.release()
    if may_be_large(request):
        await catalog.admit(request, "v1")
    request = await with_whole_body(held.release(), caller)
    before = await ask(member, subrequest(request, b"GET", request.target.partition(b"?")[0]))
    response = await ask(member, request)
    if not succeeded(response) or media_type(response.headers) != JSON:
        return response
    status = object_in(response)
    if status.get("kind") != "Status":
        return response  # a finalizer keeps it for now
    uid = child(status, "details").get("uid")
    service = object_in(before) if succeeded(before) else {}
    if child(service, "metadata").get("uid") != uid:
        service = _identity_only(request, uid)
    return with_new_body(response, dump(service))


def _identity_only(request: Request, uid: object) -> Object:
    """For a caller who may delete the Service, but not read it."""
    info = request_info(request)
    metadata = {"name": info.name, "namespace": info.namespace, "uid": uid}
    return {"apiVersion": "v1", "kind": "Service", "metadata": metadata}
