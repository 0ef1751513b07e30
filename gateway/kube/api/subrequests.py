"""Requests made on a caller's behalf. Each keeps the caller's credentials, whatever they are."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace

from gateway.http.compression import pieces_for
from gateway.http.coroutines import IncomingResponse, fetch
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Header, Request, Response, with_length, without
from gateway.http.negotiation import media_type
from gateway.http.stream import Handler, Reply
from gateway.kube.codec.documents import (
    MAX_OBJECT_BYTES,
    Malformed,
    Object,
    as_object,
    child,
    dump,
    elements,
    load_bounded,
)
from gateway.kube.codec.media_types import JSON, MERGE_PATCH

# These describe the caller's own body, or the answer it wants, and not the ones we exchange.
_NOT_INHERITED = (
    b"accept",
    b"accept-encoding",
    b"content-encoding",
    b"content-length",
    b"content-type",
    b"expect",
    b"if-modified-since",
    b"if-none-match",
    b"if-range",
    b"range",
)


class Refusal(Exception):
    """The member would not do what a request depends on, so this is the caller's answer."""

    def __init__(self, response: Response) -> None:
        super().__init__(response.status)
        self.response = response


@contextlib.asynccontextmanager
async def answering(reply: Reply) -> AsyncIterator[None]:
    """A Refusal becomes the caller's response, and a Malformed document the member's fault."""
    try:
        yield
    except Refusal as refusal:
        reply.start(refusal.response)
    except Malformed as error:
        message = f"the member's answer cannot be translated: {error}"
        raise Failure(message, cause=Cause.TRANSLATE) from None


def subrequest(
    caller: Request, method: bytes, target: bytes, *extra: Header, accept: bytes = JSON.encode()
) -> Request:
    headers = [*without(caller.headers, *_NOT_INHERITED), (b"Accept", accept), *extra]
    return Request(
        method,
        target,
        headers,
        privileged=caller.privileged,
        account=caller.account,
        caller=caller.caller,
    )


def with_body(request: Request, sent_as: str, document: object) -> Request:
    body = dump(document)
    headers = [*request.headers, (b"Content-Type", sent_as.encode())]
    return replace(request, headers=with_length(headers, body), body=body)


def with_parameter(target: bytes, parameter: str) -> bytes:
    return target + (b"&" if b"?" in target else b"?") + parameter.encode()


def as_dry_run(target: bytes) -> bytes:
    return with_parameter(target, "dryRun=All")


def succeeded(response: Response) -> bool:
    return 200 <= response.status < 300


def accepted(response: Response) -> Response:
    """Raises Refusal unless it is a success."""
    if not succeeded(response):
        raise Refusal(response)
    return response


def object_in(response: Response) -> Object:
    return as_object(load_bounded(response.body))


def causes_in(response: Response) -> list[Object]:
    """What a 409 or a 422 says about each field."""
    if response.status not in (409, 422) or media_type(response.headers) != JSON:
        return []
    return elements(child(object_in(response), "details"), "causes")


async def ask(member: Handler, request: Request, limit: int = MAX_OBJECT_BYTES) -> Response:
    """The member's whole answer, decompressed."""
    async with fetch(member, request) as (head, body):
        return await read_whole(head, body, limit)


async def get(member: Handler, caller: Request, target: bytes) -> Response:
    return await ask(member, subrequest(caller, b"GET", target))


async def send(
    member: Handler, caller: Request, method: bytes, target: bytes, document: object
) -> Response:
    """`document` is an object, or a merge patch for a PATCH."""
    sent_as = MERGE_PATCH if method == b"PATCH" else JSON
    return await ask(member, with_body(subrequest(caller, method, target), sent_as, document))


async def read_whole(
    head: Response, body: IncomingResponse, limit: int = MAX_OBJECT_BYTES
) -> Response:
    return decompressed(replace(head, body=await body.read(limit, _too_large(limit))), limit)


def decompressed(response: Response, limit: int = MAX_OBJECT_BYTES) -> Response:
    pieces = pieces_for(response.headers)
    whole = bytearray()
    for piece in pieces.split(response.body):
        whole += piece
        if len(whole) > limit:
            raise _too_large(limit)
    if response.body:
        pieces.close()
    return with_new_body(response, bytes(whole))


def _too_large(limit: int) -> Failure:
    return Failure(f"the member's answer is larger than {limit} bytes", cause=Cause.TOO_LARGE)


def with_new_body(response: Response, body: bytes) -> Response:
    headers = with_length(without(response.headers, b"content-encoding"), body)
    return replace(response, headers=headers, body=body, complete=True)
