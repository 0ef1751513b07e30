"""The one way to hold a request, and its body, while a coroutine decides what becomes of it."""

from collections.abc import Awaitable, Callable

from gateway.http.coroutines import IncomingRequest, serve
from gateway.http.failures import Cause, Failure
from gateway.http.messages import Headers, Request, Response, header, with_length, without
from gateway.http.stream import Handler, LateRelay, Reply


class HeldRequest(LateRelay):
    """The Stream of such a request. Its caller is paused at its first write.

    `decide` either forwards the request, or answers it through `caller`. It may read the body
    first. A `Failure` that it raises aborts the reply.
    """

    def __init__(
        self, request: Request, reply: Reply, decide: Callable[["HeldRequest"], Awaitable[None]]
    ) -> None:
        super().__init__()
        self.request = request.holding(request.body)  # with as much of its body as has come
        self._reply = reply
        self._is_held = True
        self._has_paused_caller = False
        self._trailers: Headers | None = None
        self.caller: IncomingRequest = serve(request.holding(b""), reply, lambda _: decide(self))
        self.attach(self.caller)

    def forward(self, handler: Handler) -> None:
        """Pass the request on. The rest of its body follows unbuffered."""
        self._release()
        if self._trailers:
            self.request.complete = False
        self.attach(handler(self.request, self._reply))
        if self._trailers:
            self.target.finish(b"", self._trailers)

    async def read_whole(self, limit: int) -> Request:
        """The request with all of its body, which may be `limit` bytes at most."""
        too_large = Failure(f"the body is larger than {limit} bytes", 413, cause=Cause.TOO_LARGE)
        self._release()
        request = self.request
        if len(request.body) > limit:
            raise too_large
        if not (request.complete or request.upgrade):
            if header(request.headers, b"expect"):
                self._reply.start(Response(100, [], complete=False))
            request.body += await self.caller.read(limit - len(request.body), too_large)
            request.headers = with_length(without(request.headers, b"expect"), request.body)
            request.complete = True
        return request

    def _release(self) -> None:
        if self._is_held and self._has_paused_caller:
            self._reply.resume()  # first, so that it does not undo a pause by the next handler
        self._is_held = False

    def write(self, data: bytes) -> None:
        if not self._is_held:
            self.target.write(data)
            return
        self.request.body += data
        if not self._has_paused_caller:
            self._has_paused_caller = True
            self._reply.pause()

    def finish(self, data: bytes = b"", trailers: Headers | None = None) -> None:
        if self._is_held:
            self.request.body += data
            self.request.complete, self._trailers = True, trailers
        else:
            self.target.finish(data, trailers)
