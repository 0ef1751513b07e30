"""A member's answers on their way to the caller, in the version that it asked for."""

import asyncio
from dataclasses import replace

from gateway.http.bodies import Rewriter
from gateway.http.compression import Gzipped, pieces_for
from gateway.http.coroutines import IncomingRequest, IncomingResponse, fetch
from gateway.http.held import HeldRequest
from gateway.http.messages import Request, Response, without
from gateway.http.negotiation import content_coding, media_type
from gateway.http.stream import Handler
from gateway.kube.api.subrequests import (
    Refusal,
    read_whole,
    succeeded,
    with_new_body,
)
from gateway.kube.codec.documents import Malformed, as_object, child, dump, load
from gateway.kube.codec.media_types import JSON
from gateway.kube.codec.streams import ListRewriter, WatchRewriter
from gateway.kube.translate.bodies import PARSED_SIZE_FACTOR, compute
from gateway.kube.translate.objects import tables
from gateway.kube.translate.objects.list_items import ListItems
from gateway.kube.translate.objects.view import View


async def to_caller(request: Request, response: Response, view: View) -> Response:
    """For a whole answer. Errors that are not JSON, as a load balancer's may be, stay as is."""
    if not response.body:
        return response
    if media_type(response.headers) != JSON and not succeeded(response):
        return response
    size = len(response.body)
    with request.account.holding(size * PARSED_SIZE_FACTOR):
        body = await compute(request, size, _converted_body, request, response.body, view)
    return with_new_body(response, body)


def _converted_body(request: Request, body: bytes, view: View) -> bytes:
    answer = as_object(load(body))
    tables.converter(request, view)(answer)
    return dump(answer) + b"\n"


def lacks_the_path(response: Response) -> bool:
    """Tells a version that is not served from an object that is not there."""
    if response.status != 404:
        return False
    try:
        return not child(as_object(load(response.body)), "details").get("name")
    except Malformed:
        return True


async def relay_unless_path_is_missing(
    member: Handler, held: HeldRequest, error: Exception
) -> None:
    """For a request whose look-up has failed with `error`. The member may serve it all the same."""
    async with fetch(member, held.request) as (head, body):
        if head.status != 404:
            await held.caller.relay(head, body)
        elif lacks_the_path(response := await read_whole(head, body)):
            raise error
        else:
            held.caller.reply.start(response)


async def stream(
    member: Handler,
    request: Request,
    caller: IncomingRequest,
    view: View,
    *,
    watch: bool,
) -> None:
    """Answer with a list or a watch, converted as it arrives."""
    convert = tables.converter(request, view)
    async with fetch(member, tables.for_member(request, view)) as (head, body):
        if not succeeded(head):
            raise Refusal(await read_whole(head, body))
        if media_type(head.headers) != JSON:
            raise Malformed("it is not JSON")
        rewriter: Rewriter = (
            WatchRewriter(lambda event: convert(child(event, "object")))
            if watch
            else ListRewriter(convert, ListItems(view).converted)
        )
        if content_coding(head.headers):
            rewriter = Gzipped(rewriter)
        await _rewrite(head, body, rewriter, caller)


async def _rewrite(
    head: Response, body: IncomingResponse, rewriter: Rewriter, caller: IncomingRequest
) -> None:
    pieces = pieces_for(head.headers)
    caller.reply.start(replace(head, headers=without(head.headers, b"content-length", b"etag")))
    async for chunk in body:
        for piece in pieces.split(chunk):
            if output := rewriter.feed(piece):
                await caller.send(output)
            await asyncio.sleep(0)  # the awaits above may never suspend, so let other requests run
    pieces.close()
    caller.reply.finish(rewriter.close())
