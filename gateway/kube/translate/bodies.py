"""Reading a caller's request body: all of its bytes, and the document in them."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from gateway.http.coroutines import IncomingRequest
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request, Response, header, with_length, without
from gateway.http.negotiation import content_coding, media_type
from gateway.kube.codec import protobuf
from gateway.kube.codec.documents import MAX_BODY_BYTES, Malformed, bounded, load
from gateway.kube.codec.encodings import (
    APPLY_PATCH,
    JSON,
    JSON_PATCH,
    MERGE_PATCH,
    PROTOBUF,
    STRATEGIC_PATCH,
    YAML,
    load_yaml,
)
from gateway.kube.codec.patches import Inapplicable
from gateway.net.threads import run_in_thread

T = TypeVar("T")

SMALL_BODY_BYTES = 16 * 1024  # checking this much takes less time than a switch of threads

_OBJECT_TYPES = (JSON, YAML, PROTOBUF)
_PATCH_TYPES = (JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, APPLY_PATCH)


async def with_whole_body(request: Request, caller: IncomingRequest) -> Request:
    """`request` has the start of the body, and `caller` yields the rest."""
    too_large = Failure(
        f"the body is larger than {MAX_BODY_BYTES} bytes", 413, cause=Cause.TOO_LARGE
    )
    body = request.body
    if len(body) > MAX_BODY_BYTES:
        raise too_large
    if request.upgrade or request.complete:
        return request
    if header(request.headers, b"expect"):
        caller.reply.start(Response(100, [], complete=False))
    body += await caller.read(MAX_BODY_BYTES - len(body), too_large)
    headers = with_length(without(request.headers, b"expect"), body)
    return replace(request, headers=headers, body=body, complete=True)


async def compute(request: Request, size: int, function: Callable[..., T], *args: Any) -> T:
    """Run a pure step on an input of this size: at once if it is small, or else in a thread."""
    if size <= SMALL_BODY_BYTES:
        return function(*args)
    return await run_in_thread(request.account.name, function, *args, size=size)


def read_body(request: Request, kind: str) -> Any:
    sent_as = media_type(request.headers) or JSON
    usable = _PATCH_TYPES if request.method == b"PATCH" else _OBJECT_TYPES
    if sent_as not in usable or content_coding(request.headers):
        raise Failure(
            "the gateway has to read this body, and does not know its encoding; "
            f"send it uncompressed, as one of {', '.join(usable)}",
            415,
            cause=Cause.TRANSLATE,
        )
    with callers_fault():
        if sent_as == PROTOBUF:
            return bounded(protobuf.decode(request.body, kind))
        return bounded((load_yaml if sent_as in (YAML, APPLY_PATCH) else load)(request.body))


@contextlib.contextmanager
def callers_fault() -> Iterator[None]:
    """Blame the caller for a Malformed document. Outside this block, the member is blamed."""
    try:
        yield
    except protobuf.UnknownField as error:
        raise Failure(f"{error}; send the body as {JSON}", 415, cause=Cause.TRANSLATE) from None
    except Inapplicable as error:
        raise Failure(f"the patch is refused: {error}", 422, cause=Cause.TRANSLATE) from None
    except Malformed as error:
        raise Failure(
            f"the request's body is refused: {error}", 400, cause=Cause.TRANSLATE
        ) from None
