"""/openapi/v2 with our additions. The member's document streams through, whatever its size."""

from dataclasses import replace
from typing import Any

from gateway.http.compression import Gzipped
from gateway.http.coroutines import IncomingRequest, IncomingResponse, fetch
from gateway.http.messages import Request, Response, without
from gateway.http.negotiation import accepted_types, content_coding
from gateway.http.stream import Handler
from gateway.kube.codec.documents import Object, dump, elements, load
from gateway.kube.codec.streams import SectionRewriter
from gateway.kube.schema.download import read_paced
from gateway.kube.translate.advertise import etags
from gateway.kube.translate.advertise.additions import (
    FIELD_VALIDATION,
    Additions,
    paths,
    query_parameter,
)
from gateway.net.budget import Account


def wants_protobuf(request: Request) -> bool:
    offers = accepted_types(request.headers)
    return bool(offers) and offers[0].media_type.startswith("application/com.github.proto-")


async def serve_v2(
    member: Handler, request: Request, additions: Additions, caller: IncomingRequest
) -> None:
    headers = without(request.headers, b"if-none-match", b"if-modified-since", b"range")
    headers += etags.members_condition(request, additions.digest)
    async with fetch(member, replace(request, headers=headers)) as (head, body):
        head = etags.marked(head, additions.digest)
        if head.status != 200 or content_coding(head.headers) not in ("", "gzip"):
            await caller.relay(head, body)
            return
        caller.reply.start(replace(head, headers=without(head.headers, b"content-length")))
        if wants_protobuf(request):
            await _send_protobuf(head, body, additions, caller)
        else:
            await _send_json(head, body, additions, caller, request.account)


async def _send_protobuf(
    head: Response, body: IncomingResponse, additions: Additions, caller: IncomingRequest
) -> None:
    gzipped = bool(content_coding(head.headers))
    before, after = additions.protobuf_before, additions.protobuf_after
    await caller.send(before.gzipped if gzipped else before.plain)
    async for chunk in body:
        await caller.send(chunk)
    caller.reply.finish(after.gzipped if gzipped else after.plain)


async def _send_json(
    head: Response,
    body: IncomingResponse,
    additions: Additions,
    caller: IncomingRequest,
    account: Account,
) -> None:
    editor = _JsonEditor(additions)
    parser = SectionRewriter(editor.edit, editor.add, editor.wants)
    rewriter = Gzipped(parser) if content_coding(head.headers) else parser

    async def rewrite(piece: bytes) -> int:
        await caller.send(rewriter.feed(piece))
        return parser.held

    await read_paced(head, body, account, rewrite)
    caller.reply.finish(rewriter.close())


class _JsonEditor:
    def __init__(self, additions: Additions) -> None:
        self._additions = additions
        self._paths = paths((each.asked for each in additions.added), additions.parameters)
        self._definitions = dict(additions.definitions)

    def wants(self, section: str, name: str) -> bool:
        return section == "paths" or name in self._definitions

    def edit(self, section: str, name: str, value: Any) -> bytes | None:
        if section == "definitions":
            return self._definitions.pop(name, None)
        if section == "paths" and isinstance(value, dict):
            self._paths.pop(name, None)
            if self._additions.lacks_field_validation(value):
                patch = value["patch"]
                patch["parameters"] = [
                    *elements(patch, "parameters"),
                    query_parameter(FIELD_VALIDATION),
                ]
                return dump(value)
        return None

    def add(self, section: str) -> Object:
        if section == "definitions":
            return {name: load(text) for name, text in self._definitions.items()}
        return self._paths if section == "paths" else {}
