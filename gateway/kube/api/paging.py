"""Listing a collection, in pages whose size follows that of its objects."""

from collections.abc import AsyncIterator, Awaitable, Callable
from urllib.parse import urlencode

from gateway.http.failures import Cause, Failure
from gateway.http.messages import Request, Response
from gateway.kube.api.subrequests import Refusal, subrequest, succeeded, with_parameter
from gateway.kube.codec.documents import (
    MAX_OBJECT_BYTES,
    Object,
    as_object,
    child,
    elements,
    load,
)
from gateway.kube.codec.media_types import JSON

FIRST_PAGE_SIZE, MAX_PAGE_SIZE = 64, 512  # in objects
PAGE_BYTES = 2 * 1024 * 1024  # the size that pages are kept near, as parsing takes ten times that


async def listed(
    ask: Callable[[Request, int], Awaitable[Response]],
    caller: Request,
    target: str,
    accept: str = JSON,
) -> AsyncIterator[Object]:
    """One page is in memory at a time. `ask` takes the most bytes to read. Raises Refusal."""
    token, size = "", FIRST_PAGE_SIZE
    while True:
        paged = with_parameter(target.encode(), urlencode({"limit": size, "continue": token}))
        request = subrequest(caller, b"GET", paged, accept=accept.encode())
        try:
            response = await ask(request, MAX_OBJECT_BYTES if size == 1 else 2 * PAGE_BYTES)
        except Failure as failure:
            if failure.cause is not Cause.TOO_LARGE or size == 1:
                raise
            size = max(1, size // 8)
            continue
        # A list that has outlasted its snapshot gets a 410, with a token for the rest.
        if not succeeded(response) and response.status != 410:
            raise Refusal(response)
        page = as_object(load(response.body))
        token, items = child(page, "metadata").get("continue", ""), elements(page, "items")
        if response.status == 410 and not token:
            raise Refusal(response)
        size = min(max(1, len(items) * PAGE_BYTES // len(response.body)), MAX_PAGE_SIZE)
        del page, response
        items.reverse()
        while items:
            yield items.pop()
        if not token:
            return
