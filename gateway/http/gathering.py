"""Waiting for the rest of a small body, without a task."""

from gateway.http.failures import Failure, out_of_memory
from gateway.http.messages import Headers, Request, header
from gateway.http.stream import Handler, LateRelay, Reply


def can_gather(request: Request, limit: int) -> bool:
    """Whether its body is on its way unasked, and has `limit` bytes at most."""
    length = header(request.headers, b"content-length") or b""
    is_small = length.isdigit() and len(length) < 10 and int(length) <= limit
    return is_small and not header(request.headers, b"expect")


class Gathering(LateRelay):
    """The Stream of a request that goes to `handler` once all of its body has come."""

    __slots__ = ("_handler", "_reply", "_request")

    def __init__(self, request: Request, reply: Reply, handler: Handler) -> None:
        super().__init__()
        self._request: Request | None = request.holding(b"")  # None once it has gone on, or ended
        self._reply, self._handler = reply, handler
        self.write(request.body)

    def write(self, data: bytes) -> None:
        if data and (request := self._request):
            request.body += data
            request.account.stalled(self, len(request.body))

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        if request := self._let_go():
            request.body += data
            request.complete = not trailers
            target = self._handler(request, self._reply)
            if trailers:
                target.finish(b"", trailers)
            self.attach(target)

    def abort(self, failure: Failure) -> None:
        self._let_go()
        self.target.abort(failure)

    def shed(self) -> None:
        self._let_go()
        self._reply.abort(out_of_memory())

    def _let_go(self) -> Request | None:
        request, self._request = self._request, None
        if request and request.body:
            request.account.stalled(self, 0)
        return request
