"""Decoding a caller's request body, and what that may cost."""

import contextlib
import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request, header
from gateway.http.negotiation import media_type
from gateway.kube.codec.documents import MAX_BODY_BYTES, Malformed, bounded, load_bounded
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
from gateway.net.budget import SMALL_BYTES
from gateway.net.threads import run_in_thread

T = TypeVar("T")

# An effort is the size of a JSON body that would take as long to work on.
SMALL_EFFORT = 16 * 1024  # this much takes less time than a switch of threads
# How many times its size a JSON body takes as Python objects, with the copies that we make of it.
PARSED_SIZE_FACTOR = 20

# The work on this much never waits for room in the budget.
INSTANT_EFFORT = SMALL_BYTES // PARSED_SIZE_FACTOR

_SLOWNESS = {YAML: 16, APPLY_PATCH: 16, PROTOBUF: 4}
_GROWING_EFFORT = 1024 * 1024  # of a small body that can grow to the limits
_GROWS = {
    **dict.fromkeys((YAML, APPLY_PATCH), re.compile(rb"(?<![^\s\[{,:?])\*[\w-]")),  # an alias
    JSON_PATCH: re.compile(rb'"copy"|\\u00'),
}
_JSON = re.compile(rb'\s{0,64}\{\s{0,64}"')  # which most clients send where YAML is allowed
_OBJECT_TYPES = (JSON, YAML, PROTOBUF)
_PATCH_TYPES = (JSON_PATCH, MERGE_PATCH, STRATEGIC_PATCH, APPLY_PATCH)


def effort_of(request: Request) -> int:
    """Of a body that has not all come, the least that it can be."""
    length = header(request.headers, b"content-length") or b""
    if not request.complete:
        return int(length) if length.isdigit() and len(length) < 10 else MAX_BODY_BYTES
    sent_as, body = media_type(request.headers), request.body
    if sent_as in _GROWS and _GROWS[sent_as].search(body):
        return max(len(body), _GROWING_EFFORT)
    slowness = 1 if _JSON.match(body) else _SLOWNESS.get(sent_as, 1)
    return min(len(body) * slowness, max(len(body), _GROWING_EFFORT))


async def compute(request: Request, effort: int, function: Callable[..., T], *args: Any) -> T:
    """Run a pure step: at once if it is small, or else in a thread."""
    if effort <= SMALL_EFFORT:
        return function(*args)
    return await run_in_thread(request.account.name, function, *args, size=effort)


def decode(request: Request, kind: str, api_version: str = "") -> Any:
    """Like an API server, it ignores Content-Encoding."""
    sent_as = media_type(request.headers) or JSON
    usable = _PATCH_TYPES if request.method == b"PATCH" else _OBJECT_TYPES
    if sent_as not in usable:
        raise Failure(
            "the gateway has to read this body, and does not know its encoding; "
            f"send it as one of {', '.join(usable)}",
            415,
            cause=Cause.TRANSLATE,
        )
    with callers_fault():
        if sent_as == PROTOBUF:
            return bounded(protobuf.decode(request.body, kind, api_version))
        if sent_as in (YAML, APPLY_PATCH):
            return bounded(load_yaml(request.body))
        return load_bounded(request.body)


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
