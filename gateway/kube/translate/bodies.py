"""Reading a caller's request body: all of its bytes, and the document in them."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, TypeVar

from gateway.http.coroutines import IncomingRequest
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request, Response, header, with_length, without
from gateway.http.negotiation import content_coding, media_type
from gateway.kube.codec.documents import (
    MAX_BODY_BYTES,
    Malformed,
    Object,
    bounded,
    dump,
    load,
    load_bounded,
)
from gateway.kube.codec.media_types import (
    APPLY_PATCH,
    JSON,
    JSON_PATCH,
    MERGE_PATCH,
    PROTOBUF,
    STRATEGIC_PATCH,
    YAML,
)
from gateway.kube.codec.patches import Inapplicable
from gateway.kube.codec.yaml_bodies import load_yaml
from gateway.kube.schema import protobuf
from gateway.net.threads import run_in_thread

T = TypeVar("T")

SMALL_BODY_BYTES = 16 * 1024  # checking this much takes less time than a switch of threads
LARGE_BODY_BYTES = 64 * 1024  # the member must accept the caller before we read more than this
# How many times its size a JSON body takes as Python objects, with the copies that we make of it.
PARSED_SIZE_FACTOR = 20

_OBJECT_TYPES = (JSON, YAML, PROTOBUF)
_PATCH_TYPES = (JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, APPLY_PATCH)


def may_be_large(request: Request) -> bool:
    if request.complete:
        return len(request.body) > LARGE_BODY_BYTES
    length = header(request.headers, b"content-length") or b""
    return not length.isdigit() or len(length) > 9 or int(length) > LARGE_BODY_BYTES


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
    whole = request.holding(body)
    whole.headers, whole.complete = with_length(without(request.headers, b"expect"), body), True
    return whole


def memory_for(request: Request) -> contextlib.AbstractAsyncContextManager[None]:
    """Wait until the budget has room to parse this request's body, and hold that room."""
    return request.account.reserve(len(request.body) * PARSED_SIZE_FACTOR)


async def compute(request: Request, size: int, function: Callable[..., T], *args: Any) -> T:
    """Run a pure step on an input of this size: at once if it is small, or else in a thread."""
    if size <= SMALL_BODY_BYTES:
        return function(*args)
    return await run_in_thread(request.account.name, function, *args, size=size)


def read_body(request: Request, kind: str, api_version: str = "") -> Any:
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
            return bounded(protobuf.decode(request.body, kind, api_version))
        if sent_as in (YAML, APPLY_PATCH):
            return bounded(load_yaml(request.body))
        return load_bounded(request.body)


def copied(obj: Object) -> Object:
    copy: Object = load(dump(obj))  # many times as fast as deepcopy
    return copy


def rewritten(request: Request, document: Any) -> Request:
    """The caller's request with this document as its body, in JSON."""
    body, headers = dump(document), request.headers
    if request.method != b"PATCH":
        headers = [*without(headers, b"content-type"), (b"Content-Type", JSON.encode())]
    return replace(request, headers=with_length(headers, body), body=body)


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
