"""Requests made on a caller's behalf. Each keeps the caller's credentials, whatever they are."""

from dataclasses import replace

from gateway.http.compression import pieces_for
from gateway.http.coroutines import IncomingResponse, fetch
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Header, Request, Response, with_length, without
from gateway.http.stream import Handler
from gateway.kube.codec.documents import MAX_OBJECT_BYTES, Object, dump
from gateway.kube.codec.media_types import JSON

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


def subrequest(
    caller: Request, method: bytes, target: bytes, *extra: Header, accept: bytes = JSON.encode()
) -> Request:
    headers = [*without(caller.headers, *_NOT_INHERITED), (b"Accept", accept), *extra]
    return Request(method, target, headers, privileged=caller.privileged, account=caller.account)


def with_body(request: Request, media_type: str, document: Object) -> Request:
    body = dump(document)
    headers = [*request.headers, (b"Content-Type", media_type.encode())]
    return replace(request, headers=with_length(headers, body), body=body)


def with_parameter(target: bytes, parameter: str) -> bytes:
    return target + (b"&" if b"?" in target else b"?") + parameter.encode()


def as_dry_run(target: bytes) -> bytes:
    return with_parameter(target, "dryRun=All")


def succeeded(response: Response) -> bool:
    return 200 <= response.status < 300


async def ask(member: Handler, request: Request, limit: int = MAX_OBJECT_BYTES) -> Response:
    """The member's whole answer, decompressed."""
    async with fetch(member, request) as (head, body):
        return await read_whole(head, body, limit)


async def read_whole(
    head: Response, body: IncomingResponse, limit: int = MAX_OBJECT_BYTES
) -> Response:
    too_large = Failure(f"the member's answer is larger than {limit} bytes", cause=Cause.TOO_LARGE)
    data = await body.read(limit, too_large)
    pieces = pieces_for(head.headers)
    whole = bytearray()
    for piece in pieces.split(data):
        whole += piece
        if len(whole) > limit:
            raise too_large
    if data:
        pieces.close()
    return with_new_body(head, bytes(whole))


def with_new_body(response: Response, body: bytes) -> Response:
    headers = with_length(without(response.headers, b"content-encoding"), body)
    return replace(response, headers=headers, body=body, complete=True)
